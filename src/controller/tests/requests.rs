//! How many requests, and how many writes in sequence, the common jobs take. Time is the simulator's.

use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, on_port};
use crate::model::{Kind, ServiceKey};
use crate::simulator::ScaleSet;

fn create_many(rig: &Rig, count: usize) -> Vec<ServiceKey> {
    (0..count).map(|number| rig.create(&format!("s{number}"), on_port(1000 + number))).collect()
}

fn shared_writes(rig: &Rig) -> [usize; 2] {
    [Kind::LoadBalancer, Kind::SecurityGroup].map(|kind| rig.azure.writes_to(kind))
}

#[tokio::test(start_paused = true)]
async fn a_hundred_services_share_their_writes() {
    let mut rig = Rig::new();
    rig.serve("first", json!({})).await;
    rig.azure.clear_calls();
    let keys = create_many(&rig, 100);
    let took = rig.time_until(|rig| keys.iter().all(|key| rig.is_ready(key))).await;
    assert_eq!((shared_writes(&rig), rig.azure.writes()), ([1, 1], 102));
    assert!(took < Duration::from_secs(3), "{took:?} is more than two writes in sequence");

    rig.settle().await;
    rig.azure.clear_calls();
    keys.iter().for_each(|key| rig.cluster.delete(key));
    let took = rig.time_until(|rig| rig.cluster.services().len() == 1).await;
    assert_eq!((shared_writes(&rig), rig.azure.writes(), rig.azure.throttled()), ([1, 1], 102, 0));
    assert!(took < Duration::from_secs(3), "{took:?} is more than two writes in sequence");
}

#[tokio::test(start_paused = true)]
async fn slow_and_uneven_writes_are_shared_too() {
    let mut rig = Rig::new();
    rig.serve("first", json!({})).await;
    let seconds = |from, to| Duration::from_secs(from)..=Duration::from_secs(to);
    rig.azure.configure(|it| {
        it.write_time = seconds(2, 6);
        it.write_time_by_kind.insert(Kind::LoadBalancer, seconds(20, 20));
    });
    rig.azure.clear_calls();
    let keys = create_many(&rig, 100);
    let took = rig.time_until(|rig| keys.iter().all(|key| rig.is_ready(key))).await;
    assert_eq!((shared_writes(&rig), rig.azure.throttled()), ([1, 1], 0), "after {took:?}");
    assert!(took < Duration::from_secs(40), "{took:?} is two load balancer writes in sequence");
}

#[tokio::test(start_paused = true)]
async fn a_restart_reads_by_page_and_writes_nothing() {
    let mut rig = Rig::empty();
    (0..50).for_each(|number| rig.add_vm(&format!("w{number}")));
    create_many(&rig, 20);
    rig.settle().await;
    rig.azure.clear_calls();
    rig.start().await;
    rig.settle().await;
    rig.assert_no_writes();
    assert!(rig.azure.reads() <= 6, "{:#?}", rig.azure.calls().iter().map(ToString::to_string).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_new_service_overtakes_300_joining_instances() {
    let mut rig = Rig::new();
    let first = rig.serve("first", json!({})).await;
    let set = rig.azure.add_scale_set(ScaleSet::named("big"));
    let nodes: Vec<_> = (0..300).map(|_| rig.azure.add_instance(&set)).collect();
    nodes.into_iter().for_each(|node| rig.cluster.apply_node(node));
    rig.time_until(|rig| rig.azure.writes_to(Kind::Instance) > 0).await;
    let key = rig.create("new", on_port(81));
    rig.time_until(|rig| rig.is_ready(&key)).await;
    assert!(rig.azure.writes_to(Kind::Instance) < 200);
    rig.wait(120).await;
    assert_eq!(
        (rig.served_by(&first).len(), rig.azure.writes_to(Kind::Instance), rig.azure.throttled()),
        (302, 300, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_cluster_of_5000_nodes_uses_under_a_tenth_of_the_read_refill() {
    const SECONDS: u64 = 360;
    const REFILL_PER_SECOND: u64 = 25;
    let mut rig = Rig::empty().with_address_pools();
    (0..5).for_each(|number| drop(rig.add_scale_set(ScaleSet::named(&format!("set{number}")), 1000)));
    rig.serve("web", json!({})).await;
    rig.azure.clear_calls();
    rig.wait(SECONDS).await;
    rig.assert_no_writes();
    assert!((rig.azure.reads() as u64) < SECONDS * REFILL_PER_SECOND / 10, "{} reads", rig.azure.reads());
}

#[tokio::test(start_paused = true)]
async fn a_label_costs_a_request_only_if_something_selects_on_it() {
    let mut rig = Rig::new().with_address_pools();
    let label = |rig: &Rig, node, key: &str| {
        rig.cluster.update_node(node, |node| {
            node.labels.insert(key.to_owned(), "true".to_owned());
            node.version.push('1');
        });
    };
    label(&rig, "w1", "edge");
    let web = rig.serve("web", json!({"metadata": {"annotations": {"azlb/node-selector": "edge"}}})).await;
    rig.azure.clear_calls();
    label(&rig, "w2", "example.com/checked");
    rig.wait(1).await;
    assert_eq!(rig.azure.calls().len(), 0);
    label(&rig, "w2", "edge");
    rig.wait(3).await;
    rig.assert_served_by(&web, &["w1", "w2"]);
}
