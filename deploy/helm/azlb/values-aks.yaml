# Runs beside AKS's own controller, and serves only Services of this class. See docs/install-aks.md.
# Replace each <placeholder>; the controller names those that are left, and stops.
loadBalancerClass: azlb/standard
workloadIdentity: true

cloudConfig:
  # As `az cloud show --query name` prints it. If empty, the cloud is that of the workload identity.
  cloud: ""
  useFederatedWorkloadIdentityExtension: true
  aadClientId: <client-id>
  tenantId: <tenant-id>
  subscriptionId: <subscription-id>
  location: <location>
  # For azlb's load balancers and public IPs. Not the node resource group, which is deleted with the cluster.
  resourceGroup: <resource-group>
  vnetName: <vnet-name>
  vnetResourceGroup: <vnet-resource-group>
  subnetName: <subnet-name>
  # Public Services add rules to this security group. AKS's support policy does not allow editing it.
  securityGroupName: <security-group-name>
  securityGroupResourceGroup: <node-resource-group>

tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
