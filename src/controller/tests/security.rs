//! A restriction comes first, and shuts out nobody else.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::model::{Kind, Protocol};
use crate::simulator::Fault;
use crate::simulator::json::{children, children_mut, merge};

pub const DENY_ALL: (&str, &str) = ("azure-deny-all-except-load-balancer-source-ranges", "true");
pub const NO_FLOATING_IP: (&str, &str) = ("azure-disable-load-balancer-floating-ip", "true");
pub const INSIDER: &str = "10.200.0.1";
pub const OUTSIDER: &str = "10.255.0.1";

pub fn restricted(port: usize, annotations: &[(&str, &str)]) -> Value {
    let mut patch = annotated(annotations);
    merge(&mut patch, on_port(port));
    merge(&mut patch, json!({"spec": {"loadBalancerSourceRanges": ["10.200.0.0/16"]}}));
    patch
}

pub fn admits(rig: &Rig, address: IpAddr, port: u16, source: &str) -> bool {
    !rig.azure.reach(address, Protocol::Tcp, port, source.parse().unwrap()).is_empty()
}

#[tokio::test(start_paused = true)]
async fn a_priority_that_was_changed_by_hand_stays_unless_it_shuts_the_service_out() {
    for (access, priority, expected) in
        [("Deny", 100, [500, 4095]), ("Allow", 4096, [500, 4095]), ("Deny", 900, [500, 900])]
    {
        let mut rig = Rig::new();
        let key = rig.serve("db", restricted(80, &[INTERNAL, DENY_ALL])).await;
        let id = rig.settings.security_group.clone();
        rig.azure.edit(&id, |group| {
            let rule = children_mut(group, "securityRules").iter_mut().find(|it| it["properties"]["access"] == access);
            rule.unwrap()["properties"]["priority"] = json!(priority);
        });
        rig.wait(70).await;
        let group = rig.azure.get(&id).unwrap();
        let of = |access| {
            let rule = children(&group, "securityRules").iter().find(|it| it["properties"]["access"] == access);
            rule.unwrap()["properties"]["priority"].as_u64().unwrap()
        };
        assert_eq!([of("Allow"), of("Deny")], expected);
        assert!(admits(&rig, rig.address(&key), 80, INSIDER) && !admits(&rig, rig.address(&key), 80, OUTSIDER));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_deny_rule_spares_a_sibling_that_is_set_aside_or_has_vanished() {
    let reasons = [Some(("azlb/paused", "true")), Some(("azure-load-balancer-tcp-idle-timeout", "soon")), None];
    for (reason, on_nodes) in reasons.into_iter().flat_map(|reason| [(reason, false), (reason, true)]) {
        let mut rig = Rig::new();
        let path = if on_nodes { vec![INTERNAL, NO_FLOATING_IP] } else { vec![INTERNAL] };
        let sibling = rig.serve("sibling", annotated(&path)).await;
        let address = rig.address(&sibling);
        match reason {
            Some(reason) => rig.cluster.merge(&sibling, annotated(&[reason])),
            None => rig.cluster.force_delete(&sibling),
        }
        let pin = address.to_string();
        let annotations = [&path[..], &[DENY_ALL, ("azure-load-balancer-ipv4", &pin)]].concat();
        rig.serve("db", restricted(81, &annotations)).await;
        rig.azure.clear_calls();
        rig.start().await;
        rig.settle().await;
        rig.assert_no_writes();
        assert!(admits(&rig, address, 80, OUTSIDER), "{reason:?}, on nodes: {on_nodes}");
        assert!(admits(&rig, address, 81, INSIDER) && !admits(&rig, address, 81, OUTSIDER));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_restored_with_a_restriction_gets_no_rule_before_that() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let address = rig.address(&key);
    rig.stop().await;
    rig.cluster.merge(&key, restricted(80, &[]));
    rig.cluster.restore(&key);
    rig.azure.inject(Fault::refuse(503, "ServiceUnavailable").writes().kind(Kind::SecurityGroup).always());
    rig.azure.clear_calls();
    rig.settle().await;
    assert_eq!(rig.azure.writes_to(Kind::LoadBalancer), 0);
    rig.azure.clear_faults();
    rig.wait(70).await;
    assert_eq!(rig.address(&key), address);
    assert!(admits(&rig, address, 80, INSIDER) && !admits(&rig, address, 80, "192.0.2.1"));
}

#[tokio::test(start_paused = true)]
async fn a_deny_rule_that_was_moved_ahead_with_its_allow_rules_stays_there() {
    let mut rig = Rig::new();
    rig.serve("first", restricted(80, &[INTERNAL, DENY_ALL])).await;
    let id = rig.settings.security_group.clone();
    rig.azure.edit(&id, |group| {
        for rule in children_mut(group, "securityRules") {
            rule["properties"]["priority"] = json!(if rule["properties"]["access"] == "Deny" { 400 } else { 300 });
        }
    });
    let paused = rig.serve("paused", annotated(&[INTERNAL])).await;
    rig.cluster.merge(&paused, annotated(&[("azlb/paused", "true")]));
    let pin = rig.address(&paused).to_string();
    let key = rig.serve("second", restricted(81, &[INTERNAL, DENY_ALL, ("azure-load-balancer-ipv4", &pin)])).await;
    let group = rig.azure.get(&id).unwrap();
    let priorities: BTreeSet<_> =
        children(&group, "securityRules").iter().map(|it| it["properties"]["priority"].as_u64()).collect();
    assert_eq!(priorities, [300, 398, 399, 400].map(Some).into());
    assert!(admits(&rig, rig.address(&key), 81, INSIDER) && admits(&rig, rig.address(&paused), 80, OUTSIDER));
}

#[tokio::test(start_paused = true)]
async fn a_new_node_is_denied_while_its_service_is_on_its_way_off_the_nodes() {
    let mut rig = Rig::new().with_address_pools();
    let key = rig.serve("db", restricted(80, &[INTERNAL, DENY_ALL, NO_FLOATING_IP])).await;
    rig.azure.inject(Fault::refuse(400, "Unexplained").writes().kind(Kind::LoadBalancer).always());
    rig.cluster.merge(&key, annotated(&[(NO_FLOATING_IP.0, "")]));
    rig.settle().await;
    rig.add_vm("w3");
    rig.settle().await;
    assert!(!admits(&rig, rig.address(&key), 80, OUTSIDER));
    rig.azure.clear_faults();
    rig.wait(70).await;
    assert_eq!(rig.served_by(&key), rig.nodes());
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_paused_while_its_rule_is_written_stays_restricted() {
    let mut rig = Rig::new();
    let annotations = [INTERNAL, DENY_ALL, NO_FLOATING_IP];
    let leaver = rig.serve("leaver", restricted(80, &[DENY_ALL, NO_FLOATING_IP])).await;
    let slow = Duration::from_secs(9);
    rig.azure.configure(|it| _ = it.write_time_by_kind.insert(Kind::LoadBalancer, slow..=slow));
    let key = rig.create("db", restricted(81, &annotations));
    let rule = format!("{}-TCP-81", rig.base(&key));
    rig.time_until(|rig| rig.azure.calls().iter().any(|call| String::from_utf8_lossy(&call.body).contains(&rule)))
        .await;
    rig.cluster.merge(&key, annotated(&[("azlb/paused", "true")]));
    rig.cluster.delete(&leaver);
    rig.wait(100).await;
    assert!(rig.cluster.get(&leaver).is_none());
    let [listener] = &rig.azure.listeners()[..] else { panic!("{:?}", rig.azure.listeners()) };
    assert!(!admits(&rig, listener.address, 81, OUTSIDER));
    let group = rig.azure.get(&rig.settings.security_group).unwrap();
    assert_eq!(children(&group, "securityRules").len(), 3, "{group:#}");
}

#[tokio::test(start_paused = true)]
async fn more_sharers_than_a_load_balancer_has_tags_can_leave_their_deny_rule_together() {
    let mut rig = Rig::new();
    let pinned = |port, address| restricted(port, &[INTERNAL, DENY_ALL, ("azure-load-balancer-ipv4", address)]);
    let keys: Vec<_> = (1..=60).map(|port| rig.create(&format!("s{port}"), pinned(port, "10.0.9.1"))).collect();
    rig.settle().await;
    keys.iter().for_each(|key| rig.cluster.merge(key, annotated(&[("azure-load-balancer-ipv4", "10.0.9.2")])));
    rig.wait(50).await;
    assert!(keys.iter().all(|key| rig.is_ready(key) && rig.address(key).to_string() == "10.0.9.2"));
    let balancer = &rig.azure.list(Kind::LoadBalancer)[0];
    assert_eq!((children(balancer, "frontendIPConfigurations").len(), &balancer["tags"]), (1, &json!({})));
}
