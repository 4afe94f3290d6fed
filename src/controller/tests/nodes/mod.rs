//! Nodes, pod ranges and routes, with the real loop on the simulator.

mod stories;

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::config::{Controllers, Lifecycle, Ranges, Routes};
use crate::model::{Family, Kind, Node, Provider, ResourceId, Taint};
use crate::simulator::json::{children, property, text};
use crate::simulator::{Azure, Fault, ScaleSet, Vm};

fn table(azure: &Azure) -> ResourceId {
    azure.group().resource(Kind::RouteTable, "routes")
}

/// Every controller, with upstream's periods.
fn rig(pools: &[(&str, u8)]) -> Rig {
    let mut rig = Rig::empty();
    let pools: Vec<(IpNet, u8)> = pools.iter().map(|(pool, length)| (pool.parse().unwrap(), *length)).collect();
    let (cluster_ranges, period) = (pools.iter().map(|(pool, _)| *pool).collect(), Duration::from_secs(10));
    rig.settings.controllers = Controllers {
        services: true,
        initialise: Some(Duration::from_secs(300)),
        lifecycle: Some(Lifecycle { grace: Duration::from_secs(30), ..Lifecycle::every(period / 2) }),
        ranges: Some(Ranges { pools, service_ranges: Vec::new(), sized_by_tags: false }),
        routes: Some(Routes { table: Some(table(&rig.azure)), cluster_ranges, period, wait: Routes::WAIT }),
    };
    rig
}

const V4: (&str, u8) = ("10.244.0.0/16", 24);
const V6: (&str, u8) = ("fd00:244::/48", 64);

/// As a kubelet registers that leaves the rest to the cloud controller.
fn uninitialised(node: &Node) -> Node {
    let mut node = Node { provider: Provider::Unset, addresses: Vec::new(), ..node.clone() };
    node.detail.taints.push(Taint::new(Taint::UNINITIALISED, "NoSchedule"));
    node
}

/// The next hop of each prefix.
fn routes(azure: &Azure) -> BTreeMap<String, String> {
    let field = |route: &Value, name| text(property(route, name)).to_owned();
    let table = azure.get(&table(azure)).unwrap_or_default();
    children(&table, "routes").iter().map(|it| (field(it, "addressPrefix"), field(it, "nextHopIpAddress"))).collect()
}

/// `machine` is the Node as its machine would register it.
fn is_routed(routes: &BTreeMap<String, String>, node: &Node, machine: &Node) -> bool {
    let hop = |range: &IpNet| machine.address(Family::of(range.addr())).map(|hop| hop.to_string());
    !node.needs_ranges() && node.detail.pod_ranges.iter().all(|it| routes.get(&it.to_string()).cloned() == hop(it))
}

fn available(rig: &Rig) -> usize {
    rig.cluster.nodes().iter().filter(|node| node.detail.has_network == Some(true)).count()
}

