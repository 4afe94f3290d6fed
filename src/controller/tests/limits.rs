//! The Service that does not fit hears why, and those already served keep their place.

use serde_json::{Value, json};

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::model::Kind;
use crate::simulator::{Fault, ScaleSet};

fn many_ports(count: usize) -> Value {
    let ports = (1..=count).map(|port| json!({"name": format!("p{port}"), "port": port}));
    json!({"spec": {"ports": ports.collect::<Value>()}})
}

#[tokio::test(start_paused = true)]
async fn rules_are_limited_per_nic_and_per_load_balancer() {
    for (mut rig, most) in [(Rig::new(), 300), (Rig::new().with_address_pools(), 1500)] {
        let first = rig.serve("first", many_ports(most - 1)).await;
        let late = rig.create("late", many_ports(2));
        let small = rig.serve("small", json!({})).await;
        rig.assert_warns(&late, &format!("Azure's limit is {most}"));
        assert!(rig.is_ready(&first) && rig.cluster.ingress(&late).is_empty());
        assert_eq!(rig.azure.list(Kind::PublicIp).len(), 2);
        rig.remove(&small).await;
        rig.cluster.merge(&first, many_ports(most - 2));
        rig.settle().await;
        rig.assert_served_by(&late, &["w1", "w2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn source_ranges_are_limited_per_security_group() {
    let ranges = |second: u8| {
        let each = (0..2500).map(|number| format!("100.{second}.{}.{}/32", number / 100, number % 100 * 2));
        json!({"spec": {"loadBalancerSourceRanges": each.collect::<Value>()}})
    };
    let mut rig = Rig::new();
    let first = rig.serve("first", ranges(64)).await;
    let late = rig.create("late", ranges(65));
    rig.serve("small", json!({})).await;
    rig.assert_warns(&late, "Azure's limit is 4000");
    assert!(rig.is_ready(&first) && rig.cluster.ingress(&late).is_empty());
}

#[tokio::test(start_paused = true)]
async fn nodes_that_overflow_the_security_group_share_one_rule() {
    let mut rig = Rig::empty().with_address_pools();
    rig.add_scale_set(ScaleSet::named("main"), 150);
    let no_floating_ip = annotated(&[("azure-disable-load-balancer-floating-ip", "true")]);
    let mut keys: Vec<_> = (0..26).map(|number| rig.create(&format!("s{number}"), no_floating_ip.clone())).collect();
    rig.settle().await;
    let group = |rig: &Rig| rig.azure.get(&rig.settings.security_group).unwrap();
    let is_compact = |rig: &Rig| group(rig)["properties"]["securityRules"].as_array().unwrap().len() == 1;
    assert!(!is_compact(&rig));
    keys.push(rig.serve("last", no_floating_ip).await);
    assert!(is_compact(&rig));
    assert!([&keys[0], &keys[26]].iter().all(|key| rig.served_by(key) == rig.nodes()));
    rig.azure.clear_calls();
    rig.start().await;
    rig.settle().await;
    rig.assert_no_writes();
    keys.iter().for_each(|key| rig.cluster.delete(key));
    rig.settle().await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_names_nobody_is_traced_by_halving() {
    for kind in [Kind::LoadBalancer, Kind::SecurityGroup] {
        let mut rig = Rig::new();
        let keys: Vec<_> = (0..16).map(|number| rig.create(&format!("s{number}"), on_port(60_000 + number))).collect();
        rig.azure.inject(Fault::refuse(400, "Unexplained").writes().kind(kind).body("60011").always());
        rig.settle().await;
        for (number, key) in keys.iter().enumerate() {
            assert_eq!(rig.is_ready(key), number != 11, "{key} on a {kind:?}");
        }
        rig.assert_warns(&keys[11], "Unexplained");
        assert!(rig.warnings(&keys[10]).is_empty());
        rig.remove(&keys[11]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn more_restored_services_than_a_load_balancer_has_tags_can_leave_it_together() {
    let mut rig = Rig::new();
    let keys: Vec<_> = (0..60).map(|number| rig.create(&format!("s{number}"), json!({}))).collect();
    rig.settle().await;
    keys.iter().for_each(|key| rig.cluster.restore(key));
    rig.settle().await;
    keys.iter().for_each(|key| rig.cluster.merge(key, annotated(&[INTERNAL])));
    rig.wait(50).await;
    assert!(keys.iter().all(|key| rig.is_ready(key)));
    assert_eq!([Kind::PublicIp, Kind::LoadBalancer].map(|kind| rig.azure.list(kind).len()), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn more_local_pools_than_a_tag_can_name_leave_none_behind() {
    let mut rig = Rig::new().with_two_balancers();
    let keys: Vec<_> =
        (0..20).map(|number| rig.create(&format!("a-rather-long-name-for-a-service-{number}"), json!({}))).collect();
    rig.settle().await;
    keys.iter().for_each(|key| rig.cluster.merge(key, json!({"spec": {"externalTrafficPolicy": "Local"}})));
    rig.wait(120).await;
    assert!(keys.iter().all(|key| rig.is_ready(key)));
    keys.iter().for_each(|key| rig.cluster.delete(key));
    rig.settle().await;
    rig.assert_nothing_left();
}
