# A worker that deletes orphans.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - olm-gc.yaml
components:
  - ../site
