{{- if .Values.worker.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  # Old Pods stop at once. One that stayed until the new ones are ready would delete without a new exclude.
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "olm-gc.workerSelector" . | nindent 6 }}
  template:
    metadata:
      {{- include "olm-gc.podMetadata" (list . "worker") | nindent 6 }}
    spec:
      {{- include "olm-gc.pod" . | nindent 6 }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "olm-gc.workerSelector" . | nindent 20 }}
      {{- end }}
      securityContext:
        {{- include "olm-gc.podSecurity" . | nindent 8 }}
      containers:
        - {{ include "olm-gc.container" . | indent 10 | trim }}
          args:
            - run
            {{- if ne .Values.mode "reap" }}
            - --dry-run
            {{- end }}
            {{- if .Values.startPaused }}
            - --start-paused
            {{- end }}
            - --state-namespace={{ .Release.Namespace }}
            - --listen=:8080
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # /healthz fails when the worker's loop is stuck. A busy node gets two minutes before a restart.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
{{- end }}
