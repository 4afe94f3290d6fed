//! The patch that makes a Service show its verdict.

use crate::cluster::{ConditionEdit, FinalizerEdit, RecordEdit, ServicePatch};
use crate::intent::{Goal, Recorded, Service};
use crate::model::{Condition, Owner};
use crate::plan::{Progress, Verdict};

pub const PENDING: &str = "Pending";
const DELETING: &str = "Deleting";

/// `None` if the Service shows it already. `all_paused` is the pause on the Lease.
pub fn patch(owner: &Owner, service: &Service, verdict: &Verdict, all_paused: bool) -> Option<ServicePatch> {
    // The finalizer waits for the first record, so that one patch brings both.
    if verdict.progress == Progress::Unknown && !service.has_finalizer && verdict.record.is_none() && !all_paused {
        return None;
    }
    let record_edit = |text| RecordEdit { condition: owner.record_condition(), text };
    let mut patch = ServicePatch {
        key: service.key.clone(),
        uid: service.uid.clone(),
        // A verdict holds only for the Service as it was planned.
        resource_version: Some(service.resource_version.clone()),
        finalizer: None,
        ingress: None,
        condition: None,
        record: None,
    };
    if verdict.progress == Progress::Released && !all_paused {
        patch.finalizer = service.has_finalizer.then(|| FinalizerEdit::Remove(owner.finalizer()));
        patch.ingress = (!service.published.is_empty()).then(Vec::new);
        patch.condition = service.condition.as_ref().map(|_| ConditionEdit::Remove);
        patch.record = (service.record != Recorded::Absent).then(|| record_edit(None));
    } else {
        let needs_finalizer = !service.has_finalizer && service.goal != Goal::Release && !service.paused && !all_paused;
        patch.finalizer = needs_finalizer.then(|| FinalizerEdit::Add(owner.finalizer()));
        patch.ingress = verdict.ingress.clone().filter(|ingress| *ingress != service.published && !all_paused);
        let condition =
            condition(service, &verdict.progress, all_paused).filter(|new| service.condition.as_ref() != Some(new));
        patch.condition = condition.map(|condition| {
            let transition = service.condition.as_ref().is_none_or(|old| old.ready != condition.ready);
            ConditionEdit::Set { condition, transition }
        });
        let record = verdict.record.as_ref().filter(|_| !all_paused);
        patch.record = record.map(|record| record_edit(Some(record.text(&service.uid))));
    }
    (patch.finalizer.is_some() || patch.ingress.is_some() || patch.condition.is_some() || patch.record.is_some())
        .then_some(patch)
}

fn condition(service: &Service, progress: &Progress, all_paused: bool) -> Option<Condition> {
    let is_going = service.goal == Goal::Release;
    let (reason, message) = match progress {
        _ if (is_going && !service.has_finalizer) || service.handed_over => return None,
        _ if all_paused => {
            ("Paused", "azlb's Lease has the annotation azlb/paused, so nothing changes in Azure. Remove it to resume")
        }
        Progress::Paused => (
            "Paused",
            "the Service has the annotation azlb/paused, so nothing of it changes in Azure. Remove it to resume",
        ),
        Progress::Ready => ("Ready", "Azure matches the Service"),
        Progress::Failed(problem) => (problem.reason, problem.message.as_str()),
        // Naming each step would cost a write to the Service for each. A deletion that goes well needs no word.
        Progress::Pending(_) if is_going && service.condition.as_ref().is_none_or(|old| old.ready) => return None,
        Progress::Pending(_) if is_going => (DELETING, "its Azure resources are being removed"),
        Progress::Pending(_) => (PENDING, "Azure is being updated"),
        Progress::Unknown if !service.has_finalizer && service.condition.is_none() => {
            (PENDING, "Azure is being updated")
        }
        Progress::Unknown | Progress::Released => return None,
    };
    Some(Condition {
        ready: *progress == Progress::Ready && !all_paused,
        reason: reason.to_owned(),
        message: message.to_owned(),
    })
}
