//! What only the node, range and route controllers need of a Node.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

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
