//! Gives each Service its course: where it is to be served, or that it is released, or that it keeps what it has.

mod address;
mod admission;
mod frontend;
pub mod leaving;
mod placement;
#[cfg(test)]
mod tests;

use self::admission::Ledger;
pub use self::admission::MOST_MEMBERS;
use self::frontend::Names;
pub use self::leaving::{Leaving, LeavingFrontends};
use self::placement::Places;
use crate::intent::Intent;
use crate::model::Record;
use crate::plan::service::case::{Case, CaseId, CaseState, Course, HeldFrontend, PerCase, Step, Target, Why};
use crate::plan::service::ownership::{held, settings_check};
use crate::plan::service::survey::{Obstacle, Survey};

pub fn cases<'a>(survey: &Survey<'a>, mut cases: Vec<Case<'a>>) -> Step<Vec<Case<'a>>> {
    let named: PerCase<_> = cases.iter().map(|case| settings_check::check_cluster_name(survey, case)).collect();
    let mut decider = Decider {
        survey,
        neighbours: settings_check::check_neighbours(survey, &cases, &named),
        places: Places::new(survey),
        ledger: Ledger::new(survey),
        names: Names::new(&cases),
    };
    let mut order: Vec<CaseId> = cases.iter().map(|case| case.id).collect();
    // Those already served keep their place when something runs out.
    order.sort_by_cached_key(|id| {
        let Case { service, frontends, .. } = &cases[*id];
        (frontends.is_empty() && !survey.is_being_placed(service.base), service.created, &service.uid)
    });
    let mut states = CaseState::for_all(&cases);
    for id in order {
        let (case, state) = (&mut cases[id], &mut states[id]);
        if matches!(case.course, Course::Keep(Why::Unrecorded)) {
            let decision = settings_check::check_sku(survey, case).and(named[id].clone()).and_then(|()| {
                match case.service.intent() {
                    Some(intent) => decider.serve(case, intent, state),
                    None => release(survey, case, state).map(|course| (course, Record::default())),
                }
            });
            (case.course, case.wanted) =
                decision.unwrap_or_else(|it| (Course::Keep(Why::Obstacle(it)), Record::default()));
            case.wanted.held.iter().for_each(|(id, role)| case.record.add(id.clone(), *role));
            case.record.additional.extend(&case.wanted.additional);
        }
        if let Course::Keep(Why::Obstacle(obstacle)) = &case.course {
            state.hold(obstacle.clone());
        }
    }
    let has_left_elsewhere = |case: &Case, state: &CaseState| {
        case.record.frontends().all(|id| survey.balancer_of(id).is_some() || state.left.contains(id))
    };
    let Step { states, writes, .. } = Step::new(&cases, (), Vec::new(), states, has_left_elsewhere);
    Step { value: cases, writes, states }
}

/// What the Services decided so far have taken.
struct Decider<'d, 'a> {
    survey: &'d Survey<'a>,
    neighbours: Result<(), Obstacle>,
    places: Places,
    ledger: Ledger<'a>,
    names: Names<'a>,
}

impl<'a> Decider<'_, 'a> {
    /// Also returns what the Service is about to make or use.
    fn serve(
        &mut self,
        case: &Case<'a>,
        intent: &'a Intent,
        state: &mut CaseState,
    ) -> Result<(Course<'a>, Record), Obstacle> {
        let survey = self.survey;
        settings_check::check_settings(survey, case)?;
        self.neighbours.clone().or_else(|obstacle| if case.frontends.is_empty() { Err(obstacle) } else { Ok(()) })?;
        let fronts = frontend::resolve(survey, case, intent, state)?;
        let mut target = self.places.choose(survey, case, intent, fronts)?;
        check_spelling(case, &target)?;
        self.names.assign(survey, case, &mut target);
        let wanted = held::wanted(survey, case, &target);
        if !case.record.has_room_for(&wanted) {
            return Err(Obstacle::refused(
                "its record is full of what it could not remove. Mend what its Warnings name",
            ));
        }
        // Patches land in any order, so a Service takes its place before its record is stored.
        self.ledger.admit(survey, case, &mut target, state)?;
        self.places.take(&target);
        if !case.service.has_finalizer || !held::is_recorded(survey, case, &wanted) {
            return Ok((Course::Keep(Why::Unrecorded), wanted));
        }
        state.left = held::check_elsewhere(survey, case).unwrap_or_default();
        Ok((Course::Serve(target), wanted))
    }
}

/// A slip in a key must not read as the wish for another address.
fn check_spelling(case: &Case, target: &Target) -> Result<(), Obstacle> {
    let Some(key) = &target.intent.misspelt_address_key else { return Ok(()) };
    let is_given_up = |held: &&HeldFrontend| {
        case.publishes(held.address)
            && held.public_ip.is_none() == target.intent.is_internal()
            && target.front(held.family).is_some_and(|it| it.address() != held.address)
    };
    match case.frontends.iter().find(is_given_up).and_then(|held| held.address) {
        Some(address) => Err(Obstacle::refused(format!(
            "it would give up its address {address}, but the unknown annotation {key} looks meant to choose one. Correct \
             that key, or remove it"
        ))),
        None => Ok(()),
    }
}

fn release<'a>(survey: &Survey<'a>, case: &Case<'a>, state: &mut CaseState) -> Result<Course<'a>, Obstacle> {
    // Somebody else's finalizer may keep a Service that is released. What it retains needs no new record.
    if case.service.has_finalizer && !held::is_recorded(survey, case, &Record::default()) {
        return Ok(Course::Keep(Why::Unrecorded));
    }
    let disowns_status = settings_check::check_release(survey, case, state)?;
    state.left = held::check_elsewhere(survey, case)?;
    Ok(Course::Release { disowns_status })
}
