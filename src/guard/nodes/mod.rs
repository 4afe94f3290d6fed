//! Checks the writes to Nodes and to the route table, with none of their planners' predicates.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::config::Settings;
use crate::inventory::{ClusterState, Inventory, Reader};
use crate::model::resource::{Power, Route, RouteTable};
use crate::model::{Document, Node, NodeAction, Provider, Taint};
use crate::plan::Action;
use crate::plan::nodes::NodePlan;

const SEPARATOR: &str = "____";

#[derive(Default)]
pub struct NodeGuard {
    /// Routes that were seen to bear a Node's bare name, and its range or its address.
    bare: BTreeSet<(String, IpNet)>,
}

impl NodeGuard {
    /// Takes out of the plan each write that nothing accounts for, and says why. Each is a fault of a planner.
    pub fn screen(
        &mut self,
        settings: &Settings,
        cluster: &ClusterState,
        inventory: &Inventory,
        plan: &mut NodePlan,
    ) -> Vec<String> {
        let (nodes, azure, mut objections) = (&cluster.nodes, Reader::new(inventory), Vec::new());
        let table = settings.controllers.routes.as_ref().and_then(|routes| routes.table.as_ref());
        let routes = table.and_then(|id| azure.known::<RouteTable>(id).present()).map_or(&[][..], |it| &it.routes);
        let is_bare = |it: &(String, IpNet), hop: Option<IpAddr>| {
            self.bare.contains(it)
                || nodes.get(&it.0).is_some_and(|node| node.detail.pod_ranges.contains(&it.1))
                || !it.0.contains(SEPARATOR)
                    && cluster
                        .departed
                        .iter()
                        .any(|old| old.name == it.0 && hop.is_some_and(|hop| old.addresses.contains(&hop)))
        };
        let named = routes.iter().filter_map(|route| Some(((route.name.to_lowercase(), route.prefix?), route.hop)));
        self.bare = named.filter(|(it, hop)| is_bare(it, *hop)).map(|(it, _)| it).collect();
        if !plan.outcome.edits.is_empty() {
            let routed: BTreeSet<IpNet> =
                routes.iter().filter(|it| it.hop.is_some()).filter_map(|it| it.prefix).collect();
            let mut taken: BTreeSet<IpNet> = nodes.values().flat_map(|node| &node.detail.pod_ranges).copied().collect();
            plan.outcome.edits.retain(|edit| {
                let objection = match nodes.get(&edit.name).filter(|node| node.detail.uid == edit.uid) {
                    Some(node) => to_edit(&azure, node, &edit.action, &routed, &mut taken),
                    None => Some("there is no such Node"),
                };
                objections.extend(
                    objection.map(|why| format!("the guard stopped \"Node {} {}\": {why}", edit.name, edit.action)),
                );
                objection.is_none()
            });
        }
        let objection = plan.table.as_ref().and_then(|table| match &table.write.action {
            Action::Put(body) => self.to_table(settings, nodes, routes, body),
            _ => Some("it is no PUT".to_owned()),
        });
        if let Some(why) = objection {
            plan.table = None;
            objections.push(format!("the guard stopped a write of the route table: {why}"));
        }
        objections
    }

    fn to_table(
        &self,
        settings: &Settings,
        nodes: &BTreeMap<String, Node>,
        old: &[Route],
        body: &Document,
    ) -> Option<String> {
        let content = |route: &Value| (route["name"].to_string(), route["properties"].to_string());
        let body: Value = body.parse().unwrap_or_default();
        let new = body["properties"]["routes"].as_array().map_or(&[][..], Vec::as_slice);
        let contents: BTreeSet<_> = new.iter().map(content).collect();
        let prefixes: BTreeSet<IpNet> =
            new.iter().filter_map(|route| route["properties"]["addressPrefix"].as_str()?.parse().ok()).collect();
        let cluster_ranges = settings.controllers.routes.iter().flat_map(|routes| &routes.cluster_ranges);
        let mut changed =
            old.iter().filter(|route| !contents.contains(&content(&route.raw.parse().unwrap_or_default())));
        changed.find_map(|Route { name, prefix, .. }| {
            let foreign = || Some(format!("the route {name} is not azlb's"));
            let (Some(prefix), folded) = (*prefix, name.to_lowercase()) else { return foreign() };
            let stem = folded.split(SEPARATOR).next().unwrap_or_default();
            // The Node's name may be cut short in the route's.
            let namesakes = nodes.range(stem.to_owned()..).take_while(|(node, _)| node.starts_with(stem));
            let mut owners = namesakes.filter(|(node, _)| *node == stem || name.len() == 80);
            let is_generated = folded.contains(SEPARATOR) || self.bare.contains(&(folded.clone(), prefix));
            if owners.any(|(_, node)| node.detail.pod_ranges.contains(&prefix)) {
                (!prefixes.contains(&prefix)).then(|| format!("a Node still needs the route {name}"))
            } else if is_generated && cluster_ranges.clone().any(|range| range.contains(&prefix)) {
                None
            } else {
                foreign()
            }
        })
    }
}

fn to_edit(
    azure: &Reader,
    node: &Node,
    action: &NodeAction,
    routed: &BTreeSet<IpNet>,
    taken: &mut BTreeSet<IpNet>,
) -> Option<&'static str> {
    let sighting = node.vm().and_then(|vm| azure.last_status(vm)).filter(|sighting| sighting.by_name);
    let status = sighting.and_then(|sighting| sighting.status.as_ref().ok());
    let drops_others = |taints: &[Taint], own: &[&str]| {
        node.detail.taints.iter().any(|old| !taints.contains(old) && !own.contains(&old.key.as_str()))
    };
    let (is_wrong, why) = match action {
        NodeAction::Delete | NodeAction::ShutDown(_) if node.ready || !node.is_managed() => {
            (true, "it is Ready, or unmanaged")
        }
        NodeAction::Delete if node.provider == Provider::Unset => {
            (!node.has_taint(Taint::UNINITIALISED), "it has no provider ID, and is initialised")
        }
        NodeAction::Delete => {
            (!status.is_some_and(|it| it.is_none_or(|it| it.is_deleting)), "no read by name shows its machine gone")
        }
        NodeAction::ShutDown(_) if !matches!(status, Some(Some(it)) if it.power == Power::Off) => {
            (true, "no read by name shows its machine stopped")
        }
        NodeAction::ShutDown(taints) | NodeAction::Resume(taints) => {
            (drops_others(taints, &[Taint::SHUT_DOWN, Taint::OUT_OF_SERVICE]), "it drops another's taint")
        }
        NodeAction::Initialise { taints, .. } => {
            (drops_others(taints, &[Taint::UNINITIALISED]), "it drops another's taint")
        }
        NodeAction::SetRanges(ranges) => {
            let overlaps = |range: &IpNet| {
                std::iter::successors(Some(*range), IpNet::supernet).any(|outer| taken.contains(&outer))
                    || taken.range(range..).next().is_some_and(|inner| range.contains(inner))
            };
            let is_taken = ranges.iter().any(overlaps);
            taken.extend(ranges);
            (is_taken, "another Node has part of that range")
        }
        NodeAction::SetNetwork { available: true } => {
            (node.is_managed() && !node.detail.pod_ranges.iter().all(|it| routed.contains(it)), "Azure lacks its route")
        }
        NodeAction::SetNetwork { available: false } | NodeAction::Label(_) | NodeAction::SetAddresses { .. } => {
            return None;
        }
    };
    is_wrong.then_some(why)
}

#[cfg(test)]
mod tests;
