//! Objections to a write of the security group. It is judged destination by destination, since Services and clusters
//! share its rules.

use std::cell::LazyCell;
use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};
use ipnet::IpNet;

use super::content::{Edit, Outcome, check_rest, check_tags, edits, require};
use super::facts::{Facts, Route, group, members_of};
use crate::intent::{Access, Goal};
use crate::model::resource::{PublicIp, SecurityGroup, SecurityRule};
use crate::model::{Base, Kind, Tags};

pub fn check(facts: &Facts, old: &SecurityGroup, new: &SecurityGroup) -> Outcome {
    check_rest(&old.body(&Tags::default(), &[]), &new.body(&Tags::default(), &[]), &[])?;
    check_tags(facts.settings, &old.meta.tags, &new.meta.tags)?;
    let (traffic, ours) = (Traffic::new(facts, new), LazyCell::new(|| our_addresses(facts)));
    for edit in edits(&old.rules, &new.rules, |it| (&it.key, &it.raw)) {
        let (old, new) = match edit {
            Edit::Add(new) => (None, Some(new)),
            Edit::Change(old, new) => (Some(old), Some(new)),
            Edit::Remove(old) => (Some(old), None),
        };
        for rule in old.iter().chain(&new) {
            let is_ours = facts.settings.owner.may_edit_security_rule(&rule.name);
            require(is_ours, || format!("change the foreign rule {}", rule.name))?;
        }
        for (rule, destination) in only_in(old, new) {
            // A rule that is named after a Service is that Service's as a whole.
            let is_ours = destination.prefix_len() < destination.max_prefix_len()
                || new.is_some_and(|new| new.lists(destination))
                || facts.service(Base::leading(&rule.name)).is_some()
                || ours.contains(&destination.addr())
                || (facts.settings.owner)
                    .base_of_shutter(&facts.settings.balancer_group, &rule.name, &rule.protocol, destination.addr())
                    .is_some();
            require(is_ours, || {
                format!("remove {}, which is not this cluster's, from {}", destination.addr(), rule.name)
            })?;
            traffic.check_removal(rule, destination)?;
        }
        only_in(new, old).try_for_each(|(rule, destination)| traffic.check_addition(rule, destination))?;
    }
    Ok(())
}

/// The destinations to which one version of a rule does something that the other does not.
fn only_in<'r>(
    rule: Option<&'r SecurityRule>,
    other: Option<&'r SecurityRule>,
) -> impl Iterator<Item = (&'r SecurityRule, &'r IpNet)> {
    let effect = |it: &'r SecurityRule| (it.allow, it.inbound, it.protocol.to_lowercase(), &it.sources, &it.ports);
    let other = other.filter(|other| rule.is_some_and(|rule| effect(rule) == effect(other)));
    let all = rule.into_iter().flat_map(|rule| rule.destinations.iter().map(move |destination| (rule, destination)));
    all.filter(move |(_, destination)| !other.is_some_and(|other| other.destinations.contains(destination)))
}

/// Every address that anything connects with this cluster.
fn our_addresses(facts: &Facts) -> HashSet<IpAddr> {
    let (cluster, mut all) = (facts.cluster, HashSet::new());
    for service in cluster.services.values() {
        let selection = &service.selection;
        all.extend(service.published.iter().chain(&selection.additional).chain(selection.addresses.values()));
        all.extend(service.record.present().into_iter().flat_map(|record| &record.additional));
        all.extend(facts.azure.past_addresses(service.base));
    }
    all.extend(cluster.nodes.values().chain(&cluster.departed).flat_map(|node| &node.addresses));
    for balancer in facts.existing_balancers() {
        all.extend(balancer.frontends.iter().filter_map(|frontend| facts.address_of(frontend)));
        all.extend(balancer.pools.iter().flat_map(|pool| pool.addresses.keys()));
    }
    let is_ours = |ip: &&PublicIp| {
        let owner = &facts.settings.owner;
        owner.cluster_in(&ip.meta.tags).is_none()
            || owner.is_cluster_of(&ip.meta.tags)
            || super::address::is_ours(facts, ip)
    };
    all.extend(facts.azure.all::<PublicIp>(Kind::PublicIp).filter(is_ours).filter_map(|ip| ip.address));
    all
}

/// Where the load balancers' rules send traffic, and what the new security group does with it.
struct Traffic<'t, 'a> {
    facts: &'t Facts<'a>,
    /// With floating IP it arrives at the frontend's address.
    to_addresses: HashMap<IpAddr, Vec<Route<'a>>>,
    /// Without, at the cluster pool's nodes. By port.
    to_nodes: HashMap<u16, Vec<Route<'a>>>,
    rules: HashMap<IpNet, Vec<&'t SecurityRule>>,
}

fn port_of(route: &Route) -> u16 {
    route.rule.spec.backend_port.and_then(|port| port.try_into().ok()).unwrap_or(0)
}

