//! Makes NIC-based pools follow the Nodes. A machine is read closely only where its pool disagrees with its Node.

use std::collections::{BTreeMap, BTreeSet};

use super::writes::{Holder, MemberWrites, Move, rollout_warning};
use crate::config::PoolKind;
use crate::inventory::{Lookup, Observed};
use crate::model::resource::{LoadBalancer, NetworkProfile, Nic, ScaleSet, Skip, State, Vm};
use crate::model::{Family, Kind, Node, Problem, ResourceId};
use crate::plan::service::decide::MOST_MEMBERS;
use crate::plan::service::pools::{Eligibility, Fill, Mode, PoolPlan, Reason, UPDATE_FAILED, eligibility, is_in_doubt};
use crate::plan::service::security::Security;
use crate::plan::service::survey::{BalancerId, Obstacle, Survey, write_failure};
use crate::plan::write::{Change, Verb};

const MOST_WARNINGS: usize = 3;

pub fn follow_nodes<'a>(
    survey: &Survey<'a>,
    pools: &mut [PoolPlan<'a>],
    security: &Security,
    writes: &mut MemberWrites<'_, 'a>,
) {
    for pool in pools.iter_mut().filter(|pool| pool.mode == Mode::Nics) {
        let room = MOST_MEMBERS.saturating_sub(pool.observed.map_or(0, |it| it.size()));
        Follower {
            survey,
            security,
            pool,
            writes,
            models: BTreeMap::new(),
            room,
            serving: 0,
            joining: 0,
            obstacle: None,
        }
        .run();
    }
    survey.balancers.iter().for_each(|balancer| repair_nics(survey, balancer.number, writes));
}

/// Where a scale set's model stands with a pool.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Model {
    /// It has the pool, or is not going to get it, so its machines need not wait.
    Done,
    Pending,
    Barred(Reason),
}

enum Outcome {
    Serving,
    Joining,
    Unread(ResourceId),
    LeftOut(Reason),
}

struct Follower<'f, 's, 'a> {
    survey: &'f Survey<'a>,
    security: &'f Security<'f>,
    pool: &'f mut PoolPlan<'a>,
    writes: &'f mut MemberWrites<'s, 'a>,
    models: BTreeMap<ResourceId, Model>,
    room: usize,
    serving: usize,
    joining: usize,
    obstacle: Option<Obstacle>,
}

impl<'a> Follower<'_, '_, 'a> {
    fn run(mut self) {
        let (survey, is_shared) = (self.survey, self.pool.foreign_rule.is_some());
        let mut leavers = Vec::new();
        let mut staying = BTreeSet::new();
        for node in survey.cluster.nodes.values() {
            match (eligibility::of(survey.settings, node, PoolKind::Nics, is_shared), node.vm()) {
                (Eligibility::In, Some(vm)) => self.admit(node, vm),
                (Eligibility::In, None) => {}
                (Eligibility::Idle(reason), _) => self.pool.left_out.push((node, reason)),
                (Eligibility::Out(reason), _) => {
                    self.pool.left_out.push((node, reason));
                    leavers.push((node, reason));
                    continue;
                }
            }
            staying.extend(node.vm());
        }
        let departed = survey.cluster.departed.iter().filter(|node| !(is_shared && node.is_control_plane()));
        leavers.extend(departed.map(|node| (node, Reason::Deleted)));
        leavers.retain(|(node, _)| node.vm().is_some_and(|vm| staying.insert(vm)));
        self.dismiss(&leavers);

        let has_members = self.pool.observed.is_some_and(|it| it.size() > 0);
        self.pool.is_growing = self.joining > 0 || self.obstacle.is_some();
        if let Some(Obstacle::Refused(problem) | Obstacle::Unknown(Some(problem))) = &self.obstacle {
            self.pool.warnings.push(problem.clone());
        }
        self.pool.fill = match self.obstacle {
            _ if self.serving > 0 => Fill::Serving,
            _ if self.joining > 0 => Fill::Joining,
            _ if has_members => Fill::Serving,
            Some(obstacle) => Fill::Held(obstacle),
            None => Fill::Empty,
        };
    }

    fn admit(&mut self, node: &'a Node, vm: &'a ResourceId) {
        match self.join(node, vm) {
            Outcome::Serving => self.serving += 1,
            Outcome::Joining => self.joining += 1,
            Outcome::Unread(id) => {
                self.obstacle = self.obstacle.take().max(Some(Obstacle::unread(self.survey.azure, &id)))
            }
            Outcome::LeftOut(reason) => self.pool.left_out.push((node, reason)),
        }
    }

