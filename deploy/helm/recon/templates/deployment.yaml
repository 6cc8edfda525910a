{{- $access := .Values.access }}
{{- if not (or $access.insecure (and $access.tlsSecret (or $access.tokenSecret $access.clientCaSecret))) }}
{{- fail "set access.tlsSecret, with access.tokenSecret or access.clientCaSecret; or, on a network that you trust, access.insecure" }}
{{- end }}
{{- if and (include "recon.needsWeights" .) (not (or .Values.model.download .Values.model.existingClaim)) }}
{{- fail "without model.download, model.existingClaim must hold the model" }}
{{- end }}
{{- $secrets := dict "tls" $access.tlsSecret "tokens" $access.tokenSecret "clients" $access.clientCaSecret }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "recon.metadata" . }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "recon.selector" . | nindent 6 }}
  # With maxUnavailable 0, a new pod could wait indefinitely for the GPU that an old pod holds.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ .Values.gpu.enabled | ternary 1 0 }}}
  template:
    metadata:
      labels: {{- include "recon.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- with include "recon.serviceAccountName" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop sleep, the drain, and the time for clients to read their final responses.
      terminationGracePeriodSeconds: {{ add 5 .Values.graceSeconds 10 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- if include "recon.downloads" . }}
      initContainers:
        - name: download
          args: [--download-only]
          {{- include "recon.container" . | nindent 10 }}
            {{- range .Values.model.downloadEnv }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: models, mountPath: /var/cache/recon}
      {{- end }}
      containers:
        - name: server
          {{- include "recon.container" . | nindent 10 }}
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: RECON_DEVICE, value: {{ .Values.gpu.enabled | ternary "cuda" "cpu" }}}
            - {name: RECON_LISTEN, value: "0.0.0.0:50051"}
            - {name: RECON_HEALTH_LISTEN, value: "0.0.0.0:50052"}
            - {name: RECON_METRICS_LISTEN, value: "0.0.0.0:9464"}
            - {name: RECON_MAX_QUEUE, value: "{{ int .Values.maxQueue }}"}
            - {name: RECON_MAX_WAIT, value: "{{ int .Values.maxWaitSeconds }}"}
            - {name: RECON_GRACE, value: "{{ int .Values.graceSeconds }}"}
            - {name: RECON_INSECURE, value: {{ quote $access.insecure }}}
            {{- if $access.tlsSecret }}
            - {name: RECON_TLS_CERT, value: /run/recon/tls/tls.crt}
            - {name: RECON_TLS_KEY, value: /run/recon/tls/tls.key}
            {{- end }}
            {{- if $access.tokenSecret }}
            - {name: RECON_TOKEN_FILE, value: /run/recon/tokens/tokens}
            {{- end }}
            {{- if $access.clientCaSecret }}
            - {name: RECON_TLS_CLIENT_CA, value: /run/recon/clients/ca.crt}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          # The kubelet's gRPC probes do not support TLS, so they use a separate port.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            timeoutSeconds: 5
          # Delays SIGTERM until DNS no longer returns this pod.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: models, mountPath: /var/cache/recon, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /run/recon/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: models
          {{- with .Values.model.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ not $.Values.model.download }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
        {{- end }}
        {{- end }}
