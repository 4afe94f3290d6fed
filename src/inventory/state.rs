//! The inventory's content, and what ages it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::alterations::Alterations;
use super::attempt::{Attempt, Running};
use super::entry::{Entry, Freshness, tick_at};
use super::failed_writes::FailedWrites;
use super::rollback::Rollback;
use super::statuses::Statuses;
use crate::model::resource::{Resource, State};
use crate::model::{Base, Collection, Kind, Problem, ResourceId};

/// Machines are read again once in this many resyncs, unless a pool disagrees with the Nodes.
const MACHINE_CYCLE: u64 = 10;
/// An IP-based pool shows no sign of a dying VM, so this many machines are read again per resync.
const MACHINES_PER_RESYNC: usize = 1000;
const FEW_MACHINES: usize = 30;
/// How long a read is waited for, where work can do without it.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// What has not been read for this many resyncs is no longer of interest.
const MEMORY: u64 = 30;
/// A machine's write can run for over an hour. It is overdue after twice the usual time, within these bounds.
const WRITE_PATIENCE: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_secs(120);
const USUAL_MACHINE_WRITE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Inventory {
    /// `None` inside an entry means that Azure confirmed the resource's absence.
    pub(super) resources: BTreeMap<ResourceId, Entry<Option<Arc<Resource>>>>,
    /// A list's items are in `resources`; its own entry holds how many there were.
    pub(super) lists: BTreeMap<Collection, Entry<usize>>,
    pub(super) zones: Entry<Vec<String>>,
    pub(super) statuses: Statuses,
    /// By the resource that each one holds.
    pub(super) writing: BTreeMap<ResourceId, Running>,
    /// Writes that succeeded and have yet to be read, and whether their failed writes wait for that read.
    pub(super) unchecked: BTreeMap<ResourceId, (Running, bool)>,
    /// How long the slower of the latest writes to machines took.
    pub(super) machine_write_time: Option<Duration>,
    /// Load balancers whose last write was their own, so that their members go next.
    pub(super) members_turn: BTreeSet<ResourceId>,
    /// By load balancer.
    pub(super) unseen: BTreeMap<ResourceId, Unseen>,
    /// When each pool was last written, so that pools take turns.
    pub(super) pool_writes: BTreeMap<ResourceId, u64>,
    /// Until when each write that Azure answered early may still be at work.
    pub(super) late_ends: BTreeMap<ResourceId, Duration>,
    pub(super) failed_writes: FailedWrites,
    pub(super) alterations: Alterations,
    /// By load balancer, from a write that failed after it was accepted until a read shows it repaired.
    pub(super) rollbacks: BTreeMap<ResourceId, Rollback>,
    /// Services first seen without the finalizer, so that nothing in Azure can be named after them.
    pub(super) newcomers: HashSet<Base>,
    /// Addresses that each Service had, for as long as Azure or its status still mentions them.
    pub(super) past_addresses: HashMap<Base, BTreeSet<IpAddr>>,
    pub(super) addresses_listed_at: Duration,
    /// Orders reads and writes, and keeps up with the clock.
    pub(super) tick: u64,
    pub(super) resyncs: u64,
    pub(super) now: Duration,
}

/// The writes to a load balancer's machines that its last read does not show.
#[derive(Clone, Copy, Default)]
pub(super) struct Unseen {
    pub count: usize,
    pub read_at: Duration,
}

impl Inventory {
    pub fn advance(&mut self, now: Duration) {
        self.now = now;
        self.end_quiet();
        for id in self.alterations.reveal(now) {
            self.resources.entry(id).and_modify(|entry| entry.age(Freshness::Due));
        }
        let patience = self.patience();
        let awaited = self.writing.values_mut().filter(|write| write.may_become_overdue());
        let mut freed = Vec::new();
        for write in awaited.filter(|write| write.began + patience <= now) {
            write.is_overdue = true;
            freed.extend(write.attempt.lanes.iter().cloned());
        }
        for id in freed {
            let tick = self.next_tick();
            self.touch(&id, tick);
        }
    }

