# Takes over only the Services of cloud-provider-azure, which keeps running. See docs/replace-upstream.md.
loadBalancerClass: ""

# Required: the value of cloud-provider-azure's --cluster-name.
clusterName: ""

# The nodes' /etc/kubernetes/azure.json is for root alone, so azlb reads a copy from this Secret.
cloudConfigSecret: azure-cloud-provider

# Where cloud-provider-azure runs, and so where its managed identity is.
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - key: node-role.kubernetes.io/control-plane
    effect: NoSchedule
  - key: node-role.kubernetes.io/master
    effect: NoSchedule
  - key: node-role.kubernetes.io/etcd
    effect: NoExecute
