//! Who is in a pool, who is not, and why.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{PoolKind, Settings};
use crate::inventory::{ClusterState, Inventory, Lookup, Read, Reader};
use crate::model::resource::{Nic, Pool, Skip, Vm};
use crate::model::{Family, Kind, Node, ResourceId};
use crate::plan::service::pools::{Eligibility, Mode, PoolPlan, Reason, eligibility};
use crate::plan::service::survey::Survey;

pub struct Backend {
    pub name: String,
    /// One for each Node.
    pub seats: Vec<Seat>,
    /// The members that are no Node's, by what is known of them.
    pub strangers: BTreeMap<String, Vec<String>>,
}

pub struct Seat {
    pub node: String,
    /// The NIC, instance or address by which it is a member.
    pub through: Option<String>,
    pub seating: Seating,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seating {
    In,
    /// Its `adminState` is `Down`.
    Drained,
    /// It is a member, though it would not be made one for this reason.
    Lingering(String),
    /// It is eligible, and not a member yet.
    Joining,
    Out(String),
}

impl Seating {
    pub fn is_member(&self) -> bool {
        matches!(self, Self::In | Self::Drained | Self::Lingering(_))
    }
}

impl Backend {
    pub(super) fn of(survey: &Survey, pool: &Pool, family: Family, planned: Option<&PoolPlan>) -> Self {
        let left_out: BTreeMap<&str, Reason> =
            planned.iter().flat_map(|it| &it.left_out).map(|(node, why)| (node.name.as_str(), *why)).collect();
        let (mut machines, mut addresses) = (pool.machines.clone(), pool.addresses.keys().collect::<BTreeSet<_>>());
        let mut seats = Vec::new();
        for node in survey.cluster.nodes.values() {
            let holders = holders(survey.azure, node);
            let holder = holders.iter().find(|holder| machines.remove(*holder));
            let entry =
                node.address(family).and_then(|address| pool.addresses.get_key_value(addresses.take(&address)?));
            let reason =
                left_out.get(node.name.as_str()).copied().or_else(|| objection(survey, node, &holders, planned));
            let seating = match (holder.is_some() || entry.is_some(), reason) {
                (true, Some(reason)) => Seating::Lingering(reason.to_string()),
                (true, None) if entry.is_some_and(|(_, entry)| entry.down) => Seating::Drained,
                (true, None) => Seating::In,
                (false, Some(reason)) => Seating::Out(reason.to_string()),
                (false, None) if planned.is_some_and(|it| it.mode != Mode::Untouched) => Seating::Joining,
                (false, None) => Seating::Out("azlb does not manage this pool's members".to_owned()),
            };
            let through = holder.map(ResourceId::label).or(entry.map(|(address, _)| format!("address {address}")));
            seats.push(Seat { node: node.name.clone(), through, seating });
        }
        let mut strangers = BTreeMap::<String, Vec<String>>::new();
        for id in machines {
            let why = match vm_of(survey.azure, &id) {
                Err(Skip::NicWithoutVm) => "a NIC without a VM",
                _ => "no Node has this machine",
            };
            strangers.entry(why.to_owned()).or_default().push(id.label());
        }
        for address in addresses {
            strangers.entry("no Node has this address".to_owned()).or_default().push(address.to_string());
        }
        Self { name: pool.name.clone(), seats, strangers }
    }
}

/// The resources that may hold a node's membership, the primary one first.
pub(super) fn holders(azure: &Reader, node: &Node) -> Vec<ResourceId> {
    match node.vm() {
        Some(vm) if vm.kind() == Kind::Instance => vec![vm.clone()],
        Some(vm) => azure.known::<Vm>(vm).present().map(|vm| vm.nics.clone()).unwrap_or_default(),
        None => Vec::new(),
    }
}

/// What the planner had no need to find out: it reads a machine closely only where it is about to write.
fn objection(survey: &Survey, node: &Node, holders: &[ResourceId], planned: Option<&PoolPlan>) -> Option<Reason> {
    let kind = survey.settings.pool_kind;
    if planned.is_none()
        && let Eligibility::Idle(reason) | Eligibility::Out(reason) =
            eligibility::of(survey.settings, node, kind, false)
    {
        return Some(reason);
    }
    if let Some(pool) = planned.filter(|pool| pool.mode == Mode::Addresses) {
        let is_chosen = node.address(pool.family).is_some_and(|address| pool.addresses.contains_key(&address));
        return (!is_chosen).then_some(Reason::NoEndpoint);
    }
    match survey.azure.machine(node.vm().filter(|_| kind == PoolKind::Nics)?, holders.first()?) {
        Lookup::Skipped(skip) => Some(Reason::Machine(skip)),
        Lookup::Found(machine) => machine.vm.stopped.then_some(Reason::Stopped),
        Lookup::Unread(_) => None,
    }
}

fn vm_of(azure: &Reader, holder: &ResourceId) -> Result<ResourceId, Skip> {
    match holder.kind() {
        Kind::Nic => Nic::attached(azure.known::<Nic>(holder).present()).map(|(_, vm)| vm.clone()),
        _ => Ok(holder.clone()),
    }
}

/// The members of all pools on the cluster's load balancers. NICs without a VM do not count.
#[derive(Default)]
pub struct Census {
    pub nodes: BTreeSet<String>,
    pub strangers: BTreeSet<String>,
}

/// Also returns what has to be read before the answer is complete.
pub fn census(settings: &Settings, cluster: &ClusterState, inventory: &Inventory) -> (BTreeSet<Read>, Census) {
    let azure = Reader::new(inventory);
    let mut census = Census::default();
    let mut count = |node: Option<&Node>, name: String| match node {
        Some(node) => census.nodes.insert(node.name.clone()),
        None => census.strangers.insert(name),
    };
    let nodes = || cluster.nodes.values();
    let by_vm: BTreeMap<_, _> = nodes().filter_map(|node| Some((node.vm()?, node))).collect();
    let by_address: BTreeMap<_, _> = nodes().flat_map(|node| node.addresses.iter().map(move |it| (it, node))).collect();
    let balancers = Survey::new(settings, cluster, &azure).map(|survey| survey.balancers).unwrap_or_default();
    for pool in balancers.iter().flat_map(|balancer| balancer.pools.values()) {
        for vm in pool.machines.iter().filter_map(|holder| vm_of(&azure, holder).ok()) {
            count(by_vm.get(&vm).copied(), vm.label());
        }
        for (address, entry) in &pool.addresses {
            // Clusters often use the same private addresses, so an address alone proves nothing.
            let is_it = |node: &&Node| {
                node.name.eq_ignore_ascii_case(&entry.name)
                    || node.vm().is_some_and(|vm| vm.group() == settings.machine_group)
            };
            count(by_address.get(address).copied().filter(is_it), address.to_string());
        }
    }
    (azure.take_wanted(), census)
}
