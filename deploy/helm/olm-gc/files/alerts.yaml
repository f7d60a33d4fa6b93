# Prometheus rules. `make manifests` copies this file into the chart.
# Each takes the maximum over replicas, since a standby reports 0 for what only the leader knows.
groups:
  - name: olm-gc
    rules:
      - alert: OlmGcNoRecentSuccess
        expr: |
          time() - max by (cluster, namespace) (olm_gc_last_success_timestamp_seconds)
            > 2 * max by (cluster, namespace) (olm_gc_resync_seconds) + 300
          or absent(olm_gc_last_success_timestamp_seconds)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: olm-gc has not completed a pass recently.
          description: No pass has checked everything for over two resync periods, or no worker is scraped.
          runbook_url: docs/reference/monitoring.md#olmgcnorecentsuccess

      - alert: OlmGcNoLeader
        expr: max by (cluster, namespace) (olm_gc_leader) == 0 or absent(olm_gc_leader)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: olm-gc has no leader.
          description: No worker holds the Lease, or none is scraped. Nothing is reaped and no install is recorded.
          runbook_url: docs/reference/monitoring.md#olmgcnoleader

      - alert: OlmGcBreakerTripped
        expr: max by (cluster, namespace) (olm_gc_breaker_tripped) == 1
        labels:
          severity: warning
        annotations:
          summary: olm-gc's breaker is tripped.
          description: The worker deletes nothing until someone runs olm-gc resume.
          runbook_url: docs/reference/monitoring.md#olmgcbreakertripped

      - alert: OlmGcPermissionMissing
        expr: max by (cluster, namespace, resource, verb) (olm_gc_permission_missing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: olm-gc lacks a permission.
          description: The API server refuses to let it {{ $labels.verb }} {{ $labels.resource }}.
          runbook_url: docs/reference/monitoring.md#olmgcpermissionmissing

      # A failure counts only while an orphan of its kind remains, since a retry may have succeeded.
      # An object that a finalizer keeps is no longer an orphan, so that reason counts by itself.
      - alert: OlmGcDeletionsFailing
        expr: |
          sum by (cluster, namespace, kind, reason) (increase(olm_gc_reap_failures_total[30m])) > 0
            and on (cluster, namespace, kind) olm_gc_leftovers{verdict="orphan"} > 0
          or sum by (cluster, namespace, kind, reason)
            (increase(olm_gc_reap_failures_total{reason="finalizer"}[30m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: olm-gc cannot delete some orphans.
          description: Deleting a {{ $labels.kind }} fails with the reason {{ $labels.reason }}.
          runbook_url: docs/reference/monitoring.md#olmgcdeletionsfailing

      - alert: OlmGcOwnerStuck
        expr: max by (cluster, namespace, kind) (olm_gc_stuck_owners) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An operator's uninstall is stuck.
          description: "{{ $value }} of kind {{ $labels.kind }} cannot finish terminating, so what they own stays."
          runbook_url: docs/reference/monitoring.md#olmgcownerstuck

      - alert: OlmGcVerdictsUnknown
        expr: |
          sum by (cluster, namespace, reason)
            (max by (cluster, namespace, kind, reason) (olm_gc_leftovers{verdict="unknown"})) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: olm-gc cannot judge some objects.
          description: "{{ $value }} objects stay with the reason {{ $labels.reason }}."
          runbook_url: docs/reference/monitoring.md#olmgcverdictsunknown

      - alert: OlmGcObjectsSetAside
        expr: max by (cluster, namespace, kind) (olm_gc_set_aside) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: olm-gc has set some orphans aside.
          description: "{{ $value }} of kind {{ $labels.kind }} keep coming back, or are too many for one namespace."
          runbook_url: docs/reference/monitoring.md#olmgcobjectssetaside

      # An operator's upgrade can leave its webhook without a backend for a few minutes.
      - alert: OlmGcHighRiskBroken
        expr: max by (cluster, namespace, kind, reason) (olm_gc_broken{risk="high"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An object that points at something that is gone puts the cluster at risk.
          description: "{{ $value }} of kind {{ $labels.kind }} broken, with the reason {{ $labels.reason }}."
          runbook_url: docs/reference/monitoring.md#olmgchighriskbroken

      # An uninstall leaves findings that the worker deletes after its grace, so wait for longer than that.
      - alert: OlmGcHighRiskFinding
        expr: max by (cluster, namespace, package) (olm_gc_open_findings{risk="high"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A leftover of an operator puts the cluster at risk.
          description: "{{ $value }} of high risk in package {{ $labels.package }}. To see them, run olm-gc sweep --dry-run."
          runbook_url: docs/reference/monitoring.md#olmgchighriskfinding

      # The second half sees what a new Pod deleted before its first scrape.
      - alert: OlmGcObjectsDeleted
        expr: |
          sum by (cluster, namespace, kind) (
            increase(olm_gc_reaped_total[10m]) > 0
            or (olm_gc_reaped_total > 0 unless last_over_time(olm_gc_reaped_total[1h] offset 10m))
          )
        labels:
          severity: info
        annotations:
          summary: olm-gc has deleted leftovers.
          description: It deleted objects of kind {{ $labels.kind }}. To see which, run olm-gc history --since 1h.
          runbook_url: docs/reference/monitoring.md#olmgcobjectsdeleted

      - alert: OlmGcBackupsNearlyFull
        expr: max by (cluster, namespace) (olm_gc_backup_bytes / olm_gc_backup_limit_bytes) > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: olm-gc is running out of room for backups.
          description: Backups use {{ $value | humanizePercentage }} of their limit. What cannot be backed up is not deleted.
          runbook_url: docs/reference/monitoring.md#olmgcbackupsnearlyfull
