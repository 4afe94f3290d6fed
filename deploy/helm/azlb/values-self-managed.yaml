# The whole cloud controller manager of a self-managed cluster. Install it in kube-system. See docs/replace-upstream.md.
loadBalancerClass: ""

# Required. On a cluster that has run cloud-provider-azure, the value of its --cluster-name.
clusterName: ""

selfManaged:
  enabled: true
  # Required, unless allocateNodeCidrs and configureCloudRoutes are both false, as with Azure CNI.
  clusterCIDR: ""

# Each takes a port of its host, so at most one for each control-plane node.
replicas: 1

nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - key: node-role.kubernetes.io/control-plane
    effect: NoSchedule
  - key: node-role.kubernetes.io/master
    effect: NoSchedule
  - key: node-role.kubernetes.io/etcd
    effect: NoExecute
