//! Nodes, EndpointSlices and Namespaces, reduced to the fields that azlb depends on.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Family, Labels, NodeDetail, ResourceId, ServiceKey};

pub const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// A heartbeat changes only its version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub provider: Provider,
    pub labels: Labels,
    /// The `InternalIP` addresses, in order.
    pub addresses: Vec<IpAddr>,
    pub ready: bool,
    /// It is unschedulable, or an autoscaler or Azure has said that it is about to go.
    pub cordoned: bool,
    /// It has a deletion timestamp, or the taint `ToBeDeletedByClusterAutoscaler`.
    pub leaving: bool,
    pub version: String,
    pub detail: Box<NodeDetail>,
}

/// What a Node's `providerID` says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Provider {
    #[default]
    Unset,
    /// A VM or a scale set instance.
    Azure(ResourceId),
    Other,
}

impl Provider {
    pub fn parse(provider_id: &str) -> Self {
        match ResourceId::from_provider_id(provider_id) {
            Ok(id) => Self::Azure(id),
            Err(_) if provider_id.is_empty() => Self::Unset,
            Err(_) => Self::Other,
        }
    }
}

impl Node {
    pub const MANAGED_LABEL: &str = "kubernetes.azure.com/managed";
    pub const PROVIDED_IPS: &str = "alpha.kubernetes.io/provided-node-ip";

    pub fn has_taint(&self, key: &str) -> bool {
        self.detail.taints.iter().any(|taint| taint.key == key)
    }

    /// False if its label says that it runs outside Azure.
    pub fn is_managed(&self) -> bool {
        self.label(Self::MANAGED_LABEL).is_none_or(|value| !value.eq_ignore_ascii_case("false"))
    }

    pub fn needs_ranges(&self) -> bool {
        self.detail.pod_ranges.is_empty() && self.detail.bad_range.is_none()
    }

    /// Whether it is the same Node, and differs at most in what no Service depends on.
    pub fn serves_like(&self, other: &Self) -> bool {
        let bare = |node: &Self| Self { version: String::new(), detail: Box::default(), ..node.clone() };
        self.detail.uid == other.detail.uid && bare(self) == bare(other)
    }

    pub fn vm(&self) -> Option<&ResourceId> {
        match &self.provider {
            Provider::Azure(id) => Some(id),
            Provider::Unset | Provider::Other => None,
        }
    }

    pub fn address(&self, family: Family) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|address| Family::of(*address) == family)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn is_control_plane(&self) -> bool {
        self.labels.contains_key("node-role.kubernetes.io/control-plane")
            || self.labels.contains_key("node-role.kubernetes.io/master")
            || self.label("kubernetes.io/role") == Some("master")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndpointSlice {
    /// Unique within the Service's namespace.
    pub name: String,
    pub service: ServiceKey,
    /// The nodes that hold an endpoint, and whether any endpoint there is ready.
    pub nodes: BTreeMap<String, bool>,
    pub ready_endpoints: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
}
