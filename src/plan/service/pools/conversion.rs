//! Changes a pool between NICs and addresses without leaving a Service short of nodes.
//!
//! Azure never mixes the two, so without its migration API the pool has to be empty in between. The rules go to an
//! interim pool of addresses first, and return once the pool is full again. A step that Azure refuses leaves them on a
//! pool that serves.

use super::joined;
use super::pool::{Fill, Mode, PoolPlan, Pools};
use crate::config::PoolKind;
use crate::intent::{Goal, Service};
use crate::model::Problem;
use crate::model::resource::{BalancingRule, Pool, State};
use crate::plan::service::case::{CaseId, Target};
use crate::plan::service::survey::{Survey, links};

/// What happens to a pool now.
pub struct Conversion {
    pub mode: Mode,
    /// It holds the wrong kind of member, and its rules have to make way.
    pub needs_interim: bool,
    pub warning: Option<Problem>,
}

pub fn of(survey: &Survey, pool: &PoolPlan) -> Conversion {
    let (settings, balancer) = (survey.settings, &survey.balancers[pool.balancer]);
    let steady = |mode| Conversion { mode, needs_interim: false, warning: None };
    let blocked = |mode, obstacle: String| {
        let message = format!(
            "{} is not converted to the configured loadBalancerBackendPoolConfigurationType: {obstacle}",
            pool.id.label()
        );
        Conversion { warning: Some(Problem::new("BackendPoolNotMigrated", message)), ..steady(mode) }
    };
    let wanted = if settings.pool_kind == PoolKind::Nics { Mode::Nics } else { Mode::Addresses };
    let Some(observed) = pool.observed else { return steady(wanted) };
    if pool.is_cluster_pool && balancer.is_preconfigured(settings) && !balancer.is_filling(&pool.name) {
        return steady(Mode::Untouched);
    }
    let (present, change) = match settings.pool_kind {
        PoolKind::Nics if !observed.addresses.is_empty() => (Mode::Addresses, Mode::Clearing),
        PoolKind::Addresses if !observed.machines.is_empty() => (Mode::Nics, Mode::Emptying),
        _ => return steady(wanted),
    };
    if survey.owner.class().is_some() {
        let obstacle = "azlb writes no NIC or scale set when it serves a class. Take the NICs out";
        return blocked(Mode::Untouched, obstacle.to_owned());
    }
    if let Some(rule) = pool.foreign_rule {
        return blocked(
            present,
            format!("the rule {rule} uses it, and is not azlb's. Give that rule a pool of its own"),
        );
    }
    if present == Mode::Nics && balancer.pool(&survey.owner.interim_pool(pool.family)).is_none() {
        match links::on_balancer(settings, survey.azure, balancer) {
            Ok(None) => {}
            Ok(Some(link)) => return blocked(present, format!("{} needs a NIC-based pool", link.meta.id.label())),
            Err(_) => return steady(present),
        }
    }
    if present == Mode::Nics && settings.use_migration_api {
        let must_wait = survey.azure.is_resting(&pool.id) || survey.azure.is_ending(&pool.id);
        return steady(if must_wait { present } else { Mode::Migrating });
    }
    let rules = balancer.rules_into(observed);
    if let Some(rule) = rules.iter().find(|rule| !can_move(survey, rule)) {
        let remedy = "Resume or correct the Service, or delete the orphan";
        return blocked(present, format!("the Service of the rule {} is paused, invalid or gone. {remedy}", rule.name));
    }
    let mode = match balancer.doc.map(|doc| doc.meta.state) {
        _ if !rules.is_empty() => present,
        Some(State::Succeeded) => change,
        // The write that moved the rules may not be in effect.
        _ => Mode::Untouched,
    };
    Conversion { mode, needs_interim: pool.is_cluster_pool, warning: None }
}

fn can_move(survey: &Survey, rule: &BalancingRule) -> bool {
    let is_served = |service: &&Service| !service.paused && matches!(service.goal, Goal::Serve(_) | Goal::Release);
    rule.base.and_then(|base| survey.live.get(&base)).is_some_and(is_served)
}

fn has_rules(survey: &Survey, pool: &PoolPlan) -> bool {
    pool.observed.is_some_and(|it| !survey.balancers[pool.balancer].rules_into(it).is_empty())
}

/// The pool that stands in for a cluster's pool, for as long as it is needed.
pub fn interim<'a>(survey: &Survey<'a>, pool: &PoolPlan, conversion: &Conversion) -> Option<PoolPlan<'a>> {
    let name = pool.is_cluster_pool.then(|| survey.owner.interim_pool(pool.family))?;
    let interim = PoolPlan::new(survey, pool.balancer, pool.family, &name, pool.users.clone());
    (conversion.needs_interim || has_rules(survey, &interim)).then(|| {
        let message = format!(
            "{} changes between NICs and addresses. Rules use the pool {name} until every node has rejoined, and \
             moving them may reset open connections",
            pool.id.label()
        );
        PoolPlan { mode: Mode::Addresses, warnings: vec![Problem::new("BackendPoolMigrating", message)], ..interim }
    })
}

/// The pool for the rules now, and the one that they are to move to.
pub fn route<'p>(
    survey: &Survey,
    pool: &'p PoolPlan,
    interim: &'p PoolPlan,
    needs_interim: bool,
) -> (&'p str, Option<&'p str>) {
    let is_full = |it: &PoolPlan| match it.mode {
        Mode::Nics => {
            interim.addresses.values().filter_map(|it| it.node).all(|node| joined::has_joined(survey, it, node))
                && it.observed.is_some_and(|it| it.size() > 0)
        }
        _ => it.fill == Fill::Serving && !it.is_growing,
    };
    let uses_interim = if needs_interim {
        is_full(interim) || has_rules(survey, interim) || !has_rules(survey, pool)
    } else {
        !is_full(pool)
    };
    if uses_interim { (&interim.name, Some(&pool.name)) } else { (&pool.name, needs_interim.then_some(&interim.name)) }
}

/// The interim pools that a Service has come back from, and that no rule uses.
pub fn spent_pools<'a>(survey: &Survey<'a>, pools: &Pools, case: CaseId, target: &Target) -> Vec<&'a Pool> {
    let balancer = &survey.balancers[target.balancer];
    if !balancer.pools.keys().any(|key| survey.is_interim_pool(key)) {
        return Vec::new();
    }
    let back = target
        .fronts
        .iter()
        .filter(|it| pools.needed(case, it).all(|name| name == survey.owner.cluster_pool(it.family)));
    let pools = back.filter_map(|front| balancer.pool(&survey.owner.interim_pool(front.family)));
    pools.filter(|pool| balancer.rules_into(pool).is_empty() && balancer.foreign_rule_on(pool).is_none()).collect()
}
