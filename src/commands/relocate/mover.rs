//! Takes Services from one controller to the other, one write at a time.
//!
//! ```text
//! pin ─▶ untag ─▶ NodePort ─▶ old finalizer goes ─▶ LoadBalancer ─▶ address is published ─▶ journal goes
//!                 └──────────────────────── the gap ────────────────────────────────────┘
//! ```

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::sleep;

use super::journal::Journal;
use crate::azure::ArmClient;
use crate::cluster::{ClusterError, Editor};
use crate::commands::class;
use crate::commands::outcome::Failure;
use crate::commands::page::joined;
use crate::config::Settings;
use crate::intent;
use crate::model::resource::{PublicIp, Resource, View};
use crate::model::{ErrorClass, Owner, ResourceId, ServiceKey};

/// Lets the old owner see a pin, and finish a sync that began before it.
const SETTLE: Duration = Duration::from_secs(3);
/// Tags with which either controller takes a public IP for its own. An old upstream release set the last two.
const CLAIMS: [&str; 7] = [
    "k8s-azure-service",
    "k8s-azure-cluster-name",
    "azlb-service",
    "azlb-cluster-name",
    "azlb-released-by",
    "service",
    "kubernetes-cluster-name",
];

pub struct Mover<'a> {
    pub editor: &'a dyn Editor,
    pub arm: &'a dyn ArmClient,
    /// Those of azlb with its class, whichever way the move goes.
    pub settings: &'a Settings,
    pub from: Owner,
    pub to: Owner,
}

pub struct Party {
    pub key: ServiceKey,
    pub uid: Option<String>,
    pub journal: Journal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Did(String),
    Waits(String),
    Done,
}

/// In the order in which a Service passes through them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unpinned,
    Pinned,
    Leaving,
    Left,
    Arriving,
    Arrived,
}

impl<'a> Mover<'a> {
    pub fn new(editor: &'a dyn Editor, arm: &'a dyn ArmClient, settings: &'a Settings, to_class: bool) -> Self {
        let (plain, classed) = (Owner::new(settings.owner.cluster(), None), settings.owner.clone());
        let (from, to) = if to_class { (plain, classed) } else { (classed, plain) };
        Self { editor, arm, settings, from, to }
    }

    /// Makes at most one write, for the Service that is furthest behind, so that sharers keep abreast.
    pub async fn step(&self, parties: &mut [Party]) -> Result<Step, Failure> {
        let mut services = Vec::new();
        for (index, party) in parties.iter_mut().enumerate() {
            let service = self.editor.service(&party.key).await?;
            let service = service.filter(|it| it.uid() == party.uid && it.metadata.deletion_timestamp.is_none());
            let service = service.ok_or(format!("{} was deleted during its move", party.key))?;
            let stored = Journal::of(&service)?;
            party.journal = stored.clone().unwrap_or(party.journal.clone());
            let stage = self.stage(&service, &party.journal);
            if stage != Stage::Arrived || stored.is_some() {
                services.push((stage, index, service));
            }
        }
        let Some((stage, index, service)) = services.into_iter().min_by_key(|(stage, index, _)| (*stage, *index))
        else {
            return Ok(Step::Done);
        };
        let Party { key, journal, .. } = &parties[index];
        let addresses = joined(&journal.addresses);
        let (patch, deed) = match stage {
            Stage::Unpinned => (journal.pin(&service), format!("pinned {addresses}")),
            Stage::Pinned => {
                let is_gap_open = parties.iter().any(|party| party.journal.stash.is_some());
                if !is_gap_open {
                    sleep(SETTLE).await;
                }
                // Every address is safe before the first Service leaves.
                for id in parties.iter().flat_map(|party| &party.journal.public_ips) {
                    if let Some(step) = self.untag(&id.parse()?).await? {
                        return Ok(step);
                    }
                }
                (journal.leave(&service), "is of type NodePort; the gap begins".to_owned())
            }
            Stage::Leaving => return Ok(Step::Waits(format!("{key}: waiting for {} to let go", name(&self.from)))),
            Stage::Left => {
                let stash = journal.stash.as_ref().ok_or(format!("somebody else has changed the type of {key}"))?;
                let patch = journal.enter(&service, stash, self.to.class());
                (patch, format!("is a LoadBalancer again, for {}", name(&self.to)))
            }
            Stage::Arriving => {
                let condition = intent::parse(&service, self.settings).and_then(|it| it.condition);
                let why = condition.filter(|it| !it.ready).map(|it| format!(": {}", it.message)).unwrap_or_default();
                return Ok(Step::Waits(format!("{key}: waiting for {} to publish {addresses}{why}", name(&self.to))));
            }
            Stage::Arrived => (Journal::close(&service), format!("is served at {addresses}")),
        };
        match self.editor.merge(key, &patch, false).await {
            Ok(()) => Ok(Step::Did(format!("{key}: {deed}"))),
            Err(ClusterError::Outdated) => Ok(Step::Waits(format!("{key}: it has changed; reading it again"))),
            Err(error) => Err(format!("cannot edit {key}: {error}").into()),
        }
    }

