//! The signs that a node is about to go, which count as a cordon. They often come before one, or instead of one.

/// The cluster autoscaler's, Karpenter's present and former one, AKS's for a spot eviction, and Kubernetes's own.
const TAINTS: [&str; 5] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloudprovider.azure.microsoft.com/draining",
    "node.kubernetes.io/out-of-service",
];
/// AKS sets it some thirty seconds before Azure takes a spot machine.
const CONDITION: &str = "PreemptionScheduled";

/// `conditions` are types with their status.
pub(super) fn is_announced<'a>(
    mut taints: impl Iterator<Item = &'a str>,
    mut conditions: impl Iterator<Item = (&'a str, &'a str)>,
) -> bool {
    taints.any(|key| TAINTS.contains(&key)) || conditions.any(|condition| condition == (CONDITION, "True"))
}
