//! Bad writes to pools and machines.

use serde_json::{Value, json};

use super::scene::*;
use crate::config::PoolKind;
use crate::model::{Kind, Owner};
use crate::plan::{Action, Write};

fn leaving(pool: usize) -> Write {
    Scene::new().put(&id(Kind::Nic, "w1"), |it| {
        properties(it, "ipConfigurations", "ip")["loadBalancerBackendAddressPools"]
            .as_array_mut()
            .unwrap()
            .remove(pool);
    })
}

fn entries(hosts: &[u8]) -> Value {
    let entry = |host| part(&format!("w{host}"), json!({ "ipAddress": format!("10.0.1.{host}") }));
    json!({ "loadBalancerBackendAddresses": hosts.iter().map(entry).collect::<Value>() })
}

#[test]
fn a_nic_leaves_a_pool_only_for_a_reason() {
    let write = leaving(0);
    Scene::new().stops(&write, "take the node w1 out");
    Scene::new().edit("web", deleted()).edit("api", deleted()).passes(&write);
    Scene::new().set(&id(Kind::Vm, "w1"), json!({ "properties": { "provisioningState": "Deleting" } })).passes(&write);
    let mut scene = Scene::new();
    scene.cluster.nodes.remove("w1");
    scene.passes(&write);
    scene.stops(&leaving(1), "somebody else's");
}

#[test]
fn a_class_writes_no_machine() {
    let mut scene = Scene::new();
    scene.settings.owner = Owner::new("kubernetes", Some("azlb/standard"));
    scene.stops(&scene.put(&id(Kind::Nic, "w1"), |_| ()), "serving a class");
}

#[test]
fn an_address_leaves_a_pool_only_for_a_reason() {
    let mut scene = Scene::new();
    scene.settings.pool_kind = PoolKind::Addresses;
    scene.change(&public(), |it| *properties(it, POOLS, "kubernetes") = entries(&[1, 2, 3]));
    let holding = |scene: &Scene, pool: &str, hosts: &[u8]| {
        scene.write(&public().child(POOLS, pool), Action::Put(part(pool, entries(hosts)).into()))
    };
    scene.passes(&holding(&scene, "kubernetes", &[1, 2]));
    scene.stops(&holding(&scene, "kubernetes", &[2, 3]), "take the node w1 out");
    scene.stops(&holding(&scene, "theirs", &[1]), "somebody else's pool");
    scene.cluster.nodes.clear();
    scene.stops(&holding(&scene, "kubernetes", &[]), "empty the cluster's pool");
}
