//! The control loop, run to rest on a cluster in memory.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServiceStatus};

use super::{Cluster, Error, Settings};
use crate::azure::ArmClient;
use crate::cluster::Severity;
use crate::commands::Snapshot;
use crate::controller::Controller;
use crate::intent::key_of;
use crate::model::Condition;
use crate::simulator::FakeCluster;

/// Long enough for every failure that a user hears of to be told.
const PATIENCE: Duration = Duration::from_secs(30);

/// How a Service stands once the controller is at rest.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Its addresses and conditions. Empty once a deleted Service is gone.
    pub status: ServiceStatus,
    /// The Warning Events that it got on the way, oldest first.
    pub warnings: Vec<Warning>,
    /// The controller's finalizer, while the Service bears it.
    pub finalizer: Option<String>,
}

/// A Warning Event on a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// One word, such as `SyncLoadBalancerFailed`.
    pub reason: String,
    /// For people. Its wording may change.
    pub message: String,
}

impl Outcome {
    /// The addresses in the status.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let ingress = self.status.load_balancer.iter().filter_map(|it| it.ingress.as_ref()).flatten();
        ingress.filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect()
    }

    /// Whether the condition `LoadBalancerReady` is true.
    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().flatten().any(|it| it.type_ == Condition::TYPE && it.status == "True")
    }
}

/// Runs the service controller until it is at rest, and returns each Service's outcome under `namespace/name`.
///
/// `cluster` is updated as the API server would be, so a test can edit it and call again. Each call is a fresh start of
/// the controller. A Service with a `deletionTimestamp` is released, and leaves `cluster` with its last finalizer.
///
/// What fails is tried again, with 30 seconds of waiting in all. Under `#[tokio::test(start_paused = true)]` that takes
/// no time.
///
/// This is for tests. It takes no Lease, so never give it a client for an Azure that a controller serves.
pub async fn reconcile(
    settings: &Settings,
    arm: Arc<dyn ArmClient>,
    cluster: &mut Cluster,
) -> Result<BTreeMap<String, Outcome>, Error> {
    let Snapshot { memory, services, nodes, slices, namespaces, .. } = cluster.snapshot()?;
    let keys: Vec<_> = services.iter().map(key_of).collect();
    let fake = FakeCluster::holding(services, &memory);
    nodes.into_iter().for_each(|node| fake.apply_node(node));
    slices.into_iter().for_each(|slice| fake.apply_slice(slice));
    namespaces.into_iter().for_each(|namespace| fake.apply_namespace(namespace));

    Controller::new(settings.inner.clone(), arm, Arc::new(fake.clone())).run_to_rest(PATIENCE).await;

    cluster.memory = fake.memory();
    cluster.services = keys.iter().filter_map(|key| fake.get(key)).collect();
    let mut outcomes: BTreeMap<String, Outcome> =
        keys.iter().map(|key| (key.to_string(), Outcome::default())).collect();
    for service @ Service { metadata, status, .. } in &cluster.services {
        let outcome = outcomes.entry(key_of(service).to_string()).or_default();
        outcome.status = status.clone().unwrap_or_default();
        let finalizer = settings.inner.owner.finalizer();
        outcome.finalizer = metadata.finalizers.iter().flatten().find(|it| **it == finalizer).cloned();
    }
    for event in fake.events().into_iter().filter(|event| event.severity == Severity::Warning) {
        let warning = Warning { reason: event.reason.to_owned(), message: event.message };
        outcomes.entry(event.key.to_string()).or_default().warnings.push(warning);
    }
    Ok(outcomes)
}
