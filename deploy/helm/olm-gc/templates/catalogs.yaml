{{- $rights := .Files.Get "files/rights.yaml" | fromYaml }}
{{- $rules := $rights.rules }}
{{- $bundles := printf "%s-bundles" (include "olm-gc.clusterName" .) }}
{{- range include "olm-gc.catalogNamespaces" . | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $bundles }}
  namespace: {{ quote . }}
  labels:
    {{- include "olm-gc.labels" $ | nindent 4 }}
rules:
  # OLM unpacks each bundle into a ConfigMap here.
  {{- include "olm-gc.rules" $rules.catalog | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $bundles }}
  namespace: {{ quote . }}
  labels:
    {{- include "olm-gc.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $bundles }}
{{ include "olm-gc.subjects" $ }}
{{- end }}
