//! A large job reads and writes its load balancer a few times, and not once for each of its parts.

use http::Method;
use serde_json::json;

use super::rig::{Rig, annotated, on_port};
use crate::model::{EndpointSlice, Kind, ServiceKey};
use crate::simulator::ScaleSet;
use crate::simulator::json::{children, merge};

fn balancer_reads(rig: &Rig) -> usize {
    rig.azure.count(|call| call.method == Method::GET && call.kind == Kind::LoadBalancer)
}

fn place(rig: &Rig, key: &ServiceKey, node: &str) {
    let nodes = [(node.to_owned(), true)].into();
    rig.cluster.apply_slice(EndpointSlice { name: key.name().into(), service: key.clone(), nodes, ready_endpoints: 1 });
}

/// Each has a pool of its own, and its pods on `w1`.
async fn local_services(count: usize) -> (Rig, Vec<ServiceKey>) {
    let mut rig = Rig::new().with_address_pools();
    rig.settings.several_balancers = true;
    let local = json!({"spec": {"externalTrafficPolicy": "Local"}});
    let keys = Vec::from_iter((0..count).map(|number| rig.create(&format!("s{number}"), local.clone())));
    keys.iter().for_each(|key| place(&rig, key, "w1"));
    rig.wait(50).await;
    keys.iter().for_each(|key| rig.assert_served_by(key, &["w1"]));
    rig.wait(11).await;
    rig.azure.clear_calls();
    (rig, keys)
}

#[tokio::test(start_paused = true)]
async fn pools_are_written_without_reading_their_load_balancer() {
    let (mut rig, keys) = local_services(20).await;
    keys.iter().for_each(|key| place(&rig, key, "w2"));
    rig.settle().await;
    keys.iter().for_each(|key| rig.assert_served_by(key, &["w2"]));
    assert_eq!((balancer_reads(&rig), rig.azure.writes()), (0, 20));
}

#[tokio::test(start_paused = true)]
async fn what_others_change_during_a_series_of_pool_writes_stays() {
    let (mut rig, keys) = local_services(3).await;
    let balancer = rig.id(Kind::LoadBalancer, "kubernetes");
    let last = balancer.child("backendAddressPools", "default-s2");
    keys.iter().for_each(|key| place(&rig, key, "w2"));
    rig.time_until(|rig| rig.azure.writes() == 1).await;
    rig.azure.edit(&last, |it| merge(it, json!({"properties": {"novelty": 1}})));
    rig.wait(5).await;
    rig.azure.edit(&balancer, |it| merge(it, json!({"tags": {"theirs": "kept"}})));
    place(&rig, &keys[0], "w1");
    rig.wait(3).await;
    rig.serve("web", on_port(81)).await;
    rig.assert_served_by(&keys[2], &["w2"]);
    assert_eq!(rig.azure.get(&last).unwrap()["properties"]["novelty"], 1);
    assert_eq!(rig.azure.get(&balancer).unwrap()["tags"]["theirs"], "kept");
}

#[tokio::test(start_paused = true)]
async fn a_series_of_pool_writes_follows_later_news() {
    let (mut rig, keys) = local_services(12).await;
    keys.iter().for_each(|key| place(&rig, key, "w2"));
    rig.time_until(|rig| rig.azure.writes() == 2).await;
    rig.paused.send(true).unwrap();
    rig.wait(5).await;
    assert_eq!(rig.azure.writes(), 2);
    rig.paused.send(false).unwrap();
    rig.time_until(|rig| rig.azure.writes() == 3).await;
    place(&rig, &keys[9], "w1");
    rig.settle().await;
    assert_eq!(rig.azure.writes(), 11);
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_is_read_seldom_while_instances_queue_for_the_quota() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("big"), 400);
    rig.create("web", json!({}));
    rig.wait(55).await;
    let pools = children(&rig.azure.list(Kind::LoadBalancer)[0], "backendAddressPools").to_vec();
    assert_eq!((children(&pools[0], "backendIPConfigurations").len(), rig.azure.writes_to(Kind::Instance)), (400, 400));
    assert!(balancer_reads(&rig) < 12, "{} reads", balancer_reads(&rig));
}

/// More Services than ARM's quota has writes for, three seconds after they came.
async fn crowd() -> (Rig, ServiceKey, Vec<ServiceKey>) {
    let mut rig = Rig::new().with_address_pools();
    let web = rig.serve("web", json!({})).await;
    rig.azure.clear_calls();
    let keys = Vec::from_iter((0..300).map(|number| rig.create(&format!("s{number}"), json!({}))));
    rig.wait(3).await;
    (rig, web, keys)
}

#[tokio::test(start_paused = true)]
async fn addresses_that_queue_for_the_quota_share_one_write() {
    let (mut rig, _, keys) = crowd().await;
    rig.wait(30).await;
    assert!(keys.iter().all(|key| rig.is_ready(key)));
    assert_eq!((rig.azure.writes_to(Kind::LoadBalancer), rig.azure.throttled()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_crowd_holds_up_no_node_and_no_other_service() {
    let (mut rig, web, _) = crowd().await;
    rig.add_vm("w3");
    rig.wait(4).await;
    rig.assert_served_by(&web, &["w1", "w2", "w3"]);
    assert_eq!(rig.azure.writes_to(Kind::LoadBalancer), 0);
    rig.cluster.merge(&web, annotated(&[("azure-load-balancer-tcp-idle-timeout", "9")]));
    rig.wait(1).await;
    assert_eq!(rig.azure.writes_to(Kind::LoadBalancer), 1);
}
