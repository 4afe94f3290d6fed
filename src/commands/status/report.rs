//! What `status` found. Its JSON is an interface, which `docs/commands.md` describes.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service as Object;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

use crate::cluster::Published;
use crate::commands::class;
use crate::commands::directory::troubles;
use crate::commands::outcome::Outcome;
use crate::commands::roles::Gap;
use crate::commands::snapshot::Snapshot;
use crate::config::Settings;
use crate::intent::{self, Goal, Service};
use crate::model::{Usage, misspelt_class};
use crate::plan::explain::Reach;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub controllers: Vec<Controller>,
    /// Services of an azlb class that none of the controllers serves.
    pub unserved: Vec<Row>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Controller {
    /// `None` where no leader has published anything, as without an election.
    pub lease: Option<String>,
    pub leader: Option<String>,
    pub class: Option<String>,
    pub signed_in_at: Option<Time>,
    pub problems: Vec<String>,
    pub missing_roles: Vec<Gap>,
    pub roles_unchecked: Option<String>,
    /// Why only the cluster's word is given.
    pub azure_unread: Option<String>,
    pub services: Vec<Row>,
    pub limits: Vec<Usage>,
}

#[derive(Serialize)]
pub struct Row {
    pub service: String,
    pub addresses: Vec<IpAddr>,
    pub state: State,
    pub nodes: Option<Nodes>,
    pub why: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Nodes {
    pub serving: usize,
    pub members: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Ready,
    /// A security rule keeps clients or probes out.
    Blocked,
    /// No node can answer.
    Down,
    Pending,
    Deleting,
    Paused,
    Failed,
    Unserved,
}

impl Report {
    pub fn outcome(&self) -> Outcome {
        self.controllers.iter().map(Controller::outcome).fold(Outcome::of(!self.unserved.is_empty()), Ord::max)
    }
}

impl Controller {
    pub fn of(published: Option<&Published>, class: Option<&str>) -> Self {
        Self {
            lease: published.map(Published::lease),
            leader: published.and_then(|it| it.leader.clone()),
            class: class.map(str::to_owned),
            signed_in_at: published.and_then(|it| it.notice.sign_in.at.clone()),
            problems: published.map(troubles).unwrap_or_default(),
            ..Self::default()
        }
    }

    fn outcome(&self) -> Outcome {
        if self.azure_unread.is_some() {
            return Outcome::Failed;
        }
        Outcome::of(
            !(self.problems.is_empty() && self.missing_roles.is_empty())
                || self.services.iter().any(|row| row.state != State::Ready)
                || self.limits.iter().any(Usage::is_near),
        )
    }
}

impl Row {
    /// The controller's own word comes first. `reach` is `None` if Azure was not read, or has no rule of the Service.
    pub fn of(service: &Service, reach: Option<&Reach>, lacks_pods: bool, is_read: bool) -> Self {
        let has_rules = service.intent().is_none_or(|intent| !intent.rules.is_empty());
        let (state, why) = match (&service.condition, reach) {
            (Some(condition), _) if !condition.ready => {
                let state = match condition.reason.as_str() {
                    "Pending" => State::Pending,
                    "Deleting" => State::Deleting,
                    "Paused" => State::Paused,
                    _ => State::Failed,
                };
                (state, Some(condition.message.clone()))
            }
            _ if service.goal == Goal::Release => (State::Deleting, None),
            (None, _) => (State::Pending, Some("the controller has not taken it yet".to_owned())),
            (_, Some(Reach { blocked_by: Some(rule), .. })) => (State::Blocked, Some(rule.clone())),
            (_, None) if is_read && has_rules => (State::Down, Some("Azure has no rule for it".to_owned())),
            _ if lacks_pods => (State::Down, Some("no endpoint is ready".to_owned())),
            (_, Some(Reach { serving: 0, .. })) => (State::Down, Some("no node in its pool can answer".to_owned())),
            _ => (State::Ready, None),
        };
        let nodes = reach.map(|reach| Nodes { serving: reach.serving, members: reach.members });
        Self { service: service.key.to_string(), addresses: service.published.clone(), state, nodes, why }
    }
}

/// `is_complete` says that no flag has ruled out another controller.
pub fn unserved(snapshot: &Snapshot, served: &[Option<&str>], is_complete: bool) -> Vec<Row> {
    let row = |object: &Object| {
        let class = class::of(object).filter(|class| !served.contains(&Some(class)))?;
        let unknown = || format!("found no controller of the class {class}");
        let why = served.iter().flatten().find_map(|meant| misspelt_class(class, meant));
        let why = why.or_else(|| (is_complete && class::is_azlb(class)).then(unknown))?;
        let service = intent::key_of(object).to_string();
        Some(Row { service, addresses: Vec::new(), state: State::Unserved, nodes: None, why: Some(why) })
    };
    snapshot.services.iter().filter_map(row).collect()
}

/// The controller's Services, by name.
pub fn services<'a>(snapshot: &'a Snapshot, settings: &'a Settings) -> impl Iterator<Item = (&'a Object, Service)> {
    let all = snapshot.services.iter().filter_map(|object| Some((object, intent::parse(object, settings)?)));
    all.filter(|(_, service)| service.goal != Goal::Foreign)
}