/// Who may connect at most, as far as the Service tells.
fn access<'a>(route: &Route<'a>) -> Option<&'a Access> {
    match &route.service.goal {
        Goal::Serve(intent) => intent.access.as_ref(),
        Goal::Invalid(invalid) => invalid.limits.access.as_ref(),
        Goal::Release | Goal::Foreign => None,
    }
}

impl<'t, 'a> Traffic<'t, 'a> {
    fn new(facts: &'t Facts<'a>, new: &'t SecurityGroup) -> Self {
        // HA ports have no one port to judge by.
        let routes = || facts.routes().iter().copied().filter(|route| port_of(route) != 0);
        let floating = routes().filter(|route| route.rule.is_floating());
        let is_on_nodes = |route: &Route| {
            !route.rule.is_floating() && route.rule.pools.iter().all(|pool| facts.is_cluster_pool(pool))
        };
        let inbound = new.rules.iter().filter(|rule| rule.inbound);
        Self {
            facts,
            to_addresses: group(floating.filter_map(|route| Some((facts.address_of(route.frontend)?, route)))),
            to_nodes: group(routes().filter(is_on_nodes).map(|route| (port_of(&route), route))),
            rules: group(inbound.flat_map(|rule| rule.destinations.iter().map(move |it| (*it, rule)))),
        }
    }

    /// The traffic that one destination of a rule decides about.
    fn through(&self, rule: &SecurityRule, destination: &IpNet) -> Vec<Route<'a>> {
        let (facts, address) = (self.facts, destination.addr());
        let is_host = destination.prefix_len() == destination.max_prefix_len();
        let is_node = is_host && facts.node_at(address).is_some_and(|node| facts.stays(node));
        let mut routes = members_of(&self.to_addresses, &address).to_vec();
        if is_node || destination.prefix_len() == 0 {
            let ports = rule.ports.iter().filter_map(|port| port.parse().ok());
            routes.extend(ports.flat_map(|port| members_of(&self.to_nodes, &port)));
            routes.extend(self.to_nodes.values().take_while(|_| rule.ports == ["*"]).flatten());
        }
        routes.retain(|route| {
            rule.inbound
                && rule.concerns(route.rule.security_protocol(), port_of(route))
                && facts.address_of(route.frontend).is_some_and(|it| it.is_ipv6() == address.is_ipv6())
        });
        routes
    }

    fn is_covered(&self, route: &Route, destination: &IpNet, allow: bool) -> bool {
        let networks = std::iter::successors(Some(*destination), IpNet::supernet);
        let mut rules = networks.flat_map(|network| members_of(&self.rules, &network));
        rules.any(|rule| rule.allow == allow && rule.concerns(route.rule.security_protocol(), port_of(route)))
    }

    fn check_removal(&self, rule: &SecurityRule, destination: &IpNet) -> Outcome {
        let needs_it = |route: &Route| {
            let (service, is_public) = (route.service, route.frontend.public_ip.is_some());
            if !rule.allow {
                // The virtual network is admitted unless it is denied.
                let is_private = !is_public || !route.rule.is_floating();
                let is_its = route.rule.is_floating() || !service.paused && service.intent().is_some();
                return is_private && is_its && access(route).is_some_and(|access| access.deny_others);
            }
            // A rule none of whose sources is listed any more may close before the next one is accepted.
            let admits_somebody = |access: &Access| {
                let is_listed = |source: &String| {
                    access.service_tags.contains(source) || source.parse().is_ok_and(|it| access.ranges.contains(&it))
                };
                !access.is_restricted() || rule.sources.iter().any(is_listed)
            };
            let is_wanted = if service.paused {
                route.rule.is_floating()
            } else {
                service.intent().and_then(|intent| intent.access.as_ref()).is_some_and(admits_somebody)
            };
            let is_for_clients = rule.sources != ["AzureLoadBalancer"];
            is_public && is_for_clients && is_wanted && self.facts.is_needed(*route)
        };
        let mut routes = self.through(rule, destination).into_iter().filter(needs_it);
        match routes.find(|route| !self.is_covered(route, destination, rule.allow)) {
            Some(route) if rule.allow => Err(format!("shut the clients of the rule {} out", route.rule.name)),
            Some(route) => Err(format!("lift the denial while the rule {} leads there", route.rule.name)),
            None => Ok(()),
        }
    }

    fn check_addition(&self, rule: &SecurityRule, destination: &IpNet) -> Outcome {
        let is_everybody = |source: &String| source == "*" || source.eq_ignore_ascii_case("Internet");
        if !rule.allow || !rule.sources.iter().any(is_everybody) {
            return Ok(());
        }
        let is_restricted = |route: &&Route| {
            let is_closed = |it: &Access| it.is_restricted() && !it.service_tags.iter().any(is_everybody);
            route.service.intent().is_some()
                && !route.service.paused
                && rule.protocol.eq_ignore_ascii_case(route.rule.security_protocol())
                && access(route).is_some_and(is_closed)
                && self.facts.is_needed(**route)
        };
        let routes = self.through(rule, destination);
        let opened = routes.iter().find(is_restricted);
        opened.map_or(Ok(()), |route| Err(format!("open the restricted rule {} to the Internet", route.rule.name)))
    }
}