fn warnings(rig: &Rig) -> String {
    rig.cluster.node_events().iter().map(|event| format!("{}: {}\n", event.name, event.message)).collect()
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_machine_joins_in_both_families_and_then_costs_no_write() {
    let mut rig = rig(&[V6, V4]);
    let in_set = Vm { availability_set: Some("set".into()), secondary_nics: vec!["other".into()], ..Vm::named("w1") };
    let mut machines = vec![rig.azure.add_vm(Vm { dual_stack: true, ..in_set })];
    for (name, flexible) in [("uniform", false), ("flexible", true)] {
        let set = rig.azure.add_scale_set(ScaleSet { flexible, dual_stack: true, ..ScaleSet::named(name) });
        machines.push(rig.azure.add_instance(&set));
    }
    machines.iter().for_each(|machine| rig.cluster.apply_node(uninitialised(machine)));
    rig.wait(40).await;
    for machine in &machines {
        let node = rig.cluster.node(&machine.name).unwrap();
        assert_eq!((&node.provider, &node.addresses), (&machine.provider, &machine.addresses), "{}", warnings(&rig));
        assert!(is_routed(&routes(&rig.azure), &node, machine) && node.detail.pod_ranges[0].addr().is_ipv6());
    }
    assert_eq!((available(&rig), rig.writes().len()), (3, 1));

    let edits = rig.cluster.node_edits().len();
    rig.start().await;
    rig.wait(700).await;
    assert_eq!((rig.cluster.node_edits().len(), rig.writes().len()), (edits, 1));
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_nodes_shares_its_reads_and_writes() {
    let mut rig = rig(&[V4]);
    rig.settings.controllers.initialise = None;
    rig.wait(3).await;
    let (set, before) = (rig.azure.add_scale_set(ScaleSet::named("pool")), rig.azure.calls().len());
    for node in (0..200).map(|_| rig.azure.add_instance(&set)).collect::<Vec<_>>() {
        rig.cluster.apply_node(node);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    rig.wait(40).await;
    assert_eq!((routes(&rig.azure).len(), available(&rig)), (200, 200));
    assert!(rig.writes().len() <= 3 && rig.azure.calls().len() - before <= 33, "{:#?}", rig.azure.calls());
}

#[tokio::test(start_paused = true)]
async fn a_full_table_takes_what_fits_and_removals() {
    let mut rig = rig(&[V4]);
    let theirs = |n: u32| json!({"name": format!("r{n}"), "properties": {"addressPrefix": format!("172.16.{}.{}/32", n / 256, n % 256), "nextHopType": "None"}});
    rig.azure.insert(&table(&rig.azure), json!({"properties": {"routes": (0..395).map(theirs).collect::<Value>()}}));
    rig.add_scale_set(ScaleSet::named("pool"), 8);
    rig.wait(120).await;
    assert_eq!((routes(&rig.azure).len(), available(&rig)), (400, 5));
    assert!(warnings(&rig).contains("RouteLimitReached") && rig.writes().len() < 16, "{:#?}", rig.writes());
    let leaving = rig.cluster.nodes().into_iter().find(|node| node.detail.has_network == Some(true)).unwrap();
    rig.cluster.delete_node(&leaving.name);
    rig.wait(40).await;
    assert_eq!((routes(&rig.azure).len(), available(&rig)), (400, 5));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_table_holds_up_no_service_and_no_deletion() {
    let mut rig = rig(&[V4]);
    ["w1", "w2"].into_iter().for_each(|name| rig.add_vm(name));
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").kind(Kind::RouteTable).always());
    rig.serve("web", json!({})).await;
    rig.azure.finish_deleting(&rig.vm_of("w1"));
    rig.cluster.update_node("w1", |node| node.ready = false);
    rig.wait(30).await;
    assert_eq!((rig.nodes().len(), available(&rig)), (1, 0));
    assert!(warnings(&rig).contains("w2: cannot read route table routes: AuthorizationFailed"), "{}", warnings(&rig));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_changed_is_read_again_at_once() {
    let mut rig = rig(&[V4]);
    rig.add_vm("w1");
    rig.azure.inject(Fault::refuse(412, "PreconditionFailed").method(Method::PUT));
    rig.wait(3).await;
    assert_eq!(routes(&rig.azure).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pause_and_a_dry_run_write_nothing() {
    for dry_run in [false, true] {
        let mut rig = rig(&[V4]);
        ["w1", "w2"].into_iter().for_each(|name| rig.add_vm(name));
        rig.cluster.update_node("w2", |node| node.detail.pod_ranges.push("10.244.7.0/24".parse().unwrap()));
        rig.azure.finish_deleting(&rig.vm_of("w1"));
        rig.cluster.update_node("w1", |node| node.ready = false);
        rig.dry_run = dry_run;
        rig.paused.send_replace(!dry_run);
        rig.wait(120).await;
        rig.assert_no_writes();
        assert!(rig.cluster.node_edits().is_empty() && (!dry_run || rig.cluster.node_events().is_empty()));
        rig.paused.send_replace(false);
        rig.wait(60).await;
        assert_eq!((rig.nodes().len(), available(&rig)), if dry_run { (2, 0) } else { (1, 1) });
    }
}

#[tokio::test(start_paused = true)]
async fn services_can_be_left_to_another_controller() {
    let mut rig = rig(&[V4]);
    rig.settings.controllers.services = false;
    rig.add_vm("w1");
    rig.create("web", json!({}));
    rig.wait(40).await;
    assert_eq!((available(&rig), rig.writes().len(), rig.cluster.patches().len()), (1, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_route_with_the_bare_name_of_a_node_that_went_during_downtime_goes() {
    for services in [true, false] {
        let mut rig = rig(&[V4]);
        rig.settings.controllers.services = services;
        ["w1", "w2", "w3"].into_iter().for_each(|name| rig.add_vm(name));
        rig.wait(40).await;
        rig.stop().await;
        rig.azure.edit(&table(&rig.azure), |table| {
            for route in table["properties"]["routes"].as_array_mut().unwrap() {
                let name = text(&route["name"])[..2].to_owned();
                // It leads elsewhere, so it may be somebody's own.
                if name == "w3" {
                    route["properties"]["nextHopIpAddress"] = "10.0.0.99".into();
                }
                route["name"] = name.into();
            }
        });
        ["w2", "w3"].into_iter().for_each(|name| rig.cluster.delete_node(name));
        rig.settle().await;
        let table = rig.azure.get(&table(&rig.azure)).unwrap();
        assert_eq!(Vec::from_iter(children(&table, "routes").iter().map(|it| text(&it["name"]))), ["w1", "w3"]);
    }
}
