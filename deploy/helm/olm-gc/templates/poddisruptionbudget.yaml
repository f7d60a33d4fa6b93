{{- if and .Values.worker.enabled .Values.worker.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  # Workers that are not ready must never hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "olm-gc.workerSelector" . | nindent 6 }}
{{- end }}
