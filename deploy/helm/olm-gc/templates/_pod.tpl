{{/* What the worker's Pods and a sweep's share. They fix no UID, so that OpenShift can assign one. */}}

{{- define "olm-gc.podMetadata" -}}
{{- $root := first . -}}
labels:
  {{- include "olm-gc.labelsWith" (list $root (dict "app.kubernetes.io/component" (last .)) $root.Values.podLabels) | nindent 2 }}
{{- with $root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "olm-gc.podSecurity" -}}
runAsNonRoot: true
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{- define "olm-gc.pod" -}}
serviceAccountName: {{ include "olm-gc.name" . }}
{{- /* A Service named olm-gc would otherwise set variables that start with OLM_GC_. */}}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "olm-gc.container" -}}
{{- $image := .Values.image -}}
name: olm-gc
image: "{{ $image.repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- /* Variables, not a ConfigMap: the worker may write to those, and a change here restarts the Pods. */}}
env:
  {{- /* Also an argument; this one reaches the commands that kubectl exec starts. */}}
  - name: OLM_GC_STATE_NAMESPACE
    value: {{ .Release.Namespace | quote }}
  {{- $settings := deepCopy .Values.config }}
  {{- with .Values.reapKinds }}{{ $_ := set $settings "reap-kinds" . }}{{ end }}
  {{- with .Values.catalogNamespaces }}{{ $_ := set $settings "catalog-namespaces" . }}{{ end }}
  {{- with .Values.unseenTokenGrace }}{{ $_ := set $settings "unseen-token-grace" . }}{{ end }}
  {{- range $key, $value := $settings }}
  {{- $text := toJson $value }}
  {{- if kindIs "string" $value }}
  {{- $text = $value }}
  {{- else if and (kindIs "slice" $value) (not (has $key (list "marks" "protect"))) }}
  {{- $text = join "," $value }}
  {{- end }}
  - name: OLM_GC_{{ $key | upper | replace "-" "_" }}
    value: {{ $text | replace "$" "$$" | quote }}
  {{- end }}
  {{- range .Values.extraEnv }}
  {{- $key := .name | trimPrefix "OLM_GC_" | lower | replace "_" "-" }}
  {{- if and (hasPrefix "OLM_GC_" .name) (hasKey $settings $key) }}
  {{- fail (printf "extraEnv: %s would replace the value that the chart has for %s; keep one" .name $key) }}
  {{- end }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
