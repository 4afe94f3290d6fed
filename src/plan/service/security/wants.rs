//! The security rules that each Service asks for.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;

use crate::config::PoolKind;
use crate::intent::{Access, Goal, Intent, Rule};
use crate::inventory::Observed;
use crate::model::resource::{BalancingRule, Pool, SecurityGroup, SecurityRule, State, Vm};
use crate::model::{Base, Family, Kind, Node, Owner, Protocol, ResourceId};
use crate::plan::service::case::{Case, Front, Site, Target};
use crate::plan::service::pools::{Eligibility, Mode, PoolPlan, Pools, eligibility};
use crate::plan::service::survey::{BalancerId, Survey};

pub const INTERNET: &str = "Internet";
pub const NETWORK: &str = "VirtualNetwork";
pub const PROBES: &str = "AzureLoadBalancer";

/// All of an inbound rule but its priority and destinations. Lists are sorted as strings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub name: String,
    pub allow: bool,
    pub protocol: &'static str,
    pub sources: Vec<String>,
    pub ports: Vec<String>,
}

impl Shape {
    pub fn allow(
        owner: &Owner,
        family: Family,
        protocol: &'static str,
        mut sources: Vec<String>,
        ports: &[String],
    ) -> Self {
        sources.sort();
        Self {
            name: owner.allow_rule(family, protocol, &sources, ports),
            allow: true,
            protocol,
            sources,
            ports: ports.to_vec(),
        }
    }

    pub fn sibling(owner: &Owner, family: Family, protocol: &'static str, ports: &[String]) -> Self {
        Self::allow(owner, family, protocol, vec![NETWORK.to_owned()], ports)
    }

    pub fn is_siblings(&self) -> bool {
        self.sources == [NETWORK]
    }

    pub fn deny(owner: &Owner, family: Family) -> Self {
        Self {
            name: owner.deny_rule(family),
            allow: false,
            protocol: "*",
            sources: vec!["*".into()],
            ports: vec!["*".into()],
        }
    }

    /// `None` for a rule that azlb would not have written.
    pub fn of(rule: &SecurityRule) -> Option<Self> {
        let protocol = protocol_in(rule)?;
        let shape = Self {
            name: rule.name.clone(),
            allow: rule.allow,
            protocol,
            sources: rule.sources.clone(),
            ports: rule.ports.clone(),
        };
        shape.is_met_by(rule).then_some(shape)
    }

    pub fn is_met_by(&self, rule: &SecurityRule) -> bool {
        let same =
            |a: &[String], b: &[String]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.eq_ignore_ascii_case(b));
        rule.inbound
            && rule.allow == self.allow
            && rule.protocol.eq_ignore_ascii_case(self.protocol)
            && same(&rule.sources, &self.sources)
            && rule.ports == self.ports
            && rule.source_ports == ["*"]
            && rule.named_destinations.is_empty()
    }
}

pub fn protocol_in(rule: &SecurityRule) -> Option<&'static str> {
    ["Tcp", "Udp", "*"].into_iter().find(|it| it.eq_ignore_ascii_case(&rule.protocol))
}

pub type Networks = Rc<BTreeSet<IpNet>>;

/// Where one family of a Service's traffic arrives.
#[derive(Clone)]
pub struct Destinations {
    pub family: Family,
    pub addresses: Vec<IpAddr>,
    /// Where its rules have no floating IP.
    pub nodes: Option<Networks>,
}

impl Destinations {
    pub fn at(address: IpAddr) -> Self {
        Self { family: Family::of(address), addresses: vec![address], nodes: None }
    }

    pub fn on(family: Family, nodes: Networks) -> Self {
        Self { family, addresses: Vec::new(), nodes: Some(nodes) }
    }
}

pub fn access<'a>(case: &Case<'a>) -> Option<&'a Access> {
    case.target()?.intent.access.as_ref()
}

/// The sources beyond which a Service clearly admits nobody, whether or not it can be served.
pub fn restriction<'a>(case: &Case<'a>) -> Option<&'a Access> {
    let access = match &case.service.goal {
        Goal::Serve(intent) => &intent.access,
        Goal::Invalid(invalid) => &invalid.limits.access,
        Goal::Release | Goal::Foreign => return None,
    };
    access.as_ref().filter(|access| access.is_restricted() && !case.service.paused)
}

/// Whether traffic arrives at the nodes' own addresses. HA ports and internal IPv6 overrule the annotation.
pub fn lands_on_nodes(intent: &Intent, family: Family) -> bool {
    !intent.rules.iter().find(|rule| rule.family == family).map_or(intent.floating_ip, |rule| rule.floating_ip)
}

