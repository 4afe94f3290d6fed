//! [`Cluster`] on a real API server.

use std::future::ready;

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tokio::sync::Semaphore;
use tracing::warn;

use super::election::LeaseName;
use super::events::{Recorder, Subject};
use super::memory::MemoryStore;
use super::throttle::{Rate, throttled};
use super::{
    Change, Cluster, ClusterError, Extras, MemoryError, NodeEvent, Nodes, ServiceEvent, ServicePatch, nodes, patch,
    watch,
};
use crate::model::{Memory, NodeEdit, ServiceKey};

/// Each one in flight takes a connection.
pub(super) const CONCURRENT_PATCHES: usize = 16;

/// Dropping it drops the Events that are still queued.
pub struct KubeCluster {
    client: Client,
    patches: Semaphore,
    recorder: Recorder,
    memory: Option<MemoryStore>,
}

impl KubeCluster {
    pub fn new(client: Client, rate: Option<Rate>) -> Self {
        let client = throttled(client, rate);
        Self {
            recorder: Recorder::start(client.clone()),
            patches: Semaphore::new(CONCURRENT_PATCHES),
            memory: None,
            client,
        }
    }

    /// With the memory that lies beside this Lease.
    pub fn remembering(self, lease: &LeaseName) -> Self {
        Self { memory: Some(MemoryStore::beside(self.client.clone(), lease)), ..self }
    }

    /// One complete list of each kind, or the first error. For commands, which must not wait out a failure.
    pub async fn list(&self, extras: Extras) -> Result<Vec<Change>, ClusterError> {
        let feeds = watch::feeds(&self.client, extras);
        let lists = try_join_all(feeds.into_iter().map(|mut feed| async move { feed.next().await.transpose() }));
        let memory = match &self.memory {
            Some(store) => Some(Change::Memory(store.load().await.map_err(|error| error.to_string()))),
            None => None,
        };
        Ok(memory.into_iter().chain(lists.await?.into_iter().flatten()).collect())
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    fn watch(&self, extras: Extras) -> BoxStream<'static, Change> {
        let changes = stream::select_all(watch::feeds(&self.client, extras))
            .filter_map(|change| ready(change.inspect_err(|error| warn!(%error, "a watch failed; trying again")).ok()));
        stream::iter(self.memory.clone()).then(MemoryStore::recall).map(Change::Memory).chain(changes).boxed()
    }

    async fn patch_service(&self, patch: &ServicePatch) -> Result<(), ClusterError> {
        let _ahead_of_events = self.recorder.hold_normal_events();
        let _turn = self.patches.acquire().await;
        patch::send(&self.client, patch).await
    }

    async fn save_memory(&self, memory: &Memory) -> Result<(), MemoryError> {
        self.memory.as_ref().ok_or_else(|| MemoryError::Unusable("no Lease is named".to_owned()))?.save(memory).await
    }

    fn record(&self, event: ServiceEvent) {
        self.recorder.record(Subject::Service, event);
    }
}

#[async_trait]
impl Nodes for KubeCluster {
    async fn edit_node(&self, edit: &NodeEdit) -> Result<(), ClusterError> {
        let _ahead_of_events = self.recorder.hold_normal_events();
        nodes::send(&self.client, edit).await
    }

    fn record_for_node(&self, NodeEvent { name, uid, severity, reason, message }: NodeEvent) {
        // Events of objects without a namespace go to this one.
        let key = ServiceKey::new("default", &name);
        self.recorder.record(Subject::Node, ServiceEvent { key, uid, severity, reason, message });
    }

    fn date(&self) -> i64 {
        Timestamp::now().as_second()
    }
}
