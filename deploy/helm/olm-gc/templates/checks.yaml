{{- /* Values that are valid alone and wrong together. */}}
{{- if not (or .Values.worker.enabled .Values.cronJob.enabled) }}
{{- fail "nothing would run; set worker.enabled or cronJob.enabled" }}
{{- end }}
{{- if and (include "olm-gc.sweepReaps" .) (not .Values.cronJob.backupClaim) }}
{{- fail "a reaping sweep's backups would vanish with its Pod; name a PersistentVolumeClaim in cronJob.backupClaim" }}
{{- end }}
{{- range list "owner" "operator" }}
{{- if and $.Values.worker.enabled (get $.Values.config .) }}
{{- fail (printf "config.%s narrows only sweeps, and the worker would reap for every %s; use config.exclude, or turn worker.enabled off" . .) }}
{{- end }}
{{- end }}
{{- if and .Values.worker.enabled (hasKey .Values.config "max-deletes") }}
{{- fail "config.max-deletes limits only sweeps; the worker's limit is config.breaker-max-deletes" }}
{{- end }}
{{- range keys .Values.config }}
{{- if and (hasPrefix "breaker-" .) (not $.Values.worker.enabled) }}
{{- fail (printf "config.%s limits only the worker; a sweep's limit is config.max-deletes" .) }}
{{- end }}
{{- end }}
{{- range list "serviceMonitor" "prometheusRule" "grafanaDashboard" }}
{{- if and (get $.Values .).enabled (not $.Values.worker.enabled) }}
{{- fail (printf "only the worker has metrics; set worker.enabled, or turn %s.enabled off" .) }}
{{- end }}
{{- end }}
{{- if and .Values.unseenTokenGrace (hasKey .Values.config "unseen-token-grace") }}
{{- fail "unseenTokenGrace and config.unseen-token-grace are one setting; keep one" }}
{{- end }}
{{- if and .Values.startPaused (not .Values.worker.enabled) }}
{{- fail "startPaused pauses the worker; to hold back sweeps, set cronJob.suspend" }}
{{- end }}
