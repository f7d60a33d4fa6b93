{{/* Takes a list of RBAC rules. */}}
{{- define "olm-gc.rules" -}}
{{- range . }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  {{- with .resourceNames }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: {{ toJson (.verbs | default (list "list")) }}
{{- end }}
{{- end }}

{{/* The kinds that reapKinds names, or else all, as JSON: {API group: [resource]}. */}}
{{- define "olm-gc.reapable" -}}
{{- $collected := (.Files.Get "files/rights.yaml" | fromYaml).collected }}
{{- $chosen := ternary $collected dict (empty .Values.reapKinds) }}
{{- range $word := .Values.reapKinds }}
{{- $known := false }}
{{- range $name, $kind := $collected }}
{{- if has (lower $word) $kind.spellings }}
{{- $known = true }}
{{- $_ := set $chosen $name $kind }}
{{- end }}
{{- end }}
{{- if not $known }}
{{- fail (printf "reapKinds: olm-gc does not delete %q; use one of %s" $word (keys $collected | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- $groups := dict }}
{{- range $chosen }}
{{- $_ := set $groups .group (append (get $groups .group | default list) .resource) }}
{{- end }}
{{- toJson $groups }}
{{- end }}

{{- define "olm-gc.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "olm-gc.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
