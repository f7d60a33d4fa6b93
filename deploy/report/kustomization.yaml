# A worker that only reports. It has no right to delete anything but its own state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - olm-gc.yaml
components:
  - ../site
