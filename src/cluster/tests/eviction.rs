use serde_json::json;

use crate::cluster::slim::{Slim, SlimNode};

#[test]
fn a_notice_counts_as_a_cordon_and_a_mere_candidate_does_not() {
    for (taint, preemption, is_cordoned) in [
        ("karpenter.sh/disrupted", "False", true),
        ("ToBeDeletedByClusterAutoscaler", "False", true),
        ("kubernetes.azure.com/scalesetpriority", "True", true),
        ("DeletionCandidateOfClusterAutoscaler", "False", false),
    ] {
        let node = json!({
            "metadata": {"name": "a"},
            "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]},
            "status": {"conditions": [{"type": "PreemptionScheduled", "status": preemption}]},
        });
        let node = serde_json::from_value::<SlimNode>(node).unwrap().reduce().unwrap();
        assert_eq!(node.cordoned, is_cordoned, "{taint}");
    }
}
