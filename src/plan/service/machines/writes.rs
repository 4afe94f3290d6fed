//! Writes to NICs, instances and scale set models. Each machine is written once for all its pools.
//!
//! A member write changes its load balancer's ETag, so the two take turns.

use std::collections::{BTreeMap, BTreeSet};

use crate::inventory::Machine;
use crate::model::resource::{Meta, NetworkProfile, ScaleSet};
use crate::model::{Family, Kind, Problem, ResourceId};
use crate::plan::service::batch::Batch;
use crate::plan::service::survey::{BalancerId, Survey};
use crate::plan::write::{Action, Change, Write};

pub struct MemberWrites<'s, 'a> {
    survey: &'s Survey<'a>,
    /// Whether each load balancer's members may be written now.
    open: Vec<bool>,
    jobs: BTreeMap<&'a ResourceId, Job<'a>>,
}

/// What holds a pool membership: a NIC, an instance or a scale set's model.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub meta: &'a Meta,
    pub profile: &'a NetworkProfile,
    /// The VM of a NIC.
    pub vm: Option<&'a ResourceId>,
}

impl<'a> From<Machine<'a>> for Holder<'a> {
    fn from(Machine { vm, holder, profile }: Machine<'a>) -> Self {
        Self { meta: holder, profile, vm: Some(&vm.meta.id).filter(|id| **id != holder.id) }
    }
}

pub enum Move {
    Join(ResourceId, Family),
    Leave(ResourceId),
    /// Writes it as it is.
    Repair,
}

struct Job<'a> {
    holder: Holder<'a>,
    join: Vec<(ResourceId, Family)>,
    leave: Vec<ResourceId>,
    balancers: BTreeSet<BalancerId>,
    changes: Vec<Change>,
}

impl<'s, 'a> MemberWrites<'s, 'a> {
    pub fn new(survey: &'s Survey<'a>, batches: &[Batch]) -> Self {
        let is_open = |batch: &Batch| {
            let id = &survey.balancers[batch.balancer].id;
            let goes_first =
                batch.has_work() && !batch.retires && !survey.azure.is_resting(id) && !survey.azure.is_members_turn(id);
            !survey.azure.is_being_written(id) && !goes_first
        };
        Self { survey, open: batches.iter().map(is_open).collect(), jobs: BTreeMap::new() }
    }

    pub fn add(&mut self, balancer: BalancerId, holder: Holder<'a>, step: Move, change: Change) {
        if !self.open[balancer] || self.survey.azure.is_resting(&holder.meta.id) {
            return;
        }
        let job = self.jobs.entry(&holder.meta.id).or_insert_with(|| Job {
            holder,
            join: Vec::new(),
            leave: Vec::new(),
            balancers: BTreeSet::new(),
            changes: Vec::new(),
        });
        match step {
            Move::Join(pool, family) => job.join.push((pool, family)),
            Move::Leave(pool) => job.leave.push(pool),
            Move::Repair => {}
        }
        job.balancers.insert(balancer);
        job.changes.push(change);
    }

    /// Starts at most `room` writes, and says whether more were ready.
    pub fn start(self, mut room: usize, writes: &mut Vec<Write>) -> bool {
        let (azure, batch) = (self.survey.azure, self.survey.settings.instance_batch.unwrap_or(usize::MAX));
        let mut busy_instances = BTreeMap::<ResourceId, usize>::new();
        for write in azure.writes_in_flight().filter(|write| write.id.kind() == Kind::Instance) {
            *busy_instances.entry(write.id.root()).or_default() += 1;
        }
        let (models, machines): (Vec<_>, Vec<_>) =
            self.jobs.into_iter().partition(|(id, _)| id.kind() == Kind::ScaleSet);
        let changing_sets: BTreeSet<&ResourceId> = models.iter().map(|(id, _)| *id).collect();
        for (id, job) in models.into_iter().chain(machines) {
            let set = matches!(id.kind(), Kind::Instance | Kind::ScaleSet).then(|| id.root());
            let busy = set.as_ref().and_then(|set| busy_instances.get(set)).copied().unwrap_or(0);
            let must_wait = match &set {
                Some(set) if set == id => busy > 0,
                Some(set) => {
                    busy >= batch
                        || changing_sets.contains(set)
                        || azure.is_being_written(set) && !azure.is_overdue(set)
                }
                None => false,
            };
            if must_wait {
                continue;
            }
            let Some(rest) = room.checked_sub(1) else { return true };
            room = rest;
            let Holder { meta, profile, vm } = job.holder;
            let mut write = Write::new(id, Action::Put(profile.body(&job.join, &job.leave)), Some(meta), job.changes);
            write.attempt.lanes = job.balancers.iter().map(|index| self.survey.balancers[*index].id.clone()).collect();
            write.attempt.touches.extend(vm.cloned());
            if let Some(set) = set.filter(|set| set != id) {
                write.attempt.touches.push(set.clone());
                busy_instances.insert(set, busy + 1);
            }
            writes.push(write);
        }
        false
    }
}

pub fn rollout_warning(set: &ScaleSet) -> Option<Problem> {
    let message = format!(
        "{} has the upgrade policy {}, so Azure rolls the change of its backend pools out by itself, and may restart \
         instances. The policy Manual avoids that",
        set.meta.id.label(),
        set.rollout?
    );
    Some(Problem::new("ScaleSetUpgradePolicy", message))
}
