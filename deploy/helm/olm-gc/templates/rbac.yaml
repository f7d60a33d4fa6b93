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
  # To say whether its admission policy is in force.
  {{- include "olm-gc.rules" $rules.admission | trim | nindent 2 }}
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