    fn stage(&self, service: &Service, journal: &Journal) -> Stage {
        let holds = |owner: &Owner| service.finalizers().contains(&owner.finalizer());
        let published = intent::parse(service, self.settings).map(|it| it.published).unwrap_or_default();
        match (class::is_load_balancer(service), class::of(service) == self.to.class()) {
            (true, true) if holds(&self.to) && journal.addresses.iter().all(|it| published.contains(it)) => {
                Stage::Arrived
            }
            (true, true) => Stage::Arriving,
            (true, false) if journal.is_pinned(service) => Stage::Pinned,
            (true, false) => Stage::Unpinned,
            (false, _) if holds(&self.from) => Stage::Leaving,
            (false, _) => Stage::Left,
        }
    }

    /// Has the API server and its webhooks judge the patch that opens the gap.
    pub async fn rehearse(&self, party: &Party) -> Result<(), Failure> {
        let service = self.editor.service(&party.key).await?;
        let Some(service) = service.filter(|it| self.stage(it, &party.journal) <= Stage::Pinned) else { return Ok(()) };
        for patch in [party.journal.pin(&service), party.journal.leave(&service)] {
            match self.editor.merge(&party.key, &patch, true).await {
                Ok(()) | Err(ClusterError::Outdated) => {}
                Err(error) => return Err(format!("cannot move {}: {error}", party.key).into()),
            }
        }
        Ok(())
    }

    /// `None` if no tag is left for which the old owner would delete it.
    async fn untag(&self, id: &ResourceId) -> Result<Option<Step>, Failure> {
        let resource = self.read(id).await?;
        let ip = PublicIp::of(&resource).ok_or(format!("{id} is not a public IP"))?;
        let mut tags = ip.meta.tags.clone();
        CLAIMS.iter().for_each(|claim| tags.remove(claim));
        if tags == ip.meta.tags {
            return Ok(None);
        }
        let body = ip.raw.edited(|body| body["tags"] = json!(tags));
        match self.arm.put(id, &body, &ip.meta.precondition()).await {
            Ok(()) => Ok(Some(Step::Did(format!("{}: took the old owner's tags off", id.label())))),
            Err(error) if matches!(error.class(), ErrorClass::Denied | ErrorClass::Invalid | ErrorClass::Missing) => {
                Err(format!("cannot take the tags off {}: {error}", id.label()).into())
            }
            Err(error) => Ok(Some(Step::Waits(format!("{}: trying again after {error}", id.label())))),
        }
    }

    pub async fn read(&self, id: &ResourceId) -> Result<Resource, Failure> {
        let unread = |error| format!("cannot read {}: {error}", id.label());
        let document = self.arm.get(id).await.map_err(unread)?.ok_or(format!("{} does not exist", id.label()))?;
        Ok(Resource::parse_as(id, &document).map_err(unread)?)
    }
}

pub fn name(owner: &Owner) -> &str {
    owner.class().unwrap_or("the default controller")
}
