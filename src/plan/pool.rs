//! Which backend pools the Services need, how each gets its members, and what its state means for them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::case::{Case, Front, Halt, Stage, write_failure};
use super::roster::{self, Reason, Standing};
use super::survey::{Balancer, Survey};
use super::{assignment, drain, pool_addresses, private_link};
use crate::config::PoolKind;
use crate::intent::{Goal, Recorded};
use crate::inventory::Lookup;
use crate::model::resource::Pool;
use crate::model::{Family, Node, Problem, ResourceId, tag};

pub const UPDATE_FAILED: &str = "UpdateLoadBalancerFailed";

pub struct PoolPlan<'a> {
    pub balancer: usize,
    pub name: String,
    pub id: ResourceId,
    pub family: Family,
    pub observed: Option<&'a Pool>,
    pub is_cluster_pool: bool,
    /// Somebody else's rule that uses it.
    pub foreign_rule: Option<&'a str>,
    /// The cases whose rules use it, or are to.
    pub users: Vec<usize>,
    pub mode: Mode,
    /// What an IP-based pool should hold.
    pub addresses: BTreeMap<IpAddr, Member<'a>>,
    /// Entries that bear the name of a deleted node, whose address a new one has taken.
    pub misnamed: BTreeSet<IpAddr>,
    /// The nodes that are not put in it.
    pub left_out: Vec<(&'a Node, Reason)>,
    pub fill: Fill,
    /// Some node is still to join.
    pub is_growing: bool,
    pub warnings: Vec<Problem>,
    /// Why it is not what its Service asks for.
    pub failure: Option<Problem>,
    /// Its addresses wait until it is known that no scale set's model refers to it.
    pub awaits_models: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Nics,
    Addresses,
    /// The operator manages its members.
    Untouched,
    /// Azure's migration API turns its NICs into addresses.
    Migrating,
    /// Its NICs leave, so that addresses can join.
    Vacating,
    /// Its addresses leave, so that NICs can join.
    Clearing,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// `None` for an address that stays though no Node has it.
    pub node: Option<&'a Node>,
    pub down: bool,
}

/// Whether a pool can take traffic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    Serving,
    Joining,
    /// It is empty, and the machines that could join cannot be read or written.
    Held(Halt),
    /// No node is eligible.
    Empty,
}

pub fn plan<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>]) -> Vec<PoolPlan<'a>> {
    let mut pools = collect(survey, cases);
    let assigned = (survey.settings.several_balancers && !pools.is_empty()).then(|| assignment::assign(survey, cases));
    for pool in &mut pools {
        choose_mode(survey, pool);
        if pool.mode == Mode::Addresses {
            pool_addresses::choose(survey, cases, assigned.as_ref(), pool);
            drain::apply(survey, cases, pool);
        }
        keep_rules_until_filled(survey, cases, pool);
    }
    pools
}

