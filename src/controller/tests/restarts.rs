//! A process that has not read everything yet undoes nothing of its predecessor's work.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::rig::{PIN, Rig, annotated, on_port};
use crate::model::Kind;
use crate::simulator::Fault;

#[tokio::test(start_paused = true)]
async fn an_address_that_was_left_to_a_sharer_costs_no_patch() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", json!({})).await;
    let sharer = rig.create("sharer", on_port(81));
    rig.cluster.merge(&sharer, annotated(&[(PIN, &rig.address(&maker).to_string())]));
    rig.add_public_ip("own");
    rig.cluster.merge(&maker, annotated(&[("azure-pip-name", "own")]));
    rig.settle().await;
    assert!(rig.is_ready(&maker) && rig.is_ready(&sharer));
    let patches = rig.cluster.patches().len();
    rig.azure.inject(Fault::refuse(500, "InternalServerError").kind(Kind::SecurityGroup).method(Method::GET));
    rig.start().await;
    rig.settle().await;
    assert_eq!(rig.cluster.patches().len(), patches);
}

#[tokio::test(start_paused = true)]
async fn what_admits_a_rule_that_is_still_to_come_stays() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.azure.clear_calls();
    rig.cluster.merge(&key, annotated(&[("azure-disable-load-balancer-floating-ip", "true")]));
    rig.time_until(|rig| rig.azure.writes_to(Kind::SecurityGroup) == 1).await;
    rig.stop().await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    rig.azure.inject(Fault::refuse(500, "InternalServerError").kind(Kind::PublicIp).method(Method::GET).times(2));
    rig.settle().await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    assert_eq!(rig.azure.writes_to(Kind::SecurityGroup), 2, "{:#?}", rig.writes());
}
