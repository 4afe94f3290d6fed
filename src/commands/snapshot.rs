//! The cluster at one moment.

use k8s_openapi::api::core::v1::Service;

use crate::cluster::{Change, Delta};
use crate::config::Settings;
use crate::controller::{Observer, extras};
use crate::model::{EndpointSlice, Memory, Namespace, Node};

/// The default is a cluster with nothing in it.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub memory: Memory,
    pub services: Vec<Service>,
    pub nodes: Vec<Node>,
    pub slices: Vec<EndpointSlice>,
    pub namespaces: Vec<Namespace>,
}

impl Snapshot {
    pub fn of(lists: Vec<Change>) -> Self {
        let mut snapshot = Self::default();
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

    #[cfg(feature = "demo")]
    pub async fn of_simulated(cluster: &crate::simulator::FakeCluster) -> Self {
        use futures::StreamExt;

        use crate::cluster::{Cluster, Extras};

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
