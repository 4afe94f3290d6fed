//! `node-ipam`: gives each Node without pod ranges a free one of each family.

use std::collections::BTreeMap;
use std::time::Duration;

use ipnet::IpNet;

use super::free::Free;
use super::ownership::bears_its_prefix;
use crate::config::Ranges;
use crate::model::resource::{AvailabilitySet, Meta, RouteTable, ScaleSet};
use crate::model::{Family, Kind, Node, NodeAction, Provider, ResourceId};
use crate::plan::node::locate::{Locator, Miss};
use crate::plan::node::look::{Look, Looks};
use crate::plan::node::{Outcome, Scene};

const NOT_AVAILABLE: &str = "CIDRNotAvailable";
/// How long after the start the first read of the route table may delay a range.
const TABLE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Memory {
    /// By the Node's UID. A range is taken from the moment that it is chosen, since a patch may land unseen.
    chosen: BTreeMap<String, Vec<IpNet>>,
    looks: Looks,
}

pub fn plan(scene: &Scene, settings: &Ranges, before: &Memory) -> (Outcome, Memory) {
    let (mut outcome, mut memory, mut waiting) = (Outcome::default(), Memory::default(), Vec::new());
    for node in scene.nodes.values().filter(|node| node.needs_ranges()) {
        if let Some(ranges) = before.chosen.get(&node.detail.uid) {
            memory.chosen.insert(node.detail.uid.clone(), ranges.clone());
            outcome.edit(node, NodeAction::SetRanges(ranges.clone()));
        } else if scene.shows(node) && !node.detail.is_deleted {
            waiting.push(node);
        }
    }
    if waiting.is_empty() {
        return (outcome, memory);
    }
    let Some(routed_elsewhere) = foreign_prefixes(scene) else {
        outcome.wake(Some(TABLE_PATIENCE));
        return (outcome, memory);
    };
    let held = scene.nodes.values().flat_map(|node| &node.detail.pod_ranges);
    let held: Vec<IpNet> =
        held.chain(memory.chosen.values().flatten()).chain(&settings.service_ranges).copied().collect();
    let free_in = |&(pool, length): &(IpNet, u8)| {
        // A wider route, such as one that drops all unassigned ranges, loses to a Node's.
        let in_the_way = routed_elsewhere.iter().filter(|prefix| prefix.prefix_len() >= length);
        Free::new(pool, &held.iter().chain(in_the_way).copied().collect::<Vec<_>>())
    };
    let (mut free, locator): (Vec<Free>, _) = (settings.pools.iter().map(free_in).collect(), Locator::new(scene));
    waiting.sort_by_key(|node| node.detail.created);
    for node in waiting {
        let mut look = Look::resume(&before.looks, node, scene.now());
        match lengths(&locator, settings, node, look.since).and_then(|lengths| take(&mut free, settings, &lengths)) {
            Ok(ranges) => {
                memory.chosen.insert(node.detail.uid.clone(), ranges.clone());
                outcome.edit(node, NodeAction::SetRanges(ranges));
                continue;
            }
            Err(Miss::Unread | Miss::Failing) => {}
            Err(Miss::Gone(why) | Miss::Problem(why)) => {
                look.end(scene.now());
                outcome.warn(node, NOT_AVAILABLE, why);
            }
        }
        outcome.wake(look.again);
        memory.looks.insert(node.detail.uid.clone(), look);
    }
    (outcome, memory)
}

/// A Node keeps its range for life, so it gets none that somebody else's route would hold up. `None` until that is known.
fn foreign_prefixes(scene: &Scene) -> Option<Vec<IpNet>> {
    let Some(id) = scene.settings.controllers.routes.as_ref().and_then(|routes| routes.table.as_ref()) else {
        return Some(Vec::new());
    };
    let table = scene.azure.known::<RouteTable>(id);
    if table.is_unknown() && !scene.azure.has_failed_read(id) && scene.now() < TABLE_PATIENCE {
        return None;
    }
    let routes = table.present().into_iter().flat_map(|table| &table.routes);
    Some(routes.filter(|route| !bears_its_prefix(route)).filter_map(|route| route.prefix).collect())
}

/// A range of each family, or none.
fn take(free: &mut [Free], settings: &Ranges, lengths: &[u8]) -> Result<Vec<IpNet>, Miss> {
    let ranges = free.iter().zip(&settings.pools).zip(lengths).map(|((free, (pool, _)), length)| {
        free.first(*length).ok_or_else(|| {
            Miss::Problem(format!("{pool} has no free /{length} left. Delete a Node, or widen --cluster-cidr"))
        })
    });
    let ranges: Vec<IpNet> = ranges.collect::<Result<_, _>>()?;
    free.iter_mut().zip(&ranges).for_each(|(free, range)| free.remove(*range));
    Ok(ranges)
}

/// The prefix length for each pool.
fn lengths(locator: &Locator, settings: &Ranges, node: &Node, since: Duration) -> Result<Vec<u8>, Miss> {
    let set = match &node.provider {
        _ if !settings.sized_by_tags => None,
        Provider::Unset => return Err(Miss::Unread),
        Provider::Azure(id) if node.is_managed() => set_of(locator, node, id, since)?,
        Provider::Azure(_) | Provider::Other => None,
    };
    let length = |&(pool, default): &(IpNet, u8)| {
        let key = format!("kubernetesNodeCIDRMask{}", Family::of(pool.addr()).as_str().to_uppercase());
        let Some((set, value)) = set.and_then(|set| Some((set, set.tags.get(&key)?))) else { return Ok(default) };
        let (least, most) = (pool.prefix_len(), pool.max_prefix_len());
        value.trim().parse().ok().filter(|length| (least..=most).contains(length)).ok_or_else(|| {
            Miss::Problem(format!("the tag {key} of {} is \"{value}\"; use {least} to {most}", set.id.label()))
        })
    };
    settings.pools.iter().map(length).collect()
}

fn set_of<'a>(
    locator: &Locator<'_, 'a>,
    node: &Node,
    id: &ResourceId,
    since: Duration,
) -> Result<Option<&'a Meta>, Miss> {
    let set = if id.kind() == Kind::Instance { id.parent() } else { locator.machine(node, since)?.set.clone() };
    let Some(set) = set else { return Ok(None) };
    let meta = match set.kind() {
        Kind::ScaleSet => locator.read::<ScaleSet>(&set, since)?.map(|set| &set.meta),
        _ => locator.read::<AvailabilitySet>(&set, since)?.map(|set| &set.meta),
    };
    meta.map(Some).ok_or_else(|| Miss::Gone(format!("{} does not exist", set.label())))
}
