{{- if .Values.cronJob.enabled }}
{{- $job := .Values.cronJob }}
{{- $reap := include "olm-gc.sweepReaps" . }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "olm-gc.name" . }}-sweep
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "olm-gc.labels" . | nindent 4 }}
spec:
  schedule: {{ $job.schedule | quote }}
  {{- with $job.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  suspend: {{ $job.suspend }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A refused or incomplete sweep needs a person, not another try.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $job.activeDeadlineSeconds }}
      template:
        metadata:
          {{- include "olm-gc.podMetadata" (list . "sweep") | nindent 10 }}
        spec:
          {{- include "olm-gc.pod" . | nindent 10 }}
          restartPolicy: Never
          securityContext:
            {{- include "olm-gc.podSecurity" . | nindent 12 }}
            {{- if and $reap $job.fsGroup (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
            fsGroup: {{ int $job.fsGroup }}
            {{- end }}
          containers:
            - {{ include "olm-gc.container" . | indent 14 | trim }}
              args:
                - sweep
                {{- if $reap }}
                - --yes
                - --backup-dir=/backups
                - --grace-from=first-seen
                {{- else }}
                - --dry-run
                {{- end }}
                - --state-namespace={{ .Release.Namespace }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- if $reap }}
                - {name: backups, mountPath: /backups}
                {{- end }}
          volumes:
            - name: tmp
              emptyDir: {sizeLimit: 16Mi}
            {{- if $reap }}
            - name: backups
              persistentVolumeClaim:
                claimName: {{ quote $job.backupClaim }}
            {{- end }}
{{- end }}
