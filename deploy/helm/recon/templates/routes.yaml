{{- if or .Values.ingress.enabled .Values.gateway.enabled }}
{{- if not .Values.access.tokenSecret }}
{{- fail "an ingress or a gateway requires access.tokenSecret, because the proxy terminates the clients' TLS" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.proxies) }}
{{- fail "set networkPolicy.proxies to the pods of the ingress controller or the gateway" }}
{{- end }}
{{- $backend := print (include "recon.name" .) "-backend" -}}
# Some proxies cannot route to a headless Service. This one omits the metrics port.
apiVersion: v1
kind: Service
{{ include "recon.metadata" (set (omit . "objectName") "objectName" $backend) }}
spec:
  selector: {{- include "recon.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      {{- if not .Values.access.tlsSecret }}
      appProtocol: kubernetes.io/h2c
      {{- end }}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "recon.metadata" $ }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ required "set ingress.host" .host | quote }}]
      secretName: {{ required "set ingress.tlsSecret, so that tokens are encrypted" .tlsSecret | quote }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /recon.v1.Reconstructor
            pathType: Prefix
            backend: {service: {name: {{ $backend }}, port: {name: grpc}}}
{{- end }}
{{- end }}
{{- with .Values.gateway }}
{{- if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
{{ include "recon.metadata" $ }}
spec:
  parentRefs: {{ required "set gateway.parentRefs" (.parentRefs | default nil) | toJson }}
  hostnames: {{ toJson .hostnames }}
  rules:
    - matches: [{method: {service: recon.v1.Reconstructor}}]
      backendRefs: [{name: {{ $backend }}, port: 50051}]
{{- if $.Values.access.tlsSecret }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
{{ include "recon.metadata" $ }}
spec:
  targetRefs: [{group: "", kind: Service, name: {{ $backend }}}]
  validation:
    hostname: {{ include "recon.name" $ }}.{{ $.Release.Namespace }}.svc
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ required "set gateway.caConfigMap" .caConfigMap | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
