{{- if .Values.worker.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
spec:
  # A worker that lacks a permission is not ready, and only its metrics say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "olm-gc.workerSelector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}
