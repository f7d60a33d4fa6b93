{{- /* Values that are valid alone and wrong together. */}}
{{- $reap := eq .Values.mode "reap" }}
{{- if not (or .Values.worker.enabled .Values.cronJob.enabled) }}
{{- fail "nothing would run; set worker.enabled or cronJob.enabled" }}
{{- end }}
{{- if and $reap .Values.cronJob.enabled (not .Values.cronJob.backupClaim) }}
{{- fail "a reaping sweep's backups would vanish with its Pod; name a PersistentVolumeClaim in cronJob.backupClaim" }}
{{- end }}
{{- if and $reap .Values.worker.enabled .Values.config.owner }}
{{- fail "config.owner narrows only sweeps, and the worker would reap for every owner; use config.exclude, or turn worker.enabled off" }}
{{- end }}
{{- range list "serviceMonitor" "prometheusRule" "grafanaDashboard" }}
{{- if and (get $.Values .).enabled (not $.Values.worker.enabled) }}
{{- fail (printf "only the worker has metrics; set worker.enabled, or turn %s.enabled off" .) }}
{{- end }}
{{- end }}
