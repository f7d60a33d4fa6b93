kubeconfig: unused
context: [prod]
as: auditor
as-group: [auditors]
state-namespace: gc-state
request-timeout: 45s
log-format: json
grace: 0s
kinds: [clusterroles, crb, sa]
exclude: [clusterrole/spared-*]
protect:
- {name: platform team, key: example.com/team, value: platform}
- {name: terraform, field-manager: Terraform}
marks:
- name: operator-sdk
- {name: tenants, delete: true, owner-kind: Tenant.example.com, name-key: example.com/tenant, namespace-key: example.com/in}
olm-removed: [v1]
catalog-namespaces: [olm, catalogs]
ignore-other-installs: true
qps: 5
dry-run: true
yes: false
output: json
from-file: [unused.json]
all-contexts: false
owner: ["*"]
operator: []
interactive: false
max-deletes: 50
backup-dir: backups
fail-on-orphans: false
all-uninstalled: false
include-likely: false
since: 24h
only: [clusterrole/*]
keep: false
reap-kinds: [crb]
listen: ":9090"
resync: 5m
lease-duration: 30s
backup-retention: 7d
breaker-max-deletes: 100
breaker-delete-window: 30m
breaker-vanish-fraction: 0.25
breaker-vanish-min-owners: 5
breaker-vanish-window: 20m
breaker-max-returns: 5
breaker-return-window: 12h
