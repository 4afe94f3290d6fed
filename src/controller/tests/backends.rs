//! Each kind of pool and machine, through its whole life.

use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::config::{PoolKind, Preconfigured};
use crate::model::{EXCLUDE_LABEL, EndpointSlice, Kind, Protocol, ServiceKey};
use crate::simulator::json::link;
use crate::simulator::{Fault, ScaleSet};

pub fn exclude(rig: &Rig, node: &str) {
    rig.cluster.update_node(node, |node| drop(node.labels.insert(EXCLUDE_LABEL.into(), String::new())));
}

pub fn endpoints(rig: &Rig, key: &ServiceKey, nodes: &[&str]) {
    let nodes = nodes.iter().map(|node| (node.to_string(), true)).collect();
    rig.cluster.apply_slice(EndpointSlice { name: key.name().into(), service: key.clone(), nodes, ready_endpoints: 1 });
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_the_api_server_uses_keeps_its_kind_and_its_excluded_nodes() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let id = rig.id(Kind::LoadBalancer, "kubernetes");
    let frontend = id.child("frontendIPConfigurations", rig.base(&key).as_str());
    rig.azure.edit(&id, |it| {
        let spec = json!({
            "frontendIPConfiguration": link(frontend.as_str()), "protocol": "Tcp", "frontendPort": 6443, "backendPort": 6443,
            "backendAddressPool": link(id.child("backendAddressPools", "kubernetes").as_str()),
        });
        it["properties"]["loadBalancingRules"].as_array_mut().unwrap().push(json!({"name": "api", "properties": spec}));
    });
    rig.stop().await;
    rig.cluster.update_node("w1", |node| {
        drop(node.labels.insert("node-role.kubernetes.io/control-plane".into(), String::new()))
    });
    rig.add_vm("w3");
    rig.settle().await;
    exclude(&rig, "w2");
    rig.settle().await;
    rig.assert_served_by(&key, &["w1", "w2", "w3"]);
    rig.stop().await;
    rig.settings.pool_kind = PoolKind::Addresses;
    rig.azure.clear_calls();
    rig.settle().await;
    rig.assert_no_writes();
    rig.assert_warns(&key, "the rule api uses it");
    rig.remove(&key).await;
    assert_eq!(rig.azure.listeners().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_missing_preconfigured_pool_is_filled_once() {
    let mut rig = Rig::new();
    rig.settings.preconfigured = Preconfigured { internal: true, public: true };
    let key = rig.serve("web", json!({})).await;
    rig.add_vm("w3");
    exclude(&rig, "w1");
    rig.wait(70).await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    rig.remove(&key).await;
    assert_eq!(rig.azure.list(Kind::LoadBalancer).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_deallocated_instance_joins_when_it_returns() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("main"), 2);
    let spot = rig.vm_of("main000001");
    rig.azure.deallocate(&spot);
    let key = rig.serve("web", json!({})).await;
    assert_eq!(rig.azure.count(|call| call.is_write() && call.id.as_ref() == Some(&spot)), 0);
    rig.azure.start(&spot);
    rig.wait(70).await;
    assert_eq!(rig.served_by(&key), rig.nodes());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_cannot_be_written_holds_up_no_deletion() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("main"), 2);
    let key = rig.serve("web", json!({})).await;
    rig.azure.deallocate(&rig.vm_of("main000001"));
    rig.azure.inject(Fault::refuse(409, "OperationNotAllowed").writes().path("virtualMachines/1").always());
    rig.remove(&key).await;
    assert!(rig.azure.listeners().is_empty());
    rig.assert_warns(&key, "last frontend");
    rig.azure.clear_faults();
    rig.start().await;
    rig.settle().await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn one_refused_machine_is_named_and_the_rest_join() {
    let mut rig = Rig::new();
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").writes().path("w1-nic").always());
    let key = rig.serve("web", json!({})).await;
    rig.assert_served_by(&key, &["w2"]);
    rig.assert_warns(&key, "w1-nic");
}

#[tokio::test(start_paused = true)]
async fn a_failed_nic_that_blocks_its_load_balancer_is_repaired() {
    let mut rig = Rig::new();
    rig.serve("web", json!({})).await;
    rig.azure.mark_failed(&rig.id(Kind::Nic, "w1-nic"));
    let key = rig.serve("api", on_port(81)).await;
    rig.assert_served_by(&key, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_policy_that_rolls_changes_out_is_named() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet { upgrade_policy: Some("Rolling"), ..ScaleSet::named("main") }, 1);
    let key = rig.serve("web", json!({})).await;
    rig.assert_warns(&key, "Rolling");
}

#[tokio::test(start_paused = true)]
async fn the_last_member_is_never_removed() {
    for mut rig in [Rig::new(), Rig::new().with_address_pools()] {
        let key = rig.serve("web", json!({})).await;
        exclude(&rig, "w1");
        rig.cluster.delete_node("w2");
        rig.wait(70).await;
        assert!(!rig.served_by(&key).is_empty());
        rig.add_vm("w3");
        rig.settle().await;
        rig.assert_served_by(&key, &["w3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dying_vm_leaves_an_address_pool_but_an_unreadable_one_stays() {
    let mut rig = Rig::new().with_address_pools();
    rig.add_vm("w3");
    let key = rig.serve("web", json!({})).await;
    rig.azure.begin_deleting(&rig.vm_of("w1"));
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").path("virtualMachines/w2").always());
    rig.wait(70).await;
    rig.assert_served_by(&key, &["w2", "w3"]);
    assert_eq!(rig.azure.writes_to(Kind::Pool), 2);
}

#[tokio::test(start_paused = true)]
async fn a_service_without_nodes_is_published_with_a_warning() {
    let mut rig = Rig::empty();
    let key = rig.create("web", json!({}));
    rig.settle().await;
    rig.assert_warns(&key, "no node is eligible");
    assert!(!rig.is_ready(&key) && rig.cluster.ingress(&key).len() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_service_moves_between_load_balancers_with_its_address() {
    for internal in [&[][..], &[INTERNAL]] {
        let mut rig = Rig::empty().with_two_balancers();
        ["main", "edge"].iter().for_each(|name| drop(rig.add_scale_set(ScaleSet::named(name), 1)));
        let (first, second) = (rig.create("a", annotated(internal)), rig.create("b", annotated(internal)));
        rig.settle().await;
        assert_ne!(rig.served_by(&first), rig.served_by(&second));
        let addresses = [rig.address(&first), rig.address(&second)];
        [&first, &second]
            .iter()
            .for_each(|key| rig.cluster.merge(key, annotated(&[("azure-load-balancer-configurations", "Edge")])));
        rig.settle().await;
        assert_eq!([rig.address(&first), rig.address(&second)], addresses);
        [&first, &second].iter().for_each(|key| assert_eq!(rig.served_by(key), rig.nodes()));
        assert_eq!(rig.azure.list(Kind::LoadBalancer).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_local_pool_comes_and_goes_with_the_policy() {
    let mut rig = Rig::new().with_two_balancers();
    let key = rig.serve("web", json!({})).await;
    endpoints(&rig, &key, &["w2"]);
    for (policy, nodes, pools) in [("Local", &["w2"][..], 2), ("Cluster", &["w1", "w2"], 1)] {
        rig.cluster.merge(&key, json!({"spec": {"externalTrafficPolicy": policy}}));
        for _ in 0..10 {
            rig.wait(1).await;
            assert!(rig.served_by(&key).contains("w2"));
        }
        rig.assert_served_by(&key, nodes);
        let balancer = &rig.azure.list(Kind::LoadBalancer)[0];
        assert_eq!(balancer["properties"]["backendAddressPools"].as_array().unwrap().len(), pools);
        assert!(!balancer["tags"].to_string().contains("azlb"), "{}", balancer["tags"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_selector_that_matches_nothing_keeps_the_cluster_pool() {
    let mut rig = Rig::new().with_address_pools();
    let key = rig.serve("web", json!({})).await;
    rig.cluster.merge(&key, annotated(&[("azlb/node-selector", "role=edge")]));
    rig.settle().await;
    rig.assert_warns(&key, "role=edge");
    rig.assert_served_by(&key, &["w1", "w2"]);
    rig.cluster.update_node("w2", |node| drop(node.labels.insert("role".into(), "edge".into())));
    rig.settle().await;
    rig.assert_served_by(&key, &["w2"]);
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn draining_stops_where_no_other_node_can_answer() {
    let mut rig = Rig::new().with_address_pools();
    rig.settings.drain_cordoned_nodes = true;
    let key = rig.serve("web", json!({})).await;
    rig.cluster.update_node("w1", |node| node.cordoned = true);
    rig.settle().await;
    rig.assert_served_by(&key, &["w2"]);
    rig.cluster.update_node("w2", |node| node.ready = false);
    rig.settle().await;
    rig.assert_served_by(&key, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn turning_draining_off_undrains() {
    let mut rig = Rig::new().with_address_pools();
    rig.settings.drain_cordoned_nodes = true;
    rig.cluster.update_node("w1", |node| node.cordoned = true);
    let key = rig.serve("web", json!({})).await;
    rig.assert_served_by(&key, &["w2"]);
    rig.settings.drain_cordoned_nodes = false;
    rig.start().await;
    rig.settle().await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    assert!(!rig.azure.list(Kind::LoadBalancer)[0]["tags"].to_string().contains("azlb"));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_does_not_parse_still_follows_its_pods_and_stays_restricted() {
    let mut rig = Rig::new().with_two_balancers();
    let mut patch = annotated(&[
        INTERNAL,
        ("azure-disable-load-balancer-floating-ip", "true"),
        ("azure-deny-all-except-load-balancer-source-ranges", "true"),
    ]);
    patch["spec"] = json!({"externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["10.200.0.0/16"]});
    let key = rig.serve("db", patch).await;
    rig.serve("web", on_port(81)).await;
    rig.cluster.merge(&key, annotated(&[("azure-load-balancer-tcp-idle-timeout", "soon")]));
    rig.add_vm("w3");
    endpoints(&rig, &key, &["w3"]);
    rig.settle().await;
    rig.assert_served_by(&key, &["w3"]);
    assert!(rig.azure.reach(rig.address(&key), Protocol::Tcp, 80, "10.255.0.1".parse().unwrap()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_older_service_is_placed_first_even_if_its_finalizer_lands_last() {
    let mut rig = Rig::new().with_two_balancers();
    rig.add_scale_set(ScaleSet::named("edge"), 1);
    let older = rig.create("older", json!({}));
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    rig.create("younger", json!({}));
    rig.cluster.fail_patches(1);
    rig.settle().await;
    let first = rig.azure.get(&rig.id(Kind::LoadBalancer, "kubernetes")).unwrap();
    assert!(first.to_string().contains(rig.base(&older).as_str()));
}

#[tokio::test(start_paused = true)]
async fn a_local_pool_that_loses_its_rules_for_a_while_stays_the_services() {
    let mut rig = Rig::empty().with_two_balancers();
    rig.add_scale_set(ScaleSet::named("main"), 1);
    let local = json!({"spec": {"externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["192.0.2.0/24"]}});
    let key = rig.serve("web", local).await;
    // Its new rule has to wait for the new frontend's restriction, and its old one goes at once.
    let body = json!({"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}});
    rig.azure.insert(&rig.id(Kind::PublicIp, "own"), body);
    rig.cluster.merge(&key, on_port(81));
    rig.cluster.merge(&key, annotated(&[("azure-pip-name", "own")]));
    rig.settle().await;
    assert_eq!(rig.served_by(&key), rig.nodes());
    rig.remove(&key).await;
    assert!(rig.azure.list(Kind::LoadBalancer).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_dies_while_it_leaves_is_waited_for_quietly() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("main"), 2);
    let key = rig.serve("web", json!({})).await;
    let vm = rig.vm_of("main000001");
    rig.azure.clear_calls();
    rig.cluster.delete(&key);
    rig.time_until(|rig| rig.azure.writes_to(Kind::Instance) == 2).await;
    rig.azure.begin_deleting(&vm);
    rig.settle().await;
    assert!(rig.cluster.get(&key).is_none());
    rig.azure.clear_calls();
    rig.wait(300).await;
    rig.assert_no_writes();
    rig.azure.finish_deleting(&vm);
    rig.wait(70).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_failed_nic_holds_up_no_deletion() {
    let mut rig = Rig::new();
    let orphan = rig.create("orphan", json!({}));
    let key = rig.serve("web", json!({})).await;
    rig.cluster.force_delete(&orphan);
    rig.azure.mark_failed(&rig.azure.ids().into_iter().find(|id| id.kind() == Kind::Nic).unwrap());
    rig.remove(&key).await;
    assert_eq!(rig.azure.listeners().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_service_whose_two_addresses_lie_on_two_load_balancers_is_told_so() {
    let mut rig = Rig::empty().with_two_balancers();
    for name in ["main", "edge"] {
        rig.add_scale_set(ScaleSet { dual_stack: true, ..ScaleSet::named(name) }, 1);
    }
    rig.add_public_ip("four");
    let properties = json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv6"});
    rig.azure.insert(&rig.id(Kind::PublicIp, "six"), json!({"sku": {"name": "Standard"}, "properties": properties}));
    let on = |families: &[&str], port: u16| {
        let mut patch = annotated(&[("azure-pip-name", if families[0] == "IPv4" { "four" } else { "six" })]);
        patch["spec"] = json!({"ipFamilies": families, "ports": [{"port": port}]});
        patch
    };
    rig.serve("a", on(&["IPv4"], 80)).await;
    rig.serve("b", on(&["IPv6"], 80)).await;
    let key = rig.create("both", on(&["IPv4", "IPv6"], 81));
    rig.cluster.merge(&key, annotated(&[("azure-pip-name-ipv6", "six")]));
    rig.settle().await;
    rig.assert_warns(&key, "shares its frontend");
}
