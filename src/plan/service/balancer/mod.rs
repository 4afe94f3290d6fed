//! Turns a batch into the one write that a load balancer can take now.

mod body;
mod held_back;
mod own_write;
mod pool_write;
#[cfg(test)]
mod tests;

use crate::inventory::Observed;
use crate::model::resource::{LoadBalancer, State};
use crate::model::tag;
use crate::plan::service::batch::Batch;
use crate::plan::service::case::{Case, CaseState, Step};
use crate::plan::service::machines::{Emptiness, Members};
use crate::plan::service::pools::PoolPlan;
use crate::plan::service::security::Security;
use crate::plan::service::survey::Survey;
use crate::plan::write::Write;

/// `earlier` are the plan's other writes. A load balancer waits for those to its members.
pub fn plan(
    survey: &Survey,
    cases: &[Case],
    security: &Security,
    batches: &[Batch],
    members: &Members,
    earlier: &[Write],
) -> Step<()> {
    let (mut writes, mut states) = (Vec::new(), CaseState::for_all(cases));
    for batch in batches {
        let emptiness = members.emptiness[batch.balancer];
        for (id, edits) in &batch.held_back {
            held_back::tell(survey, batch, emptiness, &cases[*id], edits, &mut states[*id]);
        }
        writes.extend(next(survey, cases, batch, emptiness, &members.pools.all, security, earlier));
    }
    Step::new(cases, (), writes, states, |case, state| {
        !state.stranded.is_empty() || batches.iter().all(|batch| !batch.held_back.contains_key(&case.id))
    })
}

fn next(
    survey: &Survey,
    cases: &[Case],
    batch: &Batch,
    emptiness: Emptiness,
    pools: &[PoolPlan],
    security: &Security,
    earlier: &[Write],
) -> Option<Write> {
    let (azure, balancer) = (survey.azure, &survey.balancers[batch.balancer]);
    let pool = pool_write::next(survey, batch.balancer, pools, security);
    let is_filled = balancer.doc.is_some_and(|doc| {
        let noted = doc.meta.tags.list(tag::FILLING);
        noted.count() > own_write::still_filling(survey, batch, pools, &doc.meta.tags).len()
    });
    // A lock against deletion holds up no other write.
    let is_held =
        azure.is_resting(&balancer.id) && !(own_write::was_deletion_refused(survey, batch) && batch.has_work());
    let has_work = (batch.has_work() || batch.retires || is_filled) && !is_held;
    let lanes = azure.writes_in_flight().chain(earlier.iter().map(|write| &write.attempt));
    if !has_work && pool.is_none() || lanes.flat_map(|write| &write.lanes).any(|id| *id == balancer.id) {
        return None;
    }
    let doc = match azure.fresh::<LoadBalancer>(&balancer.id) {
        Observed::Unknown => return None,
        Observed::Present(doc) if matches!(doc.meta.state, State::Updating | State::Deleting) => return None,
        observed => observed.present(),
    };
    let by_pool = || pool_write::write(survey, doc?, pool?, security);
    let own = || has_work.then(|| own_write::next(survey, cases, batch, emptiness, pools)).flatten();
    let is_pools_turn =
        azure.is_members_turn(&balancer.id) && doc.is_some_and(|doc| doc.meta.state == State::Succeeded);
    if is_pools_turn { by_pool().or_else(own) } else { own().or_else(by_pool) }
}
