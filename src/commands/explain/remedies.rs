//! What a person can do about an explanation, the most pressing first.

use std::collections::BTreeSet;

use super::{Explanation, takes_connections};
use crate::commands::page::shortened;
use crate::plan::Progress;
use crate::plan::explain::{Passage, Seating};

const RUN_PLAN: &str = "If this lasts, check that the controller runs; the command plan shows what it has to do.";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remedy {
    pub text: String,
    pub command: Option<String>,
}

impl From<String> for Remedy {
    fn from(text: String) -> Self {
        Self { text, command: None }
    }
}

pub fn all(explanation: &Explanation) -> Vec<Remedy> {
    let Explanation { verdict, entrances, advice, .. } = explanation;
    let (namespace, name) = (verdict.key.namespace(), verdict.key.name());
    let mut remedies: Vec<String> = progress(&verdict.progress).into_iter().collect();
    remedies.extend(explanation.passages().filter_map(|passage| security(explanation, passage)));
    for backend in entrances.iter().flat_map(|entrance| &entrance.backends) {
        let pool = shortened(&backend.name);
        if backend.seats.iter().any(|seat| seat.seating == Seating::Joining) && verdict.progress != Progress::Paused {
            remedies.push(format!("Wait for the eligible nodes to join pool {pool}. {RUN_PLAN}"));
        } else if !backend.seats.iter().any(takes_connections) {
            remedies
                .push(format!("No node in pool {pool} takes connections. Make one eligible; the reasons are above."));
        } else if explanation.ready_endpoints > 0
            && backend.seats.iter().all(|seat| !takes_connections(seat) || explanation.unfit.contains_key(&seat.node))
        {
            remedies.push(format!("No node in pool {pool} can pass the probe. Run a pod on one that is Ready."));
        }
    }
    let mut remedies: Vec<Remedy> = remedies.into_iter().map(Remedy::from).collect();
    if explanation.ready_endpoints == 0 && verdict.progress != Progress::Released {
        remedies.push(Remedy {
            text: "No endpoint is ready, so nothing answers. Check the selector and the pods:".to_owned(),
            command: Some(format!("kubectl -n {namespace} describe service {name}")),
        });
    }
    remedies.extend(verdict.warnings.iter().chain(advice).map(|problem| problem.message.clone().into()));
    remedies.extend(entrances.iter().filter_map(|entrance| entrance.missing_pin.as_ref()).map(|pin| Remedy {
        text:
            "Its address was adopted. Pin it before going back to cloud-provider-azure, which would replace it:".into(),
        command: Some(format!("kubectl -n {namespace} annotate service {name} {pin}")),
    }));
    let mut told = BTreeSet::new();
    remedies.retain(|remedy| told.insert(remedy.clone()));
    remedies
}

fn progress(progress: &Progress) -> Option<String> {
    Some(match progress {
        Progress::Ready => return None,
        Progress::Failed(problem) => problem.message.clone(),
        Progress::Paused => "Remove the annotation azlb/paused to let azlb change it again.".to_owned(),
        Progress::Pending(what) => format!("Wait for {what}. {RUN_PLAN}"),
        Progress::Unknown => format!("Wait for the write that is under way in Azure. {RUN_PLAN}"),
        Progress::Released => format!("Wait for its finalizer to go. {RUN_PLAN}"),
    })
}

fn security(explanation: &Explanation, passage: &Passage) -> Option<String> {
    let group = explanation.security_group.label();
    match passage {
        Passage::Denied { rule, is_foreign: true, shadows: Some(_) } => Some(format!(
            "Rule {rule} in {group} is not azlb's, and comes before azlb's rule. Narrow it, or give it a higher \
             priority number."
        )),
        Passage::Widened(rule) => Some(format!(
            "Rule {rule} in {group} is not azlb's, and admits sources that the Service does not list. Narrow it."
        )),
        // Otherwise azlb has yet to write its own rule.
        Passage::Denied { .. } | Passage::DeniedByDefault if explanation.verdict.progress == Progress::Ready => {
            Some(format!("Allow the traffic in {group}, with a rule that comes before any that denies it."))
        }
        _ => None,
    }
}
