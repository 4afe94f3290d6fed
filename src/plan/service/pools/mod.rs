//! Which backend pools the Services need, and how each gets its members.

mod addresses;
mod assignment;
pub mod conversion;
pub mod drain;
pub mod eligibility;
mod joined;
mod pool;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};

pub use self::eligibility::{Eligibility, Reason};
pub use self::joined::is_in_doubt;
pub use self::pool::{Fill, Member, Mode, PoolPlan, Pools, UPDATE_FAILED};
use crate::intent::Goal;
use crate::model::Family;
use crate::model::resource::Pool;
use crate::plan::service::case::{Blocks, Case, CaseId, CaseState, Front, Step, Target, each};
use crate::plan::service::survey::{BalancerId, Survey};

pub fn plan<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Step<Pools<'a>> {
    let wanted = collect(survey, cases);
    let assigned = (survey.settings.several_balancers && !wanted.is_empty()).then(|| assignment::assign(survey, cases));
    let mut pools = Pools { all: Vec::new(), detours: HashMap::new() };
    for mut pool in wanted {
        let conversion = conversion::of(survey, &pool);
        let mut interim = conversion::interim(survey, &pool, &conversion);
        pool.mode = conversion.mode;
        pool.warnings.extend(conversion.warning);
        for pool in interim.iter_mut().chain([&mut pool]).filter(|pool| pool.mode == Mode::Addresses) {
            addresses::choose(survey, cases, assigned.as_ref(), pool);
            drain::apply(survey, cases, pool);
        }
        if let Some(interim) = &interim {
            let (now, next) = conversion::route(survey, &pool, interim, conversion.needs_interim);
            for (case, ..) in fronts_on(cases, &pool).filter(|(.., front)| front.pool == pool.name) {
                pools.detours.insert((case.id, pool.family), (now.to_owned(), next.map(str::to_owned)));
            }
        }
        pools.all.extend([pool].into_iter().chain(interim));
    }
    let mut states = CaseState::for_all(cases);
    for pool in pools.all.iter().filter(|pool| is_empty(pool) || missing(pool).next().is_some()) {
        for (case, target, front) in fronts_on(cases, pool) {
            let old =
                (pools.now(case.id, front) == pool.name).then(|| pool_to_stay_on(survey, case, target, front, pool));
            if let Some(old) = old.flatten() {
                pools.detours.insert((case.id, pool.family), (old.name.clone(), Some(pool.name.clone())));
                states[case.id].wait(Blocks::Finishing, format!("a member in {}", pool.id.label()));
            }
        }
    }
    let users: HashSet<CaseId> = pools.all.iter().flat_map(|pool| &pool.users).copied().collect();
    Step::new(cases, pools, Vec::new(), states, |case, _| !users.contains(&case.id))
}

fn collect<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Vec<PoolPlan<'a>> {
    let mut users = BTreeMap::<(BalancerId, Family, &str), Vec<CaseId>>::new();
    let cluster_pools =
        Family::BOTH.map(|family| (family, survey.owner.cluster_pool(family), survey.owner.interim_pool(family)));
    for (index, case) in each(cases).filter(|(_, case)| case.service.goal != Goal::Release) {
        let target = case.target().into_iter();
        let wanted =
            target.flat_map(|it| it.fronts.iter().map(|front| (it.balancer, front.family, front.pool.as_str())));
        let mut keys: Vec<_> = wanted.collect();
        for (number, balancer) in survey.each_balancer().filter(|(_, it)| it.doc.is_some_and(|it| !it.basic)) {
            let used = || balancer.rules_of(case.service.base).iter().flat_map(|rule| &rule.pools);
            let its = cluster_pools.iter().filter(|(_, name, interim)| {
                used().any(|key| key.eq_ignore_ascii_case(name) || key.eq_ignore_ascii_case(interim))
            });
            keys.extend(its.map(|(family, name, _)| (number, *family, name.as_str())));
            // A Service that is kept keeps its rules, and they must keep leading to its pods.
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

/// The fronts of a pool's users that are on its load balancer and of its family.
pub fn fronts_on<'c, 'a>(
    cases: &'c [Case<'a>],
    pool: &'c PoolPlan,
) -> impl Iterator<Item = (&'c Case<'a>, &'c Target<'a>, &'c Front<'a>)> {
    pool.users.iter().filter_map(|id| {
        let target = cases[*id].target().filter(|target| target.balancer == pool.balancer)?;
        Some((&cases[*id], target, target.front(pool.family)?))
    })
}

fn is_empty(pool: &PoolPlan) -> bool {
    pool.observed.is_none_or(|it| it.size() == 0)
}

/// The addresses that a pool has yet to get.
fn missing<'p>(pool: &'p PoolPlan) -> impl Iterator<Item = &'p IpAddr> {
    pool.addresses.keys().filter(|address| pool.observed.is_none_or(|it| !it.addresses.contains_key(address)))
}

/// A Service that changes pools stays on its old one until the new one can take over. Having members is not enough,
/// since a pool that no Service uses does not follow the nodes.
fn pool_to_stay_on<'a>(
    survey: &Survey<'a>,
    case: &Case,
    target: &Target,
    front: &Front,
    new: &PoolPlan,
) -> Option<&'a Pool> {
    let (balancer, frontend) = (&survey.balancers[target.balancer], front.frontend_on(target.balancer)?);
    let will_fill = new.fill != Fill::Empty || target.intent.node_selector.is_some();
    let rules = balancer.rules_of(case.service.base).iter().filter(|rule| will_fill && rule.frontend == frontend.key);
    let old = rules.flat_map(|rule| &rule.pools).filter_map(|key| balancer.pool(key)).find(|old| old.size() > 0)?;
    let is_behind = || new.fill == Fill::Joining || missing(new).any(|address| old.addresses.contains_key(address));
    (!old.name.eq_ignore_ascii_case(&new.name) && (is_empty(new) || is_behind())).then_some(old)
}
