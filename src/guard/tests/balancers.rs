//! Bad writes to load balancers.

use serde_json::json;

use super::scene::*;
use crate::model::{Base, Kind, Memory, Precondition, ServiceKey};
use crate::plan::{Action, Write};
use crate::simulator::json::link;

const INTERNAL: &str = "azure-load-balancer-internal";

fn without(scene: &Scene, collection: &str, name: &str) -> Write {
    scene.put(&public(), |it| remove(it, collection, name))
}

#[test]
fn a_rule_goes_only_when_its_service_no_longer_asks_for_it() {
    let write = without(&Scene::new(), RULES, WEB);
    Scene::new().stops(&write, "which its Service needs");
    let other_port = json!({ "spec": { "ports": [{ "port": 90 }] } });
    let pinned = annotated("azure-load-balancer-ipv4", "203.0.113.2");
    for reason in [deleted(), other_port, annotated(INTERNAL, "true"), pinned, annotated("azure-pip-name", "mine")] {
        let mut scene = Scene::new();
        scene.edit("web", reason).passes(&write);
        scene.edit("web", annotated("azlb/paused", "true")).stops(&write, "which its Service needs");
    }
}

#[test]
fn an_invalid_service_loses_only_what_it_clearly_forbids() {
    let mut scene = Scene::new();
    let write = without(&scene, RULES, WEB);
    scene.edit("web", annotated("azure-load-balancer-tcp-idle-timeout", "soon")).stops(&write, "needs");
    scene.stops(&scene.put(&public(), |it| properties(it, "probes", WEB)["port"] = 1.into()), "change the probe");
    scene.edit("web", json!({ "spec": { "ports": [{ "port": 90 }] } })).passes(&write);
}

#[test]
fn an_orphans_rule_goes_only_for_an_heir_or_for_its_node_port() {
    let write = without(&Scene::new(), RULES, GONE);
    Scene::new().stops(&write, "orphaned rule");
    Scene::new().set(&public_ip(GONE), json!({ "tags": { "k8s-azure-service": "default/web" } })).passes(&write);
    let mut scene = Scene::new();
    scene.cluster.node_ports.insert(30084, Base::leading(WEB).unwrap());
    scene.passes(&write);
}

#[test]
fn a_rule_says_what_its_service_asks_for() {
    let mut scene = Scene::new();
    let more = scene.put(&public(), |it| add(it, RULES, rule(&public(), WEB, 22, 22)));
    scene.stops(&more, "no Service asks for");
    scene.stops(&scene.put(&public(), |it| properties(it, RULES, API)["backendPort"] = 22.into()), "no Service asks");
    let elsewhere = link(public().child(FRONTENDS, API).as_str());
    scene.stops(
        &scene.put(&public(), |it| properties(it, RULES, WEB)["frontendIPConfiguration"] = elsewhere),
        "off its",
    );
    scene.edit("web", json!({ "spec": { "ports": [{ "name": "a", "port": 80 }, { "name": "b", "port": 22 }] } }));
    scene.passes(&more);
}

#[test]
fn a_published_frontend_keeps_its_address() {
    let mut scene = Scene::new();
    let removal = without(&scene, FRONTENDS, WEB);
    let swap =
        scene.put(&public(), |it| properties(it, FRONTENDS, WEB)["publicIPAddress"] = link(public_ip(API).as_str()));
    let renumbering =
        scene.put(&internal(), |it| properties(it, FRONTENDS, DB)["privateIPAddress"] = "10.0.0.9".into());
    scene.stops(&removal, "from default/web");
    scene.stops(&swap, "from default/web");
    scene.stops(&renumbering, "from default/db");
    scene.edit("db", annotated("azure-load-balancer-ipv4", "10.0.0.9")).passes(&renumbering);
    scene.edit("web", deleted()).passes(&removal);
    scene.edit("api", json!({ "status": { "loadBalancer": { "ingress": [{ "ip": "203.0.113.1" }] } } }));
    scene.edit("api", annotated("azure-load-balancer-ipv4", "203.0.113.1")).stops(&removal, "from default/api");
}

#[test]
fn an_idle_frontend_goes_only_for_a_service_that_holds_it_and_only_unless_it_is_retained() {
    let (mut scene, frontend) = (Scene::new(), public().child(FRONTENDS, GONE));
    scene.change(&public(), |it| remove(it, RULES, GONE));
    let write = without(&scene, FRONTENDS, GONE);
    scene.stops(&write, "orphaned frontend");
    scene.record("web", frontend.clone()).passes(&write);
    let mut memory = Memory::default();
    memory.services.retained.insert(ServiceKey::new("default", "gone"), [frontend].into());
    scene.cluster.memory = Some(memory);
    scene.stops(&write, "retained for default/gone");
}

