# olm-gc backup, format 1, cluster 46b7917f-88db-478d-84f0-8766a03bcb01
apiVersion: v1
kind: ServiceAccount
metadata:
  name: swept
  namespace: ops
  uid: '41a10829-d54c-4037-9b5d-3ed327ea1863'
  creationTimestamp: '2026-12-26T11:28:13Z'
  labels:
    olm.managed: 'true'
    olm.owner: swept.v1.0.0
    olm.owner.kind: ClusterServiceVersion
    olm.owner.namespace: ops
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: swept
  uid: b2470cb6-53cb-4ae1-ac6c-1bfaddcda708
  creationTimestamp: '2026-12-26T11:28:13Z'
  labels:
    olm.managed: 'true'
    olm.owner: swept.v1.0.0
    olm.owner.kind: ClusterServiceVersion
    olm.owner.namespace: ops
rules:
- verbs:
  - get
  apiGroups:
  - ''
  resources:
  - pods
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: swept
  uid: '62cb32f7-dd03-4ba4-89fc-1f9423a5755f'
  creationTimestamp: '2026-12-26T11:28:13Z'
  labels:
    olm.managed: 'true'
    olm.owner: swept.v1.0.0
    olm.owner.kind: ClusterServiceVersion
    olm.owner.namespace: ops
subjects:
- kind: ServiceAccount
  name: swept
  namespace: ops
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: swept
# end of backup