fn collect<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Vec<PoolPlan<'a>> {
    let mut users = BTreeMap::<(usize, Family, &str), Vec<usize>>::new();
    let cluster_pools = Family::BOTH.map(|family| (family, survey.owner.cluster_pool(family)));
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.service.goal != Goal::Release) {
        let target = case.target().into_iter();
        let wanted =
            target.flat_map(|it| it.fronts.iter().map(|front| (it.balancer, front.family, front.pool.as_str())));
        let mut keys: Vec<_> = wanted.collect();
        for (number, balancer) in
            survey.balancers.iter().enumerate().filter(|(_, it)| it.doc.is_some_and(|it| !it.basic))
        {
            let used = || balancer.rules_of(case.service.base).iter().flat_map(|rule| &rule.pools);
            let its = cluster_pools.iter().filter(|(_, name)| used().any(|key| key.eq_ignore_ascii_case(name)));
            keys.extend(its.map(|(family, name)| (number, *family, name.as_str())));
            // A Service that is set aside keeps its rules, and they must keep leading to its pods.
            for family in Family::BOTH.into_iter().filter(|_| !case.is_active()) {
                let (service, owner) = (case.service, survey.owner);
                let own = [owner.own_pool(service.base, family), owner.local_pool(&service.key, service.base, family)];
                let own =
                    own.iter().filter_map(|name| balancer.pool(name)).filter(|pool| used().any(|key| *key == pool.key));
                keys.extend(own.map(|pool| (number, family, pool.name.as_str())));
            }
        }
        keys.sort();
        keys.dedup();
        keys.into_iter().for_each(|key| users.entry(key).or_default().push(index));
    }
    users.retain(|_, users| {
        users.iter().any(|index| !cases[*index].service.paused && cases[*index].service.has_finalizer)
    });
    let plan = |((index, family, name), users): ((usize, Family, &str), Vec<usize>)| {
        let balancer = &survey.balancers[index];
        let observed = balancer.pool(name);
        PoolPlan {
            balancer: index,
            name: name.to_owned(),
            id: balancer.pool_id(name),
            family,
            observed,
            is_cluster_pool: survey.is_cluster_pool(name),
            foreign_rule: observed.and_then(|pool| balancer.foreign_rule_on(pool)),
            users,
            mode: Mode::Untouched,
            addresses: BTreeMap::new(),
            misnamed: BTreeSet::new(),
            left_out: Vec::new(),
            fill: Fill::Serving,
            is_growing: false,
            warnings: Vec::new(),
            failure: None,
            awaits_models: false,
        }
    };
    users.into_iter().map(plan).collect()
}

/// Anybody may have a pool named after a namespace and a Service, so the name alone proves nothing.
pub fn was_made_for(case: &Case, balancer: &Balancer, pool: &Pool) -> bool {
    let id = balancer.pool_id(&pool.name);
    matches!(&case.service.record, Recorded::Present(record) if record.has(&id))
        || is_being_filled(balancer, &pool.name)
}

/// Whether azlb made a pool under a name that others use too, and has yet to put it to use.
pub fn is_being_filled(balancer: &Balancer, name: &str) -> bool {
    balancer.doc.is_some_and(|doc| doc.meta.tags.list(tag::FILLING).any(|noted| noted.eq_ignore_ascii_case(name)))
}

fn choose_mode(survey: &Survey, pool: &mut PoolPlan) {
    let (settings, balancer) = (survey.settings, &survey.balancers[pool.balancer]);
    let is_operators =
        pool.is_cluster_pool && balancer.is_preconfigured(settings) && !is_being_filled(balancer, &pool.name);
    let has_machines = pool.observed.is_some_and(|it| !it.machines.is_empty());
    let has_addresses = pool.observed.is_some_and(|it| !it.addresses.is_empty());
    let (present, change) = match settings.pool_kind {
        _ if is_operators && pool.observed.is_some() => (Mode::Untouched, None),
        PoolKind::Nics if has_addresses => (Mode::Addresses, Some(Mode::Clearing)),
        PoolKind::Nics => (Mode::Nics, None),
        PoolKind::Addresses if !has_machines => (Mode::Addresses, None),
        PoolKind::Addresses if survey.owner.class().is_some() => (Mode::Untouched, Some(Mode::Untouched)),
        PoolKind::Addresses => {
            (Mode::Nics, Some(if settings.use_migration_api { Mode::Migrating } else { Mode::Vacating }))
        }
    };
    pool.mode = present;
    let Some(change) = change else { return };
    let obstacle = match (pool.foreign_rule, change) {
        (_, Mode::Untouched) => {
            Some("azlb writes no NIC or scale set when it serves a class. Take the NICs out".to_owned())
        }
        (Some(rule), _) => {
            Some(format!("the rule {rule} uses it, and is not azlb's. Give that rule a pool of its own"))
        }
        // The addresses serve until some machine is known to be able to take their place.
        (None, Mode::Clearing) if !has_joinable_machine(survey) => return,
        (None, Mode::Clearing) => None,
        (None, Mode::Migrating) if survey.azure.is_resting(&pool.id) => return,
        (None, _) => match private_link::on_balancer(survey, balancer) {
            Ok(link) => link.map(|link| format!("{} needs a NIC-based pool", link.meta.id.label())),
            Err(_) => return,
        },
    };
    let label = pool.id.label();
    if let Some(obstacle) = obstacle {
        let message =
            format!("{label} is not converted to the configured loadBalancerBackendPoolConfigurationType: {obstacle}");
        pool.warnings.push(Problem::new("BackendPoolNotMigrated", message));
        return;
    }
    pool.mode = change;
    if change != Mode::Migrating {
        let remedy = if change == Mode::Vacating { ". enableMigrateToIPBasedBackendPoolAPI avoids that" } else { "" };
        let message = format!("{label} changes between NICs and addresses, which interrupts traffic{remedy}");
        pool.warnings.push(Problem::new("BackendPoolMigrating", message));
    }
}

