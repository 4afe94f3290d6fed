//! Takes every machine out of a pool: before its load balancer is deleted, or before addresses replace its NICs.

use std::collections::BTreeSet;

use super::writes::{Holder, MemberWrites, Move, rollout_warning};
use crate::config::PoolKind;
use crate::inventory::{FailedWrite, Observed};
use crate::model::resource::{Meta, NetworkProfile, Nic, Pool, ScaleSet, State, Vm};
use crate::model::{Collection, ErrorClass, Kind, Problem, ResourceGroup, ResourceId};
use crate::plan::service::batch::Batch;
use crate::plan::service::pools::{Mode, PoolPlan, UPDATE_FAILED};
use crate::plan::service::survey::{BalancerId, Survey, write_failure};
use crate::plan::write::{Change, Verb};

/// Whether scale sets have let go of a load balancer. The worse state is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Emptiness {
    Empty,
    /// Some machine cannot be written now, and nobody should wait for it.
    Stuck,
    Emptying,
}

/// Returns how empty each load balancer is, which means something only where that is to be deleted.
pub fn plan<'a>(
    survey: &Survey<'a>,
    pools: &mut [PoolPlan<'a>],
    batches: &[Batch],
    writes: &mut MemberWrites<'_, 'a>,
) -> Vec<Emptiness> {
    for pool in pools.iter_mut().filter(|pool| pool.mode == Mode::Emptying) {
        let Some(observed) = pool.observed else { continue };
        let why = "loadBalancerBackendPoolConfigurationType changed";
        let change = Change::new(Verb::Remove, pool.id.label(), why);
        let found = Referrers::in_pool(survey, pool.balancer, observed, true);
        found.write(survey, pool.balancer, &change, writes);
        pool.warnings.extend(found.warnings);
    }
    let may_be_named = |pool: &&mut PoolPlan| {
        let is_the_clusters = pool.is_cluster_pool && !survey.is_interim_pool(&pool.name);
        pool.mode == Mode::Addresses && is_the_clusters && pool.observed.is_some()
    };
    let holds_addresses = survey.settings.pool_kind == PoolKind::Addresses && survey.owner.class().is_none();
    for pool in pools.iter_mut().filter(|pool| holds_addresses && may_be_named(pool)) {
        // ARM refuses a machine that joins by NIC, and its migration API leaves the pool in models and instances.
        let mut found = Referrers::new(survey, pool.balancer, &pool.name);
        let is_new = pool.observed.is_some_and(|it| it.addresses.is_empty());
        let instances = found.known_instances(survey);
        let sets = instances.iter().map(|id| id.root()).collect();
        found.find_models(survey, &sets, is_new || survey.settings.use_migration_api);
        found.find_machines(survey, instances);
        let change = Change::new(Verb::Remove, pool.id.label(), "the pool holds addresses");
        found.write(survey, pool.balancer, &change, writes);
        pool.awaits_models = is_new && found.emptiness(survey) == Emptiness::Emptying;
        pool.warnings.extend(found.warnings);
    }
    let let_go = |batch: &Batch| {
        let balancer = &survey.balancers[batch.balancer];
        let pools = balancer.pools.values().filter(|pool| batch.retires && survey.is_cluster_pool(&pool.key));
        let each = pools.filter(|_| survey.owner.class().is_none()).map(|pool| {
            // Deleting a load balancer detaches plain NICs by itself.
            let found = Referrers::in_pool(survey, batch.balancer, pool, false);
            let change = Change::new(Verb::Remove, found.pool.label(), "its load balancer is to be deleted");
            found.write(survey, batch.balancer, &change, writes);
            found.emptiness(survey)
        });
        each.max().unwrap_or(Emptiness::Empty)
    };
    batches.iter().map(let_go).collect()
}

fn is_refusing(survey: &Survey, id: &ResourceId) -> bool {
    survey.azure.failed_write(id).is_some_and(FailedWrite::is_lasting)
}

/// A write to the NIC of a dying VM fails, and may leave it blocking its load balancer.
fn may_write_nic_of(survey: &Survey, vm: &ResourceId) -> bool {
    match survey.azure.fresh::<Vm>(vm) {
        Observed::Present(vm) => vm.meta.state != State::Deleting,
        Observed::Absent => true,
        Observed::Unknown => survey.azure.has_failed_read(vm),
    }
}

/// What still refers to a pool.
struct Referrers<'a> {
    pool: ResourceId,
    /// ARM has refused to delete the load balancer, and a machine may be the reason.
    was_refused: bool,
    models: Vec<Holder<'a>>,
    machines: Vec<Holder<'a>>,
    models_unread: bool,
    is_unread: bool,
    has_dying: bool,
    has_unreadable: bool,
    warnings: Vec<Problem>,
}

impl<'a> Referrers<'a> {
    fn new(survey: &Survey<'a>, balancer: BalancerId, pool: &str) -> Self {
        let balancer = &survey.balancers[balancer];
        Self {
            pool: balancer.pool_id(pool),
            was_refused: survey.azure.failed_write(&balancer.id).is_some_and(|it| {
                it.was_deletion && matches!(it.error.class(), ErrorClass::Dependency | ErrorClass::Invalid)
            }),
            models: Vec::new(),
            machines: Vec::new(),
            models_unread: false,
            is_unread: false,
            has_dying: false,
            has_unreadable: false,
            warnings: Vec::new(),
        }
    }

