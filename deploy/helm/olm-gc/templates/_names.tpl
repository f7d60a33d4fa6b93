{{/* Short enough for a CronJob, whose name may have 52 characters with its suffix. */}}
{{- define "olm-gc.name" -}}
{{- $release := ternary .Release.Name (printf "%s-olm-gc" .Release.Name) (contains "olm-gc" .Release.Name) -}}
{{- .Values.fullnameOverride | default $release | trunc 46 | trimSuffix "-" -}}
{{- end }}

{{/* Releases of one name in two namespaces must not share a ClusterRole. */}}
{{- define "olm-gc.clusterName" -}}
{{- include "olm-gc.name" . }}{{ if ne .Release.Namespace "olm-gc" }}-{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{/* Beside a worker, a sweep that deleted would cut the worker's grace short. */}}
{{- define "olm-gc.sweepReaps" -}}
{{- if and (eq .Values.mode "reap") .Values.cronJob.enabled (not .Values.worker.enabled) }}true{{ end -}}
{{- end }}

{{- define "olm-gc.selector" -}}
app.kubernetes.io/name: olm-gc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Keeps a sweep's Pod out of the Service and the disruption budget. */}}
{{- define "olm-gc.workerSelector" -}}
{{ include "olm-gc.selector" . }}
app.kubernetes.io/component: worker
{{- end }}

{{- define "olm-gc.ownLabels" -}}
{{ include "olm-gc.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "olm-gc.labels" -}}
{{- include "olm-gc.labelsWith" (list . dict) }}
{{- end }}

{{- define "olm-gc.metadata" -}}
name: {{ include "olm-gc.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "olm-gc.labels" . | nindent 2 }}
{{- end }}

{{- define "olm-gc.clusterMetadata" -}}
name: {{ include "olm-gc.clusterName" . }}
labels:
  {{- include "olm-gc.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the root, then more labels. The chart's own win, since selectors rest on them. */}}
{{- define "olm-gc.labelsWith" -}}
{{- $root := first . }}
{{- merge (include "olm-gc.ownLabels" $root | fromYaml) (index . 1) (last .) ($root.Values.commonLabels | default dict) | toYaml }}
{{- end }}
