//! The fields of a Service's spec. A manifest lacks what the API server would fill in, and holds what it would refuse.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use serde::Deserialize;

use super::Port;
use super::finding::quoted;
use super::reader::Reader;
use crate::model::{Family, Labels, Protocol};

/// Stands for a node port that the API server will choose when the manifest is applied.
pub const UNALLOCATED: u16 = 0;
pub const PORTS: &str = "spec.ports";

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct SpecPort<'a> {
    pub port: Port,
    pub name: &'a str,
    pub app_protocol: Option<&'a str>,
    /// The node port, or [`UNALLOCATED`]. `None` if it will never have one.
    pub target: Option<u16>,
}

pub fn families(spec: &ServiceSpec) -> Vec<Family> {
    let named = spec.ip_families.iter().flatten();
    let mut families: Vec<Family> =
        named.filter_map(|name| Family::BOTH.into_iter().find(|family| family.as_str() == name)).collect();
    let dual_stack = match spec.ip_family_policy.as_deref() {
        Some("RequireDualStack") => true,
        Some("PreferDualStack") => families.is_empty(),
        _ => false,
    };
    let first = families.first().copied().unwrap_or(Family::V4);
    if dual_stack {
        families.extend(Family::BOTH);
    }
    [first].into_iter().chain(families.into_iter().find(|family| *family != first)).collect()
}

pub fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|number| *number != 0)
}

fn protocol(name: Option<&str>) -> Option<Protocol> {
    match name.unwrap_or_default() {
        "" | "TCP" => Some(Protocol::Tcp),
        "UDP" => Some(Protocol::Udp),
        "SCTP" => Some(Protocol::Sctp),
        _ => None,
    }
}

pub fn parse_ports<'a>(spec: &'a ServiceSpec, reader: &mut Reader<'_>) -> Vec<SpecPort<'a>> {
    let listed = spec.ports.as_deref().unwrap_or_default();
    if listed.is_empty() {
        reader.refuse(PORTS, "is empty or cannot be read; a LoadBalancer Service needs a port");
    }
    let allocates = spec.allocate_load_balancer_node_ports != Some(false);
    let mut seen = BTreeSet::new();
    let mut ports = Vec::new();
    for listed in listed {
        match parse_port(listed, allocates) {
            Ok(port) if seen.insert((port.port.protocol, port.port.port)) => ports.push(port),
            Ok(SpecPort { port, .. }) => {
                reader.refuse(PORTS, format!("lists {} port {} twice; remove one", port.protocol, port.port));
            }
            Err(why) => reader.refuse(PORTS, why),
        }
    }
    ports
}

fn parse_port(listed: &ServicePort, allocates: bool) -> Result<SpecPort<'_>, String> {
    let number = |number| port_number(number).ok_or_else(|| format!("{number} is not a port; use 1 to 65535"));
    let protocol = protocol(listed.protocol.as_deref()).ok_or_else(|| {
        format!("{} is not a protocol; use TCP, UDP or SCTP", quoted(listed.protocol.as_deref().unwrap_or_default()))
    })?;
    let node_port = listed.node_port.filter(|number| *number != 0).map(number).transpose()?;
    Ok(SpecPort {
        port: Port { protocol, port: number(listed.port)?, node_port },
        name: listed.name.as_deref().unwrap_or_default(),
        app_protocol: listed.app_protocol.as_deref(),
        target: node_port.or(allocates.then_some(UNALLOCATED)),
    })
}

#[derive(Deserialize)]
struct Applied {
    spec: AppliedSpec,
}

#[derive(Deserialize)]
struct AppliedSpec {
    ports: Vec<AppliedPort>,
}

#[derive(Deserialize)]
struct AppliedPort {
    port: u16,
    protocol: Option<String>,
}

/// Client-side `kubectl apply` merges ports by number alone, so it can drop one of a TCP and UDP pair.
pub fn warn_of_lost_twins(annotations: &Labels, ports: &[SpecPort<'_>], reader: &mut Reader<'_>) {
    let Some(Ok(Applied { spec })) = annotations.get(LAST_APPLIED).map(|text| serde_json::from_str(text)) else {
        return;
    };
    let applied: BTreeSet<(u16, Protocol)> =
        spec.ports.iter().filter_map(|port| Some((port.port, protocol(port.protocol.as_deref())?))).collect();
    let live: BTreeSet<(u16, Protocol)> = ports.iter().map(|port| (port.port.port, port.port.protocol)).collect();
    let kept: BTreeSet<u16> = applied.intersection(&live).map(|(number, _)| *number).collect();
    for (number, protocol) in applied.difference(&live).filter(|(number, _)| kept.contains(number)) {
        let message = format!(
            "lacks {protocol} port {number}, which was last applied: kubectl merges ports by number alone. \
             Apply the manifest again with `kubectl apply --server-side`"
        );
        reader.warn("PortLostByApply", PORTS, message);
    }
}
