//! Runs the planners of Nodes, pod ranges and routes. None of them waits for another's trouble.

use std::collections::BTreeSet;

pub use super::node::Outcome;
use super::node::look::Looks;
use super::node::{Scene, initialise, lifecycle};
pub use super::route::table::TableWrite;
use super::route::{ranges, table};
use crate::config::Settings;
use crate::inventory::{ClusterState, Inventory, Read, Reader};

/// What one plan leaves to the next.
#[derive(Clone, Default)]
pub struct Memory {
    checks: lifecycle::Checks,
    ranges: ranges::Memory,
    looks: Looks,
    pub routes: table::Memory,
}

#[derive(Default)]
pub struct NodePlan {
    pub reads: BTreeSet<Read>,
    /// Its edits are in the order of their urgency.
    pub outcome: Outcome,
    pub table: Option<TableWrite>,
    pub memory: Memory,
}

/// The list of Nodes must be complete. `date` is in seconds since 1970.
pub fn plan(
    settings: &Settings,
    cluster: &ClusterState,
    inventory: &Inventory,
    date: i64,
    before: &Memory,
) -> NodePlan {
    let azure = Reader::new(inventory);
    let (scene, controllers) = (
        Scene { settings, nodes: &cluster.nodes, departed: &cluster.departed, azure: &azure, date },
        &settings.controllers,
    );
    let (mut outcome, checks) =
        controllers.lifecycle.as_ref().map(|it| lifecycle::plan(&scene, it, &before.checks)).unwrap_or_default();
    let (allocated, ranges) =
        controllers.ranges.as_ref().map(|it| ranges::plan(&scene, it, &before.ranges)).unwrap_or_default();
    let (initialised, looks) =
        controllers.initialise.map(|refresh| initialise::plan(&scene, refresh, &before.looks)).unwrap_or_default();
    let (routed, table, routes) =
        controllers.routes.as_ref().map(|it| table::plan(&scene, it, &before.routes)).unwrap_or_default();
    [allocated, initialised, routed].into_iter().for_each(|more| outcome.add(more));
    NodePlan { reads: azure.take_wanted(), outcome, table, memory: Memory { checks, ranges, looks, routes } }
}
