//! A fake cluster that goes on from the objects of an earlier one, or of a real one.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::FakeCluster;
use super::service::NODE_PORT_BASE;
use crate::intent::key_of;
use crate::model::Memory;

impl FakeCluster {
    /// Services without a UID are created in their order, after all the others.
    pub fn holding(services: Vec<Service>, memory: &Memory) -> Self {
        let cluster = Self::new(0);
        let mut objects = cluster.lock();
        objects.memory = Ok(memory.text());
        let node_ports = services.iter().filter_map(|service| service.spec.as_ref()).flat_map(|spec| {
            spec.ports.iter().flatten().filter_map(|port| port.node_port).chain(spec.health_check_node_port)
        });
        objects.node_ports_made = node_ports.fold(NODE_PORT_BASE, i32::max).min(u16::MAX.into()) - NODE_PORT_BASE;
        let times = services.iter().filter_map(|service| service.metadata.creation_timestamp.as_ref());
        let mut latest = times.map(|time| time.0).fold(objects.now().0, Timestamp::max);
        for mut service in services {
            let key = key_of(&service);
            latest = latest.checked_add(SignedDuration::from_secs(1)).unwrap_or(latest);
            let metadata = &mut service.metadata;
            metadata.namespace = Some(key.namespace().to_owned());
            // A seed would repeat the UID of a Service that an earlier cluster held.
            metadata.uid.get_or_insert_with(|| Uuid::new_v4().to_string());
            metadata.creation_timestamp.get_or_insert(Time(latest));
            objects.store(&key, service);
        }
        drop(objects);
        cluster
    }
}
