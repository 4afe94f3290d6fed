//! Writes that succeed and store something else, and writes that would be too large.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Rig, annotated, on_port};
use crate::azure::ArmClient;
use crate::model::{Kind, Precondition, Tags};
use crate::simulator::ScaleSet;

fn parts<'v>(body: &'v mut Value, collection: &str) -> &'v mut Vec<Value> {
    body["properties"][collection].as_array_mut().unwrap()
}

fn with_tag_policy() -> Rig {
    let mut rig = Rig::new();
    rig.settings.tags = Tags::from_iter([("costCenter", "shop")]);
    rig.azure.add_policy(|_, body| body["tags"]["costCenter"] = "group".into());
    rig
}

#[tokio::test(start_paused = true)]
async fn a_rewritten_tag_is_named_and_costs_no_service_any_time() {
    let mut rig = with_tag_policy();
    let web = rig.serve("web", json!({})).await;
    rig.assert_served_by(&web, &["w1", "w2"]);
    rig.assert_warns(&web, r#"the tag costCenter is "group" instead of "shop""#);

    let patches = rig.cluster.patches().len();
    rig.wait(3600).await;
    assert_eq!(rig.cluster.patches().len(), patches, "the Service stays ready while the tag is tried again");
    assert!(rig.azure.writes_to(Kind::LoadBalancer) <= 6, "{:#?}", rig.writes());
    let api = rig.create("api", on_port(81));
    assert!(rig.time_until(|rig| rig.is_ready(&api)).await < Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_tag_is_set_once_the_policy_is_lifted() {
    let mut rig = with_tag_policy();
    rig.serve("web", json!({})).await;
    rig.azure.clear_faults();
    rig.wait(150).await;
    for kind in [Kind::PublicIp, Kind::LoadBalancer, Kind::SecurityGroup] {
        assert_eq!(rig.azure.list(kind)[0]["tags"]["costCenter"], "shop");
    }
    rig.azure.clear_calls();
    rig.wait(3600).await;
    rig.assert_no_writes();
}

#[tokio::test(start_paused = true)]
async fn a_service_comes_and_goes_where_all_tags_are_stripped() {
    let mut rig = Rig::new();
    rig.azure.add_policy(|_, body| body["tags"] = json!({}));
    let web = rig.serve("web", json!({})).await;
    rig.assert_warns(&web, "the tag k8s-azure-service is missing");
    rig.remove(&web).await;
    rig.assert_nothing_left();
    assert!(rig.azure.writes() < 20, "{:#?}", rig.writes());
}

#[tokio::test(start_paused = true)]
async fn a_rewritten_timeout_keeps_no_service_from_its_address_and_hides_no_drift() {
    let mut rig = Rig::new();
    rig.azure.add_policy(|kind, body| {
        if kind == Kind::LoadBalancer {
            parts(body, "loadBalancingRules")
                .iter_mut()
                .for_each(|it| it["properties"]["idleTimeoutInMinutes"] = 9.into());
        }
    });
    let web = rig.serve("web", annotated(&[("azure-load-balancer-tcp-idle-timeout", "20")])).await;
    rig.assert_warns(&web, "idleTimeoutInMinutes is 9 instead of 20");
    let patches = rig.cluster.patches().len();
    rig.wait(1200).await;
    assert_eq!(rig.cluster.patches().len(), patches);
    assert!(rig.azure.writes_to(Kind::LoadBalancer) <= 6, "{:#?}", rig.writes());

    rig.azure.edit(&rig.id(Kind::LoadBalancer, "kubernetes"), |it| parts(it, "loadBalancingRules").clear());
    assert!(rig.time_until(|rig| !rig.served_by(&web).is_empty()).await < Duration::from_secs(62));
}

#[tokio::test(start_paused = true)]
async fn a_stripped_security_rule_backs_off_and_holds_up_no_other_service() {
    let mut rig = Rig::new();
    rig.azure.add_policy(|kind, body| {
        if kind == Kind::SecurityGroup {
            parts(body, "securityRules").retain(|rule| !rule.to_string().contains("Internet"));
        }
    });
    let open: Vec<_> = (0..10).map(|number| rig.create(&format!("s{number}"), on_port(1000 + number))).collect();
    rig.wait(300).await;
    open.iter().for_each(|key| rig.assert_warns(key, "accepts the write, but securityRules/k8s-azure-lb_allow_ipv4_"));
    assert!(rig.azure.writes_to(Kind::SecurityGroup) <= 16, "{:#?}", rig.writes());

    let closed = rig.create("closed", json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}));
    assert!(rig.time_until(|rig| rig.is_ready(&closed)).await < Duration::from_secs(6));
    assert_eq!(rig.warnings(&closed), [""; 0]);

    rig.azure.clear_faults();
    rig.azure.clear_calls();
    rig.wait(65).await;
    assert!(open.iter().all(|key| rig.is_ready(key)));
    assert_eq!(rig.azure.writes_to(Kind::SecurityGroup), 1);
}

#[tokio::test(start_paused = true)]
async fn a_nic_that_does_not_keep_its_pool_backs_off_alone() {
    let mut rig = Rig::new();
    rig.azure.add_policy(|kind, body| {
        if kind == Kind::Nic && body["name"].as_str().unwrap().contains("w2") {
            parts(body, "ipConfigurations")[0]["properties"]["loadBalancerBackendAddressPools"] = json!([]);
        }
    });
    let web = rig.serve("web", json!({})).await;
    rig.wait(300).await;
    rig.assert_served_by(&web, &["w1"]);
    rig.assert_warns(&web, "backendaddresspools/kubernetes is missing");
    assert!(rig.azure.writes_to(Kind::Nic) <= 16, "{:#?}", rig.writes());
}

#[tokio::test(start_paused = true)]
async fn the_same_drift_is_mended_at_once_every_time() {
    let mut rig = Rig::new();
    let web = rig.serve("web", json!({})).await;
    for _ in 0..8 {
        rig.azure.edit(&rig.settings.security_group, |group| parts(group, "securityRules").clear());
        assert!(rig.time_until(|rig| !rig.served_by(&web).is_empty()).await < Duration::from_secs(62));
        rig.wait(5).await;
    }
    assert_eq!(rig.warnings(&web), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_of_5000_nodes_in_two_pools_fits_in_a_request() {
    let mut rig = Rig::new();
    rig.serve("web", json!({})).await;
    rig.stop().await;
    let id = rig.id(Kind::LoadBalancer, "kubernetes");
    rig.azure.edit(&id, |it| {
        parts(it, "backendAddressPools").extend(["a", "b"].map(|name| json!({"name": name, "properties": {"new": 1}})));
    });
    let set = rig.azure.add_scale_set(ScaleSet::named("big"));
    rig.azure.edit(&set, |it| {
        let nic = &mut it["properties"]["virtualMachineProfile"]["networkProfile"]["networkInterfaceConfigurations"][0];
        parts(nic, "ipConfigurations")[0]["properties"]["loadBalancerBackendAddressPools"] =
            ["a", "b"].map(|name| json!({"id": id.child("backendAddressPools", name).as_str()})).into();
    });
    (0..5000).for_each(|_| drop(rig.azure.add_instance(&set)));
    let client = rig.client();
    let read = client.get(&id).await.unwrap().unwrap();
    assert!(read.as_str().len() > 8 << 20, "{}", read.as_str().len());

    client.put(&id, &read, &Precondition::None).await.unwrap();
    let sent = rig.azure.calls().into_iter().rfind(|call| call.is_write()).unwrap().body;
    assert!(sent.len() < 10_000, "{}", sent.len());
    let pool = &rig.azure.get(&id.child("backendAddressPools", "b")).unwrap()["properties"];
    assert_eq!((&pool["new"], pool["backendIPConfigurations"].as_array().unwrap().len()), (&json!(1), 5000));
    let large = json!({"location": "eastus", "properties": {"new": "x".repeat(4 << 20)}}).into();
    assert_eq!(client.put(&id, &large, &Precondition::None).await.unwrap_err().status(), Some(413));
}
