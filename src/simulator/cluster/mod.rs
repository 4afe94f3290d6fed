//! A cluster in memory, which treats Services as an API server would.

mod controls;
mod holding;
mod nodes;
mod service;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

pub use service::service;

use self::watch::Watches;
use crate::cluster::{
    Change, Cluster, ClusterError, Delta, Extras, MemoryError, NodeEvent, ServiceEvent, ServicePatch,
};
use crate::model::{EndpointSlice, Memory, Namespace, Node, NodeEdit, ServiceKey};

/// The start of 2025, where the cluster's clock begins.
const EPOCH: i64 = 1_735_689_600;

/// Clones share their state.
#[derive(Clone)]
pub struct FakeCluster(Arc<Mutex<Objects>>);

struct Objects {
    random: fastrand::Rng,
    born: Instant,
    version: u64,
    node_ports_made: i32,
    services: BTreeMap<ServiceKey, Service>,
    nodes: BTreeMap<String, Node>,
    node_log: NodeLog,
    slices: BTreeMap<(String, String), EndpointSlice>,
    namespaces: BTreeMap<String, Namespace>,
    /// The ConfigMap's text, or why it may not be used.
    memory: Result<String, String>,
    watches: Watches,
    events: Vec<ServiceEvent>,
    patches: Vec<ServicePatch>,
    patch_time: Duration,
    /// How many of the next patches are refused, and how many are applied but reported as failed.
    failing_patches: usize,
    unanswered_patches: usize,
}

impl FakeCluster {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Objects {
            random: fastrand::Rng::with_seed(seed),
            born: Instant::now(),
            version: 0,
            node_ports_made: 0,
            services: BTreeMap::new(),
            nodes: BTreeMap::new(),
            node_log: NodeLog::default(),
            slices: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            memory: Ok(Memory::default().text()),
            watches: Watches::default(),
            events: Vec::new(),
            patches: Vec::new(),
            patch_time: Duration::ZERO,
            failing_patches: 0,
            unanswered_patches: 0,
        })))
    }

    /// Creates a Service, with a new UID unless it brings one. Panics if its name is taken.
    pub fn create(&self, mut service: Service) -> ServiceKey {
        let mut objects = self.lock();
        let metadata = &mut service.metadata;
        let namespace = metadata.namespace.get_or_insert_with(|| "default".to_owned());
        let key = ServiceKey::new(namespace, metadata.name.as_deref().unwrap_or_default());
        assert!(!objects.services.contains_key(&key), "{key} already exists");
        metadata.uid.get_or_insert_with(|| uid(&mut objects.random));
        metadata.creation_timestamp = Some(objects.now());
        objects.store(&key, service);
        key
    }

    pub fn get(&self, key: &ServiceKey) -> Option<Service> {
        self.lock().services.get(key).cloned()
    }

    /// The published addresses.
    pub fn ingress(&self, key: &ServiceKey) -> Vec<std::net::IpAddr> {
        self.lock().services.get(key).map(service::ingress).unwrap_or_default()
    }

    /// The `LoadBalancerReady` condition.
    pub fn condition(&self, key: &ServiceKey) -> Option<crate::model::Condition> {
        self.lock().services.get(key).and_then(service::condition)
    }

    /// Creates or replaces a Node.
    pub fn apply_node(&self, node: Node) {
        self.lock().store_node(node);
    }

    pub fn apply_slice(&self, slice: EndpointSlice) {
        let mut objects = self.lock();
        objects.slices.insert((slice.service.namespace().to_owned(), slice.name.clone()), slice.clone());
        objects.watches.send(&Change::EndpointSlices(Delta::Applied(slice)));
    }

    fn lock(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Cluster for FakeCluster {
    fn watch(&self, extras: Extras) -> BoxStream<'static, Change> {
        let mut objects = self.lock();
        let lists = objects.lists();
        let memory = Change::Memory(objects.memory.clone().and_then(|text| Memory::read(&text)));
        stream::iter([memory]).chain(objects.watches.open(extras, &lists)).boxed()
    }

    async fn patch_service(&self, patch: &ServicePatch) -> Result<(), ClusterError> {
        let (outcome, time) = {
            let mut objects = self.lock();
            (objects.patch(patch), objects.patch_time)
        };
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        outcome
    }

    async fn save_memory(&self, memory: &Memory) -> Result<(), MemoryError> {
        *self.lock().memory.as_mut().map_err(|why| MemoryError::Unusable(why.clone()))? = memory.text();
        Ok(())
    }

    fn record(&self, event: ServiceEvent) {
        self.lock().events.push(event);
    }
}

impl Objects {
    fn now(&self) -> Time {
        Time(Timestamp::from_second(EPOCH + self.born.elapsed().as_secs() as i64).unwrap_or_default())
    }

    fn lists(&self) -> [Change; 4] {
        [
            Change::Services(Delta::Listed(self.services.values().cloned().map(Box::new).collect())),
            Change::Nodes(Delta::Listed(self.nodes.values().cloned().collect())),
            Change::EndpointSlices(Delta::Listed(self.slices.values().cloned().collect())),
            Change::Namespaces(Delta::Listed(self.namespaces.values().cloned().collect())),
        ]
    }

    fn patch(&mut self, patch: &ServicePatch) -> Result<(), ClusterError> {
        self.patches.push(patch.clone());
        if let Some(left) = self.failing_patches.checked_sub(1) {
            self.failing_patches = left;
            return Err(ClusterError::Failed("the API server is unavailable".to_owned()));
        }
        let current = |service: &&Service| {
            service.metadata.uid.as_ref() == Some(&patch.uid)
                && (patch.resource_version.is_none() || patch.resource_version == service.metadata.resource_version)
        };
        let mut service = self.services.get(&patch.key).filter(current).ok_or(ClusterError::Outdated)?.clone();
        service::apply(&mut service, patch, self.now())?;
        self.store(&patch.key, service);
        if let Some(left) = self.unanswered_patches.checked_sub(1) {
            self.unanswered_patches = left;
            return Err(ClusterError::Failed("the connection was reset".to_owned()));
        }
        Ok(())
    }

    /// Defaults and stores a Service, or removes it if it is deleted and has no finalizer.
    fn store(&mut self, key: &ServiceKey, mut service: Service) {
        service::complete(&mut service, self.services.get(key), &mut self.node_ports_made);
        if self.services.get(key) == Some(&service) {
            return;
        }
        self.version += 1;
        service.metadata.resource_version = Some(self.version.to_string());
        let delta = if service.metadata.deletion_timestamp.is_some() && service.metadata.finalizers.is_none() {
            self.services.remove(key);
            Delta::Deleted(Box::new(service))
        } else {
            self.services.insert(key.clone(), service.clone());
            Delta::Applied(Box::new(service))
        };
        self.watches.send(&Change::Services(delta));
    }
}

fn uid(random: &mut fastrand::Rng) -> String {
    let (low, middle, high, node) = (random.u32(..), random.u16(..), random.u16(..0x1000), random.u64(..1 << 48));
    format!("{low:08x}-{middle:04x}-4{high:03x}-8{:03x}-{node:012x}", random.u16(..0x1000))
}

/// What the fake cluster keeps beside the Nodes themselves.
#[derive(Default)]
struct NodeLog {
    versions: u64,
    /// Each edit that was sent, with the Node as it was if the edit took effect.
    edits: Vec<(NodeEdit, Option<Node>)>,
    events: Vec<NodeEvent>,
}