/// Whether the security group keeps anybody out of this Service. The virtual network is admitted unless denied.
pub fn is_restricted(case: &Case) -> bool {
    let is_internal = case.target().is_some_and(|target| target.intent.is_internal());
    access(case).is_some_and(|access| if is_internal { access.deny_others } else { access.is_restricted() })
}

/// Whether a successor of this process could tell that the front's address is this Service's.
fn is_evident(survey: &Survey, case: &Case, target: &Target, front: &Front) -> bool {
    let is_named_for_it = match &front.site {
        Site::Public { ip: Some(ip), .. } => survey.creator(ip).is_some_and(|it| it.base == case.service.base),
        _ => false,
    };
    is_named_for_it || front.frontend_on(target.balancer).is_some() || case.publishes(front.address())
}

/// Whether the security group can hold anything that leaves it open: it needs a deny rule, or its address has a past.
pub fn may_be_exposed(survey: &Survey, case: &Case) -> bool {
    let is_new = |front: &Front| matches!(&front.site, Site::Public { ip: Some(ip), .. } if survey.creator(ip).is_some_and(|it| it.base == case.service.base));
    let is_plain = |target: &Target| {
        target.intent.floating_ip && target.fronts.iter().all(|front| is_new(front) && front.place.is_none())
    };
    access(case).is_some_and(|access| access.deny_others) || !case.target().is_some_and(is_plain)
}

pub fn awaits_frontend(survey: &Survey, case: &Case) -> bool {
    case.target().is_some_and(|target| target.fronts.iter().any(|front| !is_evident(survey, case, target, front)))
}

/// Whether a rule in Azure is about to lead somewhere else on the nodes.
pub fn is_rerouted(old: &BalancingRule, new: &Rule) -> bool {
    old.is_floating() != new.floating_ip || old.spec.backend_port.unwrap_or(0) != i32::from(new.backend_port)
}

pub fn changes_path(survey: &Survey, case: &Case) -> bool {
    case.target().is_some_and(|target| {
        let balancer = &survey.balancers[target.balancer];
        target.intent.rules.iter().any(|rule| balancer.rule(&rule.name).is_some_and(|old| is_rerouted(old, rule)))
    })
}

/// The members of each pool, gathered once for all the Services that use it.
#[derive(Default)]
pub struct NodeSets {
    sets: BTreeMap<NodeSetKey, Networks>,
    /// What decides about a member has yet to be read.
    pub is_unsure: Cell<bool>,
}

/// Pools by load balancer and key, and a family.
type NodeSetKey = (Vec<(BalancerId, String)>, Family);

impl NodeSets {
    /// The nodes that take a Service's traffic or are about to, on whichever load balancer its rules still are.
    pub fn of(&mut self, survey: &Survey, pools: &Pools, base: Base, case: Option<&Case>, family: Family) -> Networks {
        let mut names: Vec<(BalancerId, String)> = Vec::new();
        if let Some((case, target)) = case.and_then(|case| Some((case, case.target()?))) {
            let needed = target.front(family).into_iter().flat_map(|front| pools.needed(case.id, front));
            names.extend(needed.map(|name| (target.balancer, name.to_lowercase())));
        }
        for (index, balancer) in survey.each_balancer() {
            let rules = balancer.rules_of(base).iter().filter(|rule| !rule.is_floating());
            names.extend(rules.flat_map(|rule| &rule.pools).map(|key| (index, key.clone())));
        }
        names.sort();
        names.dedup();
        let gather = |(names, family): &NodeSetKey| {
            let each = names.iter().flat_map(|(balancer, name)| {
                let plan =
                    pools.all.iter().find(|pool| pool.balancer == *balancer && pool.name.eq_ignore_ascii_case(name));
                members(
                    survey,
                    plan.filter(|plan| plan.family == *family),
                    survey.balancers[*balancer].pool(name),
                    *family,
                    &self.is_unsure,
                )
            });
            Rc::new(each.map(IpNet::from).collect())
        };
        self.sets.entry((names, family)).or_insert_with_key(gather).clone()
    }
}

