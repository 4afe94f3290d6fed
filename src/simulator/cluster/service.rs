//! What the API server does to a Service: defaults, allocations and patches.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{LoadBalancerIngress, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition as StatusCondition, Time};

use crate::cluster::{ClusterError, ConditionEdit, FinalizerEdit, RecordEdit, ServicePatch};
use crate::model::Condition;

pub const NODE_PORT_BASE: i32 = 30_000;

/// A `LoadBalancer` Service for TCP port 80, with a JSON merge patch applied. `name` may be `namespace/name`.
pub fn service(name: &str, patch: serde_json::Value) -> Service {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let mut service = serde_json::json!({
        "metadata": { "namespace": namespace, "name": name },
        "spec": { "type": "LoadBalancer", "ports": [{ "port": 80 }] },
    });
    crate::simulator::json::merge(&mut service, patch);
    serde_json::from_value(service).expect("the patch describes a Service")
}

pub fn ingress(service: &Service) -> Vec<IpAddr> {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    ingress.into_iter().flatten().filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect()
}

pub fn condition(service: &Service) -> Option<Condition> {
    let found = service.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == Condition::TYPE)?;
    Some(Condition { ready: found.status == "True", reason: found.reason.clone(), message: found.message.clone() })
}

fn is_balanced(service: &Service) -> bool {
    service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
}

/// Fills in defaults, allocates node ports, and drops what the Service's type does not have.
pub fn complete(service: &mut Service, old: Option<&Service>, node_ports_made: &mut i32) {
    let balanced = is_balanced(service);
    service.metadata.finalizers.take_if(|finalizers| finalizers.is_empty());
    let status = service.status.get_or_insert_default();
    status.conditions.take_if(|conditions| conditions.is_empty());
    status.load_balancer.get_or_insert_default().ingress.take_if(|ingress| ingress.is_empty() || !balanced);

    let spec = service.spec.get_or_insert_default();
    let exposed = balanced || spec.type_.get_or_insert_with(|| "ClusterIP".to_owned()) == "NodePort";
    spec.session_affinity.get_or_insert_with(|| "None".to_owned());
    complete_families(spec);
    let default_policy = || "Cluster".to_owned();
    spec.external_traffic_policy = exposed.then(|| spec.external_traffic_policy.take().unwrap_or_else(default_policy));
    spec.allocate_load_balancer_node_ports = balanced.then(|| spec.allocate_load_balancer_node_ports.unwrap_or(true));
    spec.load_balancer_class.take_if(|_| !balanced);

    let mut allocate = || {
        *node_ports_made += 1;
        NODE_PORT_BASE + *node_ports_made
    };
    let local = balanced && spec.external_traffic_policy.as_deref() == Some("Local");
    spec.health_check_node_port = local.then(|| spec.health_check_node_port.unwrap_or_else(&mut allocate));
    let allocates = spec.allocate_load_balancer_node_ports != Some(false);
    let before: &[ServicePort] = old.and_then(|old| old.spec.as_ref()?.ports.as_deref()).unwrap_or_default();
    for port in spec.ports.iter_mut().flatten() {
        port.protocol.get_or_insert_with(|| "TCP".to_owned());
        let same = |it: &&ServicePort| it.name == port.name && it.port == port.port && it.protocol == port.protocol;
        let kept = port.node_port.or_else(|| before.iter().find(same)?.node_port);
        port.node_port = if exposed { kept.or_else(|| allocates.then(&mut allocate)) } else { None };
    }
}

/// The cluster is dual-stack, with IPv4 first.
fn complete_families(spec: &mut ServiceSpec) {
    let families = spec.ip_families.get_or_insert_with(|| vec!["IPv4".to_owned()]);
    let implied = if families.len() > 1 { "RequireDualStack" } else { "SingleStack" };
    if spec.ip_family_policy.get_or_insert_with(|| implied.to_owned()) == "SingleStack" {
        families.truncate(1);
    } else if let [only] = &families[..] {
        families.push(if only == "IPv4" { "IPv6" } else { "IPv4" }.to_owned());
    }
}

pub fn apply(service: &mut Service, patch: &ServicePatch, now: Time) -> Result<(), ClusterError> {
    let refuse = |why: &str| Err(ClusterError::Failed(format!("Service {} is invalid: {why}", patch.key)));
    if patch.ingress.as_ref().is_some_and(|addresses| !addresses.is_empty()) && !is_balanced(service) {
        return refuse("only a LoadBalancer Service has ingress addresses");
    }
    let finalizers = service.metadata.finalizers.get_or_insert_default();
    match &patch.finalizer {
        Some(FinalizerEdit::Add(name)) if finalizers.contains(name) => {}
        Some(FinalizerEdit::Add(_)) if service.metadata.deletion_timestamp.is_some() => {
            return refuse("an object that is being deleted takes no new finalizer");
        }
        Some(FinalizerEdit::Add(name)) => finalizers.push(name.clone()),
        Some(FinalizerEdit::Remove(name)) => finalizers.retain(|finalizer| finalizer != name),
        None => {}
    }
    let status = service.status.get_or_insert_default();
    if let Some(addresses) = &patch.ingress {
        let entry = |ip: &IpAddr| LoadBalancerIngress {
            ip: Some(ip.to_string()),
            ip_mode: Some("VIP".to_owned()),
            ..Default::default()
        };
        status.load_balancer.get_or_insert_default().ingress = Some(addresses.iter().map(entry).collect());
    }
    if let Some(RecordEdit { condition, text }) = &patch.record {
        let conditions = status.conditions.get_or_insert_default();
        conditions.retain(|it| it.type_ != *condition);
        conditions.extend(text.clone().map(|message| StatusCondition {
            type_: condition.clone(),
            status: "True".to_owned(),
            reason: "Stored".to_owned(),
            message,
            last_transition_time: now.clone(),
            observed_generation: None,
        }));
    }
    let Some(edit) = &patch.condition else { return Ok(()) };
    let conditions = status.conditions.get_or_insert_default();
    let old = conditions.iter().position(|it| it.type_ == Condition::TYPE).map(|at| conditions.remove(at));
    if let ConditionEdit::Set { condition, transition } = edit {
        conditions.push(StatusCondition {
            type_: Condition::TYPE.to_owned(),
            status: if condition.ready { "True" } else { "False" }.to_owned(),
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            last_transition_time: old.filter(|_| !transition).map_or(now, |old| old.last_transition_time),
            observed_generation: None,
        });
    }
    Ok(())
}
