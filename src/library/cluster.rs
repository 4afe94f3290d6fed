//! The Kubernetes objects that a caller holds.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Namespace, Node, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::Error;
use crate::cluster::reduced;
use crate::commands::Snapshot;
use crate::intent::key_of;
use crate::model::Memory;

/// A whole cluster. What a Service has left in Azure counts as an orphan's once that Service is missing here.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// A Service without a UID is taken for a manifest, and gets what the API server would give it.
    pub services: Vec<Service>,
    /// Each names its machine in `spec.providerID`.
    pub nodes: Vec<Node>,
    /// They matter only with several load balancers, or with `--drain-cordoned-nodes`.
    pub endpoint_slices: Vec<EndpointSlice>,
    /// They matter only to a `serviceNamespaceSelector`.
    pub namespaces: Vec<Namespace>,
    /// What the controller keeps in its ConfigMap.
    pub(super) memory: Memory,
}

impl Cluster {
    /// A cluster with these Services and Nodes.
    pub fn new(services: impl IntoIterator<Item = Service>, nodes: impl IntoIterator<Item = Node>) -> Self {
        Self { services: services.into_iter().collect(), nodes: nodes.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn snapshot(&self) -> Result<Snapshot, Error> {
        let mut keys = BTreeSet::new();
        for key in self.services.iter().map(key_of) {
            if key.name().is_empty() {
                return Err(nameless("Service"));
            } else if !keys.insert(key.clone()) {
                return Err(Error::Cluster(format!("Service {key} is there twice; keep one")));
            }
        }
        let nodes = self.nodes.iter().map(|node| reduced::node(node).ok_or_else(|| nameless("Node")));
        Ok(Snapshot {
            memory: self.memory.clone(),
            services: self.services.clone(),
            nodes: nodes.collect::<Result<_, _>>()?,
            slices: self.endpoint_slices.iter().filter_map(reduced::slice).collect(),
            namespaces: self.namespaces.iter().filter_map(reduced::namespace).collect(),
            ..Snapshot::default()
        })
    }
}

fn nameless(kind: &str) -> Error {
    Error::Cluster(format!("a {kind} has no name; set its metadata.name"))
}