#[test]
fn what_others_made_goes_back_as_it_was_read() {
    let mut scene = Scene::new();
    for (collection, why) in [(RULES, "rule"), (FRONTENDS, "frontend"), ("probes", "probe"), (POOLS, "pool")] {
        scene.stops(&without(&scene, collection, "theirs"), &format!("{why} theirs"));
        scene.stops(&scene.put(&public(), |it| properties(it, collection, "theirs")["novelty"] = 1.into()), why);
    }
    scene.stops(&scene.put(&public(), |it| it["tags"] = json!({})), "remove the tag team");
    let unchanged = scene.put(&public(), |_| ());
    scene.passes(&unchanged);
    scene.set(&public(), json!({ "properties": { "outboundRules": [part("out", json!({}))] } }));
    scene.stops(&unchanged, "properties that are not azlb's");
}

#[test]
fn only_a_spare_pool_goes() {
    let mut scene = Scene::new();
    let write = without(&scene, POOLS, WEB);
    scene.stops(&without(&scene, POOLS, "kubernetes"), "remove the pool kubernetes");
    scene.passes(&write);
    scene.edit("web", annotated("azlb/paused", "true")).stops(&write, "remove the pool");
}

#[test]
fn a_load_balancer_goes_only_when_nobody_needs_it() {
    let mut scene = Scene::new();
    let write = scene.write(&internal(), Action::Delete);
    scene.stops(&write, "which its Service needs");
    scene.edit("db", deleted()).passes(&write);
    scene.settings.preconfigured.internal = true;
    scene.stops(&write, "preconfigured");
    scene.settings.preconfigured.internal = false;
    scene.set(&internal(), json!({ "properties": { "inboundNatRules": [part("ssh", json!({}))] } }));
    scene.stops(&write, "NAT or outbound");
}

#[test]
fn only_the_clusters_standard_load_balancers_are_written_and_only_as_read() {
    let (mut scene, other) = (Scene::new(), id(Kind::LoadBalancer, "other"));
    let write = scene.put(&public(), |_| ());
    for precondition in [Precondition::Absent, Precondition::None, Precondition::Unchanged("0".into())] {
        scene.stops(&Write { precondition, ..write.clone() }, "has not read");
    }
    scene.stops(&scene.put(&public(), |it| it["properties"][RULES] = 1.into()), "unreadable document");
    scene.set(&other, json!({ "properties": {} }));
    scene.stops(&scene.put(&other, |_| ()), "somebody else's load balancer");
    scene.set(&public(), json!({ "sku": { "name": "Basic" } })).stops(&write, "Basic");
}

#[test]
fn a_rules_name_may_pass_to_the_other_family() {
    let mut scene = Scene::new();
    scene.set(&public_ip(WEB), json!({ "properties": { "ipAddress": "2001:db8::1" } }));
    let status = json!({ "loadBalancer": { "ingress": [{ "ip": "2001:db8::1" }] } });
    scene.edit("web", json!({ "spec": { "ipFamilies": ["IPv6"] }, "status": status }));
    let elsewhere = link(public().child(FRONTENDS, GONE).as_str());
    let write = scene.put(&public(), |it| properties(it, RULES, WEB)["frontendIPConfiguration"] = elsewhere);
    scene.stops(&write, "off its");
    scene.edit("web", json!({ "spec": { "ipFamilies": ["IPv6", "IPv4"] } })).passes(&write);
}

#[test]
fn an_invalid_service_gets_only_the_rules_that_take_over_from_its_rule_for_all_ports() {
    let mut scene = Scene::new();
    scene.edit("db", annotated("azure-load-balancer-tcp-idle-timeout", "soon"));
    let one_port = |scene: &Scene, backend_port: u16| {
        scene.put(&internal(), |it| {
            let mut new = rule(&internal(), DB, 83, backend_port);
            new["properties"]["enableFloatingIP"] = true.into();
            add(it, RULES, new);
        })
    };
    scene.stops(&one_port(&scene, 83), "no Service asks for");
    scene.change(&internal(), |it| {
        remove(it, RULES, DB);
        add(it, RULES, rule(&internal(), DB, 0, 0));
    });
    scene.passes(&one_port(&scene, 83));
    scene.stops(&one_port(&scene, 22), "no Service asks for");
    scene.edit("db", annotated("azlb/paused", "true"));
    scene.stops(&one_port(&scene, 83), "no Service asks for");
}
