//! What becomes of a Service whose frontend is its load balancer's last.

use crate::inventory::FailedWrite;
use crate::model::Problem;
use crate::plan::service::batch::{Batch, PartEdit};
use crate::plan::service::case::{Blocks, Case, CaseState};
use crate::plan::service::machines::Emptiness;
use crate::plan::service::survey::{Obstacle, Survey};

pub fn tell(
    survey: &Survey,
    batch: &Batch,
    emptiness: Emptiness,
    case: &Case,
    edits: &[PartEdit],
    state: &mut CaseState,
) {
    let id = &survey.balancers[batch.balancer].id;
    let may_go = batch.retires && emptiness != Emptiness::Stuck || batch.retires_next || batch.is_awaited;
    // The next write may bring another frontend, or leave the load balancer empty.
    let may_change = batch.edits().next().is_some() || survey.azure.is_being_written(id);
    // Each start looks again whether the load balancer can go, which is no news to a Service that serves elsewhere.
    let stands = case.target().is_some_and(|it| it.fronts.iter().all(|front| front.frontend_on(it.balancer).is_some()))
        && case.service.condition.as_ref().is_some_and(|it| it.ready);
    if (may_go || may_change) && stands && !survey.azure.failed_write(id).is_some_and(FailedWrite::is_worth_telling) {
        return state.hold(Obstacle::Unknown(None));
    } else if may_go {
        return state.await_write(survey, Blocks::Finishing, id);
    } else if may_change {
        return state.wait(Blocks::Finishing, id.label());
    }
    let here = case.frontends.iter().filter(|held| held.place.balancer == batch.balancer);
    for held in here.filter(|held| edits.iter().any(|edit| edit.removes_frontend(&held.place.frontend.key))) {
        let address = held.address.map_or_else(|| "its address".to_owned(), |it| format!("its address {it}"));
        let why = format!("{address} is on the last frontend of {}, which azlb cannot delete now", id.label());
        if case.target().is_some_and(|target| target.transfers(held.place)) {
            state.wait(Blocks::Serving, id.label());
            state.hold(Obstacle::refused(format!("it cannot move: {why}. Give that load balancer another frontend")));
        } else {
            let message = format!("{why}. It is freed when another frontend arrives, or the load balancer goes");
            state.warnings.push(Problem::new("AddressNotFreed", message));
            state.stranded.push(survey.frontend_id(held.place));
            state.stranded.extend(held.public_ip.map(|ip| ip.meta.id.clone()));
        }
    }
}
