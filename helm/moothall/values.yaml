# docs/operate/kubernetes.md is the manual. No key or password is ever a value.

# What every object's name starts with. The default comes from the release's name.
fullnameOverride: ""
imagePullSecrets: []

# The address that links name, such as https://relay.example.com. The default is ingress.host.
publicUrl: ""
# HOST:PORT of gRPC for clients of that address. The default is ingress.grpc.host.
publicGrpc: ""

keys:
  # A Secret whose entry `keys` is a key file. Without one, the chart makes a key and keeps it.
  existingSecret: ""

relay:
  image:
    repository: moothall-relay
    tag: ""  # The default is the chart's appVersion.
    pullPolicy: IfNotPresent
  replicas: 2
  # With false, anyone who reaches the relay can host rooms on it.
  requireHostToken: true
  # Networks whose X-Forwarded-For is believed: those of the Ingress controller's pods.
  trustedProxies: []
  # How long a stopping pod serves on, so that load balancers drop it before its clients move.
  drainSeconds: 5
  service:
    type: ClusterIP
    annotations: {}
    nodePorts: {}  # Such as {http: 30470, grpc: 30471}. Kubernetes picks those left out.
    externalTrafficPolicy: Cluster  # Local keeps clients' addresses, which rate budgets go by.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 70  # Of the request.
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 512Mi}
  # Any other setting, such as [{name: MOOTHALL_ADDRESS_RATE, value: "1200"}].
  env: []
  podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
  # Each block that has an image also takes podAnnotations, podLabels, nodeSelector, tolerations,
  # affinity and priorityClassName.

redis:
  # With false, existingSecret names your own Redis.
  bundled: true
  # A Secret with the entry `url`, and for the bundled Redis `password` too. Without one, the chart
  # makes a password and keeps it.
  existingSecret: ""
  image:
    repository: redis
    tag: "7"
    pullPolicy: IfNotPresent
  storage:
    size: 1Gi
    className: ""  # The default is the cluster's.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  podSecurityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}

# Accounts, teams and listings. What has no comment here is as for the relay.
directory:
  enabled: false
  image:
    repository: moothall-directory
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  # A Secret with the entries `team-key-secret`, which encrypts the teams' keys, and
  # `bootstrap-secret`, which makes the first account. Without one, the chart makes both and keeps
  # them. The database is of no use without the first: see docs/operate/backup.md.
  existingSecret: ""
  keys:
    existingSecret: ""  # Not the relay's, or a relay could make an admin's token.
  # The address that invites name. The default is directory.ingress.host.
  publicUrl: ""
  publicGrpc: ""
  # Accounts' secrets pass through it, so give it TLS.
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}
    grpc:
      host: ""
      tlsSecret: ""
      annotations: {}
      serviceAnnotations: {}
  trustedProxies: []
  drainSeconds: 5
  service:
    type: ClusterIP
    annotations: {}
    nodePorts: {}
    externalTrafficPolicy: Cluster
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 70
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 192Mi}
    limits: {memory: 512Mi}
  env: []
  podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# The directory's database. Without the directory there is none.
postgres:
  # With false, existingSecret names your own PostgreSQL.
  bundled: true
  # A Secret with the entry `url`, and for the bundled PostgreSQL `password` too. Without one, the
  # chart makes a password and keeps it.
  existingSecret: ""
  image:
    repository: postgres
    tag: "15"  # A new major version takes a dump and a restore.
    pullPolicy: IfNotPresent
  storage:
    size: 5Gi
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  podSecurityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}

# The way in for outside agents (A2A) and import links (MCP). It stores nothing and has no secret.
# What has no comment here is as for the relay.
gateway:
  enabled: false
  image:
    repository: moothall-gateway
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  # The address that agent cards and hosted rooms' passes name. The default is gateway.ingress.host.
  publicUrl: ""
  publicGrpc: ""
  # Passes and tasks pass through it, so give it TLS.
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    # An import waits up to 110 s, and a task's stream for as long as the host takes. An access log
    # would hold import links, which are secret. These tell ingress-nginx; tell another the same.
    annotations: &patient
      nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
      nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
      nginx.ingress.kubernetes.io/proxy-buffering: "off"
      nginx.ingress.kubernetes.io/enable-access-log: "false"
    grpc:
      host: ""
      tlsSecret: ""
      annotations: *patient
      serviceAnnotations: {}
  trustedProxies: []
  drainSeconds: 5
  service:
    type: ClusterIP
    annotations: {}
    nodePorts: {}
    externalTrafficPolicy: Cluster
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 70
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 192Mi}
    limits: {memory: 512Mi}
  env: []
  podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# Rooms that run in the cluster, each in a pod with a volume for its log and its workspace.
rooms:
  count: 0
  # `helm test` runs this image too.
  image:
    repository: moothall-hostd
    tag: ""  # The default is the chart's appVersion.
    pullPolicy: IfNotPresent
  # PROVIDER:NAME, or script:demo to try a room with no model.
  model: ""
  # The provider's address. With openai:NAME, any Chat Completions server.
  baseUrl: ""
  # A Secret whose entry `key` is the provider's API key.
  modelKeySecret: ""
  # What guests and the model call the host.
  hostName: host
  prompts: open  # With review, the host passes each guest's prompt.
  admission: approve  # With open, anyone who has the link gets in.
  # A pod gets a new host token each time it is made. It must be replaced within this time.
  tokenDays: 365
  storage:
    size: 10Gi
    className: ""
  disruptionBudget:
    enabled: true
    maxUnavailable: 1  # With 0, a node that holds a room cannot be drained.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}  # Approved commands count too.
  env: []
  podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# The relay's.
ingress:
  enabled: false
  className: ""
  # For links, POST /io and the WebSocket.
  host: ""
  tlsSecret: ""
  annotations: {}
  grpc:
    # A second name, for gRPC. Without one, clients use the WebSocket.
    host: ""
    tlsSecret: ""  # The default is the one above.
    # Most controllers must be told to speak HTTP/2 to the relay, on the Ingress or its Service.
    annotations: {}
    serviceAnnotations: {}

networkPolicy:
  enabled: true
  # Who reaches the relay, the directory and the gateway, besides this release's pods and
  # metricsFrom. Empty means anyone.
  clientsFrom: []
  # Who may scrape metrics. The default is any pod in the cluster.
  metricsFrom:
    - namespaceSelector: {}
  # How the services reach a Redis or a PostgreSQL that is not bundled.
  redisEgress:
    - ports: [{port: 6379}]
  postgresEgress:
    - ports: [{port: 5432}]
  # What hosted rooms and their commands reach, besides DNS, the relay, the directory and the
  # gateway: HTTPS to public addresses.
  roomEgress:
    - ports: [{port: 443}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
