//! What one load balancer means for one Service.

use super::edits::Before;
use super::part::Edits;
use crate::model::resource::PublicIp;
use crate::model::{Kind, ResourceId};
use crate::plan::service::case::{Blocks, Case, CaseState, Target};
use crate::plan::service::survey::{Balancer, Obstacle, Survey};

/// Returns whether the Service has to do with the load balancer at all.
pub fn about(
    survey: &Survey,
    balancer: &Balancer,
    case: &Case,
    edits: &Edits,
    before: &Before,
    state: &mut CaseState,
) -> bool {
    let (index, base) = (balancer.number, case.service.base);
    let target = case.target().filter(|target| target.balancer == index);
    let has_written = survey.unconfirmed.of(&base).contains(&&balancer.id);
    // A removal that failed can show as made.
    let is_attached = |ip: &&PublicIp| ip.attached_to.as_ref().is_some_and(|user| user.is_inside(&balancer.id));
    let recorded = || case.record.ids().filter(|id| id.is_inside(&balancer.id));
    let has_trace = recorded().next().is_some() || balancer.is_failed() && case.public_ips.iter().any(is_attached);
    let is_involved = target.is_some() || has_written || has_trace || !edits.parts.is_empty() || case.holds_on(index);
    let is_closed = |it: &Target| {
        before.security.holds_rules_of(case) || it.fronts.iter().any(|front| front.frontend_on(index).is_none())
    };
    // Whatever holds it up has said so; this only keeps its address from being published.
    state.obstacles.extend(target.is_some_and(is_closed).then_some(Obstacle::Unknown(None)));
    // A load balancer's last write may have failed half way, with a part of this Service in it.
    if is_involved || case.is_released() && !balancer.is_failed() {
        state.rely_on(survey, &balancer.id);
    }
    state.obstacles.extend(edits.obstacle.clone());
    if !edits.parts.is_empty() {
        state.await_write(survey, edits.blocks, &balancer.id);
    } else if is_involved && balancer.is_failed() {
        state.await_write(survey, Blocks::Serving, &balancer.id);
    } else if survey.azure.is_settled(&balancer.id, base) {
        let unwanted = recorded().filter(|id| !case.wanted.has(id));
        state.left.extend(unwanted.filter(|id| has_left(survey, balancer, case, id, before)).cloned());
    }
    is_involved
}

/// Whether a frontend or pool is gone, or stays only for others.
fn has_left(survey: &Survey, balancer: &Balancer, case: &Case, id: &ResourceId, before: &Before) -> bool {
    let mut rules = balancer.rules_of(case.service.base).iter();
    if id.kind() == Kind::Pool {
        return balancer.pool(id.name()).is_none_or(|pool| rules.all(|rule| !rule.pools.contains(&pool.key)));
    }
    let Some(place) = survey.place_of(id) else { return true };
    before.leaving.get(&place.key()).is_some_and(|entry| {
        !entry.goes()
            && !entry.lingering.contains(&case.id)
            && rules.all(|rule| rule.frontend != place.frontend.key)
            && before.security.is_clear(survey, case, entry.held.address)
    })
}
