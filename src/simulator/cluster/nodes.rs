//! What the API server does with a write to a Node.

use async_trait::async_trait;

use super::{FakeCluster, Objects};
use crate::cluster::{Change, ClusterError, Delta, NodeEvent, Nodes};
use crate::model::{Node, NodeAction, NodeEdit, Provider};

impl Objects {
    /// A Node that brings no UID keeps that of the one it replaces, or else is new.
    pub(super) fn store_node(&mut self, mut node: Node) {
        self.node_log.versions += 1;
        node.version = self.node_log.versions.to_string();
        if node.detail.uid.is_empty() {
            (node.detail.uid, node.detail.created) = match self.nodes.get(&node.name) {
                Some(old) => (old.detail.uid.clone(), old.detail.created),
                None => (format!("node-{}", node.version), self.now().0.as_second()),
            };
        }
        self.nodes.insert(node.name.clone(), node.clone());
        self.watches.send(&Change::Nodes(Delta::Applied(node)));
    }

    fn edit_node(&mut self, edit: &NodeEdit) -> Result<Node, ClusterError> {
        if let Some(left) = self.failing_patches.checked_sub(1) {
            self.failing_patches = left;
            return Err(ClusterError::Failed("the API server is unavailable".to_owned()));
        }
        let is_current =
            |node: &&Node| node.detail.uid == edit.uid && edit.required_version().is_none_or(|it| it == node.version);
        let old = self.nodes.get(&edit.name).filter(is_current).ok_or(ClusterError::Outdated)?.clone();
        let changes_what_is_set = match &edit.action {
            NodeAction::SetRanges(ranges) => !old.needs_ranges() && old.detail.pod_ranges != *ranges,
            NodeAction::Initialise { provider_id, .. } => provider_id.is_some() && old.provider != Provider::Unset,
            _ => false,
        };
        if changes_what_is_set {
            return Err(ClusterError::Failed("node updates may not change podCIDR or providerID".to_owned()));
        }
        match edit.action.clone().applied_to(old.clone()) {
            Some(new) if new == old => {}
            Some(new) => self.store_node(new),
            None => {
                self.nodes.remove(&edit.name);
                self.watches.send(&Change::Nodes(Delta::Deleted(old.clone())));
            }
        }
        Ok(old)
    }
}

#[async_trait]
impl Nodes for FakeCluster {
    async fn edit_node(&self, edit: &NodeEdit) -> Result<(), ClusterError> {
        let mut objects = self.lock();
        let result = objects.edit_node(edit);
        objects.node_log.edits.push((edit.clone(), result.clone().ok()));
        if let Some(left) = objects.unanswered_patches.checked_sub(1) {
            objects.unanswered_patches = left;
            return Err(ClusterError::Failed("the connection was reset".to_owned()));
        }
        result.map(drop)
    }

    fn record_for_node(&self, event: NodeEvent) {
        self.lock().node_log.events.push(event);
    }

    fn date(&self) -> i64 {
        self.lock().now().0.as_second()
    }
}

impl FakeCluster {
    pub fn node(&self, name: &str) -> Option<Node> {
        self.lock().nodes.get(name).cloned()
    }

    /// Each edit that was sent, with the Node as it was if the edit took effect.
    pub fn node_edits(&self) -> Vec<(NodeEdit, Option<Node>)> {
        self.lock().node_log.edits.clone()
    }

    pub fn node_events(&self) -> Vec<NodeEvent> {
        self.lock().node_log.events.clone()
    }
}