    fn join(&mut self, node: &Node, vm: &'a ResourceId) -> Outcome {
        let azure = self.survey.azure;
        let (holder, set) = match azure.holder(vm) {
            Lookup::Found(found) => found,
            Lookup::Skipped(skip) => return Outcome::LeftOut(Reason::Machine(skip)),
            Lookup::Unread(id) => return Outcome::Unread(id),
        };
        if azure.is_overdue(holder) && self.pool.warnings.len() < MOST_WARNINGS {
            let message = format!(
                "the write that changes the pools of {} takes unusually long, and other nodes go on without it. Look \
                 for a VM extension that hangs",
                holder.label()
            );
            self.pool.warnings.push(Problem::new(UPDATE_FAILED, message));
        }
        let model = set.map_or(Model::Done, |set| self.model(set));
        match (self.pool.observed, model) {
            (Some(observed), _) if observed.machines.contains(holder) && !is_in_doubt(self.survey, holder) => {
                return Outcome::Serving;
            }
            (_, Model::Barred(reason)) => return Outcome::LeftOut(reason),
            (None, _) => return Outcome::Joining,
            (Some(_), _) if self.room == 0 => return Outcome::LeftOut(Reason::PoolFull),
            (Some(_), _) => {}
        }
        if azure.is_ahead_of(holder, &self.survey.balancers[self.pool.balancer].id)
            && azure.failed_write(holder).is_none()
        {
            self.room -= 1;
            return Outcome::Joining;
        }
        let machine = match azure.machine(vm, holder) {
            Lookup::Found(machine) => machine,
            Lookup::Skipped(skip) => return Outcome::LeftOut(Reason::Machine(skip)),
            Lookup::Unread(id) => return self.trouble_with(holder).unwrap_or(Outcome::Unread(id)),
        };
        if machine.profile.is_in(&self.pool.id) && machine.holder.state != State::Failed {
            return Outcome::Serving;
        }
        if let Some(outcome) =
            self.bar(machine.profile).or(machine.vm.stopped.then_some(Outcome::LeftOut(Reason::Stopped)))
        {
            return outcome;
        }
        self.room = self.room.saturating_sub(1);
        if model == Model::Done && !node.address(self.pool.family).is_some_and(|it| self.security.awaits_denial_of(it))
        {
            let change = Change::new(Verb::Add, self.pool.id.label(), format!("node {} is eligible", node.name));
            let step = if machine.profile.is_in(&self.pool.id) {
                Move::Repair
            } else {
                Move::Join(self.pool.id.clone(), self.pool.family)
            };
            self.writes.add(self.pool.balancer, machine.into(), step, change);
        }
        self.trouble_with(holder).unwrap_or(Outcome::Joining)
    }

    fn trouble_with(&mut self, holder: &ResourceId) -> Option<Outcome> {
        let failed = self.survey.azure.failed_write(holder).filter(|failed| failed.is_worth_telling())?;
        self.obstacle = self.obstacle.take().max(Some(Obstacle::Refused(write_failure(UPDATE_FAILED, failed))));
        Some(Outcome::Unread(holder.clone()))
    }

    /// Where another load balancer cannot be read, Azure is left to judge the write.
    fn bar(&self, profile: &NetworkProfile) -> Option<Outcome> {
        let (azure, balancers) = (self.survey.azure, &self.survey.balancers);
        let Some(pools) = profile.pools_of(self.pool.family) else { return Some(Outcome::LeftOut(Reason::NoAddress)) };
        let clashes = |other: &LoadBalancer| {
            let is_internal = balancers[self.pool.balancer].internal;
            other.basic || other.frontends.iter().any(|frontend| frontend.subnet.is_some() == is_internal)
        };
        let mut others = pools.iter().map(ResourceId::root).filter(|id| balancers.iter().all(|ours| ours.id != *id));
        others.find_map(|id| match azure.known::<LoadBalancer>(&id).present() {
            Some(other) => clashes(other).then_some(Outcome::LeftOut(Reason::ForeignBalancer)),
            None => azure.is_awaited(&id).then_some(Outcome::Unread(id)),
        })
    }

    fn model(&mut self, set: ResourceId) -> Model {
        if let Some(model) = self.models.get(&set) {
            return *model;
        }
        let model = self.join_model(&set);
        self.models.insert(set, model);
        model
    }

