//! A forecast as people and programs get it. These types are the JSON format of docs/commands.md.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::commands::driver::Ending;
use crate::commands::forecast::{Forecast, NodeForecast, Unknowns};
use crate::commands::page::joined;
use crate::model::{Kind, NodeAction, ServiceKey};
use crate::plan::{self, Progress, Verb};

/// It changes when a field goes or changes its meaning, and not when one is added.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub writes: Vec<Write>,
    pub services: Vec<Service>,
    /// Those that change or have a problem.
    pub nodes: Vec<Node>,
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Write {
    pub step: usize,
    pub action: Action,
    #[serde(skip)]
    pub kind: Kind,
    pub resource: String,
    pub id: String,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub action: Action,
    pub what: String,
    pub why: String,
    pub service: Option<String>,
    pub impact: Option<Impact>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Impact {
    InterruptsTraffic,
    ReleasesAddress,
}

#[derive(Serialize)]
pub struct Service {
    pub service: String,
    pub outcome: Fate,
    pub reason: Option<String>,
    pub publishes: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Ready,
    Released,
    Paused,
    Waiting,
    Failed,
}

#[derive(Serialize)]
pub struct Node {
    pub node: String,
    pub changes: Vec<NodeChange>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct NodeChange {
    pub action: &'static str,
    pub what: String,
}

#[derive(Serialize)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub delete: usize,
    pub releases: usize,
    pub interruptions: usize,
    pub unserved: usize,
}

impl Report {
    pub fn of(forecast: &Forecast) -> Self {
        let steps = forecast.course.steps.iter().zip(1..);
        let writes: Vec<Write> = steps
            .flat_map(|(writes, step)| writes.iter().map(move |write| Write::of(step, write, &forecast.unknowns)))
            .collect();
        let services: Vec<Service> =
            forecast.course.endings.iter().map(|(key, ending)| Service::of(key, ending, forecast)).collect();
        let doing = |action| writes.iter().filter(|write| write.action == action).count();
        let having = |impact| writes.iter().flat_map(|it| &it.changes).filter(|it| it.impact == Some(impact)).count();
        let summary = Summary {
            create: doing(Action::Create),
            update: doing(Action::Update),
            delete: doing(Action::Delete),
            releases: having(Impact::ReleasesAddress),
            interruptions: having(Impact::InterruptsTraffic),
            unserved: services.iter().filter(|it| matches!(it.outcome, Fate::Waiting | Fate::Failed)).count(),
        };
        Self { version: VERSION, writes, services, nodes: Vec::new(), summary }
    }

    pub fn with_nodes(mut self, NodeForecast { writes, actions, problems }: NodeForecast) -> Self {
        let writes: Vec<Write> = writes.iter().map(|write| Write::of(1, write, &Unknowns::default())).collect();
        for write in &writes {
            *(if write.action == Action::Create { &mut self.summary.create } else { &mut self.summary.update }) += 1;
            self.summary.interruptions += write.changes.iter().filter(|it| it.impact.is_some()).count();
        }
        self.writes.splice(..0, writes);
        let names: BTreeSet<&String> = actions.keys().chain(problems.keys()).collect();
        let node = |name: &String| {
            let change = |action: &NodeAction| NodeChange { action: action.word(), what: action.to_string() };
            Node {
                node: name.clone(),
                changes: actions.get(name).into_iter().flatten().map(change).collect(),
                warnings: problems.get(name).into_iter().flatten().map(|it| it.message.clone()).collect(),
            }
        };
        self.nodes = names.into_iter().map(node).collect();
        self
    }

    pub fn has_findings(&self) -> bool {
        !self.writes.is_empty() || !self.nodes.is_empty() || !self.services.iter().all(Service::is_settled)
    }
}

impl From<Verb> for Action {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Add => Self::Create,
            Verb::Update => Self::Update,
            Verb::Remove => Self::Delete,
        }
    }
}

impl Write {
    fn of(step: usize, write: &plan::Write, unknowns: &Unknowns) -> Self {
        let change = |change: &plan::Change| Change {
            action: change.verb.into(),
            what: unknowns.hide(&change.what),
            why: unknowns.hide(&change.why),
            service: change.service.as_ref().map(ToString::to_string),
            impact: match change.impact {
                plan::Impact::None => None,
                plan::Impact::InterruptsTraffic => Some(Impact::InterruptsTraffic),
                plan::Impact::ReleasesAddress => Some(Impact::ReleasesAddress),
            },
        };
        let id = &write.attempt.id;
        Self {
            step,
            action: write.verb().into(),
            kind: id.kind(),
            resource: unknowns.hide(&id.label()),
            id: unknowns.hide(id.as_str()),
            changes: write.changes.iter().map(change).collect(),
        }
    }
}

impl Service {
    fn of(key: &ServiceKey, ending: &Ending, Forecast { unknowns, changing, .. }: &Forecast) -> Self {
        let (outcome, reason) = match &ending.progress {
            Progress::Ready => (Fate::Ready, None),
            Progress::Released => (Fate::Released, None),
            Progress::Paused => (Fate::Paused, None),
            Progress::Failed(problem) => (Fate::Failed, Some(problem.message.clone())),
            _ if !changing.is_empty() => {
                (Fate::Waiting, Some(format!("the end of a write that is under way to {}", joined(changing))))
            }
            Progress::Pending(what) => (Fate::Waiting, Some(what.clone())),
            Progress::Unknown => (Fate::Waiting, Some("a resource that is changing or in the state Failed".to_owned())),
        };
        let shown = |address: &std::net::IpAddr| unknowns.hide(&address.to_string());
        Self {
            service: key.to_string(),
            outcome,
            reason: reason.map(|reason| unknowns.hide(&reason)),
            publishes: ending.publishes.as_ref().map(|addresses| addresses.iter().map(shown).collect()),
            warnings: ending.warnings.iter().map(|warning| unknowns.hide(&warning.message)).collect(),
        }
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.outcome, Fate::Ready | Fate::Paused) && self.publishes.is_none()
    }
}
