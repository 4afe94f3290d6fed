//! What a plan says of each Service.

use std::net::IpAddr;

use super::case::{Blocks, Case, CaseState, Course, Step, Why};
use super::ownership::held;
use super::survey::{Balancer, Obstacle, Survey};
use crate::intent::{Goal, Recorded, Service};
use crate::model::{Base, Problem, Record, ResourceId, ServiceKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub key: ServiceKey,
    pub progress: Progress,
    /// The addresses to publish, once they serve. `None` leaves the status alone.
    pub ingress: Option<Vec<IpAddr>>,
    /// The record to store. `None` leaves the stored one alone.
    pub record: Option<Record>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing can be said until a read ends, so whatever was said last stands.
    Unknown,
    /// What it waits for.
    Pending(String),
    Ready,
    Failed(Problem),
    Paused,
    /// Nothing of it is left in Azure, so its finalizer can go.
    Released,
}

impl Verdict {
    /// `is_remembered` says that the stored memory has all that it needs of this Service.
    pub(super) fn of(survey: &Survey, case: &Case, state: CaseState, is_remembered: bool) -> Self {
        let (ingress, record) = (ingress(case, &state), record(survey, case, &state));
        let at_rest = match case.course {
            Course::Serve(_) if ingress.is_some() => Progress::Ready,
            Course::Release { .. } if state.is_done(case) && is_remembered => Progress::Released,
            _ => Progress::Unknown,
        };
        Self { ingress, record, ..Self::judge(case.service, state, at_rest) }
    }

    /// Where not even the load balancers could be read.
    pub(super) fn unread(service: &Service, obstacle: &Obstacle) -> Self {
        let mut state = CaseState::new(service.base);
        state.hold(obstacle.clone());
        Self::judge(service, state, Progress::Unknown)
    }

    /// `at_rest` is the progress if nothing is in the Service's way.
    fn judge(service: &Service, state: CaseState, at_rest: Progress) -> Self {
        let is_in_doubt = state.is_in_doubt();
        let CaseState { waits, obstacles, mut warnings, .. } = state;
        if service.goal != Goal::Release {
            warnings.extend(service.warnings.iter().cloned());
        }
        let (mut failures, mut unreadable) = (Vec::new(), None);
        if let Goal::Invalid(invalid) = &service.goal {
            failures.push(invalid.problem.clone());
        }
        for obstacle in obstacles {
            match obstacle {
                Obstacle::Refused(problem) => failures.push(problem),
                Obstacle::Unknown(problem) => unreadable = unreadable.or(problem),
            }
        }
        // A failed read says nothing about a Service that was ready and has asked for nothing new.
        let stands = service.condition.as_ref().is_some_and(|it| it.ready) && service.goal != Goal::Release;
        if stands && waits.is_empty() { &mut warnings } else { &mut failures }.extend(unreadable);
        let mut failures = failures.into_iter();
        let progress = match (failures.next(), waits.into_iter().min()) {
            _ if service.paused => Progress::Paused,
            (Some(problem), _) => Progress::Failed(problem),
            // What seems left to tidy up may look otherwise once everything has been read.
            (None, Some((Blocks::Finishing, _))) if stands && is_in_doubt => Progress::Unknown,
            (None, Some((_, what))) => Progress::Pending(what),
            (None, None) if is_in_doubt => Progress::Unknown,
            (None, None) => at_rest,
        };
        warnings.extend(failures);
        warnings.sort();
        warnings.dedup();
        Self { key: service.key.clone(), progress, ingress: None, record: None, warnings }
    }
}

/// No Service is published or released while a write of its own is unaccounted for.
pub fn await_confirmation(survey: &Survey, cases: &[Case]) -> Step<()> {
    let mut states = CaseState::for_all(cases);
    for case in cases.iter().filter(|case| case.is_active()) {
        for id in survey.unconfirmed.of(&case.service.base) {
            survey.azure.confirm(id);
            let only_finishes = case.target().is_some_and(|target| {
                *id != &survey.settings.security_group
                    && *id != &survey.balancers[target.balancer].id
                    && target.fronts.iter().all(|front| front.public_ip() != Some(*id))
            });
            states[case.id].await_write(survey, if only_finishes { Blocks::Finishing } else { Blocks::Serving }, id);
        }
    }
    Step::new(cases, (), Vec::new(), states, |case, _| survey.unconfirmed.of(&case.service.base).is_empty())
}

fn ingress(case: &Case, state: &CaseState) -> Option<Vec<IpAddr>> {
    let target = case.target()?;
    if state.is_in_doubt() || state.waits.iter().any(|(blocks, _)| *blocks == Blocks::Serving) {
        return None;
    }
    let mut addresses = target.fronts.iter().map(|front| front.address()).collect::<Option<Vec<_>>>()?;
    addresses.sort();
    let additional = case.service.selection.additional.iter().filter(|address| !addresses.contains(address));
    addresses.extend(additional.collect::<Vec<_>>());
    let published = &case.service.published;
    let is_same =
        addresses.iter().all(|it| published.contains(it)) && published.iter().all(|it| addresses.contains(it));
    Some(if is_same { published.clone() } else { addresses })
}

/// Entries are stored as they come. That one has gone can wait until the Service is at rest.
fn record(survey: &Survey, case: &Case, state: &CaseState) -> Option<Record> {
    let service = case.service;
    let lacks = |stored: &Record| {
        case.record.ids().any(|id| !stored.has(id) && !state.left.contains(id) && !may_have_left(case, id))
            || !case.wanted.additional.is_subset(&stored.additional)
    };
    let is_at_rest = case.target().is_some() && state.waits.is_empty() && !state.is_in_doubt();
    let mut record = Record { is_internal_by_default: service.is_internal_by_default, ..state.record_of(case) };
    if is_at_rest {
        record.additional.clone_from(&case.wanted.additional);
    }
    // A write that runs or has failed shows rules that may not be in effect.
    let has_rules = |balancer: &&Balancer| !balancer.rules_of(service.base).is_empty();
    let balancers = || survey.balancers.iter().filter(has_rules);
    let is_due_for_ports =
        is_at_rest || state.is_troubled() && !service.published.is_empty() || service.record == Recorded::Absent;
    if is_due_for_ports && balancers().all(|it| survey.azure.is_settled(&it.id, service.base)) {
        record.ports = balancers().flat_map(|it| it.rules_of(service.base)).map(|rule| rule.port()).collect();
    }
    let is_due = match &service.record {
        _ if !record.has_room_for(&Record::default()) => false,
        Recorded::Unreadable(_) => false,
        // It has to release what it inherits, whatever it names by then.
        stored if service.paused => (case.public_ips.iter())
            .any(|ip| held::is_bequeathed(survey, case, ip) && stored.present().is_none_or(|it| !it.has(&ip.meta.id))),
        _ if !service.has_finalizer && !case.wanted.is_empty() => true,
        Recorded::Absent => !record.is_empty() && (service.has_finalizer || service.goal != Goal::Release),
        Recorded::Present(stored) if is_at_rest => record != *stored,
        Recorded::Present(stored) => lacks(stored) || !record.ports.is_subset(&stored.ports),
    };
    is_due.then_some(record)
}

/// What a Service has left to a sharer, or retained, still bears its name, so every plan finds it. Only a plan that has
/// read everything sees that it was left, and storing it before would cost two patches at each start.
fn may_have_left(case: &Case, id: &ResourceId) -> bool {
    let is_due = matches!(case.course, Course::Keep(Why::Unrecorded) | Course::Release { .. }) || case.wanted.has(id);
    Base::of_maker(id.name()) == Some(case.service.base) && !is_due
}
