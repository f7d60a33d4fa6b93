{{- if .Values.prometheusRule.enabled }}
{{- $runbook := .Values.prometheusRule.runbookUrl | default "docs/reference/monitoring.md" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "olm-gc.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "olm-gc.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "docs/reference/monitoring.md" $runbook | nindent 2 }}
{{- end }}
