{{- if include "olm-gc.hasAdmissionPolicy" . }}
{{- $policy := .Values.admissionPolicy | default dict }}
{{- $rights := .Files.Get "files/rights.yaml" | fromYaml }}
{{- $marks := $rights.marks }}
{{- $configured := list }}
{{- range .Values.config.marks }}
{{- if .delete }}
{{- $configured = append $configured (get . "name-key" | default (get $marks.builtIn .name)) }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "olm-gc.clusterMetadata" . | nindent 2 }}
    {{ $rights.policyLabel }}: {{ quote .Release.Namespace }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := include "olm-gc.reapable" . | fromJson }}
      - apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: {{ toJson $resources }}
      {{- end }}
  matchConditions:
    - name: only-olm-gc
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "olm-gc.name" . }}'
  variables:
    - name: labels
      expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: annotations
      expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
  validations:
    - message: olm-gc may not delete Kubernetes' own objects
      reason: Forbidden
      expression: >-
        !oldObject.metadata.name.startsWith('system:')
        && !(oldObject.metadata.name in ['cluster-admin', 'admin', 'edit', 'view'])
        && !('kubernetes.io/bootstrapping' in variables.labels)
    - message: olm-gc may not delete an object that is marked to be kept
      reason: Forbidden
      expression: >-
        ![variables.labels, variables.annotations].exists(marks,
        ('{{ $marks.keep }}' in marks && marks['{{ $marks.keep }}'].trim().lowerAscii() != 'false')
        || ('helm.sh/resource-policy' in marks && marks['helm.sh/resource-policy'].trim().lowerAscii() == 'keep'))
    - message: olm-gc may delete only objects with OLM's marks or configured ones; use olm-gc sweep as an admin
      reason: Forbidden
      expression: >-
        variables.labels.exists(key, key in {{ toJson $marks.labels }} || key.startsWith('{{ $marks.labelPrefix }}'))
        || (!has(oldObject.metadata.namespace) && has(oldObject.metadata.ownerReferences)
        && oldObject.metadata.ownerReferences.exists(owner, owner.kind.lowerAscii() == '{{ lower $marks.ownerKind }}'))
        {{- /* Before v0.26, OLM left no other mark on what a bundle ships. */}}
        || (has(dyn(oldObject.metadata).managedFields)
        && dyn(oldObject.metadata).managedFields.exists(entry, has(entry.manager) && entry.manager == '{{ $marks.fieldManager }}'))
        {{- with $configured }}
        || {{ toJson . }}.exists(key, key in variables.labels || key in variables.annotations)
        {{- end }}
        {{- if $policy.allowUnmarkedAccounts }}
        || (request.resource.resource == 'serviceaccounts' && oldObject.metadata.name != 'default'
        && request.namespace != 'kube-system' && !has(oldObject.metadata.ownerReferences))
        {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "olm-gc.clusterMetadata" . | nindent 2 }}
    {{ $rights.policyLabel }}: {{ quote .Release.Namespace }}
spec:
  policyName: {{ include "olm-gc.clusterName" . }}
  validationActions: [Deny]
{{- end }}
