# Start from values-aks.yaml, values-self-managed.yaml or values-replace.yaml.

image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: azlb
  # By default, the chart's appVersion.
  tag: ""
  # sha256:…, which is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Names the Deployment and the rest, and so the Lease and the ConfigMap beside it. Set it before the first install.
fullnameOverride: ""

serviceAccount:
  create: true
  # By default the Deployment's name. Required if the chart does not create it.
  name: ""
  annotations: {}

# The spec.loadBalancerClass to serve, beside another controller. If empty, azlb serves the Services that have no
# class, in place of cloud-provider-azure. Do not change it while Services exist.
loadBalancerClass: azlb/standard

# Goes into the names and tags of Azure resources. Required without a class; with one, "kubernetes" by default.
# Do not change it while Services exist.
clusterName: ""

# The cloud config, with the keys of azure.json. A change restarts the pods.
cloudConfig: {}
# Or the name of a Secret in the release's namespace that holds it under the key cloud-config. A change is picked up
# without a restart. Every key of the Secret becomes a file in /etc/azlb.
cloudConfigSecret: ""

# The whole cloud controller manager: Nodes, pod ranges and routes too. The pods use the host's network, and lead under
# cloud-provider-azure's Lease. Needs an empty loadBalancerClass.
selfManaged:
  enabled: false
  # The pods' range, or one per family with a comma between. Required for either of the next two.
  clusterCIDR: ""
  allocateNodeCidrs: true
  configureCloudRoutes: true
  # Runs cloud-node. Leave it off where cloud-node-manager runs.
  initializeNodes: false
  # On the host. It is read as root, unless cloudConfig or cloudConfigSecret is set instead.
  cloudConfigPath: /etc/kubernetes/azure.json
  # The host's CA certificates. If empty, the image's are used.
  caCertDir: /etc/ssl

# Has the workload identity webhook give the pods a token for cloudConfig.aadClientId.
workloadIdentity: false

# Annotations for every Service that lacks them, and whether new public Services are refused. See docs/defaults.md.
defaultAnnotations: {}
forbidPublicServices: false

# More flags, each as --flag=value: --drain-cordoned-nodes=true, --log-format=json, --v=4.
extraArgs: []
# More environment variables, as in a container: HTTPS_PROXY, AZURE_CLIENT_SECRET.
extraEnv: []
# More volumes and their mounts, as in a pod and a container.
extraVolumes: []
extraVolumeMounts: []

# One replica leads, and the others stand by.
replicas: 2
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# If empty, replicas prefer different nodes. A constraint without a labelSelector selects azlb's pods.
topologySpreadConstraints: []
priorityClassName: system-cluster-critical
# Each replica then takes port 10258 of its node, as cloud-provider-azure does. Always true with selfManaged.
hostNetwork: false
podLabels: {}
podAnnotations: {}

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus selects ServiceMonitors and PrometheusRules.
  labels: {}
