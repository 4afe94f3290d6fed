//! The way that a Service's traffic takes through what Azure holds now: address, frontend, rules, pools and nodes.

mod inspect;
mod limits;
mod nodes;
mod passage;
mod security;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::TransportProtocol;
use azure_mgmt_network::package_2024_03::models::probe_properties_format::Protocol as ProbeProtocol;

pub use self::inspect::{BLOCKED, Inspection, Reach, inspect};
pub use self::nodes::{Backend, Census, Seat, Seating, census};
pub use self::passage::Passage;
use self::security::{Flow, Gatekeeper};
pub use self::security::{Gate, subnet_groups};
use crate::config::Settings;
use crate::inventory::{ClusterState, Inventory, Read, Reader};
use crate::model::resource::{BalancingRule, HealthProbe};
use crate::model::{Family, ResourceId, ServiceKey};
use crate::plan::service::case::{Case, HeldFrontend};
use crate::plan::service::pools::PoolPlan;
use crate::plan::service::stages::{self, Findings};
use crate::plan::service::survey::Survey;

/// A frontend that the Service uses, and all that is behind it.
pub struct Entrance {
    pub address: Option<IpAddr>,
    pub public_ip: Option<ResourceId>,
    pub balancer: ResourceId,
    pub frontend: String,
    /// The annotation without which upstream would replace this address.
    pub missing_pin: Option<String>,
    pub routes: Vec<Route>,
    pub backends: Vec<Backend>,
}

/// A load-balancing rule.
pub struct Route {
    pub id: ResourceId,
    /// Such as `80/TCP`.
    pub port: String,
    /// The port on the nodes, unless floating IP hands packets on unchanged.
    pub node_port: Option<i32>,
    pub probe: Option<String>,
    pub gates: Vec<Gate>,
}

/// Also returns what has to be read before the answer is complete.
pub fn trace(
    settings: &Settings,
    cluster: &ClusterState,
    inventory: &Inventory,
    key: &ServiceKey,
) -> (BTreeSet<Read>, Vec<Entrance>) {
    let azure = Reader::new(inventory);
    // The planner looks at no pool for a paused Service, whose nodes have their reasons all the same.
    let mut cluster = cluster.clone();
    cluster.services.get_mut(key).into_iter().for_each(|service| service.paused = false);
    let entrances = Survey::new(settings, &cluster, &azure).map(|survey| {
        let Findings { cases, members, .. } = stages::run(&survey, 0);
        let its = cases.iter().filter(|case| case.service.key == *key);
        let held = its.flat_map(|case| case.frontends.iter().filter(|it| it.firm).map(move |held| (case, held)));
        held.map(|(case, held)| entrance(&survey, case, held, &members.pools.all)).collect()
    });
    (azure.take_wanted(), entrances.unwrap_or_default())
}

fn entrance<'a>(survey: &Survey<'a>, case: &Case<'a>, held: &HeldFrontend<'a>, pools: &[PoolPlan]) -> Entrance {
    let (index, frontend) = (held.place.balancer, held.place.frontend);
    let balancer = &survey.balancers[index];
    let mut rules = balancer.rules_of(case.service.base).to_vec();
    rules.retain(|rule| rule.frontend == frontend.key);
    rules.sort_by_key(|rule| rule.spec.frontend_port);
    let used: BTreeSet<&String> = rules.iter().flat_map(|rule| &rule.pools).collect();
    let backends: Vec<Backend> = (used.into_iter().filter_map(|key| balancer.pool(key)))
        .map(|pool| {
            let planned = pools.iter().find(|it| it.balancer == index && it.name.eq_ignore_ascii_case(&pool.name));
            Backend::of(survey, pool, held.family, planned)
        })
        .collect();
    let members = backends.iter().flat_map(|backend| &backend.seats).filter(|seat| seat.seating.is_member());
    let address = |seat: &Seat| survey.cluster.nodes.get(&seat.node)?.address(held.family);
    let (members, keeper) = (members.map(address).chain([None]).collect::<Vec<_>>(), Gatekeeper::new(survey));
    let route = |rule: &&BalancingRule| Route {
        id: balancer.id.child("loadBalancingRules", &rule.name),
        port: describe_port(rule),
        node_port: rule.spec.backend_port.filter(|port| !rule.is_floating() && *port != 0),
        probe: rule.probe.as_deref().and_then(|key| balancer.probe(key)).map(describe_probe),
        gates: Flow::of(survey, case.service, balancer, rule).map(|it| keeper.gates(&it, &members)).unwrap_or_default(),
    };
    Entrance {
        address: held.address,
        public_ip: frontend.public_ip.clone(),
        balancer: balancer.id.clone(),
        frontend: frontend.name.clone(),
        missing_pin: missing_pin(survey, case, held),
        routes: rules.iter().map(route).collect(),
        backends,
    }
}

/// Upstream finds an address only by a name that holds the Service's UID, or by a pin.
fn missing_pin<'a>(survey: &Survey<'a>, case: &Case<'a>, held: &HeldFrontend<'a>) -> Option<String> {
    const PREFIX: &str = "service.beta.kubernetes.io/azure";
    let (service, family) = (case.service, held.family);
    let intent = service.intent().filter(|_| survey.owner.class().is_none())?;
    match held.public_ip {
        Some(ip) => {
            let is_found =
                survey.creator(ip).is_some_and(|it| it.base == service.base) || survey.is_pinned_to(service, ip);
            let suffix = if intent.is_second(family) { "-ipv6" } else { "" };
            (!is_found).then(|| format!("{PREFIX}-pip-name{suffix}={}", ip.meta.id.name()))
        }
        None => {
            let is_found =
                held.place.frontend.base == Some(service.base) || service.selection.addresses.contains_key(&family);
            let version = if family == Family::V4 { 4 } else { 6 };
            held.address.filter(|_| !is_found).map(|address| format!("{PREFIX}-load-balancer-ipv{version}={address}"))
        }
    }
}

fn describe_port(rule: &BalancingRule) -> String {
    match (&rule.spec.protocol, rule.spec.frontend_port) {
        (_, 0) => "all ports".to_owned(),
        (TransportProtocol::Tcp, port) => format!("{port}/TCP"),
        (TransportProtocol::Udp, port) => format!("{port}/UDP"),
        (_, port) => format!("{port}/any"),
    }
}

fn describe_probe(HealthProbe { spec, .. }: &HealthProbe) -> String {
    let protocol = match spec.protocol {
        ProbeProtocol::Http => "HTTP",
        ProbeProtocol::Https => "HTTPS",
        _ => "TCP",
    };
    let path = spec.request_path.as_ref().map(|path| format!(" at {path}")).unwrap_or_default();
    format!("{protocol} on node port {}{path}", spec.port)
}
