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

{{/*
catalogNamespaces as JSON, less the standard ones that this cluster lacks: a Role there would fail the install.
Where namespaces cannot be looked up, as under Argo CD, the cluster's APIs tell. A bare `helm template` knows
of neither, and leaves out both.
*/}}
{{- define "olm-gc.catalogNamespaces" -}}
{{- $standard := (.Files.Get "files/rights.yaml" | fromYaml).catalogNamespaces }}
{{- $apis := .Capabilities.APIVersions }}
{{- $openShift := $apis.Has "security.openshift.io/v1" }}
{{- $live := lookup "v1" "Namespace" "" "kube-system" }}
{{- $kept := list }}
{{- range .Values.catalogNamespaces }}
{{- $exists := true }}
{{- if not (has . $standard) }}
{{- else if $live }}
{{- $exists = lookup "v1" "Namespace" "" . }}
{{- else if eq (toJson $.Values.catalogNamespaces) (toJson $standard) }}
{{- $exists = ternary (and (not $openShift) ($apis.Has "operators.coreos.com/v1alpha1")) $openShift (eq . "olm") }}
{{- end }}
{{- if $exists }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- toJson $kept }}
{{- end }}

{{/* admissionPolicy is absent after `helm upgrade --reuse-values` from a chart that did not have it. */}}
{{- define "olm-gc.hasAdmissionPolicy" -}}
{{- $enabled := dig "enabled" "auto" (.Values.admissionPolicy | default dict) | toString }}
{{- $served := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (eq .Values.mode "reap") $served) }}true{{ end }}
{{- end }}
