{{- /* Absent after `helm upgrade --reuse-values` from a chart that did not have it. */}}
{{- $policy := .Values.admissionPolicy | default dict }}
{{- if $policy.enabled }}
{{- $marks := (.Files.Get "files/rights.yaml" | fromYaml).marks }}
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
        && !('kubernetes.io/bootstrapping' in variables.labels)
    - message: olm-gc may not delete an object that is marked to be kept
      reason: Forbidden
      expression: >-
        ![variables.labels, variables.annotations].exists(marks,
        ('{{ $marks.keep }}' in marks && marks['{{ $marks.keep }}'].trim().lowerAscii() == 'true')
        || ('helm.sh/resource-policy' in marks && marks['helm.sh/resource-policy'].trim().lowerAscii() == 'keep'))
    - message: olm-gc may delete only objects with OLM's marks or configured ones; use olm-gc sweep as an admin
      reason: Forbidden
      expression: >-
        variables.labels.exists(key, key in {{ toJson $marks.labels }} || key.startsWith('{{ $marks.labelPrefix }}'))
        || (!has(oldObject.metadata.namespace) && has(oldObject.metadata.ownerReferences)
        && oldObject.metadata.ownerReferences.exists(owner, owner.kind.lowerAscii() == '{{ lower $marks.ownerKind }}'))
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
spec:
  policyName: {{ include "olm-gc.clusterName" . }}
  validationActions: [Deny]
{{- end }}