fn members(
    survey: &Survey,
    plan: Option<&PoolPlan>,
    observed: Option<&Pool>,
    family: Family,
    is_unsure: &Cell<bool>,
) -> Vec<IpAddr> {
    let is_listed = |address: IpAddr| {
        let group = survey.azure.known::<SecurityGroup>(&survey.settings.security_group).present();
        group.is_some_and(|group| group.rules.iter().any(|rule| rule.destinations.contains(&address.into())))
    };
    let is_member = |node: &Node| {
        observed.is_some_and(|pool| {
            let has_machine = |vm: &ResourceId| match vm.kind() {
                Kind::Instance => pool.machines.contains(vm),
                _ => match survey.azure.known::<Vm>(vm) {
                    Observed::Present(vm) => vm.nics.iter().any(|nic| pool.machines.contains(nic)),
                    // Until it is read, its entries stay as they are.
                    Observed::Unknown => {
                        is_unsure.set(is_unsure.get() || !survey.azure.has_failed_read(vm));
                        node.address(family).is_some_and(is_listed)
                    }
                    Observed::Absent => false,
                },
            };
            node.address(family).is_some_and(|it| pool.addresses.contains_key(&it))
                || !pool.machines.is_empty() && node.vm().is_some_and(has_machine)
        })
    };
    let is_to_join = |node: &Node| match plan.filter(|_| survey.unread.is_none()) {
        Some(plan) if plan.mode == Mode::Addresses => {
            node.address(family).is_some_and(|it| plan.addresses.contains_key(&it))
        }
        Some(_) => eligibility::of(survey.settings, node, PoolKind::Nics, false) == Eligibility::In,
        None => false,
    };
    is_unsure.set(is_unsure.get() || plan.is_some_and(|plan| plan.is_undecided));
    let live = survey.cluster.nodes.values().filter(|node| is_to_join(node) || is_member(node));
    live.filter_map(|node| node.address(family)).collect()
}

pub fn destinations(survey: &Survey, case: &Case, pools: &Pools, sets: &mut NodeSets) -> Vec<Destinations> {
    let Some(target) = case.target().filter(|target| target.intent.access.is_some()) else { return Vec::new() };
    let is_internal = target.intent.is_internal();
    let denies = access(case).is_some_and(|access| access.deny_others);
    let of_family = |family: Family| {
        let front = target.front(family);
        let mut addresses: Vec<IpAddr> = Vec::new();
        // Only a denial makes the difference matter. Without one, the rules are upstream's, which a takeover finds.
        let on_nodes = if denies { lands_on_nodes(target.intent, family) } else { !target.intent.floating_ip };
        if !on_nodes {
            addresses.extend(front.filter(|front| is_evident(survey, case, target, front)).and_then(Front::address));
            // An address that it is leaving serves for as long as it is published.
            let old = case.frontends.iter().filter(|it| it.family == family && it.public_ip.is_none() == is_internal);
            addresses.extend(old.filter_map(|held| held.address).filter(|address| case.publishes(Some(*address))));
        }
        let nodes = front.filter(|_| on_nodes).map(|_| sets.of(survey, pools, case.service.base, Some(case), family));
        let additional = case.service.selection.additional.iter().filter(|address| Family::of(**address) == family);
        // Other clusters list it too, so only a destination of its own in the same rule shows that the entry is ours.
        let is_in_company = nodes.as_ref().is_some_and(|it| !it.is_empty()) || front.is_some() && !addresses.is_empty();
        addresses.extend(additional.filter(|_| is_in_company));
        addresses.sort();
        addresses.dedup();
        (nodes.is_some() || !addresses.is_empty()).then_some(Destinations { family, addresses, nodes })
    };
    Family::BOTH.into_iter().filter_map(of_family).collect()
}

pub fn ports_by_protocol(intent: &Intent, on_nodes: bool) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    [(Protocol::Tcp, "Tcp"), (Protocol::Udp, "Udp"), (Protocol::Sctp, "*")].into_iter().filter_map(
        move |(protocol, name)| {
            let ports = intent.ports.iter().filter(|port| port.protocol == protocol);
            let numbers = ports.filter_map(|port| if on_nodes { port.node_port } else { Some(port.port) });
            let numbers: BTreeSet<String> = numbers.map(|number| number.to_string()).collect();
            (!numbers.is_empty()).then(|| (name, numbers.into_iter().collect()))
        },
    )
}

/// The lists of sources that each get a rule.
pub fn sources(access: &Access, family: Family) -> Vec<Vec<String>> {
    let ranges: Vec<String> =
        access.ranges.iter().filter(|range| Family::of(range.addr()) == family).map(ToString::to_string).collect();
    access.service_tags.iter().map(|tag| vec![tag.clone()]).chain((!ranges.is_empty()).then_some(ranges)).collect()
}

/// What a running or failed write shows may not be in effect.
pub fn is_current(survey: &Survey) -> bool {
    let group = survey.azure.fresh::<SecurityGroup>(&survey.settings.security_group);
    group.present().is_some_and(|it| it.meta.state == State::Succeeded)
}
