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
            - --dry-run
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
