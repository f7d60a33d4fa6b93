# Installs olm-gc on every cluster of Argo CD's that has the label olm-gc/mode: report or reap.
#
# The ledger, the breaker and the backups are ConfigMaps that the worker writes. They are not in the chart,
# and carry no tracking label, annotation or ownerReference, so a sync never reverts them and a prune never
# deletes them. Keep the namespace out of every Application too: deleting it would take them along.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: olm-gc
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: olm-gc/mode, operator: In, values: [report, reap]}
  template:
    metadata:
      name: "olm-gc-{{ .nameNormalized }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/olm-gc.git
        targetRevision: v0.1.0
        path: deploy/helm/olm-gc
        helm:
          releaseName: olm-gc
          valuesObject:
            mode: '{{ index .metadata.labels "olm-gc/mode" }}'
            # A new cluster deletes nothing until `olm-gc resume`. Later syncs do not pause it again.
            startPaused: true
            image:
              repository: registry.example.com/olm-gc
      destination:
        server: "{{ .server }}"
        namespace: olm-gc
      syncPolicy:
        automated: {prune: true, selfHeal: true}
        # Argo CD creates the namespace without tracking it.
        syncOptions: [CreateNamespace=true]
        managedNamespaceMetadata:
          labels:
            pod-security.kubernetes.io/enforce: restricted
            pod-security.kubernetes.io/warn: restricted
            pod-security.kubernetes.io/audit: restricted
