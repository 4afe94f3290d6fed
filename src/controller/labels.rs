//! Operators label nodes all day. A change that nothing selects on needs no read.

use crate::config::Settings;
use crate::inventory::ClusterState;
use crate::model::{EXCLUDE_LABEL, Node};

/// Those that say whether a node is managed, and in which resource group it is.
const AZURE_LABELS: &str = "kubernetes.azure.com/";

/// Whether a label of Kubernetes' own differs, which may be work for whoever looks after Nodes.
pub fn changes_standard_label(old: &Node, new: &Node) -> bool {
    let mut keys = old.labels.keys().chain(new.labels.keys());
    keys.any(|key| key.contains("kubernetes.io/") && old.label(key) != new.label(key))
}

/// Whether a Node's two versions differ at most in labels that decide nothing about load balancing.
pub fn is_mere_relabelling(settings: &Settings, cluster: &ClusterState, old: &Node, new: &Node) -> bool {
    let balancers = settings.balancers.iter().filter_map(|config| config.node_selector.as_ref());
    let services = cluster.services.values().filter_map(|service| service.intent()?.node_selector.as_ref());
    let mut selectors = balancers.chain(services).chain([&settings.node_filter]);
    let keys = old.labels.keys().chain(new.labels.keys());
    let mut known = keys.filter(|key| *key == EXCLUDE_LABEL || key.starts_with(AZURE_LABELS));
    Node { labels: new.labels.clone(), ..old.clone() }.serves_like(new)
        && old.is_control_plane() == new.is_control_plane()
        && known.all(|key| old.label(key) == new.label(key))
        && selectors.all(|selector| selector.matches(&old.labels) == selector.matches(&new.labels))
}
