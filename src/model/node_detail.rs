//! What only the node, range and route controllers need of a Node.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Node;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeDetail {
    pub uid: String,
    /// In seconds since 1970.
    pub created: i64,
    /// It has a deletion timestamp.
    pub is_deleted: bool,
    pub taints: Vec<Taint>,
    pub pod_ranges: Vec<IpNet>,
    /// An entry of `spec.podCIDRs` that is no range.
    pub bad_range: Option<String>,
    /// The `ExternalIP` addresses, in order.
    pub external: Vec<IpAddr>,
    /// The type and value of each other address, such as `Hostname`.
    pub names: Vec<(String, String)>,
    /// What the kubelet's `--node-ip` asks for.
    pub provided_ips: Option<String>,
    /// The opposite of the condition `NetworkUnavailable`, if the Node has it.
    pub has_network: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<String>,
}

impl Taint {
    pub const UNINITIALISED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
    pub const SHUT_DOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
    /// Kubernetes force-deletes the Node's pods, and detaches their disks.
    pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

    pub fn new(key: &str, effect: &str) -> Self {
        Self { key: key.to_owned(), effect: effect.to_owned(), ..Self::default() }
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
}
