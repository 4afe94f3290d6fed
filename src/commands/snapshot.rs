//! The cluster at one moment.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::jiff::Timestamp;
use kube::Client;

use super::outcome::Failure;
use super::output;
use crate::cluster::{Change, Delta, Extras, KubeCluster, LeaseName};
use crate::config::Settings;
use crate::controller::{Observer, extras};
use crate::model::{EndpointSlice, Memory, Namespace, Node, ServiceKey};

/// The default is a cluster with nothing in it.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub memory: Memory,
    pub services: Vec<Service>,
    pub nodes: Vec<Node>,
    pub slices: Vec<EndpointSlice>,
    pub namespaces: Vec<Namespace>,
    /// When it was taken, in seconds since 1970.
    pub date: i64,
}

impl Snapshot {
    pub fn of(lists: Vec<Change>) -> Self {
        let mut snapshot = Self { date: Timestamp::now().as_second(), ..Self::default() };
        for list in lists {
            match list {
                Change::Memory(Ok(memory)) => snapshot.memory = memory,
                Change::Services(Delta::Listed(all)) => snapshot.services = all.into_iter().map(|it| *it).collect(),
                Change::Nodes(Delta::Listed(all)) => snapshot.nodes = all,
                Change::EndpointSlices(Delta::Listed(all)) => snapshot.slices = all,
                Change::Namespaces(Delta::Listed(all)) => snapshot.namespaces = all,
                _ => {}
            }
        }
        snapshot
    }

    /// With the memory beside `lease`, if one is given.
    pub async fn read(client: &Client, extras: Extras, lease: Option<&LeaseName>) -> Result<Self, Failure> {
        let status = output::Status::show("Reading the cluster…");
        let cluster = lease.into_iter().fold(KubeCluster::new(client.clone(), None), KubeCluster::remembering);
        let lists = cluster.list(extras).await.map_err(|error| format!("cannot read the cluster: {error}"))?;
        drop(status);
        if lists.iter().any(|list| matches!(list, Change::Memory(Err(_)))) {
            output::note("warning: azlb's ConfigMap cannot be read, so what it keeps for deleted Services is left out");
        }
        Ok(Self::of(lists))
    }

    /// For each Service that has a slice.
    pub fn ready_endpoints(&self) -> BTreeMap<&ServiceKey, usize> {
        let mut counts = BTreeMap::new();
        self.slices.iter().for_each(|slice| *counts.entry(&slice.service).or_default() += slice.ready_endpoints);
        counts
    }

    /// A Service with neither a selector nor a slice may be served by something that Kubernetes does not know.
    pub fn lacks_pods(service: &Service, ready_endpoints: Option<usize>) -> bool {
        let selector = service.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        ready_endpoints.map_or(selector.is_some_and(|it| !it.is_empty()), |count| count == 0)
    }

    pub fn observer_with_endpoints<'s>(&self, settings: &'s Settings) -> Observer<'s> {
        let mut observer = self.observer(settings);
        observer.take(Change::EndpointSlices(Delta::Listed(self.slices.clone())));
        observer
    }

    #[cfg(feature = "demo")]
    pub async fn of_simulated(cluster: &crate::simulator::FakeCluster) -> Self {
        use futures::StreamExt;

        use crate::cluster::Cluster;

        const KINDS: usize = 5;
        Self::of(cluster.watch(Extras { endpoint_slices: true, namespaces: true }).take(KINDS).collect().await)
    }

    /// What a controller would know just after its start. It writes nothing to the cluster.
    pub fn observer<'s>(&self, settings: &'s Settings) -> Observer<'s> {
        let mut observer = Observer::new(settings);
        observer.is_rehearsal = true;
        observer.take(Change::Memory(Ok(self.memory.clone())));
        observer.take(Change::Services(Delta::Listed(self.services.iter().cloned().map(Box::new).collect())));
        observer.take(Change::Nodes(Delta::Listed(self.nodes.clone())));
        observer.take(Change::Namespaces(Delta::Listed(self.namespaces.clone())));
        if extras(settings).endpoint_slices {
            observer.take(Change::EndpointSlices(Delta::Listed(self.slices.clone())));
        }
        observer
    }
}