    fn in_pool(survey: &Survey<'a>, balancer: BalancerId, pool: &Pool, with_nics: bool) -> Self {
        let mut found = Self::new(survey, balancer, &pool.name);
        let instances = survey.cluster.nodes.values().filter_map(|node| node.vm()).chain(&pool.machines);
        let sets: BTreeSet<ResourceId> =
            instances.filter(|id| id.kind() == Kind::Instance).map(ResourceId::root).collect();
        found.find_models(survey, &sets, true);

        // A load balancer may not list a deallocated instance, so the sets are asked too.
        for set in sets.iter().filter(|_| pool.addresses.is_empty()) {
            found.is_unread |=
                matches!(survey.azure.listed(&set.child("virtualMachines", "0").collection()), Err(None));
        }
        let mut ids = found.known_instances(survey);
        ids.extend(pool.machines.iter().filter(|id| with_nics || id.kind() == Kind::Instance));
        found.find_machines(survey, ids);
        found
    }

    fn known_instances(&self, survey: &Survey<'a>) -> BTreeSet<&'a ResourceId> {
        let all = survey.azure.all::<Vm>(Kind::Instance);
        all.filter(|vm| self.refers(&vm.meta, vm.profile.as_ref())).map(|vm| &vm.meta.id).collect()
    }

    fn find_machines(&mut self, survey: &Survey<'a>, ids: BTreeSet<&ResourceId>) {
        for id in ids {
            if id.kind() == Kind::Instance {
                let vm = self.read(survey, id, survey.azure.fresh::<Vm>(id));
                self.add(
                    survey,
                    vm.and_then(|vm| Some(Holder { meta: &vm.meta, profile: vm.profile.as_ref()?, vm: None })),
                );
            } else if let Some(nic) = self.read(survey, id, survey.azure.fresh::<Nic>(id))
                && nic.vm.as_ref().is_none_or(|vm| may_write_nic_of(survey, vm))
            {
                self.add(survey, Some(Holder { meta: &nic.meta, profile: &nic.profile, vm: nic.vm.as_ref() }));
            }
        }
    }

    /// A scale set without instances shows only in a list.
    fn find_models(&mut self, survey: &Survey<'a>, with_instances: &BTreeSet<ResourceId>, lists: bool) {
        let azure = survey.azure;
        let groups: BTreeSet<ResourceGroup> =
            with_instances.iter().map(ResourceId::group).chain([survey.settings.machine_group.clone()]).collect();
        let mut collections: Vec<Collection> =
            groups.iter().filter(|_| lists).map(|group| group.collection(Kind::ScaleSet)).collect();
        collections.extend(
            self.was_refused
                .then(|| Collection::in_subscription(survey.settings.machine_group.subscription(), Kind::ScaleSet)),
        );
        self.is_unread |= collections.iter().filter(|collection| azure.is_list_awaited(collection)).count() > 0;
        let listed = azure.all::<ScaleSet>(Kind::ScaleSet).filter(|set| self.refers(&set.meta, set.profile.as_ref()));
        let unlisted = with_instances.iter().filter(|id| azure.known::<ScaleSet>(id).is_unknown());
        for id in listed.map(|set| &set.meta.id).chain(unlisted).collect::<Vec<_>>() {
            let Some(set) = self.read(survey, id, azure.fresh::<ScaleSet>(id)) else { continue };
            self.warnings.extend(rollout_warning(set));
            self.add(survey, set.profile.as_ref().map(|profile| Holder { meta: &set.meta, profile, vm: None }));
        }
        self.models_unread = self.is_unread;
    }

    /// A write that failed, or that a deletion cut short, may show as made, and still have left the machine in the pool.
    fn refers(&self, meta: &Meta, profile: Option<&NetworkProfile>) -> bool {
        let is_suspect = self.was_refused && matches!(meta.state, State::Failed | State::Deleting);
        profile.is_some_and(|profile| profile.is_in(&self.pool) || is_suspect)
    }

    fn read<T>(&mut self, survey: &Survey, id: &ResourceId, observed: Observed<'a, T>) -> Option<&'a T> {
        if observed.is_unknown() {
            let is_troubled = survey.azure.has_failed_read(id) || is_refusing(survey, id);
            *if is_troubled { &mut self.has_unreadable } else { &mut self.is_unread } = true;
        }
        observed.present()
    }

    fn add(&mut self, survey: &Survey, holder: Option<Holder<'a>>) {
        let Some(holder) = holder.filter(|holder| self.refers(holder.meta, Some(holder.profile))) else { return };
        let failed = survey.azure.failed_write(&holder.meta.id).filter(|failed| failed.is_worth_telling());
        self.warnings
            .extend(failed.map(|failed| write_failure(UPDATE_FAILED, failed)).filter(|_| self.warnings.len() < 3));
        match holder.meta.id.kind() {
            _ if holder.meta.state == State::Deleting => self.has_dying = true,
            Kind::ScaleSet => self.models.push(holder),
            _ => self.machines.push(holder),
        }
    }

    /// Models go first, or they would bring new instances in.
    fn write(&self, survey: &Survey, balancer: BalancerId, change: &Change, writes: &mut MemberWrites<'_, 'a>) {
        let models_are_done = !self.models_unread && self.models.iter().all(|it| is_refusing(survey, &it.meta.id));
        for holder in self.models.iter().chain(self.machines.iter().filter(|_| models_are_done)) {
            writes.add(balancer, *holder, Move::Leave(self.pool.clone()), change.clone());
        }
    }

    fn emptiness(&self, survey: &Survey) -> Emptiness {
        let mut holders = self.models.iter().chain(&self.machines).peekable();
        let is_held = holders.peek().is_some() || self.has_dying || self.has_unreadable;
        if self.is_unread || holders.any(|holder| !is_refusing(survey, &holder.meta.id)) {
            Emptiness::Emptying
        } else if is_held {
            Emptiness::Stuck
        } else {
            Emptiness::Empty
        }
    }
}
