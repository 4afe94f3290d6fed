//! `route`: one write of the route table for all Nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use ipnet::IpNet;

use super::batch::Batches;
use super::network::{self, Arrivals, FAILED};
use super::ownership::BareRoutes;
use super::wants::{self, Want, Wants};
use crate::config::Routes;
use crate::model::resource::{Route, RouteTable, State};
use crate::model::{ArmError, NodeAction, ResourceId};
use crate::plan::node::look::{Looks, last_beat, next_beat};
use crate::plan::node::{Outcome, Scene};
use crate::plan::{Action, Change, Impact, Verb, Write, tags};

#[derive(Clone, Default)]
pub struct Memory {
    bare: BareRoutes,
    looks: Looks,
    arrivals: Arrivals,
    batches: Batches,
}

pub struct TableWrite {
    pub write: Write,
    /// The ranges that get a new route.
    pub ranges: Vec<IpNet>,
}

impl Memory {
    pub fn finish_write(&mut self, ranges: &[IpNet], result: &Result<(), ArmError>, now: Duration) {
        self.batches.finish(ranges, result, now);
    }
}

pub fn plan(scene: &Scene, settings: &Routes, before: &Memory) -> (Outcome, Option<TableWrite>, Memory) {
    let (azure, now, mut outcome) = (scene.azure, scene.now(), nodes_without_routes(scene));
    let Some(id) = &settings.table else {
        let why = "the cloud config has no routeTableName. Set it, or pass --configure-cloud-routes=false";
        outcome.add(without_table(scene, why));
        return (outcome, None, before.clone());
    };
    azure.since::<RouteTable>(id, last_beat(now, settings.period));
    outcome.wake(Some(next_beat(now, settings.period)));
    let unreadable = azure.read_failure(id).map(|error| format!("cannot read {}: {error}", id.label()));
    let table = azure.known::<RouteTable>(id);
    if table.is_unknown() {
        unreadable.iter().for_each(|why| outcome.add(without_table(scene, why)));
        return (outcome, None, before.clone());
    }
    let table = table.present();
    let wants = wants::find(scene, settings, table.map_or(&[], |it| &it.routes), &before.bare, &before.looks);
    wants.looks.values().for_each(|look| outcome.wake(look.again));

    let mut batches = before.batches.clone();
    let may_write = !azure.fresh::<RouteTable>(id).is_unknown() && (batches.was_refused || !azure.is_resting(id));
    let write = may_write.then(|| write(scene, id, table, &wants, &mut batches)).flatten();
    outcome.wake(batches.deadline(now));

    let failed = azure.failed_write(id).filter(|failed| failed.is_worth_telling() && !batches.was_refused);
    let refused = failed.map(|failed| &failed.error).or(batches.refusal());
    let trouble = unreadable.or(refused.map(|error| format!("cannot write {}: {error}", id.label())));
    let is_at_rest = table.is_some_and(|table| table.meta.state == State::Succeeded) && !azure.has_failed_read(id);
    let state = network::Table { is_at_rest, trouble: trouble.as_deref() };
    let (conditions, arrivals) = network::plan(&wants.all, &state, settings.wait, now, &before.arrivals);
    outcome.add(conditions);
    (outcome, write, Memory { bare: wants.bare, looks: wants.looks, arrivals, batches })
}

/// Nodes that need no route, and those that can have none whatever the table holds.
fn nodes_without_routes(scene: &Scene) -> Outcome {
    let mut outcome = Outcome::default();
    for node in scene.shown() {
        if !node.is_managed() && node.detail.has_network != Some(true) {
            outcome.edit(node, NodeAction::SetNetwork { available: true });
        } else if let Some(text) = node.detail.bad_range.as_ref().filter(|_| node.is_managed()) {
            outcome.warn(node, FAILED, format!("its pod range \"{text}\" is malformed. Replace the Node"));
        }
    }
    outcome
}

/// Not knowing the table takes nothing from a Node, and gives nothing to a new one.
fn without_table(scene: &Scene, why: &str) -> Outcome {
    let mut outcome = Outcome::default();
    for node in scene.shown().filter(|node| node.is_managed() && !node.detail.pod_ranges.is_empty()) {
        if node.detail.has_network.is_none() {
            outcome.edit(node, NodeAction::SetNetwork { available: false });
        }
        if node.detail.has_network != Some(true) {
            outcome.warn(node, FAILED, why);
        }
    }
    outcome
}

fn write(
    scene: &Scene,
    id: &ResourceId,
    table: Option<&RouteTable>,
    wants: &Wants,
    batches: &mut Batches,
) -> Option<TableWrite> {
    let mut needed: Vec<(&Want, Route)> = wants.all.iter().filter_map(|it| Some((it, it.new_route()?))).collect();
    // A route that replaces another fits even a full table.
    needed.sort_by_key(|(want, _)| want.route.is_none());
    let ranges = batches.choose(&needed.iter().map(|(want, _)| want.range).collect::<Vec<_>>(), scene.now());
    let mut replaced: BTreeSet<IpNet> = ranges.iter().copied().collect();
    needed.retain(|(want, _)| replaced.contains(&want.range));
    replaced.extend(wants.stale.iter().filter_map(|route| route.prefix));

    let removal = |route: &&Route| {
        Change::new(Verb::Remove, format!("route {}", route.name), "its Node is gone, or has another range")
    };
    let mut changes: Vec<Change> = wants.stale.iter().map(removal).collect();
    changes.extend(needed.iter().map(|(want, route)| describe(want, route)));
    if table.is_none() && changes.is_empty() {
        return None;
    }
    let old_tags = table.map(|table| table.meta.tags.clone()).unwrap_or_default();
    let mut new_tags = old_tags.clone();
    // A table in another group is somebody else's. Tags may be why a write failed, so routes then go without them.
    let may_hold_routes_up = table.is_some() && !changes.is_empty() && scene.azure.failed_write(id).is_some();
    if id.group().name().eq_ignore_ascii_case(scene.settings.machine_group.name()) && !may_hold_routes_up {
        tags::apply_shared(scene.settings, &mut new_tags);
    }
    if changes.is_empty() && scene.azure.is_resting(id) {
        return None;
    }
    if new_tags != old_tags {
        changes.push(Change::new(Verb::Update, tags::describe_change(&old_tags, &new_tags), "the cloud config asks"));
    }
    if changes.is_empty() && table.is_some_and(|table| table.meta.state == State::Failed) {
        changes.push(Change::repair());
    }
    if changes.is_empty() {
        return None;
    }
    let kept =
        table.into_iter().flat_map(|it| &it.routes).filter(|it| it.prefix.is_none_or(|p| !replaced.contains(&p)));
    let shell = table.map_or_else(|| tags::new_resource(scene.settings), RouteTable::shell);
    let body = RouteTable::body(shell, &new_tags, kept.chain(needed.iter().map(|(_, route)| route)));
    Some(TableWrite { write: Write::new(id, Action::Put(body), table.map(|it| &it.meta), changes), ranges })
}

fn describe(want: &Want, route: &Route) -> Change {
    let hop = route.hop.map(|hop| hop.to_string()).unwrap_or_default();
    let (what, why) =
        (format!("route {}", route.name), format!("Node {} takes {} at {hop}", want.node.name, want.range));
    match want.route {
        Some(_) => Change::new(Verb::Update, what, why).with(Impact::InterruptsTraffic),
        None => Change::new(Verb::Add, what, why),
    }
}
