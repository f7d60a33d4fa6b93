# Rendered from deploy/helm/olm-gc by `make manifests`. Change the chart, not this file.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: olm-gc-bundles
  namespace: "olm"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
rules:
  # OLM unpacks each bundle into a ConfigMap here.
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["list"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: olm-gc-bundles
  namespace: "olm"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: olm-gc-bundles
subjects:
  - kind: ServiceAccount
    name: olm-gc
    namespace: "olm-gc"
