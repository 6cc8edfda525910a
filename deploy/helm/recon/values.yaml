image:
  # Build it from docker/Dockerfile, and push it where the cluster can pull it.
  repository: recon
  # Default: the chart's appVersion, with the suffix -cuda if gpu.enabled is true.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Ignored if keda.enabled is true.
replicas: 2

gpu:
  enabled: false
  resource: nvidia.com/gpu
  runtimeClassName: ""

# The server derives its thread count and memory limit from these limits. Set the requests equal to
# the limits, because a throttled thread delays all the others.
resources:
  requests: {cpu: 4, memory: 8Gi}
  limits: {cpu: 4, memory: 8Gi}

model:
  # The value of --model. photo is built in, so without lpips nothing is downloaded.
  name: photo
  lpips: false
  # Download any other weights in an init container. If false, existingClaim must already contain
  # them. Without a download, the network policy denies all egress.
  download: true
  # The PersistentVolumeClaim for the model cache. Default: an emptyDir in each pod.
  existingClaim: ""
  # Environment variables of the init container, such as HF_ENDPOINT or HF_TOKEN.
  downloadEnv: []

# Names of existing Secrets, which are reloaded when they change. "" disables one.
access:
  # Keys: tls.crt and tls.key.
  tlsSecret: recon-tls
  # Key: tokens, with one token per line.
  tokenSecret: recon-tokens
  # Key: ca.crt, for mutual TLS.
  clientCaSecret: ""
  # Required to run without TLS, or with neither tokens nor mutual TLS.
  insecure: false

serviceAccount:
  # If true, the chart creates the account. The pods never mount its API token.
  create: false
  # Default: the release's name if the chart creates it, and otherwise the namespace's default.
  name: ""
  annotations: {}

# An Ingress or a Gateway route requires access.tokenSecret and networkPolicy.proxies.
ingress:
  enabled: false
  className: ""
  host: ""
  # The Secret with the certificate for the host.
  tlsSecret: ""
  # They must make the controller use gRPC to the pods, over TLS if access.tlsSecret is set, and
  # accept requests of 256 MiB.
  annotations: {}

# A GRPCRoute, which requires Gateway API 1.4 or later. Attach it to an HTTPS listener.
gateway:
  enabled: false
  parentRefs: []
  hostnames: []
  # A ConfigMap with the key ca.crt, against which the gateway verifies the pods' certificate.
  # Required if access.tlsSecret is set.
  caConfigMap: ""

maxQueue: 64
maxWaitSeconds: 600
# The time that jobs have to finish after SIGTERM. terminationGracePeriodSeconds is derived from it.
graceSeconds: 60
# Environment variables of the server, such as RECON_PRECISION.
extraEnv: []

disruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # NetworkPolicy peers. By default, the clients are the pods in the release's namespace.
  clients:
    - podSelector: {}
  # The pods of the ingress controller or the gateway.
  proxies: []
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
    - podSelector: {}
  # Egress rules that apply if the init container downloads weights.
  downloadEgress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 443, protocol: TCP}]

monitoring:
  # serviceMonitor and alerts require the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # Labels of the ServiceMonitor and the PrometheusRule, for Prometheus's selectors.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard: false

keda:
  enabled: false
  # This Prometheus must scrape recon through the ServiceMonitor.
  prometheusUrl: http://prometheus-operated.monitoring:9090
  minReplicas: 1
  maxReplicas: 8
  # The target for recon_queued_work_seconds per replica.
  targetSeconds: 60

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
