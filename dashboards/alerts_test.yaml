# promtool test rules dashboards/alerts_test.yaml
# Each case has one sample a minute. The alert is quiet just before its time, fires once, and ends.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: passes stop succeeding
    interval: 1m
    input_series:
      - series: olm_gc_last_success_timestamp_seconds{namespace="olm-gc", pod="a"}
        values: 60x45 2760+60x5
      - series: olm_gc_last_success_timestamp_seconds{namespace="olm-gc", pod="b"}
        values: 0x50
      - series: olm_gc_resync_seconds{namespace="olm-gc", pod="a"}
        values: 600x50
    alert_rule_test:
      - {alertname: OlmGcNoRecentSuccess, eval_time: 41m, exp_alerts: []}
      - alertname: OlmGcNoRecentSuccess
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc}
            exp_annotations:
              summary: olm-gc has not completed a pass recently.
              description: No pass has checked everything for over two resync periods, or no worker is scraped.
              runbook_url: docs/reference/monitoring.md#olmgcnorecentsuccess
      - {alertname: OlmGcNoRecentSuccess, eval_time: 46m, exp_alerts: []}

  - name: no success is scraped
    interval: 1m
    input_series:
      - series: olm_gc_last_success_timestamp_seconds{namespace="olm-gc", pod="a"}
        values: 0 stale
    alert_rule_test:
      - {alertname: OlmGcNoRecentSuccess, eval_time: 15m, exp_alerts: []}
      - alertname: OlmGcNoRecentSuccess
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: olm-gc has not completed a pass recently.
              description: No pass has checked everything for over two resync periods, or no worker is scraped.
              runbook_url: docs/reference/monitoring.md#olmgcnorecentsuccess

  - name: both replicas stand by
    interval: 1m
    input_series:
      - series: olm_gc_leader{namespace="olm-gc", pod="a"}
        values: 1 0x9
      - series: olm_gc_leader{namespace="olm-gc", pod="b"}
        values: 0x7 1x2
    alert_rule_test:
      - {alertname: OlmGcNoLeader, eval_time: 5m, exp_alerts: []}
      - alertname: OlmGcNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc}
            exp_annotations:
              summary: olm-gc has no leader.
              description: No worker holds the Lease, or none is scraped. Nothing is reaped and no install is recorded.
              runbook_url: docs/reference/monitoring.md#olmgcnoleader
      - {alertname: OlmGcNoLeader, eval_time: 8m, exp_alerts: []}

  - name: no worker is scraped
    interval: 1m
    input_series:
      - series: olm_gc_leader{namespace="olm-gc", pod="a"}
        values: 1 stale
    alert_rule_test:
      - {alertname: OlmGcNoLeader, eval_time: 5m, exp_alerts: []}
      - alertname: OlmGcNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: olm-gc has no leader.
              description: No worker holds the Lease, or none is scraped. Nothing is reaped and no install is recorded.
              runbook_url: docs/reference/monitoring.md#olmgcnoleader

  - name: the breaker trips
    interval: 1m
    input_series:
      - series: olm_gc_breaker_tripped{namespace="olm-gc", pod="a"}
        values: 0 1 1 0
      - series: olm_gc_breaker_tripped{namespace="olm-gc", pod="b"}
        values: 0 1 1 0
    alert_rule_test:
      - {alertname: OlmGcBreakerTripped, eval_time: 0m, exp_alerts: []}
      - alertname: OlmGcBreakerTripped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc}
            exp_annotations:
              summary: olm-gc's breaker is tripped.
              description: The worker deletes nothing until someone runs olm-gc resume.
              runbook_url: docs/reference/monitoring.md#olmgcbreakertripped
      - {alertname: OlmGcBreakerTripped, eval_time: 3m, exp_alerts: []}

  - name: a right is withdrawn
    interval: 1m
    input_series:
      - series: olm_gc_permission_missing{namespace="olm-gc", pod="a", resource="pods", verb="list"}
        values: 0 1x6 0
    alert_rule_test:
      - {alertname: OlmGcPermissionMissing, eval_time: 5m, exp_alerts: []}
      - alertname: OlmGcPermissionMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, resource: pods, verb: list}
            exp_annotations:
              summary: olm-gc lacks a permission.
              description: The API server refuses to let it list pods.
              runbook_url: docs/reference/monitoring.md#olmgcpermissionmissing
      - {alertname: OlmGcPermissionMissing, eval_time: 8m, exp_alerts: []}

  - name: deletions keep failing, and one that a retry fixed does not count
    interval: 1m
    input_series:
      - series: olm_gc_reap_failures_total{namespace="olm-gc", pod="a", kind="Role", reason="forbidden"}
        values: 0+1x20
      - series: olm_gc_leftovers{namespace="olm-gc", pod="a", kind="Role", verdict="orphan"}
        values: 1x14 0x5
      - series: olm_gc_reap_failures_total{namespace="olm-gc", pod="a", kind="ClusterRole", reason="error"}
        values: 0 1x19
      - series: olm_gc_leftovers{namespace="olm-gc", pod="a", kind="ClusterRole", verdict="orphan"}
        values: 1 1 0x18
    alert_rule_test:
      - {alertname: OlmGcDeletionsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: OlmGcDeletionsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, kind: Role, reason: forbidden}
            exp_annotations:
              summary: olm-gc cannot delete some orphans.
              description: Deleting a Role fails with the reason forbidden.
              runbook_url: docs/reference/monitoring.md#olmgcdeletionsfailing
      - {alertname: OlmGcDeletionsFailing, eval_time: 15m, exp_alerts: []}

  - name: a finalizer keeps a deleted object
    interval: 1m
    input_series:
      - series: olm_gc_reap_failures_total{namespace="olm-gc", pod="a", kind="Role", reason="finalizer"}
        values: 0 1x40
    alert_rule_test:
      - {alertname: OlmGcDeletionsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: OlmGcDeletionsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, kind: Role, reason: finalizer}
            exp_annotations:
              summary: olm-gc cannot delete some orphans.
              description: Deleting a Role fails with the reason finalizer.
              runbook_url: docs/reference/monitoring.md#olmgcdeletionsfailing
      - {alertname: OlmGcDeletionsFailing, eval_time: 32m, exp_alerts: []}

  - name: an uninstall is stuck
    interval: 1m
    input_series:
      - series: olm_gc_stuck_owners{namespace="olm-gc", pod="a", kind="ClusterExtension"}
        values: 0 2x11 0
    alert_rule_test:
      - {alertname: OlmGcOwnerStuck, eval_time: 10m, exp_alerts: []}
      - alertname: OlmGcOwnerStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, kind: ClusterExtension}
            exp_annotations:
              summary: An operator's uninstall is stuck.
              description: 2 of kind ClusterExtension cannot finish terminating, so what they own stays.
              runbook_url: docs/reference/monitoring.md#olmgcownerstuck
      - {alertname: OlmGcOwnerStuck, eval_time: 13m, exp_alerts: []}

  - name: verdicts stay unknown, and what both replicas report counts once
    interval: 1m
    input_series:
      - series: olm_gc_leftovers{namespace="olm-gc", pod="a", verdict="unknown", reason="guard-unknown", kind="Role"}
        values: 0 2x16 0
      - series: olm_gc_leftovers{namespace="olm-gc", pod="b", verdict="unknown", reason="guard-unknown", kind="Role"}
        values: 0 2x16 0
      - series: olm_gc_leftovers{namespace="olm-gc", pod="a", verdict="unknown", reason="guard-unknown", kind="ClusterRole"}
        values: 0 1x16 0
    alert_rule_test:
      - {alertname: OlmGcVerdictsUnknown, eval_time: 15m, exp_alerts: []}
      - alertname: OlmGcVerdictsUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, reason: guard-unknown}
            exp_annotations:
              summary: olm-gc cannot judge some objects.
              description: 3 objects stay with the reason guard-unknown.
              runbook_url: docs/reference/monitoring.md#olmgcverdictsunknown
      - {alertname: OlmGcVerdictsUnknown, eval_time: 18m, exp_alerts: []}

  - name: a name keeps coming back
    interval: 1m
    input_series:
      - series: olm_gc_set_aside{namespace="olm-gc", pod="a", kind="ServiceAccount"}
        values: 0 1x16 0
    alert_rule_test:
      - {alertname: OlmGcObjectsSetAside, eval_time: 15m, exp_alerts: []}
      - alertname: OlmGcObjectsSetAside
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, kind: ServiceAccount}
            exp_annotations:
              summary: olm-gc has set some orphans aside.
              description: 1 of kind ServiceAccount keep coming back, or are too many for one namespace.
              runbook_url: docs/reference/monitoring.md#olmgcobjectssetaside
      - {alertname: OlmGcObjectsSetAside, eval_time: 18m, exp_alerts: []}

  - name: only a high risk counts as broken
    interval: 1m
    input_series:
      - series: olm_gc_broken{namespace="olm-gc", pod="a", kind="APIService", reason="backend-gone", risk="high"}
        values: 0 2x16 0
      - series: olm_gc_broken{namespace="olm-gc", pod="a", kind="RoleBinding", reason="account-gone", risk="medium"}
        values: 5x18
    alert_rule_test:
      - {alertname: OlmGcHighRiskBroken, eval_time: 15m, exp_alerts: []}
      - alertname: OlmGcHighRiskBroken
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, kind: APIService, reason: backend-gone}
            exp_annotations:
              summary: An object that points at something that is gone puts the cluster at risk.
              description: 2 of kind APIService broken, with the reason backend-gone.
              runbook_url: docs/reference/monitoring.md#olmgchighriskbroken
      - {alertname: OlmGcHighRiskBroken, eval_time: 18m, exp_alerts: []}

  - name: backups fill up
    interval: 1m
    input_series:
      - series: olm_gc_backup_bytes{namespace="olm-gc", pod="a"}
        values: 80 90x16 10
      - series: olm_gc_backup_limit_bytes{namespace="olm-gc", pod="a"}
        values: 100x18
    alert_rule_test:
      - {alertname: OlmGcBackupsNearlyFull, eval_time: 15m, exp_alerts: []}
      - alertname: OlmGcBackupsNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc}
            exp_annotations:
              summary: olm-gc is running out of room for backups.
              description: Backups use 90% of their limit. What cannot be backed up is not deleted.
              runbook_url: docs/reference/monitoring.md#olmgcbackupsnearlyfull
      - {alertname: OlmGcBackupsNearlyFull, eval_time: 18m, exp_alerts: []}

  - name: a finding of high risk stays
    interval: 1m
    input_series:
      - series: olm_gc_open_findings{namespace="olm-gc", pod="a", risk="high", package="widget"}
        values: 2x16 stale
      - series: olm_gc_open_findings{namespace="olm-gc", pod="a", risk="medium", package="gauge"}
        values: 9x20
      - series: olm_gc_open_findings{namespace="olm-gc", pod="b", risk="high", package="(none)"}
        values: 0x20
    alert_rule_test:
      - {alertname: OlmGcHighRiskFinding, eval_time: 14m, exp_alerts: []}
      - alertname: OlmGcHighRiskFinding
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm-gc, package: widget}
            exp_annotations:
              summary: A leftover of an operator puts the cluster at risk.
              description: 2 of high risk in package widget. To see them, run olm-gc sweep --dry-run.
              runbook_url: docs/reference/monitoring.md#olmgchighriskfinding
      - {alertname: OlmGcHighRiskFinding, eval_time: 17m, exp_alerts: []}

  - name: one object is deleted, and later a new Pod deletes one before its first scrape
    interval: 1m
    input_series:
      - series: olm_gc_reaped_total{namespace="olm-gc", pod="a", kind="Role", rule="olm-labels"}
        values: 0x19 1x40
      - series: olm_gc_reaped_total{namespace="olm-gc", pod="b", kind="ClusterRole", rule="olm-labels"}
        values: _x40 1x20
    alert_rule_test:
      - {alertname: OlmGcObjectsDeleted, eval_time: 19m, exp_alerts: []}
      - alertname: OlmGcObjectsDeleted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, namespace: olm-gc, kind: Role}
            exp_annotations:
              summary: olm-gc has deleted leftovers.
              description: It deleted objects of kind Role. To see which, run olm-gc history --since 1h.
              runbook_url: docs/reference/monitoring.md#olmgcobjectsdeleted
      - {alertname: OlmGcObjectsDeleted, eval_time: 31m, exp_alerts: []}
      - alertname: OlmGcObjectsDeleted
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, namespace: olm-gc, kind: ClusterRole}
            exp_annotations:
              summary: olm-gc has deleted leftovers.
              description: It deleted objects of kind ClusterRole. To see which, run olm-gc history --since 1h.
              runbook_url: docs/reference/monitoring.md#olmgcobjectsdeleted
      - {alertname: OlmGcObjectsDeleted, eval_time: 51m, exp_alerts: []}
