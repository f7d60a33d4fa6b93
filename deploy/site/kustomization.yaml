# Your image and settings. Both variants use this file, so switching between them keeps your excludes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: olm-gc
    newName: olm-gc
# To let it read the bundles that OLM has unpacked, apply the file for your cluster, or list it here.
#resources:
#  - bundles-in-olm.yaml                      # upstream OLM
#  - bundles-in-openshift-marketplace.yaml    # OpenShift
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
