{{- $rules := (.Files.Get "files/rights.yaml" | fromYaml).rules -}}
{{- $reapable := include "olm-gc.reapable" . | fromJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "olm-gc.clusterMetadata" . | nindent 2 }}
rules:
  # Leftovers, their owners, and what may still use them.
  {{- include "olm-gc.rules" $rules.cluster | trim | nindent 2 }}
  {{- if .Values.listSecrets }}
  # To see whether a ServiceAccount's tokens are in use.
  {{- include "olm-gc.rules" $rules.secrets | trim | nindent 2 }}
  {{- end }}
  {{- with .Values.extraReadRules }}
  # The owners that config.marks names.
  {{- include "olm-gc.rules" . | trim | nindent 2 }}
  {{- end }}
  {{- if eq .Values.mode "reap" }}
  # What it may delete.
  {{- range $group, $resources := $reapable }}
  {{- include "olm-gc.rules" (list (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "delete"))) | trim | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "olm-gc.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "olm-gc.clusterName" . }}
{{ include "olm-gc.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
rules:
  # The ledger, the breaker, backups, leader election and Events.
  {{- include "olm-gc.rules" $rules.state | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "olm-gc.name" . }}
{{ include "olm-gc.subjects" . }}
{{- $bundles := printf "%s-bundles" (include "olm-gc.clusterName" .) }}
{{- range .Values.catalogNamespaces }}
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
