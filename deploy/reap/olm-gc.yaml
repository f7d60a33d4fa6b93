# Rendered from deploy/helm/olm-gc by `make manifests`. Change the chart, not this file.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  # Workers that are not ready must never hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: olm-gc
      app.kubernetes.io/instance: "olm-gc"
      app.kubernetes.io/component: worker
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-gc
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
rules:
  # Leftovers, their owners, and what may still use them.
  - apiGroups: [""]
    resources: ["namespaces","pods","replicationcontrollers"]
    verbs: ["list"]
  - apiGroups: [""]
    resources: ["serviceaccounts","services"]
    verbs: ["list","watch"]
  - apiGroups: [""]
    resources: ["namespaces"]
    resourceNames: ["kube-system"]
    verbs: ["get"]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: ["mutatingwebhookconfigurations","validatingwebhookconfigurations"]
    verbs: ["list","watch"]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    verbs: ["list","watch"]
  - apiGroups: ["apiregistration.k8s.io"]
    resources: ["apiservices"]
    verbs: ["list","watch"]
  - apiGroups: ["apps"]
    resources: ["daemonsets","deployments","replicasets","statefulsets"]
    verbs: ["list"]
  - apiGroups: ["apps.openshift.io"]
    resources: ["deploymentconfigs"]
    verbs: ["list"]
  - apiGroups: ["batch"]
    resources: ["cronjobs","jobs"]
    verbs: ["list"]
  - apiGroups: ["console.openshift.io"]
    resources: ["consoleclidownloads","consolelinks","consoleplugins","consolequickstarts","consoleyamlsamples"]
    verbs: ["list","watch"]
  - apiGroups: ["discovery.k8s.io"]
    resources: ["endpointslices"]
    verbs: ["list"]
  - apiGroups: ["olm.operatorframework.io"]
    resources: ["clusterextensionrevisions","clusterextensions","clusterobjectsets"]
    verbs: ["list","watch"]
  - apiGroups: ["operators.coreos.com"]
    resources: ["catalogsources","operators"]
    verbs: ["list"]
  - apiGroups: ["operators.coreos.com"]
    resources: ["clusterserviceversions","installplans","operatorgroups","subscriptions"]
    verbs: ["list","watch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterrolebindings","clusterroles","rolebindings","roles"]
    verbs: ["list","watch"]
  - apiGroups: ["scheduling.k8s.io"]
    resources: ["priorityclasses"]
    verbs: ["list","watch"]
  - apiGroups: ["security.openshift.io"]
    resources: ["securitycontextconstraints"]
    verbs: ["list"]
  - apiGroups: ["velero.io"]
    resources: ["restores"]
    verbs: ["list","watch"]
  # To say whether its admission policy is in force.
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: ["validatingadmissionpolicies","validatingadmissionpolicybindings"]
    verbs: ["list"]
  # What it may delete.
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["delete"]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: ["mutatingwebhookconfigurations","validatingwebhookconfigurations"]
    verbs: ["delete"]
  - apiGroups: ["apiregistration.k8s.io"]
    resources: ["apiservices"]
    verbs: ["delete"]
  - apiGroups: ["console.openshift.io"]
    resources: ["consoleclidownloads","consolelinks","consoleplugins","consolequickstarts","consoleyamlsamples"]
    verbs: ["delete"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles","clusterrolebindings","roles","rolebindings"]
    verbs: ["delete"]
  - apiGroups: ["scheduling.k8s.io"]
    resources: ["priorityclasses"]
    verbs: ["delete"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: olm-gc
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: olm-gc
subjects:
  - kind: ServiceAccount
    name: olm-gc
    namespace: "olm-gc"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
rules:
  # The ledger, the breaker, backups, leader election and Events.
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["create","delete","get","list","update","watch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["create","get","update"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: olm-gc
subjects:
  - kind: ServiceAccount
    name: olm-gc
    namespace: "olm-gc"
---
apiVersion: v1
kind: Service
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
spec:
  # A worker that lacks a permission is not ready, and only its metrics say why.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/instance: "olm-gc"
    app.kubernetes.io/component: worker
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: olm-gc
  namespace: "olm-gc"
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  # Old Pods stop at once. One that stayed until the new ones are ready would delete without a new exclude.
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: olm-gc
      app.kubernetes.io/instance: "olm-gc"
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
        app.kubernetes.io/instance: olm-gc
        app.kubernetes.io/name: olm-gc
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: olm-gc
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: olm-gc
                    app.kubernetes.io/instance: "olm-gc"
                    app.kubernetes.io/component: worker
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: olm-gc
          image: "olm-gc:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: OLM_GC_STATE_NAMESPACE
              value: "olm-gc"
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - run
            - --state-namespace=olm-gc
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: olm-gc
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
    olm-gc/limits-namespace: "olm-gc"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["serviceaccounts"]
      - apiGroups: ["admissionregistration.k8s.io"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["mutatingwebhookconfigurations","validatingwebhookconfigurations"]
      - apiGroups: ["apiregistration.k8s.io"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["apiservices"]
      - apiGroups: ["console.openshift.io"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["consoleclidownloads","consolelinks","consoleplugins","consolequickstarts","consoleyamlsamples"]
      - apiGroups: ["rbac.authorization.k8s.io"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["clusterroles","clusterrolebindings","roles","rolebindings"]
      - apiGroups: ["scheduling.k8s.io"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["priorityclasses"]
  matchConditions:
    - name: only-olm-gc
      expression: request.userInfo.username == 'system:serviceaccount:olm-gc:olm-gc'
  variables:
    - name: labels
      expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: annotations
      expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
  validations:
    - message: olm-gc may not delete Kubernetes' own objects
      reason: Forbidden
      expression: >-
        !oldObject.metadata.name.startsWith('system:')
        && !(oldObject.metadata.name in ['cluster-admin', 'admin', 'edit', 'view'])
        && !('kubernetes.io/bootstrapping' in variables.labels)
    - message: olm-gc may not delete an object that is marked to be kept
      reason: Forbidden
      expression: >-
        ![variables.labels, variables.annotations].exists(marks,
        ('olm-gc/keep' in marks && marks['olm-gc/keep'].trim().lowerAscii() != 'false')
        || ('helm.sh/resource-policy' in marks && marks['helm.sh/resource-policy'].trim().lowerAscii() == 'keep'))
    - message: olm-gc may delete only objects with OLM's marks or configured ones; use olm-gc sweep as an admin
      reason: Forbidden
      expression: >-
        variables.labels.exists(key, key in ["olm.managed","olm.owner","olm.operatorframework.io/owner-name"] || key.startsWith('olm.opgroup.permissions/aggregate-to-'))
        || (!has(oldObject.metadata.namespace) && has(oldObject.metadata.ownerReferences)
        && oldObject.metadata.ownerReferences.exists(owner, owner.kind.lowerAscii() == 'clusterserviceversion'))
        || (has(dyn(oldObject.metadata).managedFields)
        && dyn(oldObject.metadata).managedFields.exists(entry, has(entry.manager) && entry.manager == 'catalog'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: olm-gc
  labels:
    app.kubernetes.io/instance: olm-gc
    app.kubernetes.io/name: olm-gc
    app.kubernetes.io/version: 0.1.0
    olm-gc/limits-namespace: "olm-gc"
spec:
  policyName: olm-gc
  validationActions: [Deny]
