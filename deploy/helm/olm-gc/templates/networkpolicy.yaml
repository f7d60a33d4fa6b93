{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "olm-gc.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "olm-gc.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: 8080}
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # Some clusters give Pods the API server's name, not its address. OpenShift's DNS is on 5353.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: UDP, port: 5353}
        - {protocol: TCP, port: 5353}
{{- end }}
