//! Bad writes to the security group.

use serde_json::json;

use super::scene::*;
use crate::model::{EXCLUDE_LABEL, Kind, ResourceId};
use crate::plan::Write;

const SECURITY: &str = "securityRules";

fn group() -> ResourceId {
    id(Kind::SecurityGroup, "nsg")
}

fn dropping(rule: &str, destination: &str) -> Write {
    Scene::new().put(&group(), |it| {
        let destinations = &mut properties(it, SECURITY, &format!("k8s-azure-lb_{rule}"))["destinationAddressPrefixes"];
        destinations.as_array_mut().unwrap().retain(|it| it != destination);
    })
}

#[test]
fn a_served_address_stays_allowed() {
    let (mut scene, write) = (Scene::new(), dropping("web", "203.0.113.1"));
    scene.stops(&write, "shut the clients");
    let other_port = |it: &mut _| properties(it, SECURITY, "k8s-azure-lb_web")["destinationPortRanges"] = json!(["8"]);
    scene.stops(&scene.put(&group(), other_port), "shut the clients");
    scene.passes(&scene.put(&group(), |it| {
        properties(it, SECURITY, "k8s-azure-lb_web")["destinationAddressPrefixes"] =
            json!(["203.0.113.4", "198.18.0.1"]);
        add(it, SECURITY, security_rule("k8s-azure-lb_new", "192.0.2.0/24", &["203.0.113.1"], "80"));
    }));
    scene.edit("web", deleted()).passes(&write);
    scene.edit("web", annotated("azlb/paused", "true")).stops(&write, "shut the clients");
}

#[test]
fn a_serving_node_stays_allowed() {
    let (mut scene, write) = (Scene::new(), dropping("api", "10.0.1.1"));
    scene.stops(&write, "shut the clients");
    scene.cluster.nodes.get_mut("w1").unwrap().labels.insert(EXCLUDE_LABEL.into(), "true".into());
    scene.passes(&write);
}

#[test]
fn another_clusters_destination_stays() {
    Scene::new().stops(&dropping("web", "198.18.0.1"), "198.18.0.1, which is not this cluster's");
}

#[test]
fn no_denial_is_lifted_while_a_restricted_rule_leads_there() {
    let write = dropping("deny-all", "10.0.0.4");
    Scene::new().stops(&write, "lift the denial");
    Scene::new().change(&internal(), |it| remove(it, RULES, DB)).passes(&write);
    Scene::new().edit("db", annotated("azure-deny-all-except-load-balancer-source-ranges", "false")).passes(&write);
}

#[test]
fn a_restricted_port_is_not_opened_to_the_internet() {
    let mut scene = Scene::new();
    let open = security_rule("k8s-azure-lb_new", "Internet", &["203.0.113.1"], "80");
    let write = scene.put(&group(), |it| add(it, SECURITY, open));
    scene.passes(&write);
    scene.edit("web", annotated("azure-allowed-ip-ranges", "192.0.2.0/24")).stops(&write, "open the restricted rule");
}

#[test]
fn what_others_made_goes_back_as_it_was_read() {
    let (mut scene, other) = (Scene::new(), id(Kind::SecurityGroup, "other"));
    scene.stops(&scene.put(&group(), |it| remove(it, SECURITY, "ssh")), "foreign rule ssh");
    scene.stops(&scene.put(&group(), |it| properties(it, SECURITY, "ssh")["priority"] = 9.into()), "foreign rule ssh");
    scene.stops(&scene.put(&group(), |it| it["tags"] = json!({})), "remove the tag team");
    scene.stops(&scene.put(&group(), |it| it["location"] = "moon".into()), "not azlb's");
    scene.set(&other, json!({ "properties": {} }));
    scene.stops(&scene.put(&other, |_| ()), "another security group");
}
