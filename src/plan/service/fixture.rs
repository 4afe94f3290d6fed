//! A cluster and an Azure for the stages' own tests. There is no loop and no clock: writes take effect at once.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::case::Case;
use super::ownership::held;
use super::survey::Survey;
use super::{decide, stages};
use crate::config::{PoolKind, Settings};
use crate::intent::{self, Recorded, Service};
use crate::inventory::{Answer, ClusterState, Inventory, Read, Reader};
use crate::model::{Document, Kind, Owner, ResourceId, ServiceKey};
use crate::plan::write::Action;
use crate::simulator::{Azure, FakeCluster, Vm, service};

pub struct Scene {
    pub settings: Settings,
    pub cluster: ClusterState,
    pub azure: Azure,
    api: FakeCluster,
}

/// A patch that sets one of upstream's annotations.
pub fn with(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {format!("service.beta.kubernetes.io/{key}"): value}}})
}

pub fn cases<'a>(survey: &Survey<'a>) -> Vec<Case<'a>> {
    decide::cases(survey, held::find(survey)).value
}

impl Scene {
    /// With the VMs `w1` and `w2`.
    pub fn new(pool_kind: PoolKind) -> Self {
        let azure = Azure::new(0);
        let settings =
            Settings { pool_kind, ..Settings::with_defaults(Owner::new("kubernetes", None), &azure.group()) };
        let nodes = ["w1", "w2"].map(|name| (name.to_owned(), azure.add_vm(Vm::named(name)))).into();
        Self { settings, cluster: ClusterState { nodes, ..ClusterState::default() }, azure, api: FakeCluster::new(0) }
    }

    pub fn id(&self, kind: Kind, name: &str) -> ResourceId {
        self.azure.group().resource(kind, name)
    }

    pub fn service(&mut self, name: &str) -> &mut Service {
        self.cluster.services.get_mut(&ServiceKey::new("default", name)).unwrap()
    }

    /// Creates or patches a Service. Its finalizer, record and status stay.
    pub fn apply(&mut self, name: &str, patch: Value) {
        let key = ServiceKey::new("default", name);
        if self.api.get(&key).is_some() {
            self.api.merge(&key, patch)
        } else {
            _ = self.api.create(service(name, patch))
        }
        let mut new = intent::parse(&self.api.get(&key).unwrap(), &self.settings).unwrap();
        if let Some(old) = self.cluster.services.remove(&key) {
            (new.has_finalizer, new.record, new.published) = (old.has_finalizer, old.record, old.published);
        }
        self.cluster.services.insert(key, new);
    }

    /// The answer once all that the question needs has been read.
    pub fn ask<T>(&self, question: impl Fn(&Survey) -> T) -> T {
        self.read(|inventory| {
            let azure = Reader::new(inventory);
            let answer = Survey::new(&self.settings, &self.cluster, &azure).map(|survey| question(&survey));
            (azure.take_wanted(), answer)
        })
        .unwrap()
    }

    pub fn read<T>(&self, question: impl Fn(&Inventory) -> (BTreeSet<Read>, T)) -> T {
        let mut inventory = Inventory::default();
        loop {
            let (reads, answer) = question(&inventory);
            let fetches = inventory.begin_reads(&reads);
            if fetches.is_empty() {
                return answer;
            }
            for fetch in fetches {
                let answer = match &fetch.read {
                    Read::Resource(id) => Answer::of_get(id, Ok(self.azure.get(id).map(Document::from))),
                    Read::List(list) => {
                        Answer::of_list(Ok(self.azure.list(list.kind()).into_iter().map(Document::from).collect()))
                    }
                    Read::Zones => Answer::Zones(Vec::new()),
                    Read::Status(_) => panic!("the Service planner reads no status"),
                };
                inventory.finish_read(fetch, answer);
            }
        }
    }

    /// Follows one plan, but makes only its writes to these kinds. Says whether that changed anything.
    pub fn step(&mut self, kinds: &[Kind]) -> bool {
        let mut plan = self.read(|inventory| {
            let plan = stages::plan(&self.settings, &self.cluster, inventory, usize::MAX);
            (plan.reads.clone(), plan)
        });
        plan.writes.retain(|write| kinds.contains(&write.attempt.id.kind()));
        for write in &plan.writes {
            match &write.action {
                Action::Put(body) => _ = self.azure.insert(&write.attempt.id, body.parse().unwrap()),
                _ => self.azure.remove(&write.attempt.id),
            }
        }
        let before = self.cluster.services.clone();
        for verdict in plan.verdicts {
            let service = self.service(verdict.key.name());
            service.has_finalizer = true;
            service.record = verdict.record.map_or(service.record.clone(), Recorded::Present);
            service.published = verdict.ingress.unwrap_or(service.published.clone());
        }
        !plan.writes.is_empty() || before != self.cluster.services
    }

    /// Goes as far as writes to these kinds lead.
    pub fn advance(&mut self, kinds: &[Kind]) {
        assert!((0..20).any(|_| !self.step(kinds)), "it never comes to rest");
    }

    pub fn serve(&mut self, name: &str, patch: Value) {
        self.apply(name, patch);
        self.advance(&[Kind::PublicIp, Kind::LoadBalancer, Kind::Pool, Kind::SecurityGroup, Kind::Nic]);
        assert!(!self.service(name).published.is_empty());
    }
}
