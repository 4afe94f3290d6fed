//! What was observed in Kubernetes.

use std::collections::BTreeMap;

use crate::intent::Service;
use crate::model::{Base, EndpointSlice, Labels, Memory, Node, ServiceKey};

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub services: BTreeMap<ServiceKey, Service>,
    /// Who has each node port, among Services of every type and class.
    pub node_ports: BTreeMap<u16, Base>,
    pub nodes: BTreeMap<String, Node>,
    /// As it is stored. `None` where azlb may not store one.
    pub memory: Option<Memory>,
    /// A stand-in for each released Service that had to leave something behind.
    pub leftovers: Vec<Service>,
    /// Nodes that were deleted, or have lost their machine or an address.
    pub departed: Vec<Node>,
    /// By Service, then by the slice's name.
    pub slices: BTreeMap<ServiceKey, BTreeMap<String, EndpointSlice>>,
    pub namespaces: BTreeMap<String, Labels>,
}

impl ClusterState {
    /// The nodes that hold a Service's endpoints, and whether any there is ready. `None` if it has no slice.
    pub fn endpoint_nodes(&self, service: &ServiceKey) -> Option<BTreeMap<&str, bool>> {
        let slices = self.slices.get(service).filter(|slices| !slices.is_empty())?;
        let mut nodes = BTreeMap::<&str, bool>::new();
        for (node, ready) in slices.values().flat_map(|slice| &slice.nodes) {
            *nodes.entry(node).or_default() |= ready;
        }
        Some(nodes)
    }
}
