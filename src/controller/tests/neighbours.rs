//! Services beside each other, and beside another cluster's.

use http::Method;
use serde_json::json;

use super::rig::{INTERNAL, PIN, Rig, annotated, on_port};
use crate::model::{Kind, Selector};
use crate::simulator::{FakeCluster, Fault, ScaleSet, Vm};

fn writes_to_balancers(rig: &Rig) -> usize {
    rig.azure.count(|call| call.is_write() && call.id.as_ref().is_some_and(|id| id.kind() == Kind::LoadBalancer))
}

#[tokio::test(start_paused = true)]
async fn services_swap_addresses_in_one_write() {
    for is_internal in [false, true] {
        let mut rig = Rig::new();
        let pins = if is_internal {
            ["10.0.9.1", "10.0.9.2"].map(str::to_owned)
        } else {
            ["live", "staging"].map(|name| rig.add_public_ip(name))
        };
        let pinned = |pin: &str| annotated(&[(INTERNAL.0, &is_internal.to_string()), (PIN, pin)]);
        let keys = [rig.serve("blue", pinned(&pins[0])).await, rig.serve("green", pinned(&pins[1])).await];
        rig.azure.clear_calls();
        for (key, pin) in keys.iter().zip(pins.iter().rev()) {
            rig.cluster.merge(key, pinned(pin));
            rig.settle().await;
        }
        assert_eq!([1, 0].map(|number| rig.address(&keys[number]).to_string()), pins);
        keys.iter().for_each(|key| rig.assert_served_by(key, &["w1", "w2"]));
        assert_eq!(writes_to_balancers(&rig), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn sharers_trade_ports() {
    let mut rig = Rig::new();
    let pin = annotated(&[(PIN, &rig.add_public_ip("shop"))]);
    let keys = [rig.create("blue", on_port(80)), rig.create("green", on_port(8080))];
    keys.iter().for_each(|key| rig.cluster.merge(key, pin.clone()));
    rig.settle().await;
    rig.cluster.merge(&keys[0], on_port(8080));
    rig.cluster.merge(&keys[1], on_port(80));
    rig.settle().await;
    keys.iter().for_each(|key| assert!(rig.is_ready(key), "{:?}", rig.cluster.condition(key)));
    keys.iter().for_each(|key| rig.assert_served_by(key, &["w1", "w2"]));
}

#[tokio::test(start_paused = true)]
async fn one_family_follows_edits_while_the_other_is_refused() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").method(Method::PUT).path("-IPv6").always());
    rig.cluster.merge(&key, json!({"spec": {"ipFamilyPolicy": "RequireDualStack"}}));
    rig.settle().await;
    rig.assert_warns(&key, "AuthorizationFailed");
    rig.cluster.merge(&key, on_port(443));
    rig.settle().await;
    rig.assert_served_by(&key, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn an_ipv6_service_gains_and_loses_ipv4_and_keeps_its_address() {
    let mut rig = Rig::empty();
    rig.cluster.apply_node(rig.azure.add_vm(Vm { dual_stack: true, ..Vm::named("w1") }));
    let key = rig.serve("web", json!({"spec": {"ipFamilies": ["IPv6"]}})).await;
    let address = rig.address(&key);
    for (policy, count) in [("RequireDualStack", 2), ("SingleStack", 1)] {
        rig.cluster.merge(&key, json!({"spec": {"ipFamilyPolicy": policy}}));
        rig.settle().await;
        assert!(rig.is_ready(&key) && rig.cluster.ingress(&key).contains(&address));
        assert_eq!(rig.azure.listeners().len(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn two_clusters_of_one_name_keep_their_addresses_in_one_group() {
    let mut rig = Rig::new();
    let theirs = rig.serve("web", json!({})).await;
    let their_address = rig.address(&theirs);
    rig.stop().await;
    let before = rig.azure.list(Kind::PublicIp);
    rig.settings.balancers[0].name = "second".into();
    rig.cluster = FakeCluster::new(1);
    rig.add_vm("x1");
    let key = rig.serve("web", json!({})).await;
    assert_ne!(rig.address(&key), their_address);
    rig.remove(&key).await;
    assert_eq!(rig.azure.list(Kind::PublicIp), before);
}

#[tokio::test(start_paused = true)]
async fn a_restore_under_a_wrong_load_balancer_name_gets_no_new_address() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.stop().await;
    rig.cluster.restore(&key);
    rig.settings.balancers[0].name = "misspelt".into();
    rig.azure.clear_calls();
    rig.settle().await;
    rig.assert_no_writes();
    rig.assert_warns(&key, "loadBalancerName");
}

#[tokio::test(start_paused = true)]
async fn a_pin_gets_no_service_past_a_selector() {
    let mut rig = Rig::empty().with_two_balancers();
    rig.add_scale_set(ScaleSet::named("edge"), 1);
    rig.settings.balancers[1].service_selector = Some("tier=edge".parse::<Selector>().unwrap());
    let labelled = json!({"metadata": {"labels": {"tier": "edge"}}});
    let web = rig.serve("web", labelled.clone()).await;
    let intruder = rig.create("intruder", on_port(81));
    rig.cluster.merge(&intruder, annotated(&[(PIN, &rig.address(&web).to_string())]));
    rig.settle().await;
    rig.assert_warns(&intruder, "serviceLabelSelector");
    assert_eq!(rig.azure.listeners().len(), 1);
    rig.cluster.merge(&intruder, labelled);
    rig.settle().await;
    assert_eq!(rig.address(&intruder), rig.address(&web));
}

#[tokio::test(start_paused = true)]
async fn only_the_service_that_passes_300_rules_per_node_is_warned() {
    let mut rig = Rig::new().with_address_pools();
    let ports = |count: usize| json!({"spec": {"ports": (1..=count).map(|it| json!({"name": format!("p{it}"), "port": it})).collect::<Vec<_>>()}});
    let (first, second) = (rig.serve("first", ports(200)).await, rig.serve("second", ports(101)).await);
    rig.assert_warns(&second, "300 rules per node");
    assert_eq!(rig.warnings(&first), Vec::<String>::new());
}

#[tokio::test(start_paused = true)]
async fn a_link_on_a_subnet_with_a_long_name_fits_azures_limit() {
    let mut rig = Rig::new();
    let subnet = format!("{}-{}", "s".repeat(26), "t".repeat(20));
    let id = rig.settings.subnet_id(Some(&subnet)).unwrap();
    rig.azure.insert(&id, json!({"properties": {"addressPrefix": "10.9.0.0/24"}}));
    let wish = [INTERNAL, ("azure-load-balancer-internal-subnet", &subnet), ("azure-pls-create", "true")];
    let key = rig.serve("db", annotated(&wish)).await;
    assert_eq!(rig.azure.list(Kind::PrivateLink).len(), 1);
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_balancer_is_repaired_unchanged_while_its_services_are_paused() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.cluster.merge(&key, annotated(&[("azlb/paused", "true")]));
    rig.settings.tags = [("team", "shop")].into_iter().collect();
    let id = rig.id(Kind::LoadBalancer, "kubernetes");
    rig.azure.mark_failed(&id);
    rig.start().await;
    rig.settle().await;
    let balancer = rig.azure.get(&id).unwrap();
    assert_eq!(
        (&balancer["properties"]["provisioningState"], &balancer["tags"]["team"]),
        (&json!("Succeeded"), &json!(null))
    );
    rig.assert_served_by(&key, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_loses_its_type_and_its_finalizer_at_once_leaves_nothing() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.cluster.merge(&key, json!({"metadata": {"finalizers": null}, "spec": {"type": "ClusterIP"}}));
    rig.settle().await;
    assert!(rig.azure.list(Kind::PublicIp).is_empty() && rig.azure.listeners().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_name_only_starts_like_a_services_stays() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let (balancer, name) = (rig.id(Kind::LoadBalancer, "kubernetes"), format!("{}-standby", rig.base(&key)));
    rig.azure.edit(&balancer, |it| {
        it["properties"]["backendAddressPools"].as_array_mut().unwrap().push(json!({"name": name, "properties": {}}))
    });
    rig.wait(70).await;
    rig.remove(&key).await;
    let pools = rig.azure.get(&balancer).unwrap()["properties"]["backendAddressPools"].clone();
    assert!(pools.as_array().unwrap().iter().any(|pool| pool["name"] == name), "{pools}");
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_balancer_is_repaired_unchanged_after_its_services_have_vanished() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let (id, listeners) = (rig.id(Kind::LoadBalancer, "kubernetes"), rig.azure.listeners());
    rig.cluster.force_delete(&key);
    rig.azure.mark_failed(&id);
    rig.start().await;
    rig.settle().await;
    assert_eq!(rig.azure.get(&id).unwrap()["properties"]["provisioningState"], "Succeeded");
    assert_eq!(rig.azure.listeners(), listeners);
}
