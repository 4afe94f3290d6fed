//! Takes in the cluster's changes, and doubts whatever in Azure each one may have to do with.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Service as Object;
use tracing::warn;

use super::labels::{changes_standard_label, is_mere_relabelling};
use crate::cluster::{Change, Delta, Extras};
use crate::config::{PoolKind, Settings};
use crate::guard;
use crate::intent::{self, Goal, Recorded, Selection, Service};
use crate::inventory::{ClusterState, Inventory, Reader};
use crate::model::resource::{LoadBalancer, SecurityGroup};
use crate::model::{Base, EndpointSlice, Kind, Memory, Node, NodeMemory, ServiceKey};
use crate::plan::{self, Plan, Write};

/// A list of public IPs that is this young serves a whole burst of new Services.
const LIST_PATIENCE: Duration = Duration::from_secs(2);
/// A deleted Node is remembered for this many resyncs, and longer while Azure names its address.
const DEPARTURE_MEMORY: u64 = 30;

/// All that the planner looks at.
#[derive(Clone)]
pub struct Observer<'s> {
    pub settings: &'s Settings,
    pub cluster: ClusterState,
    pub inventory: Inventory,
    /// The kinds whose first list has yet to arrive.
    unlisted: Vec<&'static str>,
    /// For each of `cluster.departed`, the resync during which it went.
    departed_at: Vec<u64>,
    /// What each Service has put into the cluster's node ports.
    node_ports: BTreeMap<ServiceKey, (Base, BTreeSet<u16>)>,
    resyncs: u64,
    /// The Nodes as they are to be remembered. `None` after a change.
    node_memory: Option<Arc<NodeMemory>>,
    /// Nothing is written to the cluster, so finalizers, records and the memory count as stored at once.
    pub is_rehearsal: bool,
}

/// How much a change matters. The greater includes the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Nothing,
    Something,
    /// A Service asks for something else.
    Request,
}

pub fn extras(settings: &Settings) -> Extras {
    Extras {
        endpoint_slices: settings.several_balancers || settings.drain_cordoned_nodes,
        namespaces: settings.balancers.iter().any(|config| config.namespace_selector.is_some()),
    }
}

impl<'s> Observer<'s> {
    pub fn new(settings: &'s Settings) -> Self {
        let Extras { endpoint_slices, namespaces } = extras(settings);
        let kinds =
            [("Services", true), ("Nodes", true), ("EndpointSlices", endpoint_slices), ("Namespaces", namespaces)];
        Self {
            settings,
            cluster: ClusterState::default(),
            inventory: Inventory::default(),
            unlisted: kinds.into_iter().filter_map(|(kind, is_watched)| is_watched.then_some(kind)).collect(),
            departed_at: Vec::new(),
            node_ports: BTreeMap::new(),
            resyncs: 0,
            node_memory: None,
            is_rehearsal: false,
        }
    }

