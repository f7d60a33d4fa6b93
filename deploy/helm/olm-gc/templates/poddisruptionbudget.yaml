{{- if and .Values.worker.enabled .Values.worker.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Workers that are not ready must never hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "olm-gc.workerSelector" . | nindent 6 }}
{{- end }}
