image:
  repository: mongezium  # Build the Dockerfile, push the image, and name it here.
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Workers share the cursor groups, and a spare one stands by.
replicas: 1

# The registry (docs/reference/registry.md). Running workers pick up an edit. It becomes a ConfigMap: keep passwords out of it.
registry: {}
#  stream:
#    producer: {bootstrap.servers: "kafka:9092"}
#  collectionMappings:
#    - {namespace: shop.orders, topic: shop.orders}

# Or the registry's text, as it is written: --set-file registryText=collection_mappings.json
registryText: ""

# Kafka Connect's connectors by name (docs/how-to/connectors-in-git.md): each one's properties, or the text of its JSON,
# .properties or Strimzi file: --set-file connectors.orders=orders.json. They join the ConfigMap: use placeholders for passwords.
connectors: {}
#  orders:
#    connector.class: io.debezium.connector.mongodb.MongoDbConnector
#    mongodb.connection.string: ${file:/etc/mongezium/secrets/mongodb/url}
#    topic.prefix: cdc

# Names of existing Secrets.
secrets:
  files: []  # Each key becomes /etc/mongezium/secrets/<name>/<key>, and is read again when it changes.
  env: []  # Each key becomes an environment variable, such as MONGODB_URI.

# Without a token the HTTP API is read-only.
apiToken:
  existingSecret: ""
  key: token

env: []  # Such as {name: LOG_LEVEL, value: debug}.

# Keeps changes on disk while Kafka is away. Each replica gets its own volume, through a StatefulSet.
spool:
  enabled: false
  maxBytes: 8589934592
  size: 10Gi
  storageClassName: null  # The cluster's default if null.

service:
  type: ClusterIP
  port: 8083

# Both need the Prometheus Operator. The labels are the ones that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

# A worker exits within 10 s.
terminationGracePeriodSeconds: 30

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountName: ""  # An existing one, for a cloud identity. Workers never call the Kubernetes API.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
