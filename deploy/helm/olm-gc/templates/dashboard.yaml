{{- if .Values.grafanaDashboard.enabled }}
{{- $dashboard := .Values.grafanaDashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "olm-gc.name" . }}-dashboard
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "olm-gc.labelsWith" (list . $dashboard.labels) | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  olm-gc.json: |
    {{- .Files.Get "files/olm-gc.json" | nindent 4 }}
{{- end }}
