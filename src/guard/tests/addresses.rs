//! Bad writes to public IPs, private link services and subnets.

use serde_json::json;

use super::scene::*;
use crate::model::Kind;
use crate::plan::{Action, Write};
use crate::simulator::json::link;

/// `web` is deleted and off the load balancer, so that its public IP may go.
fn leaving() -> (Scene, Write) {
    let mut scene = Scene::new();
    scene.edit("web", deleted()).change(&public(), |it| {
        remove(it, RULES, WEB);
        remove(it, FRONTENDS, WEB);
    });
    let write = scene.write(&public_ip(WEB), Action::Delete);
    scene.passes(&write);
    (scene, write)
}

#[test]
fn an_address_in_use_stays() {
    let write = leaving().1;
    Scene::new().edit("web", deleted()).stops(&write, "that a frontend has");
    let name = public_ip(WEB);
    for selection in [annotated("azure-load-balancer-ipv4", "203.0.113.1"), annotated("azure-pip-name", name.name())] {
        leaving().0.edit("api", selection).stops(&write, "the address of default/api");
    }
    leaving().0.edit("web", annotated("azlb/paused", "true")).stops(&write, "the address of default/web");
}

#[test]
fn a_retained_address_stays() {
    let write = leaving().1;
    leaving().0.edit("web", annotated("azlb/reclaim-policy", "Retain")).stops(&write, "retained");
    let retained_for = |name: &str| json!({ "tags": { "azlb-retained-for": name } });
    leaving().0.set(&public_ip(WEB), retained_for("default/sharer")).stops(&write, "retained");
    leaving().0.set(&public_ip(WEB), retained_for("default/web")).passes(&write);
}

#[test]
fn an_address_that_is_not_azlbs_stays() {
    let (mut scene, write) = leaving();
    scene.set(&public_ip(WEB), json!({ "tags": { "k8s-azure-service": null } })).stops(&write, "not azlb's");
    let lookalike = id(Kind::PublicIp, "users-own");
    scene.set(&lookalike, json!({ "tags": { "k8s-azure-service": "default/web" }, "properties": {} }));
    scene.stops(&scene.write(&lookalike, Action::Delete), "not azlb's");
    scene.stops(&scene.write(&id(Kind::PublicIp, "unread"), Action::Delete), "has not read");
    scene.stops(&scene.write(&id(Kind::Nic, "w1"), Action::Delete), "never creates");
}

#[test]
fn an_orphaned_address_goes_only_for_a_service_that_holds_it() {
    let mut scene = Scene::new();
    scene.change(&public(), |it| remove(it, FRONTENDS, GONE));
    let write = scene.write(&public_ip(GONE), Action::Delete);
    scene.stops(&write, "orphaned address");
    scene.record("web", public_ip(GONE)).passes(&write);
}

#[test]
fn only_the_label_and_the_tags_of_an_address_change() {
    let (scene, ip) = (Scene::new(), public_ip(WEB));
    scene.passes(&scene.put(&ip, |it| it["properties"]["dnsSettings"] = json!({ "domainNameLabel": "web" })));
    scene.stops(&scene.put(&ip, |it| it["zones"] = json!(["1"])), "not azlb's");
    scene.stops(&scene.put(&ip, |it| it["tags"] = json!({})), "remove the tag team");
}

#[test]
fn a_link_goes_only_with_its_frontend_and_only_if_it_is_azlbs() {
    let (mut scene, pls) = (Scene::new(), id(Kind::PrivateLink, "pls"));
    let frontends = json!({ "loadBalancerFrontendIpConfigurations": [link(internal().child(FRONTENDS, DB).as_str())] });
    scene.set(&pls, json!({ "tags": { "k8s-azure-cluster-name": "kubernetes" }, "properties": frontends }));
    let write = scene.write(&pls, Action::Delete);
    scene.stops(&write, "private link of default/db");
    scene.stops(&scene.write(&pls.child("privateEndpointConnections", "guest"), Action::Delete), "private link of");
    scene.edit("db", deleted()).passes(&write);
    scene.set(&pls, json!({ "tags": { "k8s-azure-cluster-name": "another" } })).stops(&write, "somebody else's link");
}

#[test]
fn only_a_subnets_link_policy_changes() {
    let mut scene = Scene::new();
    let subnet = scene.settings.subnet_id(None).unwrap();
    scene.set(&subnet, json!({ "properties": { "routeTable": link("theirs") } }));
    scene.passes(&scene.put(&subnet, |it| it["properties"]["privateLinkServiceNetworkPolicies"] = "Disabled".into()));
    scene.stops(&scene.put(&subnet, |it| it["properties"] = json!({})), "not azlb's");
}