fn has_joinable_machine(survey: &Survey) -> bool {
    let is_eligible = |node: &&Node| roster::standing(survey.settings, node, PoolKind::Nics, false) == Standing::In;
    let is_joinable = |id: &ResourceId| match survey.azure.vm(id) {
        Lookup::Found(vm) => matches!(survey.azure.machine(id, vm.nics.first().unwrap_or(id)), Lookup::Found(_)),
        Lookup::Skipped(_) | Lookup::Unread(_) => false,
    };
    survey.cluster.nodes.values().filter(is_eligible).filter_map(Node::vm).any(is_joinable)
}

/// A Service that changes pools stays on its old one until the new one has a member.
fn keep_rules_until_filled(survey: &Survey, cases: &mut [Case], pool: &PoolPlan) {
    if pool.observed.is_some_and(|it| it.size() > 0) {
        return;
    }
    for index in &pool.users {
        let case = &mut cases[*index];
        let (balancer, base) = (&survey.balancers[pool.balancer], case.service.base);
        let Some(target) = case.target_mut().filter(|target| target.balancer == pool.balancer) else { continue };
        if pool.fill == Fill::Empty && target.intent.node_selector.is_none() {
            continue;
        }
        let is_its = |front: &&mut Front| front.family == pool.family && front.pool == pool.name;
        let Some(front) = target.fronts.iter_mut().find(is_its) else { continue };
        let frontend = front.frontend_on(pool.balancer);
        let rules = balancer.rules_of(base).iter().filter(|rule| frontend.is_some_and(|it| it.key == rule.frontend));
        let old = rules.flat_map(|rule| &rule.pools).filter_map(|key| balancer.pool(key)).find(|old| old.size() > 0);
        if let Some(old) = old {
            front.next_pool = Some(std::mem::replace(&mut front.pool, old.name.clone()));
            case.wait(Stage::Finishing, format!("a member in {}", pool.id.label()));
        }
    }
}

/// Tells each Service how its pools stand.
pub fn report(survey: &Survey, pools: &[PoolPlan], cases: &mut [Case]) {
    for pool in pools {
        let setback = survey.azure.setback(&pool.id).filter(|setback| setback.is_worth_telling());
        let trouble = setback.map(|setback| write_failure(UPDATE_FAILED, setback));
        for index in &pool.users {
            let case = &mut cases[*index];
            case.warnings.extend(pool.warnings.iter().chain(&trouble).cloned());
            case.failures.extend(pool.failure.clone());
            let Some(target) = case.target().filter(|target| target.balancer == pool.balancer) else { continue };
            if target.front(pool.family).is_none_or(|front| front.pool != pool.name) {
                continue;
            }
            match &pool.fill {
                _ if matches!(pool.mode, Mode::Migrating | Mode::Vacating | Mode::Clearing) => {
                    case.wait(Stage::Finishing, format!("the migration of {}", pool.id.label()));
                }
                Fill::Serving => {}
                Fill::Joining => case.await_write(survey, Stage::Serving, &pool.id),
                Fill::Held(halt) => {
                    case.in_doubt = true;
                    case.hold(halt.clone());
                }
                Fill::Empty if pool.is_cluster_pool => {
                    let example = pool.left_out.first().map(|(node, why)| format!(" (node {}: {why})", node.name));
                    let message = format!("no node is eligible for {}{}", pool.id.label(), example.unwrap_or_default());
                    case.failures.push(Problem::new("UnAvailableLoadBalancer", message));
                }
                Fill::Empty => {}
            }
        }
    }
}
