use std::collections::BTreeSet;
use std::time::Duration;

use ipnet::IpNet;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::batch::Batches;
use super::free::Free;
use super::ownership::route_name;
use crate::model::{ArmError, Kind, Node};
use crate::plan::node::tests::{Bench, range, route};

fn bench(nodes: &[(&str, &str)]) -> Bench {
    let mut bench = Bench::new(&nodes.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    for (name, text) in nodes {
        bench.node(name).detail.pod_ranges.extend(text.parse::<IpNet>());
    }
    bench
}

fn changes(bench: &mut Bench, seconds: u64) -> Vec<String> {
    let changes = bench.plan_after(seconds).table.into_iter().flat_map(|table| table.write.changes);
    changes.map(|change| format!("{} {}", change.verb.sign(), change.what)).collect()
}

#[test]
fn names_are_upstreams_and_fit() {
    assert_eq!(route_name("worker", range("10.244.0.0/24")), "worker____102440024");
    assert_eq!(route_name("worker", range("fd00:244:0:1::/64")), "worker____fd002440164");
    let long = route_name(&"n".repeat(253), range("10.244.0.0/24"));
    assert!(long.len() == 80 && long.ends_with("n____102440024"));
}

#[test]
fn only_routes_of_departed_nodes_go() {
    let mut bench = bench(&[("worker-10", "10.244.1.0/24"), ("bare", "10.244.2.0/24"), ("hidden", "10.244.3.0/24")]);
    bench.settings.node_filter = "!hide".parse().unwrap();
    bench.node("hidden").labels.insert("hide".into(), String::new());
    bench.set_routes(&[
        &route("worker-1____102440024", "10.244.0.0/24", "10.0.1.9"),
        &route("WORKER-10____102441024", "10.244.1.0/24", "10.0.1.1"),
        &route("bare", "10.244.2.0/24", "10.0.1.2"),
        &route("hidden____102443024", "10.244.3.0/24", "10.0.9.9"),
        &route("by-hand", "10.244.4.0/24", "10.0.0.4"),
        &route("misnamed____102440024", "10.244.5.0/24", "10.0.0.4"),
        &route("theirs____102450024", "10.245.0.0/24", "10.0.0.4"),
    ]);
    assert_eq!(changes(&mut bench, 0), ["- route worker-1____102440024"]);
    bench.nodes.remove("bare");
    for _ in 0..2 {
        assert_eq!(changes(&mut bench, 10), ["- route worker-1____102440024", "- route bare"]);
    }
}

#[test]
fn one_nodes_trouble_is_its_own() {
    let mut bench = bench(&[
        ("a", "10.244.0.0/24"),
        ("blocked", "10.244.1.0/24"),
        ("inside", "10.244.0.64/26"),
        ("malformed", ""),
        ("outside", "0.0.0.0/0"),
        ("reuser", "10.244.2.0/24"),
        ("twin", "10.244.0.0/24"),
    ]);
    bench.node("malformed").detail.bad_range = Some("010.244.9.0/24".to_owned());
    let (foreign, stale) =
        (route("vpn", "10.244.1.0/24", "10.0.0.4"), route("old____102442024", "10.244.2.0/24", "10.0.9.9"));
    bench.set_routes(&[&foreign, &stale]);
    assert_eq!(
        changes(&mut bench, 0),
        ["- route old____102442024", "+ route a____102440024", "+ route reuser____102442024"]
    );
    let problems = bench.problems_after(0);
    for said in
        ["blocked: the route vpn", "inside: its pod range", "is malformed", "outside --cluster-cidr", "twin: its"]
    {
        assert!(problems.contains(said), "{said}: {problems}");
    }
}

#[test]
fn a_node_is_available_only_a_while_after_azure_holds_its_route() {
    let mut bench = bench(&[("a", "10.244.0.0/24")]);
    assert_eq!(bench.edits_after(0), ["a unavailable"]);
    bench.set_routes(&[&route("a____102440024", "10.244.0.0/24", "10.0.1.1")]);
    bench.azure.get_mut(&bench.table()).unwrap()["properties"]["provisioningState"] = "Failed".into();
    assert!(bench.edits_after(10).is_empty() && bench.edits_after(60).is_empty());
    assert_eq!(changes(&mut bench, 0), ["~ provisioning state"]);
    bench.azure.get_mut(&bench.table()).unwrap()["properties"]["provisioningState"] = "Succeeded".into();
    assert!(bench.edits_after(10).is_empty() && bench.edits_after(29).is_empty());
    assert_eq!(bench.edits_after(1), ["a available"]);
    bench.is_down = true;
    assert!(bench.edits_after(600).is_empty(), "not knowing is no reason");
}

#[test]
fn azure_says_where_a_route_leads() {
    let mut bench = bench(&[("a", "10.244.0.0/24")]);
    bench.set_routes(&[&route("a____102440024", "10.244.0.0/24", "10.0.1.1")]);
    bench.node("a").addresses = vec!["10.0.6.6".parse().unwrap()];
    assert!(changes(&mut bench, 0).is_empty());
    bench.azure.get_mut(&bench.nic("a")).unwrap()["properties"]["ipConfigurations"][0]["properties"]["privateIPAddress"] =
        "10.0.6.6".into();
    assert_eq!(changes(&mut bench, 2), ["~ route a____102440024"]);
}

#[test]
fn ranges_avoid_services_foreign_routes_and_unseen_patches() {
    let mut bench = bench(&[("b", ""), ("old", "10.244.1.128/25")]);
    bench.settings.controllers.ranges.as_mut().unwrap().service_ranges.push(range("10.244.0.0/28"));
    bench.set_routes(&[&route("vpn", "10.244.2.0/24", "10.0.0.4"), &route("drop", "10.244.0.0/16", "10.0.0.4")]);
    bench.plan_after(0);
    let mut first = Node { name: "a".to_owned(), ..Node::default() };
    first.labels.insert(Node::MANAGED_LABEL.into(), "false".into());
    bench.nodes.insert("a".to_owned(), first);
    bench.edits_after(0);
    let given = ["b", "a"].map(|name| bench.node(name).detail.pod_ranges[0].to_string());
    assert_eq!(given, ["10.244.3.0/24", "10.244.4.0/24"]);
}

#[test]
fn a_sets_tag_sizes_its_ranges() {
    let mut bench = bench(&[("a", ""), ("b", "")]);
    bench.settings.controllers.routes = None;
    bench.settings.controllers.ranges.as_mut().unwrap().sized_by_tags = true;
    let set = bench.settings.machine_group.resource(Kind::AvailabilitySet, "set");
    bench.azure.get_mut(&bench.vm("a")).unwrap()["properties"]["availabilitySet"] = json!({"id": set.as_str()});
    bench.azure.insert(set.clone(), json!({"tags": {"kubernetesNodeCIDRMaskIPV4": "8"}, "properties": {}}));
    assert!(bench.problems_after(0).contains("a: the tag kubernetesNodeCIDRMaskIPV4 of availability set set is \"8\""));
    bench.azure.get_mut(&set).unwrap()["tags"]["kubernetesNodeCIDRMaskIPV4"] = " 26".into();
    assert_eq!(bench.edits_after(2), ["b ranges", "a ranges"]);
    assert_eq!(bench.node("a").detail.pod_ranges, [range("10.244.1.0/26")]);
}

/// Offers 200 routes for ten minutes, and returns how many got through and the writes that it took.
fn offer(accepts: impl Fn(&BTreeSet<IpNet>) -> bool) -> (usize, usize) {
    let mut waiting: Vec<IpNet> = range("10.244.0.0/16").subnets(24).unwrap().take(200).collect();
    let (mut batches, mut table, mut writes) = (Batches::default(), BTreeSet::new(), 0);
    for now in (0..600).map(Duration::from_secs) {
        let tried = batches.choose(&waiting, now);
        if tried.is_empty() {
            continue;
        }
        let new = table.iter().chain(&tried).copied().collect();
        let result = if accepts(&new) { Ok(()) } else { Err(ArmError::new(400, "Refused", "")) };
        batches.finish(&tried, &result, now);
        table = if result.is_ok() { new } else { table };
        waiting.retain(|range| !table.contains(range));
        writes += 1;
    }
    (table.len(), writes)
}

#[test]
fn what_fits_gets_through_in_few_writes() {
    let (routes, writes) = offer(|table| table.len() <= 130);
    assert!(routes == 130 && writes < 40, "{routes} routes in {writes} writes");
    let (routes, writes) = offer(|table| !table.contains(&range("10.244.77.0/24")));
    assert!(routes == 199 && writes < 40, "{routes} routes in {writes} writes");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn the_lowest_free_range_is_given(
        taken in prop::collection::vec((0..=255u8, 23..=30u8), 0..8),
        lengths in prop::collection::vec(24..=30u8, 1..20),
    ) {
        let pool = range("10.0.0.0/24");
        let mut taken: Vec<IpNet> = taken.iter().map(|(at, length)| range(&format!("10.0.0.{at}/{length}")).trunc()).collect();
        let mut free = Free::new(pool, &taken);
        for length in lengths {
            let is_free = |it: &IpNet| !taken.iter().any(|other| other.contains(it) || it.contains(other));
            let lowest = pool.subnets(length).unwrap().find(is_free);
            prop_assert_eq!(free.first(length), lowest);
            lowest.into_iter().for_each(|it| { free.remove(it); taken.push(it) });
        }
    }
}
