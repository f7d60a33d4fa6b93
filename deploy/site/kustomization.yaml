# Your image and settings. Both variants use this file, so switching between them keeps your excludes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: olm-gc
    newName: olm-gc
# These let it read the bundles that OLM has unpacked. Keep those whose namespace your cluster has. For one
# that it lacks, kubectl installs all the rest, reports "not found" and exits 1.
resources:
  - bundles-in-olm.yaml
  - bundles-in-openshift-marketplace.yaml
# Any option of `olm-gc run` can be a variable:
#patches:
#  - patch: |
#      apiVersion: apps/v1
#      kind: Deployment
#      metadata: {name: olm-gc, namespace: olm-gc}
#      spec:
#        template:
#          spec:
#            containers:
#              - name: olm-gc
#                env:
#                  - {name: OLM_GC_GRACE, value: 1h}
#                  - {name: OLM_GC_EXCLUDE, value: "sa/ci/*,clusterrole/legacy-*"}
