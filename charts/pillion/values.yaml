# docs/values.md describes every value.

# Serve only these namespaces, with Roles in place of cluster-wide rights. Empty: all.
namespaces: []
# Never injected, whatever their label. So are the release's own, kube-system and cert-manager.
excludedNamespaces: []

crds:
  # Replace the MCPServer, Tool and Agent CRDs that Ark installed: true for an install, or the
  # number of the revision that an upgrade makes.
  takeOver: false

tls:
  provider: cert-manager # or self-signed, or existing
  certManager:
    issuerRef: {} # Empty: a CA of the release's own.
  existing:
    secretName: ""
    brokerSecretName: "" # With broker.enabled. The same CA must have signed it.
    caBundle: ""

webhook:
  # The control plane image. The controller and the broker run from it too.
  image:
    repository: localhost/pillion-webhook
    tag: "" # Empty: the chart's appVersion.
    pullPolicy: IfNotPresent
    pullSecrets: []
  failurePolicy: Fail
  timeoutSeconds: 10
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {cpu: "1", memory: 256Mi}
  env: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

controller:
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {cpu: "1", memory: 512Mi}
  env: {} # Such as HTTPS_PROXY and NO_PROXY.
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Records the calls that wait for a person's approval. Without it, such calls are refused.
broker:
  enabled: false
  maxOpenPerPod: 20
  retentionHours: 24 # How long a ToolApproval is kept after it has ended.
  notify:
    secretName: "" # A Secret in this namespace with a webhook's URL, such as Slack's. Empty: none.
    key: url
    arguments: false # Put the call's arguments in the message.
  userIssuers: [] # Whose JWTs name users. See docs/users.md.
  loginURL: "" # Where browsers reach the Service pillion-broker-login. The perUser mode needs it.
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}
  env: {} # Such as HTTPS_PROXY, for notifications.
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The sidecar. A pod's pillion.dev/proxy-* annotations override these.
runtime:
  image:
    repository: localhost/pillion-runtime
    tag: ""
    pullPolicy: IfNotPresent
    pullSecrets: [] # Added to injected pods, so each must exist in their namespaces.
  trustedRepositories: [] # Besides the one above, for copies of injected pods. Globs.
  meshProxies: [] # Container names of mesh proxies besides Istio's, Linkerd's, Kuma's and Consul's. Globs.
  port: 7411
  adminPort: 7412
  logLevel: info
  maxNameLength: 59
  resources:
    requests: {cpu: 100m, memory: 96Mi}
    limits: {cpu: "1", memory: 384Mi}
  env: {} # Such as ARK_MCP_TOOL_CALL_MAX_ATTEMPTS, HTTPS_PROXY and OTEL_EXPORTER_OTLP_ENDPOINT.

# The containers of stdio servers: MCPServers that have spec.pillion.run.
runner:
  image:
    repository: localhost/pillion-runner
    tag: ""
    pullPolicy: IfNotPresent
    pullSecrets: [] # Added to the servers' pods, so each must exist in their namespaces.
  services: true # false: the controller gets no right to write Deployments or Services.
  npmRegistry: "" # A mirror's URL. Empty: npm's default.
  pypiIndex: "" # A mirror's URL, which usually ends in /simple. Empty: uv's default.
  user: 65532 # A service's user and group. 0: the cluster chooses, as OpenShift demands.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}
  env: {} # Such as HTTPS_PROXY. The servers see these too.

oauth:
  callbackURL: "" # Empty: `pillion auth login` relays the callback from the user's machine.
  loginGroups: [system:authenticated]

networkPolicy:
  enabled: false
  # Lists of NetworkPolicy peers.
  apiServerFrom: []
  metricsFrom: [] # Prometheus.
  callbackFrom: [] # Whatever serves oauth.callbackURL.
  loginFrom: [] # Whatever serves broker.loginURL. Empty: anyone.

monitoring:
  podMonitor: false
  alerts: false
  dashboard: false # A ConfigMap that Grafana's sidecar loads.
  dashboardLabels: {grafana_dashboard: "1"}
  dashboardNamespace: "" # Empty: the release's.
  labels: {}

test:
  namespace: "" # A labelled namespace for the pod of `helm test`. Empty: a temporary one.
