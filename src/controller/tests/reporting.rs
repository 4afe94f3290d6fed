//! What the controller tells the cluster, and when it holds still.

use serde_json::json;

use super::rig::{Rig, on_port};
use crate::model::Kind;
use crate::simulator::Fault;

#[tokio::test(start_paused = true)]
async fn a_whole_life_takes_five_events_and_three_patches() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.remove(&key).await;
    let reasons: Vec<_> = rig.cluster.events().iter().map(|event| event.reason).collect();
    assert_eq!(
        reasons,
        [
            "EnsuringLoadBalancer",
            "EnsuredLoadBalancer",
            "DeletingLoadBalancer",
            "ReleasedAddress",
            "DeletedLoadBalancer"
        ]
    );
    assert_eq!(rig.cluster.patches().len(), 3);
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_before_the_finalizer_or_the_first_list() {
    let mut rig = Rig::new();
    let key = rig.create("web", json!({}));
    rig.cluster.disconnect();
    rig.settle().await;
    rig.cluster.fail_patches(usize::MAX);
    rig.cluster.reconnect();
    rig.settle().await;
    rig.assert_no_writes();
    rig.cluster.fail_patches(0);
    rig.wait(40).await;
    assert!(rig.is_ready(&key));
}

#[tokio::test(start_paused = true)]
async fn a_pause_on_the_lease_stops_every_write_and_says_so() {
    let mut rig = Rig::new();
    let (leaving, staying) = (rig.create("old", on_port(81)), rig.serve("web", json!({})).await);
    rig.paused.send_replace(true);
    rig.azure.clear_calls();
    rig.cluster.delete(&leaving);
    rig.add_vm("w3");
    let new = rig.create("new", on_port(82));
    rig.wait(70).await;
    rig.assert_no_writes();
    assert!([&leaving, &staying, &new].iter().all(|key| rig.cluster.condition(key).unwrap().reason == "Paused"));
    rig.paused.send_replace(false);
    rig.settle().await;
    assert!(rig.cluster.get(&leaving).is_none() && rig.is_ready(&staying));
    rig.assert_served_by(&new, &["w1", "w2", "w3"]);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing_anywhere() {
    let mut rig = Rig::new();
    rig.dry_run = true;
    rig.create("web", json!({}));
    rig.wait(70).await;
    rig.assert_no_writes();
    assert!(rig.azure.reads() > 0 && rig.cluster.patches().is_empty() && rig.cluster.events().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_lasting_failure_is_one_event_and_one_condition() {
    for kind in [Kind::PublicIp, Kind::LoadBalancer, Kind::SecurityGroup] {
        let mut rig = Rig::new();
        rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").writes().kind(kind).always());
        let key = rig.create("web", json!({}));
        rig.wait(500).await;
        assert!(rig.cluster.condition(&key).unwrap().message.contains("Give azlb's identity this permission"));
        assert_eq!((rig.warnings(&key).len(), rig.cluster.patches().len()), (1, 2), "{kind:?}");
        assert!(rig.azure.writes_to(kind) < 20);
        rig.azure.clear_faults();
        rig.wait(70).await;
        assert!(rig.is_ready(&key));
    }
}

#[tokio::test(start_paused = true)]
async fn failing_reads_leave_a_ready_service_ready() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let patches = rig.cluster.patches().len();
    rig.azure.inject(Fault::refuse(503, "ServiceUnavailable").always());
    rig.start().await;
    rig.wait(200).await;
    assert_eq!(rig.cluster.patches().len(), patches);
    rig.assert_warns(&key, "ServiceUnavailable");
}
