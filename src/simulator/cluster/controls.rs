//! What tests do to the fake cluster, as its users and as its bad days. A mistake in a test's own setup panics.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::FakeCluster;
use crate::cluster::{Change, Delta, ServiceEvent, ServicePatch};
use crate::model::{Memory, Namespace, Node, ServiceKey};
use crate::simulator::json::merge;

impl FakeCluster {
    pub fn services(&self) -> Vec<ServiceKey> {
        self.lock().services.keys().cloned().collect()
    }

    pub fn update(&self, key: &ServiceKey, change: impl FnOnce(&mut Service)) {
        let mut service = self.get(key).unwrap_or_else(|| panic!("{key} does not exist"));
        change(&mut service);
        self.lock().store(key, service);
    }

    /// Applies a JSON merge patch, as `kubectl patch --type=merge` does.
    pub fn merge(&self, key: &ServiceKey, patch: Value) {
        self.update(key, |service| {
            let mut merged = json!(service);
            merge(&mut merged, patch);
            *service = serde_json::from_value(merged).expect("the patch describes a Service");
        });
    }

    /// Asks for deletion. The Service stays while it has a finalizer.
    pub fn delete(&self, key: &ServiceKey) {
        let now = self.lock().now();
        self.update(key, |service| _ = service.metadata.deletion_timestamp.get_or_insert(now));
    }

    /// Removes a Service at once, whatever its finalizers.
    pub fn force_delete(&self, key: &ServiceKey) {
        let mut objects = self.lock();
        if let Some(service) = objects.services.remove(key) {
            objects.watches.send(&Change::Services(Delta::Deleted(Box::new(service))));
        }
    }

    /// Replaces a Service as a restore from a backup does: with a new UID and node ports, and without status.
    pub fn restore(&self, key: &ServiceKey) {
        let Service { mut metadata, mut spec, .. } = self.get(key).unwrap_or_else(|| panic!("{key} does not exist"));
        self.force_delete(key);
        (metadata.uid, metadata.finalizers, metadata.deletion_timestamp) = (None, None, None);
        if let Some(spec) = &mut spec {
            spec.health_check_node_port = None;
            spec.ports.iter_mut().flatten().for_each(|port| port.node_port = None);
        }
        self.create(Service { metadata, spec, status: None });
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.lock().nodes.values().cloned().collect()
    }

    pub fn update_node(&self, name: &str, change: impl FnOnce(&mut Node)) {
        let mut node = self.lock().nodes.get(name).unwrap_or_else(|| panic!("node {name} does not exist")).clone();
        change(&mut node);
        self.apply_node(node);
    }

    pub fn delete_node(&self, name: &str) {
        let mut objects = self.lock();
        if let Some(node) = objects.nodes.remove(name) {
            objects.watches.send(&Change::Nodes(Delta::Deleted(node)));
        }
    }

    pub fn apply_namespace(&self, namespace: Namespace) {
        let mut objects = self.lock();
        objects.namespaces.insert(namespace.name.clone(), namespace.clone());
        objects.watches.send(&Change::Namespaces(Delta::Applied(namespace)));
    }

    /// The stored memory.
    pub fn memory(&self) -> Memory {
        Memory::read(self.lock().memory.as_ref().expect("the memory is not forbidden")).expect("it was written whole")
    }

    /// Takes the right to the ConfigMap away.
    pub fn forbid_memory(&self) {
        self.lock().memory = Err("configmaps is forbidden".to_owned());
    }

    /// Every Event as it was recorded, without aggregation.
    pub fn events(&self) -> Vec<ServiceEvent> {
        self.lock().events.clone()
    }

    /// Every patch that was sent, failed ones included.
    pub fn patches(&self) -> Vec<ServicePatch> {
        self.lock().patches.clone()
    }

    /// How long the reply to a patch takes.
    pub fn set_patch_time(&self, time: Duration) {
        self.lock().patch_time = time;
    }

    /// Refuses the next patches.
    pub fn fail_patches(&self, count: usize) {
        self.lock().failing_patches = count;
    }

    /// Applies the next patches, but reports them as failed.
    pub fn lose_patch_replies(&self, count: usize) {
        self.lock().unanswered_patches = count;
    }

    /// Makes later changes reach watchers late.
    pub fn delay_watches(&self, delay: Duration) {
        self.lock().watches.delay = delay;
    }

    /// Watchers miss every change from now on, and new ones get no list.
    pub fn disconnect(&self) {
        self.lock().watches.disconnected = true;
    }

    /// Watchers list afresh.
    pub fn reconnect(&self) {
        let mut objects = self.lock();
        objects.watches.disconnected = false;
        for list in objects.lists() {
            objects.watches.send(&list);
        }
    }
}
