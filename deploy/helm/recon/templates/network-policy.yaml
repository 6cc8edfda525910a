{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "recon.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "recon.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with an empty list would allow all sources, so it is omitted.
  ingress:
    {{- with concat (.Values.networkPolicy.clients | default list) (.Values.networkPolicy.proxies | default list) }}
    - {ports: [{port: grpc}], from: {{ toJson . }}}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - {ports: [{port: metrics}], from: {{ toJson . }}}
    {{- end }}
  egress: {{ include "recon.downloads" . | empty | ternary list .Values.networkPolicy.downloadEgress | toJson }}
{{- end }}
