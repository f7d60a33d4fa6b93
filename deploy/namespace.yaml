# Apply this first. It is in neither variant, so that deleting one keeps the backups and the ledger.
apiVersion: v1
kind: Namespace
metadata:
  name: olm-gc
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
    pod-security.kubernetes.io/audit: restricted
