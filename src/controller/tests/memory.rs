//! What belongs to no live Service outlasts a restart.

use std::time::Duration;

use serde_json::json;

use super::rig::{INTERNAL, PIN, RETAIN, Rig, annotated, on_port};
use crate::model::Kind;
use crate::simulator::{Fault, ScaleSet};

const NO_FLOATING_IP: (&str, &str) = ("azure-disable-load-balancer-floating-ip", "true");

#[tokio::test(start_paused = true)]
async fn a_retained_address_comes_back_though_no_list_shows_it() {
    let mut rig = Rig::new();
    rig.azure.configure(|it| it.list_lag = Duration::from_secs(1200));
    let key = rig.serve("web", annotated(&[RETAIN])).await;
    let address = rig.address(&key);
    rig.remove(&key).await;
    rig.start().await;
    rig.serve("web", json!({})).await;
    assert_eq!(rig.address(&key), address);
}

#[tokio::test(start_paused = true)]
async fn a_private_address_is_retained_until_the_policy_is_lifted() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL, RETAIN])).await;
    let address = rig.address(&key);
    rig.remove(&key).await;
    assert!(rig.azure.listeners().is_empty());
    rig.start().await;
    let other = rig.serve("other", annotated(&[INTERNAL])).await;
    assert_ne!(rig.address(&other), address);
    rig.remove(&other).await;
    rig.serve("db", annotated(&[INTERNAL])).await;
    assert_eq!(rig.address(&key), address);
    rig.remove(&key).await;
    rig.assert_nothing_left();
    assert_eq!(rig.cluster.memory().services, Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_restored_internal_service_gets_its_address_and_closes_its_old_port() {
    for annotations in [&[INTERNAL][..], &[INTERNAL, NO_FLOATING_IP], &[INTERNAL, (PIN, "10.0.9.9")]] {
        let mut rig = Rig::new();
        let key = rig.serve("db", annotated(annotations)).await;
        let address = rig.address(&key);
        for port in [443, 444] {
            rig.stop().await;
            rig.cluster.restore(&key);
            rig.cluster.merge(&key, on_port(port));
            rig.settle().await;
            let listeners: Vec<_> = rig.azure.listeners().iter().map(|it| (it.address, usize::from(it.port))).collect();
            assert_eq!(listeners, [(address, port)]);
        }
        rig.remove(&key).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_sharer_that_is_not_restored_yet_keeps_serving() {
    for pinned in [annotated(&[INTERNAL, (PIN, "10.0.9.9")]), annotated(&[("azure-pip-name", "shop")])] {
        let mut rig = Rig::new();
        rig.add_public_ip("shop");
        let web = rig.serve("web", pinned.clone()).await;
        let api = rig.create("api", on_port(81));
        rig.cluster.merge(&api, pinned);
        rig.settle().await;
        rig.stop().await;
        rig.cluster.force_delete(&web);
        rig.cluster.restore(&api);
        rig.settle().await;
        assert!(rig.is_ready(&api));
        assert_eq!(Vec::from_iter(rig.azure.listeners().iter().map(|it| it.port)), [80, 81]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_deleted_during_downtime_leaves_pools_and_rules() {
    let mut rig = Rig::new();
    let key = rig.serve("web", annotated(&[NO_FLOATING_IP])).await;
    let address = format!("\"{}\"", rig.cluster.nodes()[0].addresses[0]);
    let is_allowed = |rig: &Rig| rig.azure.list(Kind::SecurityGroup)[0].to_string().contains(&address);
    assert!(is_allowed(&rig));
    rig.stop().await;
    rig.cluster.delete_node("w1");
    rig.settle().await;
    rig.assert_served_by(&key, &["w2"]);
    assert!(!is_allowed(&rig));
    assert_eq!(
        rig.azure.list(Kind::Nic).iter().filter(|it| it.to_string().contains("backendAddressPools/")).count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn without_the_config_map_services_come_and_go_as_ever() {
    let mut rig = Rig::new();
    let key = rig.serve("web", annotated(&[RETAIN])).await;
    let address = rig.address(&key);
    rig.cluster.forbid_memory();
    for _ in 0..2 {
        rig.remove(&key).await;
        rig.start().await;
        rig.serve("web", annotated(&[RETAIN])).await;
        assert_eq!(rig.address(&key), address);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_is_remembered_for_as_long_as_a_locked_group_names_it() {
    let mut rig = Rig::new();
    rig.serve("web", annotated(&[NO_FLOATING_IP])).await;
    let address = format!("\"{}\"", rig.cluster.nodes()[0].addresses[0]);
    rig.azure.inject(Fault::refuse(409, "ScopeLocked").kind(Kind::SecurityGroup).writes().always());
    rig.cluster.delete_node("w1");
    rig.wait(3600).await;
    rig.azure.clear_faults();
    rig.wait(70).await;
    assert!(!rig.azure.list(Kind::SecurityGroup)[0].to_string().contains(&address));
}

#[tokio::test(start_paused = true)]
async fn a_restored_service_gets_back_the_private_address_that_it_inherited_and_shares() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", annotated(&[INTERNAL])).await;
    let address = rig.address(&maker);
    let mut keys = Vec::new();
    for (name, port) in [("heir", 81), ("sharer", 82)] {
        let mut patch = annotated(&[INTERNAL, (PIN, &address.to_string())]);
        patch["spec"] = on_port(port)["spec"].take();
        keys.push(rig.serve(name, patch).await);
    }
    rig.remove(&maker).await;
    rig.cluster.merge(&keys[0], annotated(&[(PIN, "")]));
    rig.settle().await;
    rig.cluster.restore(&keys[0]);
    rig.settle().await;
    for key in &keys {
        assert_eq!(rig.address(key), address);
        rig.assert_served_by(key, &["w1", "w2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_service_vanished_while_it_was_being_made_keeps_no_load_balancer() {
    let mut rig = Rig::empty().with_two_balancers();
    ["main", "edge"].into_iter().for_each(|name| _ = rig.add_scale_set(ScaleSet::named(name), 1));
    let web = rig.serve("web", json!({})).await;
    rig.azure.configure(|it| it.write_time = Duration::from_secs(10)..=Duration::from_secs(10));
    let local = rig.create("local", json!({"spec": {"ports": [{"port": 81}], "externalTrafficPolicy": "Local"}}));
    rig.cluster.merge(&local, annotated(&[(PIN, &rig.address(&web).to_string())]));
    rig.time_until(|rig| rig.writes().iter().any(|it| it.ends_with("PUT load balancer kubernetes: 200"))).await;
    rig.cluster.restore(&local);
    rig.cluster.merge(&local, annotated(&[(PIN, ""), INTERNAL]));
    rig.wait(60).await;
    [&web, &local].into_iter().for_each(|key| rig.cluster.delete(key));
    rig.wait(120).await;
    assert_eq!(rig.azure.list(Kind::LoadBalancer), Vec::<serde_json::Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_sharer_that_was_no_load_balancer_for_a_while_still_releases_what_it_retained() {
    for place in [(INTERNAL.0, "true"), (INTERNAL.0, "")] {
        let mut rig = Rig::new();
        let (maker, sharer) = (rig.serve("maker", annotated(&[place])).await, rig.create("sharer", on_port(81)));
        rig.cluster.merge(&sharer, annotated(&[place, RETAIN, (PIN, &rig.address(&maker).to_string())]));
        rig.settle().await;
        rig.cluster.merge(&sharer, json!({"spec": {"type": "ClusterIP"}}));
        rig.settle().await;
        rig.cluster.merge(&sharer, annotated(&[(RETAIN.0, ""), (PIN, "")]));
        rig.cluster.merge(&sharer, json!({"spec": {"type": "LoadBalancer"}}));
        rig.start().await;
        rig.settle().await;
        rig.remove(&maker).await;
        rig.remove(&sharer).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_retains_no_private_address_that_it_has_only_named() {
    let mut rig = Rig::new();
    let (maker, other) = (rig.serve("maker", annotated(&[INTERNAL])).await, rig.serve("other", on_port(81)).await);
    rig.stop().await;
    rig.cluster.merge(&other, annotated(&[INTERNAL, RETAIN, (PIN, &rig.address(&maker).to_string())]));
    rig.cluster.delete(&other);
    rig.remove(&maker).await;
    assert_eq!(rig.azure.list(Kind::LoadBalancer), Vec::<serde_json::Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_is_never_served_leaves_a_private_address_retained() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL, RETAIN])).await;
    let address = rig.address(&key);
    rig.remove(&key).await;
    rig.create("db", annotated(&[RETAIN, (PIN, &address.to_string())]));
    rig.settle().await;
    assert!(!rig.is_ready(&key));
    rig.remove(&key).await;
    assert!(rig.azure.allocated().contains(&address));
}
