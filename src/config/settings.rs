//! What the planner needs to know of the flags and the cloud config. Every default is already applied.

use super::{Controllers, Policy};
use crate::model::{Kind, Owner, ResourceGroup, ResourceId, Selector, Tags};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub owner: Owner,
    pub controllers: Controllers,
    pub location: String,
    /// The name of the extended location, if both of its keys are set.
    pub edge_zone: Option<String>,
    /// `resourceGroup` in `subscriptionId`: where machines live.
    pub machine_group: ResourceGroup,
    /// `resourceGroup` in the network subscription: where public IPs live by default.
    pub public_ip_group: ResourceGroup,
    pub balancer_group: ResourceGroup,
    pub private_link_group: ResourceGroup,
    pub security_group: ResourceId,
    pub virtual_network: ResourceId,
    /// Public Services need none.
    pub subnet: Option<String>,
    /// Never empty. With a single load balancer, one entry named by `loadBalancerName` or the cluster.
    pub balancers: Vec<BalancerConfig>,
    /// Whether `balancers` came from `multipleStandardLoadBalancerConfigurations`.
    pub several_balancers: bool,
    /// Always `Addresses` with a class.
    pub pool_kind: PoolKind,
    pub preconfigured: Preconfigured,
    pub exclude_control_plane: bool,
    /// Always true with a class.
    pub disable_outbound_snat: bool,
    pub shared_probe: Option<SharedProbe>,
    /// `tags`, overridden by `tagsMap`.
    pub tags: Tags,
    /// If not empty, tags that are neither wanted nor start with one of these are removed.
    pub system_tags: Vec<String>,
    pub edit_ip_tags: bool,
    pub use_migration_api: bool,
    /// `putVMSSVMBatchSize`, if positive.
    pub instance_batch: Option<usize>,
    pub node_filter: Selector,
    pub default_reclaim_policy: ReclaimPolicy,
    pub drain_cordoned_nodes: bool,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BalancerConfig {
    pub name: String,
    pub primary_vm_set: Option<String>,
    pub allow_placement: bool,
    pub service_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub node_selector: Option<Selector>,
}

impl BalancerConfig {
    /// A load balancer that takes every Service and node.
    pub fn open(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            primary_vm_set: None,
            allow_placement: true,
            service_selector: None,
            namespace_selector: None,
            node_selector: None,
        }
    }
}

/// What a backend pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// `nodeIPConfiguration`
    Nics,
    /// `nodeIP`
    Addresses,
}

/// The load balancers whose pool members the operator manages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preconfigured {
    pub internal: bool,
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedProbe {
    pub port: u16,
    pub path: String,
}

/// What happens to a public IP when its Service is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReclaimPolicy {
    #[default]
    Delete,
    Retain,
}

impl Settings {
    /// The defaults, with everything in one resource group. For the demo, `check` and tests.
    pub fn with_defaults(owner: Owner, group: &ResourceGroup) -> Self {
        let classed = owner.class().is_some();
        Self {
            controllers: Controllers::default(),
            location: "eastus".to_owned(),
            edge_zone: None,
            machine_group: group.clone(),
            public_ip_group: group.clone(),
            balancer_group: group.clone(),
            private_link_group: group.clone(),
            security_group: group.resource(Kind::SecurityGroup, "nsg"),
            virtual_network: group.resource(Kind::VirtualNetwork, "vnet"),
            subnet: Some("nodes".to_owned()),
            balancers: vec![BalancerConfig::open(owner.cluster())],
            several_balancers: false,
            pool_kind: if classed { PoolKind::Addresses } else { PoolKind::Nics },
            preconfigured: Preconfigured::default(),
            exclude_control_plane: true,
            disable_outbound_snat: classed,
            shared_probe: None,
            tags: Tags::default(),
            system_tags: Vec::new(),
            edit_ip_tags: false,
            use_migration_api: false,
            instance_batch: None,
            node_filter: Selector::default(),
            default_reclaim_policy: ReclaimPolicy::Delete,
            drain_cordoned_nodes: false,
            policy: Policy::default(),
            owner,
        }
    }

    /// The subnet of this name in the cluster's virtual network, or the default one if there is any.
    pub fn subnet_id(&self, name: Option<&str>) -> Option<ResourceId> {
        Some(self.virtual_network.child("subnets", name.or(self.subnet.as_deref())?))
    }
}
