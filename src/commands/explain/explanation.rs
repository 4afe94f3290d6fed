//! All that is known of one Service's path, and whether it is sound.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::azure::MemberHealth;
use crate::model::{Condition, Problem, ResourceId};
use crate::plan::explain::{Backend, Entrance, Gate, Passage, Route, Seat, Seating};
use crate::plan::{Progress, Verdict};

pub struct Explanation {
    /// The controller's own word. It knows of refused writes, which no read shows.
    pub condition: Option<Condition>,
    /// What keeps the controller from working at all.
    pub troubles: Vec<String>,
    pub verdict: Verdict,
    pub entrances: Vec<Entrance>,
    /// `externalTrafficPolicy: Local`
    pub local: bool,
    pub ready_endpoints: usize,
    pub lacks_pods: bool,
    /// For each node, why a probe would find it unfit.
    pub unfit: BTreeMap<String, &'static str>,
    pub node_names: BTreeMap<IpAddr, String>,
    /// Azure's verdicts, by load-balancing rule.
    pub health: BTreeMap<ResourceId, Vec<MemberHealth>>,
    /// What could not be looked at, and why.
    pub unchecked: Vec<String>,
    pub advice: Vec<Problem>,
}

impl Explanation {
    pub fn has_findings(&self) -> bool {
        !matches!(self.verdict.progress, Progress::Ready | Progress::Paused)
            || self.refusal().is_some_and(|condition| condition.reason != "Paused")
            || self.entrances.is_empty()
            || self.lacks_pods
            || self.gates().any(|gate| gate.blocks() || matches!(gate.passage, Passage::Widened(_)))
            || self.backends().any(|backend| !self.can_answer(backend))
            || self.routes().any(|route| self.is_down(route))
    }

    /// The condition, if it says that the controller has stopped short.
    pub fn refusal(&self) -> Option<&Condition> {
        self.condition.as_ref().filter(|it| !it.ready && !["Pending", "Deleting"].contains(&it.reason.as_str()))
    }

    pub fn waiting_helps(&self) -> bool {
        self.refusal().is_none()
            && self.troubles.is_empty()
            && !matches!(self.verdict.progress, Progress::Paused | Progress::Failed(_))
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.entrances.iter().flat_map(|it| &it.routes)
    }

    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.routes().flat_map(|it| &it.gates)
    }

    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        self.entrances.iter().flat_map(|it| &it.backends)
    }

    pub fn can_answer(&self, backend: &Backend) -> bool {
        backend.seats.iter().any(|seat| takes_connections(seat) && !self.unfit.contains_key(&seat.node))
    }

    pub fn is_down(&self, route: &Route) -> bool {
        self.health.get(&route.id).is_some_and(|all| !all.is_empty() && all.iter().all(|member| !member.is_up))
    }

    pub fn name_of(&self, member: &MemberHealth) -> String {
        self.node_names.get(&member.address).cloned().unwrap_or_else(|| member.address.to_string())
    }
}

pub fn takes_connections(seat: &Seat) -> bool {
    seat.seating.is_member() && seat.seating != Seating::Drained
}
