//! Which backend pools the Services need, how each gets its members, and what its state means for them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::case::{Case, Front, Halt, Stage, write_failure};
use super::roster::Reason;
use super::survey::{Balancer, Survey};
use super::{assignment, conversion, drain, pool_addresses};
use crate::intent::{Goal, Recorded};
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
    let wanted = collect(survey, cases);
    let assigned = (survey.settings.several_balancers && !wanted.is_empty()).then(|| assignment::assign(survey, cases));
    let mut pools = Vec::new();
    for mut pool in wanted {
        let course = conversion::course(survey, &pool);
        let mut interim = conversion::interim(survey, &pool, &course);
        pool.mode = course.mode;
        pool.warnings.extend(course.warning);
        for pool in interim.iter_mut().chain([&mut pool]).filter(|pool| pool.mode == Mode::Addresses) {
            pool_addresses::choose(survey, cases, assigned.as_ref(), pool);
            drain::apply(survey, cases, pool);
        }
        if let Some(interim) = &interim {
            let (now, next) = conversion::route(survey, &pool, interim, course.needs_interim);
            let targets = cases.iter_mut().filter_map(Case::target_mut).filter(|it| it.balancer == pool.balancer);
            for front in targets.flat_map(|it| &mut it.fronts).filter(|front| front.pool == pool.name) {
                (front.pool, front.next_pool) = (now.to_owned(), next.map(str::to_owned));
            }
        }
        pools.extend([pool].into_iter().chain(interim));
    }
    pools.iter().for_each(|pool| keep_rules_until_filled(survey, cases, pool));
    pools
}

impl<'a> PoolPlan<'a> {
    pub fn new(survey: &Survey<'a>, index: usize, family: Family, name: &str, users: Vec<usize>) -> Self {
        let balancer = &survey.balancers[index];
        let observed = balancer.pool(name);
        Self {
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
    }
}

fn collect<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Vec<PoolPlan<'a>> {
    let mut users = BTreeMap::<(usize, Family, &str), Vec<usize>>::new();
    let cluster_pools =
        Family::BOTH.map(|family| (family, survey.owner.cluster_pool(family), survey.owner.interim_pool(family)));
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.service.goal != Goal::Release) {
        let target = case.target().into_iter();
        let wanted =
            target.flat_map(|it| it.fronts.iter().map(|front| (it.balancer, front.family, front.pool.as_str())));
        let mut keys: Vec<_> = wanted.collect();
        for (number, balancer) in
            survey.balancers.iter().enumerate().filter(|(_, it)| it.doc.is_some_and(|it| !it.basic))
        {
            let used = || balancer.rules_of(case.service.base).iter().flat_map(|rule| &rule.pools);
            let its = cluster_pools.iter().filter(|(_, name, interim)| {
                used().any(|key| key.eq_ignore_ascii_case(name) || key.eq_ignore_ascii_case(interim))
            });
            keys.extend(its.map(|(family, name, _)| (number, *family, name.as_str())));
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
    users.into_iter().map(|((index, family, name), users)| PoolPlan::new(survey, index, family, name, users)).collect()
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
                _ if pool.mode == Mode::Migrating => {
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
