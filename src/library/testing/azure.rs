//! The part of the simulated Azure that is promised.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeCondition, NodeSpec, NodeStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::builders::{Fault, ScaleSet, Vm};
use crate::azure::{ArmClient, HttpArmClient};
use crate::model::{self, Document, Protocol, ResourceId};
use crate::simulator as inner;
use crate::telemetry::Telemetry;

/// One resource group, with a security group and a dual-stack virtual network. Clones share their state.
///
/// Nodes are in the subnet `nodes` (10.0.0.0/16), and the subnet `services` (10.1.0.0/24) is empty.
#[derive(Clone)]
pub struct Azure(pub(super) inner::Azure);

impl Default for Azure {
    fn default() -> Self {
        Self::new()
    }
}

impl Azure {
    /// An Azure without machines, in which every write ends at once.
    pub fn new() -> Self {
        Self(inner::Azure::new(0))
    }

    /// The text of an `azure.json` that describes it.
    pub fn cloud_config(&self) -> String {
        format!("{:#}\n", self.0.cloud_config())
    }

    /// The real ARM client, connected to it without a network.
    pub fn client(&self) -> Arc<dyn ArmClient> {
        Arc::new(HttpArmClient::with_transport(Arc::new(self.0.clone()), Telemetry::default()))
    }

    /// Adds a VM, and returns the Node that it would register.
    pub fn add_vm(&self, vm: Vm) -> Node {
        registered(self.0.add_vm(vm.0))
    }

    /// Adds a scale set, and returns the Nodes that its instances would register.
    pub fn add_scale_set(&self, set: ScaleSet) -> Vec<Node> {
        let id = self.0.add_scale_set(set.model);
        (0..set.instances).map(|_| registered(self.0.add_instance(&id))).collect()
    }

    /// Puts a Node's machine in the state `Deleting`, where it stays.
    ///
    /// # Panics
    ///
    /// If the Node has no machine here.
    #[track_caller]
    pub fn begin_deleting(&self, node: &Node) {
        self.0.begin_deleting(&self.machine_of(node));
    }

    /// Removes a Node's machine. A VM's NIC stays, in its pools and without a VM.
    ///
    /// # Panics
    ///
    /// If the Node has no machine here.
    #[track_caller]
    pub fn finish_deleting(&self, node: &Node) {
        self.0.finish_deleting(&self.machine_of(node));
    }

    /// Plans a fault.
    pub fn inject(&self, fault: Fault) {
        self.0.inject(fault.0);
    }

    /// Ends all faults.
    pub fn clear_faults(&self) {
        self.0.clear_faults();
    }

    /// Every resource that has a document of its own.
    pub fn resources(&self) -> Vec<ResourceId> {
        self.0.ids()
    }

    /// A resource as a GET shows it, whatever faults are planned.
    pub fn get(&self, id: &ResourceId) -> Option<Document> {
        self.0.get(id).map(Document::from)
    }

    /// The resource of each request that has tried to change one, oldest first.
    pub fn writes(&self) -> Vec<ResourceId> {
        self.0.calls().into_iter().filter(inner::Call::is_write).filter_map(|call| call.id).collect()
    }

    /// The names of the Nodes that a TCP connection can reach, through the load balancer and the security group.
    pub fn reach(&self, from: IpAddr, to: SocketAddr) -> BTreeSet<String> {
        self.0.reach(to.ip(), Protocol::Tcp, to.port(), from)
    }

    #[track_caller]
    fn machine_of(&self, node: &Node) -> ResourceId {
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default();
        match ResourceId::from_provider_id(provider_id) {
            Ok(id) if self.0.get(&id).is_some() => id,
            _ => panic!("the simulator has no machine with the provider ID {provider_id:?}"),
        }
    }
}

fn registered(node: model::Node) -> Node {
    let address = |address: &IpAddr| NodeAddress { type_: "InternalIP".to_owned(), address: address.to_string() };
    let ready = NodeCondition { type_: "Ready".to_owned(), status: "True".to_owned(), ..NodeCondition::default() };
    Node {
        spec: Some(NodeSpec { provider_id: node.vm().map(|vm| format!("azure://{vm}")), ..NodeSpec::default() }),
        status: Some(NodeStatus {
            addresses: Some(node.addresses.iter().map(address).collect()),
            conditions: Some(vec![ready]),
            ..NodeStatus::default()
        }),
        metadata: ObjectMeta { name: Some(node.name), ..ObjectMeta::default() },
    }
}