    fn patience(&self) -> Duration {
        (2 * self.machine_write_time.unwrap_or(USUAL_MACHINE_WRITE))
            .clamp(*WRITE_PATIENCE.start(), *WRITE_PATIENCE.end())
    }

    /// When the next wait ends, after which a new plan may differ.
    pub fn next_deadline(&self) -> Option<Duration> {
        let reads = self.resources.values().flat_map(Entry::deadlines);
        let lists = self.lists.values().flat_map(Entry::deadlines);
        let all = reads.chain(lists).chain([self.zones.not_before]).chain(self.failed_writes.deadlines());
        let overdue = self.writing.values().filter(|it| it.may_become_overdue()).map(|it| it.began + self.patience());
        let all = all.chain(self.unseen.values().map(|unseen| unseen.read_at));
        all.chain(self.alterations.deadlines()).chain(overdue).filter(|at| *at > self.now).min()
    }

    /// Without those that are overdue.
    pub fn writes_in_flight(&self) -> impl Iterator<Item = &Attempt> {
        self.writing.values().filter(|write| !write.is_overdue).map(|write| &write.attempt)
    }

    /// What Azure does not store and the planner does without, each with the Services that it is for. `None` is all.
    pub fn alterations(&self) -> impl Iterator<Item = (&Problem, Option<&BTreeSet<Base>>)> {
        self.alterations.warnings()
    }

    /// Where such a thing is being tried again, and for which Service.
    pub fn retries(&self) -> impl Iterator<Item = (&ResourceId, Base)> {
        self.alterations.retries()
    }

    /// Has everything read again that the planner still looks at, which is how drift is found.
    pub fn resync(&mut self, watch_vms: bool) {
        self.resyncs += 1;
        let (resyncs, writing) = (self.resyncs, &self.writing);
        self.resources.retain(|id, entry| entry.generation + MEMORY > resyncs || writing.contains_key(id));
        self.lists.retain(|_, entry| entry.generation + MEMORY > resyncs);
        let vms = self.resources.keys().filter(|id| matches!(id.kind(), Kind::Vm | Kind::Instance)).count();
        let cycle = if watch_vms { vms.div_ceil(MACHINES_PER_RESYNC).max(1) as u64 } else { MACHINE_CYCLE };
        let machines = if resyncs.is_multiple_of(cycle) { Freshness::Due } else { Freshness::Stale };
        for (id, entry) in &mut self.resources {
            // A write that was running, perhaps an earlier process's, may have failed since.
            let is_at_rest = entry.last.iter().flatten().any(|it| it.meta().state != State::Updating);
            entry.age(
                if is_at_rest && matches!(id.kind(), Kind::Vm | Kind::Instance | Kind::Nic | Kind::InstanceNic) {
                    machines
                } else {
                    Freshness::Due
                },
            );
        }
        self.lists.values_mut().for_each(|entry| entry.age(Freshness::Due));
        self.pool_writes.clear();
        self.failed_writes.forget_old(self.now);
        self.alterations.forget_old(self.now);
        self.unchecked.retain(|id, _| self.resources.contains_key(id));
    }

    /// A machine may have joined a pool through its scale set's model since the load balancers were read.
    pub fn doubt_pools(&mut self) {
        let balancers = self.resources.iter_mut().filter(|(id, _)| id.kind() == Kind::LoadBalancer);
        balancers.for_each(|(_, entry)| entry.age(Freshness::Due));
    }

    /// Has every VM read again, if there are so few that even reading them one by one is cheap.
    pub fn doubt_few_vms(&mut self) {
        let is_vm = |id: &ResourceId| matches!(id.kind(), Kind::Vm | Kind::Instance);
        if self.resources.keys().filter(|id| is_vm(id)).count() <= FEW_MACHINES {
            self.resources.iter_mut().filter(|(id, _)| is_vm(id)).for_each(|(_, entry)| entry.age(Freshness::Due));
        }
    }

