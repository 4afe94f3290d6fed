//! A write to a Node.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Labels, Node, Provider, Taint};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEdit {
    pub name: String,
    /// The edit fails on another Node of the same name.
    pub uid: String,
    pub version: String,
    pub action: NodeAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeAction {
    /// `taints` are those that stay.
    Initialise {
        provider_id: Option<String>,
        labels: Labels,
        taints: Vec<Taint>,
    },
    Label(Labels),
    SetAddresses {
        internal: Vec<IpAddr>,
        external: Vec<IpAddr>,
        names: Vec<(String, String)>,
    },
    /// Holds all the taints that the Node is to have, as does `Resume`.
    ShutDown(Vec<Taint>),
    Resume(Vec<Taint>),
    Delete,
    SetRanges(Vec<IpNet>),
    SetNetwork {
        available: bool,
    },
}

impl NodeEdit {
    pub fn new(node: &Node, action: NodeAction) -> Self {
        Self { name: node.name.clone(), uid: node.detail.uid.clone(), version: node.version.clone(), action }
    }

    /// The version that the Node must still have. A whole list is replaced, or a Node given up, only as it was seen.
    pub fn required_version(&self) -> Option<&str> {
        match self.action {
            NodeAction::Label(_) | NodeAction::SetRanges(_) | NodeAction::SetNetwork { .. } => None,
            _ => Some(&self.version),
        }
    }
}

impl NodeAction {
    /// One word from a fixed set, for metrics and programs.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Initialise { .. } => "initialise",
            Self::Label(_) => "label",
            Self::SetAddresses { .. } => "addresses",
            Self::ShutDown(_) => "shutdown",
            Self::Resume(_) => "resume",
            Self::Delete => "delete",
            Self::SetRanges(_) => "ranges",
            Self::SetNetwork { available: true } => "available",
            Self::SetNetwork { available: false } => "unavailable",
        }
    }

    /// The Node as this leaves it, if it leaves one.
    pub fn applied_to(self, mut node: Node) -> Option<Node> {
        match self {
            Self::Initialise { provider_id, labels, taints } => {
                node.provider = provider_id.map_or(node.provider, |id| Provider::parse(&id));
                node.labels.extend(labels);
                node.detail.taints = taints;
            }
            Self::Label(labels) => node.labels.extend(labels),
            Self::SetAddresses { internal, external, names } => {
                (node.addresses, node.detail.external, node.detail.names) = (internal, external, names);
            }
            Self::ShutDown(taints) | Self::Resume(taints) => node.detail.taints = taints,
            Self::Delete => return None,
            Self::SetRanges(ranges) => node.detail.pod_ranges = ranges,
            Self::SetNetwork { available } => node.detail.has_network = Some(available),
        }
        Some(node)
    }
}

/// What follows the Node's name in a sentence.
impl fmt::Display for NodeAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
            items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
        }
        match self {
            Self::Initialise { .. } => f.write_str("is initialised from its machine"),
            Self::Label(labels) => write!(f, "is labelled {}", listed(labels.iter().map(|(k, v)| format!("{k}={v}")))),
            Self::SetAddresses { internal, external, .. } => {
                write!(f, "publishes {}", listed(internal.iter().chain(external)))
            }
            Self::ShutDown(_) => f.write_str("is put out of service, because its machine is stopped"),
            Self::Resume(_) => f.write_str("is put back in service, because its machine runs"),
            Self::Delete => f.write_str("is deleted, because its machine is gone"),
            Self::SetRanges(ranges) => write!(f, "gets {} for its pods", listed(ranges)),
            Self::SetNetwork { available: true } => f.write_str("is marked as having its network"),
            Self::SetNetwork { available: false } => f.write_str("takes no new pods until it has its route"),
        }
    }
}