    /// The model goes first, or the next upgrade would take its instances out again.
    fn join_model(&mut self, id: &ResourceId) -> Model {
        let azure = self.survey.azure;
        let is_stuck = azure.has_failed_read(id)
            || azure.is_overdue(id)
            || azure.failed_write(id).is_some_and(|it| it.is_worth_telling());
        let waiting = if is_stuck { Model::Done } else { Model::Pending };
        let set = match azure.known::<ScaleSet>(id) {
            Observed::Present(set) => set,
            Observed::Absent => return Model::Done,
            Observed::Unknown => return waiting,
        };
        if set.meta.state == State::Deleting {
            return Model::Barred(Reason::Machine(Skip::VmDeleting));
        } else if set.lacks_ipv6 && self.pool.family == Family::V6 {
            return Model::Barred(Reason::NoAddress);
        }
        let Some(profile) = set.profile.as_ref().filter(|it| !it.is_in(&self.pool.id)) else {
            return Model::Done;
        };
        match self.bar(profile) {
            Some(Outcome::Unread(_)) => return waiting,
            Some(_) => return Model::Done,
            None => {}
        }
        self.trouble_with(id);
        if self.pool.observed.is_some() && azure.fresh::<ScaleSet>(id).present().is_some() {
            let change = Change::new(Verb::Add, self.pool.id.label(), "its new instances join by themselves");
            let step = Move::Join(self.pool.id.clone(), self.pool.family);
            self.writes.add(self.pool.balancer, Holder { meta: &set.meta, profile, vm: None }, step, change);
            self.pool.warnings.extend(rollout_warning(set));
        }
        waiting
    }

    fn dismiss(&mut self, leavers: &[(&Node, Reason)]) {
        let (azure, balancer) = (self.survey.azure, &self.survey.balancers[self.pool.balancer].id);
        let Some(observed) = self.pool.observed.filter(|_| !leavers.is_empty()) else { return };
        let mut leaving = BTreeMap::new();
        for (node, reason, vm) in leavers.iter().filter_map(|(node, reason)| Some((node, reason, node.vm()?))) {
            let holders = match vm.kind() {
                Kind::Instance => std::slice::from_ref(vm),
                _ => azure.known::<Vm>(vm).present().map_or(&[][..], |vm| &vm.nics),
            };
            leaving.extend(
                holders
                    .iter()
                    .filter(|it| observed.machines.contains(it) || is_in_doubt(self.survey, it))
                    .map(|it| (it, (node, reason, vm))),
            );
        }
        // Members that are not known to serve may be dying, so they do not count as staying.
        let stays = |member: &ResourceId| !leaving.contains_key(member) && !azure.is_ahead_of(member, balancer);
        if self.serving == 0 || !observed.machines.iter().any(stays) {
            return;
        }
        for (holder, (node, reason, vm)) in
            leaving.into_iter().filter(|(it, _)| !azure.is_ahead_of(it, balancer) || azure.failed_write(it).is_some())
        {
            if let Lookup::Found(machine) = azure.machine(vm, holder)
                && (machine.profile.is_in(&self.pool.id) || machine.holder.state == State::Failed)
            {
                let change = Change::new(Verb::Remove, self.pool.id.label(), format!("node {}: {reason}", node.name));
                self.writes.add(self.pool.balancer, machine.into(), Move::Leave(self.pool.id.clone()), change);
                self.trouble_with(holder);
            }
        }
    }
}

/// One member in the state `Failed` blocks every write to its load balancer, even one that removes its last Service.
fn repair_nics<'a>(survey: &Survey<'a>, index: BalancerId, writes: &mut MemberWrites<'_, 'a>) {
    let (azure, balancer) = (survey.azure, &survey.balancers[index]);
    if !azure.is_blocked(&balancer.id) || survey.owner.class().is_some() || balancer.is_preconfigured(survey.settings) {
        return;
    }
    let pools = balancer.pools.values().filter(|pool| survey.is_cluster_pool(&pool.key));
    let members: BTreeSet<&ResourceId> =
        pools.flat_map(|pool| &pool.machines).filter(|id| id.kind() == Kind::Nic).collect();
    let nics = members.into_iter().filter_map(|id| azure.known::<Nic>(id).present());
    for nic in nics.filter(|nic| nic.meta.state == State::Failed) {
        let is_dying = |vm| matches!(azure.vm(vm), Lookup::Skipped(Skip::VmDeleting) | Lookup::Unread(_));
        if let Some(nic) =
            azure.fresh::<Nic>(&nic.meta.id).present().filter(|nic| !nic.vm.as_ref().is_some_and(is_dying))
        {
            let holder = Holder { meta: &nic.meta, profile: &nic.profile, vm: nic.vm.as_ref() };
            writes.add(index, holder, Move::Repair, Change::repair());
        }
    }
}
