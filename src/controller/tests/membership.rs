//! Which nodes are in a pool, where Azure or Kubernetes make that less than plain.

use std::time::Duration;

use serde_json::json;

use super::backends::{endpoints, exclude};
use super::rig::{INTERNAL, Rig, annotated};
use crate::model::{EXCLUDE_LABEL, Kind, Node};
use crate::simulator::json::link;
use crate::simulator::{Fault, ScaleSet};

fn label(rig: &Rig, node: &str, key: &str, value: &str) {
    rig.cluster.update_node(node, |node| drop(node.labels.insert(key.into(), value.into())));
}

#[tokio::test(start_paused = true)]
async fn the_exclusion_label_false_does_not_exclude() {
    for mut rig in [Rig::new(), Rig::new().with_address_pools()] {
        let key = rig.serve("web", json!({})).await;
        for (value, nodes) in [("true", &["w2"][..]), ("false", &["w1", "w2"]), ("no", &["w2"])] {
            label(&rig, "w1", EXCLUDE_LABEL, value);
            rig.settle().await;
            rig.assert_served_by(&key, nodes);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn control_plane_nodes_join_an_address_pool_only_where_the_config_allows() {
    for (excludes, nodes) in [(true, &["w2"][..]), (false, &["w1", "w2"])] {
        let mut rig = Rig::new().with_address_pools();
        rig.settings.exclude_control_plane = excludes;
        label(&rig, "w1", "node-role.kubernetes.io/control-plane", "");
        let key = rig.serve("web", json!({})).await;
        rig.assert_served_by(&key, nodes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leaving_node_serves_until_it_is_gone() {
    for mut rig in [Rig::new(), Rig::new().with_address_pools(), Rig::new().with_two_balancers()] {
        let key = rig.serve("web", json!({"spec": {"externalTrafficPolicy": "Local"}})).await;
        endpoints(&rig, &key, &["w1", "w2"]);
        rig.cluster.update_node("w1", |node| node.leaving = true);
        rig.settle().await;
        rig.assert_served_by(&key, &["w1", "w2"]);
        rig.cluster.delete_node("w1");
        rig.settle().await;
        rig.assert_served_by(&key, &["w2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_compute_keeps_no_node_out_of_an_address_pool() {
    for mut rig in [Rig::new().with_address_pools(), Rig::new().with_two_balancers()] {
        rig.add_scale_set(ScaleSet::named("main"), 12);
        rig.azure.inject(
            Fault::refuse(429, "OperationNotAllowed").path("Microsoft.Compute/virtual").retry_after(600).always(),
        );
        let key = rig.serve("web", json!({})).await;
        rig.add_vm("late");
        rig.wait(0).await;
        assert!(rig.time_until(|rig| rig.served_by(&key) == rig.nodes()).await < Duration::from_secs(10));
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_outside_the_network_stays_out() {
    let mut rig = Rig::new().with_address_pools();
    let addresses = vec!["192.168.50.7".parse().unwrap()];
    rig.cluster.apply_node(Node { name: "rack".into(), addresses, ready: true, ..Node::default() });
    let key = rig.serve("web", json!({})).await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    assert_eq!(rig.azure.writes_to(Kind::Pool), 1);
}

#[tokio::test(start_paused = true)]
async fn another_load_balancer_bars_a_nic_only_from_its_own_kind() {
    let mut rig = Rig::new();
    let other = rig.id(Kind::LoadBalancer, "installer");
    let subnet = link(rig.settings.subnet_id(None).unwrap().as_str());
    let parts = json!({
        "frontendIPConfigurations": [{"name": "api", "properties": {"subnet": subnet}}],
        "backendAddressPools": [{"name": "all", "properties": {}}],
    });
    rig.azure.insert(&other, json!({"sku": {"name": "Standard"}, "properties": parts}));
    let pools = json!([link(other.child("backendAddressPools", "all").as_str())]);
    for name in ["w1-nic", "w2-nic"] {
        rig.azure.edit(&rig.id(Kind::Nic, name), |nic| {
            nic["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] = pools.clone();
        });
    }
    let barred = rig.create("db", annotated(&[INTERNAL]));
    let key = rig.serve("web", json!({})).await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    rig.assert_warns(&barred, "somebody else's load balancer");
    assert_eq!((rig.is_ready(&barred), rig.azure.writes_to(Kind::Nic)), (false, 2));
}

#[tokio::test(start_paused = true)]
async fn a_model_in_an_edge_zone_joins_and_is_mended_after_a_deployment() {
    let mut rig = Rig::empty();
    let set = rig.add_scale_set(ScaleSet::named("main"), 1);
    rig.azure.edit(&set, |it| it["extendedLocation"] = json!({"name": "losangeles", "type": "EdgeZone"}));
    let template = rig.azure.get(&set).unwrap();
    let has_pool = |rig: &Rig| rig.azure.get(&set).unwrap().to_string().contains("/backendAddressPools/");
    rig.serve("web", json!({})).await;
    assert!(has_pool(&rig));
    rig.azure.insert(&set, template);
    rig.wait(70).await;
    assert!(has_pool(&rig));
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_to_a_machine_is_repeated_after_a_restart() {
    for kind in [Kind::Nic, Kind::Instance] {
        let mut rig = Rig::new();
        rig.add_scale_set(ScaleSet::named("main"), 1);
        let node = if kind == Kind::Nic { "w1" } else { "main000002" };
        exclude(&rig, node);
        let key = rig.serve("web", json!({})).await;
        for (value, serves) in [("false", true), ("true", false)] {
            rig.azure.inject(Fault::fail_operation("InternalServerError").kind(kind).always());
            label(&rig, node, EXCLUDE_LABEL, value);
            rig.wait(3).await;
            rig.stop().await;
            rig.azure.clear_faults();
            tokio::time::sleep(Duration::from_secs(5)).await;
            assert_eq!(rig.served_by(&key).contains(node), !serves);
            rig.settle().await;
            assert_eq!(rig.served_by(&key).contains(node), serves);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_extension_failed_is_left_alone() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("main"), 1);
    rig.serve("web", json!({})).await;
    let vm = rig.vm_of("main000000");
    let code = json!("ProvisioningState/failed/VMExtensionProvisioningError");
    rig.azure.edit(&vm, |it| it["properties"]["instanceView"]["statuses"][0]["code"] = code);
    rig.azure.mark_failed(&vm);
    rig.azure.clear_calls();
    rig.start().await;
    rig.settle().await;
    rig.assert_no_writes();
}
