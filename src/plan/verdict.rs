//! What a plan says of each Service.

use std::net::IpAddr;

use super::case::{Case, Course, Stage};
use crate::intent::{Goal, Recorded};
use crate::model::{Problem, Record, ServiceKey};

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
    pub(super) fn of(mut case: Case) -> Self {
        let service = case.service;
        let (ingress, record, is_done) = (ingress(&case), record(&case), case.is_done());
        let mut warnings = std::mem::take(&mut case.warnings);
        if service.goal != Goal::Release {
            warnings.extend(service.warnings.iter().cloned());
        }
        if let Goal::Invalid(invalid) = &service.goal {
            case.failures.insert(0, invalid.problem.clone());
        }
        // A failed read says nothing about a Service that was ready and has asked for nothing new.
        let stands = service.condition.as_ref().is_some_and(|it| it.ready) && service.goal != Goal::Release;
        if stands && case.waits.is_empty() { &mut warnings } else { &mut case.failures }.extend(case.unreadable.take());
        let mut failures = case.failures.into_iter();
        let progress = match (failures.next(), case.waits.into_iter().min(), case.course) {
            _ if service.paused => Progress::Paused,
            (Some(problem), ..) => Progress::Failed(problem),
            (None, Some((_, what)), _) => Progress::Pending(what),
            _ if case.in_doubt => Progress::Unknown,
            (None, None, Course::Serve(_)) if ingress.is_some() => Progress::Ready,
            (None, None, Course::Release) if is_done => Progress::Released,
            (None, None, _) => Progress::Unknown,
        };
        warnings.extend(failures);
        warnings.sort();
        warnings.dedup();
        Self { key: service.key.clone(), progress, ingress, record, warnings }
    }
}

fn ingress(case: &Case) -> Option<Vec<IpAddr>> {
    let target = case.target()?;
    if case.in_doubt || case.waits.iter().any(|(stage, _)| *stage == Stage::Serving) {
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
fn record(case: &Case) -> Option<Record> {
    let record = case.next_record();
    let is_due = match &case.service.record {
        _ if case.service.paused || !record.fits() => false,
        _ if !case.service.has_finalizer && !case.wanted.is_empty() => true,
        Recorded::Absent => !record.is_empty(),
        Recorded::Present(stored) if case.target().is_some() && case.waits.is_empty() && !case.in_doubt => {
            record != *stored
        }
        Recorded::Present(stored) => record.ids().any(|id| !stored.has(id)),
        Recorded::Unreadable(_) => false,
    };
    is_due.then_some(record)
}
