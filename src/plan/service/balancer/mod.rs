//! Turns a batch into the one write that a load balancer can take now, or into a series of writes to its pools.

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
use crate::plan::service::pools::{Mode, PoolPlan};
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

/// The write for a batch that has nothing but closings.
pub fn close(survey: &Survey, cases: &[Case], batch: &Batch) -> Option<Write> {
    let id = &survey.balancers[batch.balancer].id;
    let is_due = batch.has_work() && !survey.azure.is_resting(id);
    let doc = is_due.then(|| survey.azure.fresh::<LoadBalancer>(id).present())??;
    let is_at_rest = !matches!(doc.meta.state, State::Updating | State::Deleting);
    is_at_rest.then(|| own_write::next(survey, cases, batch, Emptiness::Stuck, &[]))?
}

fn next(
    survey: &Survey,
    cases: &[Case],
    batch: &Batch,
    emptiness: Emptiness,
    pools: &[PoolPlan],
    security: &Security,
    earlier: &[Write],
) -> Vec<Write> {
    let (azure, balancer) = (survey.azure, &survey.balancers[batch.balancer]);
    let due = pool_write::due(survey, batch.balancer, pools, security);
    let is_filled = balancer.doc.is_some_and(|doc| {
        let noted = doc.meta.tags.list(tag::FILLING);
        noted.count() > own_write::still_filling(survey, batch, pools, &doc.meta.tags).len()
    });
    // A lock against deletion holds up no other write.
    let is_held =
        azure.is_resting(&balancer.id) && !(own_write::was_deletion_refused(survey, batch) && batch.has_work());
    let has_work = (batch.has_work() || batch.retires || is_filled) && !is_held;
    let lanes = azure.writes_in_flight().chain(earlier.iter().map(|write| &write.attempt));
    if !has_work && due.is_empty() || lanes.flat_map(|write| &write.lanes).any(|id| *id == balancer.id) {
        return Vec::new();
    }
    // A pool is read by itself before its addresses are written, unless its load balancer's ETag is known.
    let is_series = !has_work && due.iter().all(|pool| pool.mode == Mode::Addresses);
    let doc = match if is_series { azure.undoubted::<LoadBalancer>(&balancer.id) } else { azure.fresh(&balancer.id) } {
        Observed::Unknown => return Vec::new(),
        Observed::Present(doc) if matches!(doc.meta.state, State::Updating | State::Deleting) => return Vec::new(),
        observed => observed.present(),
    };
    let mut by_pool = due.iter().filter_map(|pool| pool_write::write(survey, doc?, pool, security));
    let own = || has_work.then(|| own_write::next(survey, cases, batch, emptiness, pools)).flatten();
    match doc.map(|doc| doc.meta.state) {
        Some(State::Succeeded) if is_series => by_pool.collect(),
        Some(State::Succeeded) if azure.is_members_turn(&balancer.id) => Vec::from_iter(by_pool.next().or_else(own)),
        // A write to a pool would put into effect, or fail on, whatever the failed operation has left.
        Some(State::Failed) if azure.failed_write(&balancer.id).is_some_and(|it| it.error.was_accepted()) => {
            Vec::from_iter(own())
        }
        _ => Vec::from_iter(own().or_else(|| by_pool.next())),
    }
}
