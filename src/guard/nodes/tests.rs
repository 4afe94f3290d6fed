//! Each objection, with a write that deserves it.

use serde_json::{Value, json};

use super::*;
use crate::inventory::StatusRead;
use crate::model::NodeEdit;
use crate::plan::Write;
use crate::plan::node::tests::{Bench, range, route};
use crate::plan::nodes::TableWrite;

fn objections(bench: &Bench, mut plan: NodePlan) -> String {
    let said = NodeGuard::default().screen(&bench.settings, &bench.cluster(), &bench.inventory, &mut plan).join("\n");
    assert_eq!(said.is_empty(), plan.table.is_some() || !plan.outcome.edits.is_empty(), "{said}");
    said
}

fn edit(bench: &Bench, name: &str, action: NodeAction) -> String {
    let mut plan = NodePlan::default();
    plan.outcome.edits.push(NodeEdit::new(&bench.nodes[name], action));
    objections(bench, plan)
}

fn put(bench: &Bench, routes: &[&Value]) -> String {
    let body = json!({"properties": {"routes": routes}}).into();
    let write = Write::new(&bench.table(), Action::Put(body), None, Vec::new());
    objections(bench, NodePlan { table: Some(TableWrite { write, ranges: Vec::new() }), ..NodePlan::default() })
}

#[test]
fn a_node_goes_only_after_a_read_by_name() {
    let mut bench = Bench::new(&["a"]);
    assert!(edit(&bench, "a", NodeAction::Delete).contains("is Ready"));
    bench.node("a").ready = false;
    assert!(edit(&bench, "a", NodeAction::Delete).contains("no read by name"));
    let read = crate::inventory::Read::Status(StatusRead::ByName(bench.vm("a")));
    bench.read(&[read.clone()].into());
    assert!(edit(&bench, "a", NodeAction::Delete).contains("machine gone"));
    assert!(edit(&bench, "a", NodeAction::ShutDown(Vec::new())).contains("machine stopped"));
    bench.azure.clear();
    bench.read(&[read].into());
    assert_eq!(edit(&bench, "a", NodeAction::Delete), "");
    bench.node("a").provider = Provider::Unset;
    assert!(edit(&bench, "a", NodeAction::Delete).contains("no provider ID"));
}

#[test]
fn taints_ranges_and_conditions_are_checked() {
    let mut bench = Bench::new(&["a", "b"]);
    bench.node("a").detail.taints.push(Taint::new("dedicated", "NoSchedule"));
    bench.node("a").detail.pod_ranges.push(range("10.244.1.0/24"));
    assert!(edit(&bench, "a", NodeAction::Resume(Vec::new())).contains("another's taint"));
    assert!(edit(&bench, "a", NodeAction::SetNetwork { available: true }).contains("lacks its route"));
    for (taken, text) in [(true, "10.244.1.64/26"), (true, "10.244.0.0/23"), (false, "10.244.0.0/24")] {
        assert_eq!(edit(&bench, "b", NodeAction::SetRanges(vec![range(text)])).contains("part of that range"), taken);
    }
}

#[test]
fn only_routes_of_departed_nodes_go() {
    let mut bench = Bench::new(&["a"]);
    bench.node("a").detail.pod_ranges.push(range("10.244.1.0/24"));
    let live = route("a____102441024", "10.244.1.0/24", "10.0.1.1");
    let stale = route("gone____102442024", "10.244.2.0/24", "10.0.1.2");
    let by_hand = route("firewall", "10.244.3.0/24", "10.0.0.4");
    let outside = route("theirs____102450024", "10.245.0.0/24", "10.0.0.5");
    bench.set_routes(&[&live, &stale, &by_hand, &outside]);
    bench.read(&[crate::inventory::Read::Resource(bench.table())].into());
    assert_eq!(put(&bench, &[&live, &by_hand, &outside]), "");
    assert!(put(&bench, &[&by_hand, &outside]).contains("still needs"));
    assert!(put(&bench, &[&live, &by_hand]).contains("theirs____102450024 is not"));
    let bent = route("firewall", "10.244.3.0/24", "10.0.0.9");
    assert!(put(&bench, &[&live, &bent, &outside]).contains("firewall is not"));
}
