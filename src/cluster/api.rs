//! The trait through which the control loop reaches Kubernetes.

use std::net::IpAddr;

use async_trait::async_trait;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Service;

use crate::model::{Condition, EndpointSlice, Memory, Namespace, Node, NodeEdit, ServiceKey};

/// The part of the cluster that only the node, range and route controllers use.
#[async_trait]
pub trait Nodes: Send + Sync {
    async fn edit_node(&self, edit: &NodeEdit) -> Result<(), ClusterError>;

    /// Queues an Event and returns at once.
    fn record_for_node(&self, event: NodeEvent);

    /// Seconds since 1970, on a clock that creation times can be compared with.
    fn date(&self) -> i64;
}

#[async_trait]
pub trait Cluster: Nodes {
    /// Lists afresh, then follows changes. The stream reconnects by itself and never ends.
    fn watch(&self, extras: Extras) -> BoxStream<'static, Change>;

    /// Applies all parts in one request.
    async fn patch_service(&self, patch: &ServicePatch) -> Result<(), ClusterError>;

    /// Replaces the stored memory.
    async fn save_memory(&self, memory: &Memory) -> Result<(), MemoryError>;

    /// Queues an Event and returns at once. Repeats are aggregated, and Events may be dropped.
    fn record(&self, event: ServiceEvent);
}

/// What to watch beside Services and Nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    pub endpoint_slices: bool,
    pub namespaces: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// What is stored, or why azlb has to do without. It comes once, before any list.
    Memory(Result<Memory, String>),
    /// A Service that is not of type `LoadBalancer` and has no finalizer may be left out of a list.
    Services(Delta<Box<Service>>),
    Nodes(Delta<Node>),
    EndpointSlices(Delta<EndpointSlice>),
    Namespaces(Delta<Namespace>),
}

#[derive(Clone, Debug)]
pub enum Delta<T> {
    /// A complete list, which replaces all that came before. It is the first item of each kind.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

/// A change to what azlb owns on a Service. Other finalizers and conditions stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePatch {
    pub key: ServiceKey,
    /// The patch fails on another Service of the same name.
    pub uid: String,
    /// If set, the patch fails when the Service has changed since.
    pub resource_version: Option<String>,
    pub finalizer: Option<FinalizerEdit>,
    /// Replaces the published addresses.
    pub ingress: Option<Vec<IpAddr>>,
    pub condition: Option<ConditionEdit>,
    pub record: Option<RecordEdit>,
}

/// Sets or removes the condition that holds a Service's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordEdit {
    pub condition: String,
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FinalizerEdit {
    Add(String),
    Remove(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConditionEdit {
    /// `transition` says that the condition is new or its status flips, so `lastTransitionTime` becomes now.
    Set {
        condition: Condition,
        transition: bool,
    },
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceEvent {
    pub key: ServiceKey,
    pub uid: String,
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEvent {
    pub name: String,
    pub uid: String,
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// The object is gone, was replaced or has changed. The watch will bring the news.
    #[error("the object has changed")]
    Outdated,
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    /// Somebody has to grant a right, or to mend what is stored.
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    Failed(String),
}
