//! What a person can do about an explanation, the most pressing first.

use std::collections::BTreeSet;

use super::explanation::{Explanation, takes_connections};
use crate::commands::page::shortened;
use crate::plan::Progress;
use crate::plan::explain::{Gate, Seating};

const RUN_PLAN: &str = "If this lasts, check that the controller runs; the command plan shows what it has to do.";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remedy {
    pub text: String,
    pub command: Option<String>,
}

impl From<String> for Remedy {
    fn from(text: String) -> Self {
        match text.split_once("run: ") {
            Some((words, command)) => Self { text: format!("{words}run:"), command: Some(command.to_owned()) },
            None => Self { text, command: None },
        }
    }
}

pub fn all(explanation: &Explanation) -> Vec<Remedy> {
    let Explanation { verdict, entrances, advice, .. } = explanation;
    let (namespace, name) = (verdict.key.namespace(), verdict.key.name());
    let mut remedies = explanation.troubles.clone();
    remedies.extend(explanation.refusal().map(|condition| condition.message.clone()));
    remedies.extend(progress(explanation));
    remedies.extend(explanation.gates().filter_map(Gate::remedy));
    for backend in explanation.backends() {
        let pool = shortened(&backend.name);
        if backend.seats.iter().any(|seat| seat.seating == Seating::Joining) && explanation.waiting_helps() {
            remedies.push(format!("Wait for the eligible nodes to join pool {pool}. {RUN_PLAN}"));
        } else if !backend.seats.iter().any(takes_connections) {
            remedies
                .push(format!("No node in pool {pool} takes connections. Make one eligible; the reasons are above."));
        } else if explanation.ready_endpoints > 0 && !explanation.can_answer(backend) {
            remedies.push(format!("No node in pool {pool} can pass the probe. Run a pod on one that is Ready."));
        }
    }
    for probe in explanation.routes().filter(|route| explanation.is_down(route)).filter_map(|it| it.probe.as_ref()) {
        remedies.push(format!("Azure finds every node down. See that something answers its probe, {probe}."));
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

fn progress(explanation: &Explanation) -> Option<String> {
    Some(match &explanation.verdict.progress {
        Progress::Ready => return None,
        Progress::Failed(problem) => problem.message.clone(),
        Progress::Paused if explanation.refusal().is_none() => {
            "Remove the annotation azlb/paused to let azlb change it again.".to_owned()
        }
        _ if !explanation.waiting_helps() => return None,
        Progress::Paused => return None,
        Progress::Pending(what) => format!("Wait for {what}. {RUN_PLAN}"),
        Progress::Unknown => format!("Wait for the write that is under way in Azure. {RUN_PLAN}"),
        Progress::Released => format!("Wait for its finalizer to go. {RUN_PLAN}"),
    })
}
