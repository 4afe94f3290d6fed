//! What a move keeps on the Service itself, and the patches that take the Service from step to step.
//!
//! The journal never says which step is next. That follows from the Service's type, class and finalizers, so a move
//! that was killed, or turned round, goes on from whatever is there.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const ANNOTATION: &str = "azlb/move";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
pub const SUBNET: &str = "service.beta.kubernetes.io/azure-load-balancer-internal-subnet";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// One for each family.
    pub addresses: Vec<IpAddr>,
    /// The IDs of their public IPs.
    pub public_ips: Vec<String>,
    /// The annotations that keep the addresses, and what defaults gave the Service.
    pub pins: BTreeMap<String, String>,
    /// That of private addresses.
    pub subnet: Option<String>,
    pub stash: Option<Stash>,
}

/// What Kubernetes lets no Service of type `NodePort` have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stash {
    pub since: Time,
    source_ranges: Option<Vec<String>>,
    source_ranges_annotation: Option<String>,
    health_check_node_port: Option<i32>,
    allocates_node_ports: Option<bool>,
    /// The numbers of the ports that had no node port, and get one meanwhile.
    without_node_port: Vec<i32>,
}

impl Journal {
    pub fn of(service: &Service) -> Result<Option<Self>, String> {
        let text = service.annotations().get(ANNOTATION);
        text.map(|text| serde_json::from_str(text)).transpose().map_err(|error| {
            format!(
                "its annotation {ANNOTATION} is unreadable: {error}. Finish the move with the release that began it"
            )
        })
    }

    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Naming the subnet would make the old owner replace the frontend, so that waits for the new one.
    pub fn pin(&self, service: &Service) -> Value {
        let mut annotations = json!(self.pins.iter().filter(|(key, _)| *key != SUBNET).collect::<BTreeMap<_, _>>());
        annotations[ANNOTATION] = self.text().into();
        patch(service, annotations, json!({}))
    }

    pub fn is_pinned(&self, service: &Service) -> bool {
        let has = |(key, value): (&String, &String)| key == SUBNET || service.annotations().get(key) == Some(value);
        service.annotations().contains_key(ANNOTATION) && self.pins.iter().all(has)
    }

    pub fn leave(&self, service: &Service) -> Value {
        let spec = service.spec.clone().unwrap_or_default();
        let bare = spec.ports.iter().flatten().filter(|port| port.node_port.is_none());
        let stash = Stash {
            since: self.stash.as_ref().map_or_else(|| Time(Timestamp::now()), |earlier| earlier.since.clone()),
            without_node_port: bare.map(|port| port.port).collect(),
            source_ranges: spec.load_balancer_source_ranges,
            source_ranges_annotation: service.annotations().get(SOURCE_RANGES).cloned(),
            health_check_node_port: spec.health_check_node_port,
            allocates_node_ports: spec.allocate_load_balancer_node_ports,
        };
        let journal = Self { stash: Some(stash), ..self.clone() };
        let spec = json!({
            "type": "NodePort",
            "loadBalancerClass": null,
            "loadBalancerSourceRanges": null,
            "healthCheckNodePort": null,
            "allocateLoadBalancerNodePorts": null,
        });
        patch(service, json!({ ANNOTATION: journal.text(), SOURCE_RANGES: null }), spec)
    }

    /// The restrictions come back in the same patch as the type, so the Service is never open to more.
    pub fn enter(&self, service: &Service, stash: &Stash, class: Option<&str>) -> Value {
        let mut annotations = json!(self.pins);
        annotations[SOURCE_RANGES] = json!(stash.source_ranges_annotation);
        let ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
        let restored = |port: &ServicePort| ServicePort {
            node_port: port.node_port.filter(|_| !stash.without_node_port.contains(&port.port)),
            ..port.clone()
        };
        let spec = json!({
            "type": "LoadBalancer",
            "loadBalancerClass": class,
            "loadBalancerSourceRanges": stash.source_ranges,
            "healthCheckNodePort": stash.health_check_node_port,
            "allocateLoadBalancerNodePorts": stash.allocates_node_ports,
            "ports": ports.map(restored).collect::<Vec<_>>(),
        });
        patch(service, annotations, spec)
    }

    pub fn close(service: &Service) -> Value {
        patch(service, json!({ ANNOTATION: null }), json!({}))
    }
}

/// It fails if the Service has changed since it was read.
fn patch(service: &Service, annotations: Value, spec: Value) -> Value {
    json!({ "metadata": { "resourceVersion": service.resource_version(), "annotations": annotations }, "spec": spec })
}