    /// A machine may have changed since it was read, so no write may rest on that read.
    pub fn doubt_machine(&mut self, vm: &ResourceId) {
        let nics = match self.last(vm) {
            Some(Resource::Vm(vm)) => vm.nics.clone(),
            _ => Vec::new(),
        };
        for id in nics.iter().chain([vm]) {
            if let Some(entry) = self.resources.get_mut(id) {
                entry.age(if id == vm { Freshness::Due } else { Freshness::Stale });
            }
        }
    }

    /// The same for all machines, before work that may write to any of them.
    pub fn doubt_machines(&mut self) {
        let machines = self.resources.iter_mut().filter(|(id, _)| id.kind().is_machine());
        machines.for_each(|(_, entry)| entry.age(Freshness::Stale));
        self.doubt_lists(Kind::ScaleSet);
        self.doubt_lists(Kind::Instance);
    }

    /// Has the lists of this kind read again when the planner next looks at them.
    pub fn doubt_lists(&mut self, kind: Kind) {
        let lists = self.lists.iter_mut().filter(|(collection, _)| collection.kind() == kind);
        lists.for_each(|(_, entry)| entry.age(Freshness::Due));
    }

    /// A Service may name, be owed or wait for something that has come or gone since the last look. Public IPs are listed again
    /// unless their list is younger than `patience`.
    pub fn doubt_absences(&mut self, patience: Duration) {
        let absent = |id: &ResourceId, last: &Option<Option<_>>| {
            id.kind() == Kind::PrivateLink
                || matches!(last, Some(None))
                    && matches!(id.kind(), Kind::PublicIp | Kind::Subnet | Kind::SecurityGroup)
        };
        if self.addresses_listed_at + patience <= self.now {
            self.doubt_lists(Kind::PublicIp);
            let entries =
                self.resources.iter_mut().filter(|(id, entry)| absent(id, &entry.last) && entry.written_at == 0);
            entries.for_each(|(_, entry)| entry.age(Freshness::Due));
        }
    }

    pub fn welcome(&mut self, base: Base) {
        self.newcomers.insert(base);
    }

    /// A Service asks for something else now, so its past failures say nothing.
    pub fn forgive(&mut self, base: Base) {
        self.failed_writes.forgive(base, self.now);
        self.alterations.forgive(base);
    }

    pub fn forget(&mut self, base: Base) {
        self.forgive(base);
        self.newcomers.remove(&base);
        self.past_addresses.remove(&base);
    }

    pub fn remember(&mut self, base: Base, addresses: BTreeSet<IpAddr>) {
        self.past_addresses.insert(base, addresses);
    }

    /// Whether a load balancer waits for writes to its members.
    pub(super) fn is_lane_busy(&self, id: &ResourceId) -> bool {
        self.writes_in_flight().any(|write| write.lanes.contains(id))
    }

    /// A write to another resource has changed this one's ETag.
    pub(super) fn touch(&mut self, id: &ResourceId, tick: u64) {
        let is_idle = !self.is_lane_busy(id);
        let Some(entry) = self.resources.get_mut(id) else { return };
        entry.touched_at = tick;
        entry.superseded = entry.last.as_ref().and_then(|last| last.as_ref()?.meta().etag.clone());
        entry.age(if id.kind() == Kind::LoadBalancer { Freshness::Due } else { Freshness::Stale });
        if is_idle && entry.failure.is_none() {
            entry.not_before = Duration::ZERO;
        }
    }

    pub(super) fn last(&self, id: &ResourceId) -> Option<&Resource> {
        self.resources.get(id)?.last.as_ref()?.as_deref()
    }

    pub(super) fn next_tick(&mut self) -> u64 {
        self.tick = tick_at(self.now).max(self.tick + 1);
        self.tick
    }

    pub(super) fn entry(&mut self, id: &ResourceId) -> &mut Entry<Option<Arc<Resource>>> {
        let (generation, overdue_at) = (self.resyncs, Some(self.now + PATIENCE));
        self.resources.entry(id.clone()).or_insert_with(|| Entry { generation, overdue_at, ..Entry::default() })
    }
}
