{{- /* A test holds these rules to olm_gc/model/permissions.py. */ -}}
{{- $collect := ternary "[list, watch, delete]" "[list, watch]" (eq .Values.mode "reap") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "olm-gc.clusterName" . }}
  labels:
    {{- include "olm-gc.labels" . | nindent 4 }}
rules:
  # What it collects.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: {{ $collect }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: {{ $collect }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: {{ $collect }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: {{ $collect }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: {{ $collect }}
  - apiGroups: [console.openshift.io]
    resources: [consoleclidownloads, consolelinks, consoleplugins, consolequickstarts, consoleyamlsamples]
    verbs: {{ $collect }}
  # Owners, and installs or restores under way.
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions, installplans, operatorgroups, subscriptions]
    verbs: [list, watch]
  - apiGroups: [olm.operatorframework.io]
    resources: [clusterextensionrevisions, clusterextensions, clusterobjectsets]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [velero.io]
    resources: [restores]
    verbs: [list, watch]
  # What may still use a leftover.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  # Its UID tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- range .Values.extraReadRules }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "olm-gc.clusterName" . }}
  labels:
    {{- include "olm-gc.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "olm-gc.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "olm-gc.name" . }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
rules:
  # The ledger, the breaker and backups.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "olm-gc.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "olm-gc.name" . }}
    namespace: {{ .Release.Namespace | quote }}