    /// Whether every kind has been listed. Nothing may be planned before.
    pub fn is_complete(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Whether the Nodes have been listed, which is all that their own planners wait for.
    pub fn has_nodes(&self) -> bool {
        !self.unlisted.contains(&"Nodes")
    }

    /// `room` is the number of writes to machines that may start.
    pub fn plan(&mut self, room: usize) -> Plan {
        if !self.settings.controllers.services {
            // Routes need the memory of Nodes too.
            let stored =
                self.cluster.memory.as_ref().filter(|_| self.settings.controllers.routes.is_some() && self.has_nodes());
            return Plan { memory: stored.map(|it| it.services.clone()), ..Plan::default() };
        }
        if !self.is_complete() {
            return Plan { reads: plan::first_reads(self.settings, &self.inventory), ..Plan::default() };
        }
        let mut plan = plan::plan(self.settings, &self.cluster, &self.inventory, room);
        while self.is_rehearsal && self.pretend_to_store(&mut plan) {
            plan = plan::plan(self.settings, &self.cluster, &self.inventory, room);
        }
        guard::enforce(self.settings, &self.cluster, &mut self.inventory, &mut plan);
        let mut holders = BTreeSet::new();
        let has_to_wait = |it: &mut Write| it.attempt.id.kind() == Kind::Pool && !holders.insert(it.attempt.holder());
        plan.queued = plan.writes.extract_if(.., has_to_wait).collect();
        for (base, addresses) in plan.addresses.drain(..) {
            self.inventory.remember(base, addresses);
        }
        plan
    }

    /// Says whether that changed anything.
    fn pretend_to_store(&mut self, plan: &mut Plan) -> bool {
        let mut has_changed = false;
        for verdict in &mut plan.verdicts {
            let Some(service) = self.cluster.services.get_mut(&verdict.key) else { continue };
            has_changed |= service.goal != Goal::Release && !std::mem::replace(&mut service.has_finalizer, true);
            if let Some(record) = verdict.record.take() {
                (service.record, has_changed) = (Recorded::Present(record), true);
            }
        }
        let memory = self.memory_to_store(plan);
        has_changed | memory.map(|memory| self.set_memory(Some(memory))).is_some()
    }

    /// `None` if it is stored already, or cannot be.
    pub fn memory_to_store(&mut self, plan: &mut Plan) -> Option<Memory> {
        let (cluster, services) = (&self.cluster, plan.memory.take()?);
        let all = || Arc::new(NodeMemory::of(cluster.nodes.values().chain(&cluster.departed)));
        let memory = Memory { services, nodes: self.node_memory.get_or_insert_with(all).clone() };
        (*cluster.memory.as_ref()? != memory).then_some(memory)
    }

    /// Takes in what is stored now, or why nothing can be.
    pub fn remember(&mut self, memory: Result<Memory, String>) {
        if let Err(why) = &memory {
            warn!(
                "{why}. Until then, a restart forgets deleted Nodes, a restored or retained internal Service needs a \
                 pin to get its address back, and a last frontend that has to stay becomes an orphan"
            );
        }
        self.set_memory(memory.ok());
    }

    fn set_memory(&mut self, memory: Option<Memory>) {
        let leftovers = memory.iter().flat_map(|memory| &memory.services.leftovers);
        let stand_ins =
            leftovers.map(|(base, it)| Service::stand_in("(released)", *base, Recorded::Present(it.held.clone())));
        self.cluster.leftovers = stand_ins.collect();
        self.cluster.memory = memory;
    }

    pub fn resync(&mut self) {
        self.resyncs += 1;
        self.inventory.resync(self.settings.pool_kind == PoolKind::Addresses);
        let is_due = |at: u64| at + DEPARTURE_MEMORY < self.resyncs;
        if !self.departed_at.first().copied().is_some_and(is_due) {
            return;
        }
        let stray = self.addresses_without_node();
        let all = std::mem::take(&mut self.departed_at).into_iter().zip(std::mem::take(&mut self.cluster.departed));
        let before = all.len();
        (self.departed_at, self.cluster.departed) =
            all.filter(|(at, node)| !is_due(*at) || node.addresses.iter().any(|it| stray.contains(it))).unzip();
        self.node_memory.take_if(|_| self.departed_at.len() < before);
    }

    /// Those in pools and security rules that no Node has now.
    fn addresses_without_node(&self) -> BTreeSet<IpAddr> {
        let azure = Reader::new(&self.inventory);
        let pools = azure.all::<LoadBalancer>(Kind::LoadBalancer).flat_map(|it| &it.pools);
        let rules = azure.all::<SecurityGroup>(Kind::SecurityGroup).flat_map(|it| &it.rules);
        let mut named: BTreeSet<IpAddr> = pools.flat_map(|pool| pool.addresses.keys().copied()).collect();
        named.extend(rules.flat_map(|rule| &rule.destinations).map(|it| it.addr()));
        self.cluster.nodes.values().flat_map(|node| &node.addresses).for_each(|it| _ = named.remove(it));
        named
    }

    pub fn take(&mut self, change: Change) -> News {
        let changed = |is_new: bool| if is_new { News::Something } else { News::Nothing };
        match change {
            Change::Memory(memory) => {
                self.remember(memory);
                News::Nothing
            }
            Change::Services(Delta::Listed(objects)) => {
                let listed: BTreeSet<ServiceKey> = objects.iter().map(|object| intent::key_of(object)).collect();
                let gone: Vec<ServiceKey> =
                    self.cluster.services.keys().filter(|key| !listed.contains(key)).cloned().collect();
                gone.iter().for_each(|key| _ = self.set_service(key, None));
                self.cluster.node_ports.clear();
                self.node_ports.clear();
                objects.into_iter().for_each(|object| _ = self.apply_service(&object));
                self.listed("Services")
            }
            Change::Services(Delta::Applied(object)) => self.apply_service(&object),
            Change::Services(Delta::Deleted(object)) => {
                self.set_node_ports(&intent::key_of(&object), None);
                self.set_service(&intent::key_of(&object), None)
            }
            Change::Nodes(Delta::Listed(nodes)) => {
                let listed: BTreeSet<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
                let gone: Vec<String> =
                    self.cluster.nodes.keys().filter(|name| !listed.contains(name.as_str())).cloned().collect();
                gone.iter().for_each(|name| _ = self.set_node(name, None));
                nodes.into_iter().for_each(|node| _ = self.set_node(&node.name.clone(), Some(node)));
                if self.unlisted.contains(&"Nodes") {
                    let remembered: Vec<Node> = self.cluster.memory.iter().flat_map(|it| it.nodes.nodes()).collect();
                    remembered.into_iter().for_each(|old| self.note_losses(old));
                }
                self.listed("Nodes")
            }
            Change::Nodes(Delta::Applied(node)) => changed(self.set_node(&node.name.clone(), Some(node))),
            Change::Nodes(Delta::Deleted(node)) => changed(self.set_node(&node.name, None)),
            Change::EndpointSlices(Delta::Listed(slices)) => {
                self.cluster.slices.clear();
                slices.into_iter().for_each(|slice| _ = self.set_slice(slice, true));
                self.listed("EndpointSlices")
            }
            Change::EndpointSlices(Delta::Applied(slice)) => changed(self.set_slice(slice, true)),
            Change::EndpointSlices(Delta::Deleted(slice)) => changed(self.set_slice(slice, false)),
            Change::Namespaces(Delta::Listed(namespaces)) => {
                self.cluster.namespaces = namespaces.into_iter().map(|it| (it.name, it.labels)).collect();
                self.listed("Namespaces")
            }
            Change::Namespaces(Delta::Applied(it)) => {
                changed(self.cluster.namespaces.insert(it.name, it.labels.clone()) != Some(it.labels))
            }
            Change::Namespaces(Delta::Deleted(it)) => changed(self.cluster.namespaces.remove(&it.name).is_some()),
        }
    }

    fn listed(&mut self, kind: &str) -> News {
        self.unlisted.retain(|unlisted| *unlisted != kind);
        News::Something
    }

    fn apply_service(&mut self, object: &Object) -> News {
        let key = intent::key_of(object);
        let has_new_port = self.set_node_ports(&key, Some(object));
        match self.set_service(&key, intent::parse(object, self.settings)) {
            News::Nothing if has_new_port => News::Something,
            news => news,
        }
    }

    /// Returns whether the Service has a port that it did not have.
    fn set_node_ports(&mut self, key: &ServiceKey, object: Option<&Object>) -> bool {
        let (old_base, old) = self.node_ports.remove(key).unzip();
        let old = old.unwrap_or_default();
        for port in &old {
            if self.cluster.node_ports.get(port) == old_base.as_ref() {
                self.cluster.node_ports.remove(port);
            }
        }
        let Some((spec, uid)) = object.and_then(|it| it.spec.as_ref().zip(it.metadata.uid.as_ref())) else {
            return false;
        };
        let numbers = spec.ports.iter().flatten().filter_map(|port| port.node_port).chain(spec.health_check_node_port);
        let (base, new) = (Base::from_uid(uid), BTreeSet::from_iter(numbers.filter_map(|it| u16::try_from(it).ok())));
        self.cluster.node_ports.extend(new.iter().map(|port| (*port, base)));
        let has_new_port = !new.is_subset(&old);
        self.node_ports.extend((!new.is_empty()).then(|| (key.clone(), (base, new))));
        has_new_port
    }

    fn set_service(&mut self, key: &ServiceKey, new: Option<Service>) -> News {
        let mut old = self.cluster.services.remove(key);
        let was_there = old.is_some();
        if let Some(gone) = old.take_if(|old| new.as_ref().is_none_or(|new| new.uid != old.uid)) {
            self.inventory.forget(gone.base);
        }
        let Some(new) = new else { return if was_there { News::Something } else { News::Nothing } };
        let asks_anew = old
            .as_ref()
            .is_none_or(|old| (&old.goal, &old.selection, old.paused) != (&new.goal, &new.selection, new.paused));
        if old.is_none() && !new.has_finalizer && new.published.is_empty() && new.condition.is_none() {
            self.inventory.welcome(new.base);
        }
        if asks_anew && self.is_complete() {
            self.inventory.forgive(new.base);
            match new.goal {
                Goal::Serve(_) if new.selection != Selection::default() => {
                    self.inventory.doubt_absences(Duration::ZERO)
                }
                Goal::Serve(_) => self.inventory.doubt_absences(LIST_PATIENCE),
                Goal::Release if old.as_ref().is_none_or(|old| old.goal != Goal::Release) => {
                    self.inventory.doubt_machines()
                }
                Goal::Release | Goal::Invalid(_) | Goal::Foreign => {}
            }
        }
        let news = if asks_anew {
            News::Request
        } else if old.as_ref() == Some(&new) {
            News::Nothing
        } else {
            News::Something
        };
        self.cluster.services.insert(key.clone(), new);
        news
    }

    fn set_node(&mut self, name: &str, new: Option<Node>) -> bool {
        match (self.cluster.nodes.get_mut(name), &new) {
            (None, None) => return false,
            (Some(old), Some(new)) if old.serves_like(new) => {
                let is_news = old.detail != new.detail && self.settings.controllers.write_nodes();
                old.clone_from(new);
                return is_news;
            }
            _ => {}
        }
        if let Some((old, new)) = self.cluster.nodes.get(name).zip(new.as_ref())
            && is_mere_relabelling(self.settings, &self.cluster, old, new)
        {
            let is_news = changes_standard_label(old, new) || old.detail != new.detail;
            self.cluster.nodes.insert(name.to_owned(), new.clone());
            return is_news;
        }
        let old = self.cluster.nodes.remove(name);
        if self.is_complete() {
            old.iter().chain(&new).filter_map(Node::vm).for_each(|vm| self.inventory.doubt_machine(vm));
        }
        let may_leave = old
            .as_ref()
            .filter(|old| old.vm().is_some())
            .is_some_and(|old| new.as_ref().is_none_or(|new| new.labels != old.labels));
        if may_leave && self.settings.pool_kind == PoolKind::Nics {
            self.inventory.doubt_pools();
        }
        self.node_memory = None;
        self.cluster.nodes.extend(new.map(|node| (name.to_owned(), node)));
        old.into_iter().for_each(|old| self.note_losses(old));
        true
    }

    /// Whatever a Node no longer has may still be in a pool or a security rule.
    fn note_losses(&mut self, old: Node) {
        let has_lost_something = self.cluster.nodes.get(&old.name).is_none_or(|new| {
            old.vm().is_some() && old.vm() != new.vm() || old.addresses.iter().any(|it| !new.addresses.contains(it))
        });
        if has_lost_something {
            self.cluster.departed.push(old);
            self.departed_at.push(self.resyncs);
        }
    }

    fn set_slice(&mut self, slice: EndpointSlice, exists: bool) -> bool {
        let service = slice.service.clone();
        let slices: &mut BTreeMap<_, _> = self.cluster.slices.entry(service.clone()).or_default();
        let old = slices.remove(&slice.name).map(|old| old.nodes);
        let is_new = old.as_ref() != exists.then_some(&slice.nodes);
        slices.extend(exists.then(|| (slice.name.clone(), slice)));
        if slices.is_empty() {
            self.cluster.slices.remove(&service);
        }
        is_new && self.cluster.services.get(&service).is_some_and(|it| it.intent().is_none_or(|intent| intent.local))
    }
}
