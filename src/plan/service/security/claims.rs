//! Which destinations are provably this cluster's, and which entries must stay though no served Service asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};
use ipnet::IpNet;

use super::closing::{self, Closings};
use super::wants;
use crate::intent::Rule;
use crate::model::resource::{SecurityGroup, SecurityRule};
use crate::model::{Base, Family};
use crate::plan::service::case::{Case, CaseId, Front, each, ports};
use crate::plan::service::pools::Pools;
use crate::plan::service::survey::{BalancerId, Place, Survey};

/// What a destination is to this cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Claim {
    Address(IpAddr),
    Nodes,
}

/// Traffic that a load-balancing rule in Azure sends to a destination.
#[derive(Clone, Copy)]
pub struct Flow {
    pub base: Base,
    pub case: Option<CaseId>,
    pub to: Claim,
    /// False for the address of a rule without floating IP, which the security group never sees.
    pub lands: bool,
    pub internal: bool,
    pub family: Family,
    pub protocol: &'static str,
    /// 0 stands for all.
    pub port: u16,
    /// Its Service no longer allows it, but only a denial can end it.
    pub is_locked_in: bool,
    /// Its Service no longer allows its port at all.
    is_closing: bool,
    state: FlowState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FlowState {
    /// Its Service is kept or has vanished, so its entries stay, as far as that still allows them.
    Frozen,
    /// Its Service is kept or has vanished, but it is about to end all the same.
    Closing,
    /// It is about to go elsewhere, and stays allowed until then.
    Rerouted(CaseId),
    /// It is about to end, and stays restricted until then.
    Ending(CaseId),
    Wanted(CaseId),
}

impl Flow {
    /// Whether it stays allowed, though no served Service asks for it.
    pub fn is_held(&self) -> bool {
        matches!(self.state, FlowState::Frozen | FlowState::Rerouted(_))
    }

    /// The same for a port that is to close beside others that stay.
    pub fn is_held_or_closing(&self) -> bool {
        self.is_held() || self.state == FlowState::Closing && self.is_closing
    }
}

#[derive(Default)]
pub struct Claims {
    addresses: HashMap<IpAddr, Vec<CaseId>>,
    /// Those of `addresses` that no frontend or public IP of this cluster has.
    additional: HashSet<IpAddr>,
    /// Those of `additional` that some rule admits traffic to.
    admitted: HashSet<IpAddr>,
    nodes: HashSet<IpAddr>,
    has_nodes: bool,
    node_ranges_note: String,
    /// The node ports of undecided or paused Services. What admits them may be there for a rule that is still to come.
    awaited_ports: HashSet<u16>,
    /// The node ports of Services whose rules are out of sight. Whatever concerns them may still be needed.
    unseen_ports: Vec<u16>,
    flows: HashMap<Claim, Vec<Flow>>,
    /// The flows that no served Service asks for.
    pub unasked: BTreeMap<Base, Vec<Flow>>,
}

impl Claims {
    pub fn gather<'a>(
        survey: &Survey<'a>,
        cases: &[Case<'a>],
        pools: &Pools,
        closings: &Closings,
        group: &SecurityGroup,
    ) -> Self {
        let mut claims = Self { node_ranges_note: survey.owner.node_ranges_note(), ..Self::default() };
        let mut own = HashSet::new();
        for (index, case) in each(cases).filter(|(_, case)| case.is_active()) {
            let (service, target) = (case.service, case.target());
            let is_anothers = |address: &IpAddr| {
                survey.public_ip_by_address.get(address).is_some_and(|ip| survey.foreign_user(ip).is_some())
            };
            let published =
                service.published.iter().copied().filter(|it| {
                    service.selection.additional.contains(it) || !case.disowns_status() && !is_anothers(it)
                });
            let mut addresses: BTreeSet<IpAddr> = published.chain(survey.azure.past_addresses(service.base)).collect();
            addresses.extend(case.frontends.iter().filter_map(|held| held.address));
            // A restored Service holds no frontend until its rules replace the old ones.
            let adopted =
                target.iter().flat_map(|it| it.fronts.iter().filter(|front| front.frontend_on(it.balancer).is_some()));
            addresses.extend(adopted.filter_map(Front::address));
            addresses.extend(case.public_ips.iter().filter_map(|ip| ip.address).filter(|it| !is_anothers(it)));
            addresses.extend(service.selection.additional.iter().filter(|_| target.is_some() || service.has_finalizer));
            addresses.extend(&case.record.additional);
            let is_additional = |it: &IpAddr| {
                service.selection.additional.contains(it)
                    || case.record.additional.contains(it)
                    || service.published.contains(it) && case.own_published().all(|own| own != *it)
            };
            own.extend(
                addresses
                    .iter()
                    .copied()
                    .filter(|it| !is_additional(it) || case.frontends.iter().any(|held| held.address == Some(*it))),
            );
            addresses.into_iter().for_each(|address| claims.addresses.entry(address).or_default().push(index));
        }
        claims.additional = claims.addresses.keys().filter(|address| !own.contains(*address)).copied().collect();
        let is_admitted = |address: &IpAddr| {
            group.rules.iter().any(|rule| rule.allow && rule.destinations.contains(&(*address).into()))
        };
        claims.admitted = claims.additional.iter().copied().filter(is_admitted).collect();
        let is_out_of_sight =
            |case: &&Case| !case.is_active() && case.frontends.is_empty() && case.own_published().next().is_some();
        let unseen: HashSet<Base> = cases.iter().filter(is_out_of_sight).map(|case| case.service.base).collect();
        let node_ports = survey.cluster.node_ports.iter();
        claims.unseen_ports = node_ports.filter(|(_, base)| unseen.contains(*base)).map(|(port, _)| *port).collect();
        let is_unpaused = |base: &Base| survey.live.get(base).is_none_or(|service| !service.paused);
        claims.has_nodes = cases.iter().any(Case::is_active) || survey.cluster.node_ports.values().any(is_unpaused);

        if claims.has_nodes {
            claims.gather_nodes(survey, pools);
        }
        let is_paused_early = |case: &Case| {
            case.service.paused && survey.balancers.iter().all(|it| it.rules_of(case.service.base).is_empty())
        };
        let waiting = cases
            .iter()
            .filter(|case| case.is_undecided() || is_paused_early(case))
            .filter_map(|case| case.service.intent());
        let to_nodes = waiting.filter(|intent| !intent.floating_ip || intent.rules.iter().any(|it| !it.floating_ip));
        claims.awaited_ports = to_nodes.flat_map(|intent| &intent.ports).filter_map(|port| port.node_port).collect();
        claims.gather_flows(survey, cases, closings);
        claims
    }

    fn gather_nodes(&mut self, survey: &Survey, pools: &Pools) {
        let nodes = survey.cluster.nodes.values().chain(&survey.cluster.departed);
        let members = pools.all.iter().filter_map(|pool| pool.observed).flat_map(|pool| pool.addresses.keys().copied());
        self.nodes =
            nodes.flat_map(|node| Family::BOTH.map(|family| node.address(family))).flatten().chain(members).collect();
    }

    fn gather_flows<'a>(&mut self, survey: &Survey<'a>, cases: &[Case<'a>], closings: &Closings) {
        let mut by_base: HashMap<Base, CaseId> = HashMap::new();
        for (index, case) in each(cases) {
            by_base.insert(case.service.base, index);
            by_base.extend(case.target().iter().flat_map(|target| &target.predecessors).map(|base| (*base, index)));
        }
        let lasting: HashMap<_, _> = each(cases).flat_map(|(index, case)| lasting_flows(survey, index, case)).collect();
        for (number, balancer) in survey.each_balancer() {
            for (rule, base) in balancer.rules().iter().filter_map(|rule| Some((rule, rule.base?))) {
                let case = by_base.get(&base).map(|index| (*index, &cases[*index]));
                let state = match case {
                    Some((index, case)) if case.is_active() => {
                        lasting.get(&(number, rule.key.as_str())).copied().unwrap_or(FlowState::Ending(index))
                    }
                    _ if closings.get(&(number, rule.key.as_str())).is_some_and(|it| it.remains.is_empty()) => {
                        FlowState::Closing
                    }
                    _ => FlowState::Frozen,
                };
                let address = balancer.frontend(&rule.frontend).and_then(|it| survey.address_of(it));
                let by_pool = if rule.pools.iter().any(|key| key.ends_with("-ipv6")) { Family::V6 } else { Family::V4 };
                let family = address.map_or(by_pool, Family::of);
                let is_idle = |to, port: i32| {
                    let its = |new: &Rule| if to == Claim::Nodes { new.backend_port } else { new.frontend_port };
                    let target = case.and_then(|(_, case)| case.target());
                    target.is_some_and(|it| it.intent.rules.iter().all(|new| ![0, port].contains(&its(new).into())))
                };
                let is_locked_in = !matches!(state, FlowState::Wanted(_))
                    && case.is_some_and(|(_, case)| {
                        closing::is_locked_in(survey, case, balancer, rule) && !closing::may_have(case, balancer, rule)
                    });
                let flow = |to, port: i32| Flow {
                    is_locked_in,
                    base,
                    case: case.map(|(index, _)| index),
                    to,
                    lands: (to == Claim::Nodes) != rule.is_floating(),
                    internal: balancer.internal,
                    family,
                    protocol: rule.security_protocol(),
                    port: port.try_into().unwrap_or(0),
                    is_closing: state == FlowState::Closing && case.is_some()
                        || matches!(state, FlowState::Ending(_)) && is_idle(to, port),
                    state,
                };
                let additional = case.iter().flat_map(|(_, case)| &case.service.selection.additional);
                let additional = additional.filter(|it| Family::of(**it) == family);
                let at = address.iter().chain(additional).map(|it| flow(Claim::Address(*it), rule.spec.frontend_port));
                for flow in at.chain(rule.node_port().map(|port| flow(Claim::Nodes, port.into()))) {
                    self.flows.entry(flow.to).or_default().push(flow);
                    if !matches!(state, FlowState::Wanted(_)) {
                        self.unasked.entry(base).or_default().push(flow);
                    }
                }
            }
        }
    }

    /// The Services whose rules lead to each node port.
    pub fn node_port_users(&self) -> impl Iterator<Item = (u16, Base)> {
        self.flows_to(Claim::Nodes).iter().map(|flow| (flow.port, flow.base))
    }

    /// Those of `ports` that a Service still admits. Its load balancer may never take the write that closes the others.
    pub fn open_ports(&self, base: Base, on_nodes: bool, protocol: &str, ports: &[String]) -> Vec<String> {
        let its = self.unasked.get(&base).into_iter().flatten();
        let flows =
            its.filter(|flow| (flow.to == Claim::Nodes) == on_nodes && flow.protocol.eq_ignore_ascii_case(protocol));
        let is_closing = |port: &String| {
            let mut on_it = flows.clone().filter(|flow| port.parse() == Ok(flow.port));
            on_it.clone().any(|flow| flow.is_closing) && !on_it.any(Flow::is_held)
        };
        ports.iter().filter(|port| !is_closing(port)).cloned().collect()
    }

    pub fn has_closing_port(&self, base: Base) -> bool {
        self.unasked.get(&base).into_iter().flatten().any(|flow| flow.is_closing)
    }

    pub fn flows_to(&self, claim: Claim) -> &[Flow] {
        self.flows.get(&claim).map_or(&[], Vec::as_slice)
    }

    /// What one of a rule's destinations is to this cluster.
    pub fn of(&self, rule: &SecurityRule, destination: &IpNet) -> Option<Claim> {
        let address = destination.addr();
        if !is_host(destination) {
            return (self.has_nodes && rule.description == self.node_ranges_note).then_some(Claim::Nodes);
        }
        let Some(claimers) = self.addresses.get(&address) else {
            return self.nodes.contains(&address).then_some(Claim::Nodes);
        };
        // Clusters behind one global load balancer list the same additional address, each beside its own.
        let is_own = |other: &IpNet| {
            let shares_a_claimer =
                self.addresses.get(&other.addr()).is_some_and(|others| others.iter().any(|it| claimers.contains(it)));
            !self.additional.contains(&other.addr()) && (shares_a_claimer || self.of(rule, other) == Some(Claim::Nodes))
        };
        let has_flow = self.flows(Claim::Address(address), rule).next().is_some();
        // A denial that outlasts all allow rules is no other cluster's either.
        (!self.admitted.contains(&address) || has_flow || rule.destinations.iter().any(is_own))
            .then_some(Claim::Address(address))
    }

    pub fn is_claimed_by(&self, address: IpAddr, case: CaseId) -> bool {
        self.addresses.get(&address).is_some_and(|cases| cases.contains(&case))
    }

    fn flows(&self, claim: Claim, rule: &SecurityRule) -> impl Iterator<Item = FlowState> {
        self.flows_to(claim).iter().filter(|flow| rule.concerns(flow.protocol, flow.port)).map(|flow| flow.state)
    }

    pub fn concerns_unseen(&self, rule: &SecurityRule) -> bool {
        self.unseen_ports.iter().any(|port| rule.concerns("*", *port))
    }

    pub fn must_stay(&self, claim: Claim, rule: &SecurityRule) -> bool {
        if claim == Claim::Nodes && self.concerns_unseen(rule) {
            return true;
        }
        let is_awaited = |port: &String| port.parse().is_ok_and(|port: u16| self.awaited_ports.contains(&port));
        if claim == Claim::Nodes && rule.allow && rule.ports.iter().any(is_awaited) {
            return self.flows(claim, rule).all(|state| state != FlowState::Closing);
        }
        self.flows(claim, rule).any(|state| match state {
            FlowState::Frozen => true,
            FlowState::Closing => !rule.allow,
            FlowState::Rerouted(_) => rule.allow,
            FlowState::Ending(_) | FlowState::Wanted(_) => false,
        })
    }

    /// Whether lifting a restriction now would open a port that is about to close.
    pub fn has_ending_flow(&self, claim: Claim, rule: &SecurityRule) -> bool {
        self.flows(claim, rule).any(|state| matches!(state, FlowState::Ending(_) | FlowState::Rerouted(_)))
    }

    /// The cases whose entry this is: by their rules' ports, or else those that are leaving the destination.
    pub fn owners(&self, cases: &[Case], claim: Claim, rule: &SecurityRule) -> Vec<CaseId> {
        let flow_owner = |state| match state {
            FlowState::Rerouted(index) | FlowState::Ending(index) => Some(index),
            FlowState::Wanted(index) => rule.allow.then_some(index),
            FlowState::Frozen | FlowState::Closing => None,
        };
        let mut owners: Vec<CaseId> = self.flows(claim, rule).filter_map(flow_owner).collect();
        owners.dedup();
        if !owners.is_empty() {
            return owners;
        }
        let Claim::Address(address) = claim else {
            return cases.iter().filter(|case| case.is_released()).map(|case| case.id).collect();
        };
        let claimers = self.addresses.get(&address).cloned().unwrap_or_default();
        let is_leaving = |index: &CaseId| {
            cases[*index]
                .target()
                .is_none_or(|target| target.fronts.iter().all(|front| front.address() != Some(address)))
        };
        let leavers: Vec<CaseId> = claimers.iter().copied().filter(is_leaving).collect();
        // Nobody's rule uses the entry, so of those that stay it concerns only one that has yet to open a port.
        let newcomers =
            claimers.iter().copied().filter(|index| claimers.len() == 1 || cases[*index].service.published.is_empty());
        if leavers.is_empty() { newcomers.collect() } else { leavers }
    }

    pub fn claimers(&self, claim: Claim) -> &[CaseId] {
        match claim {
            Claim::Address(address) => self.addresses.get(&address).map_or(&[], Vec::as_slice),
            Claim::Nodes => &[],
        }
    }
}

pub fn is_host(network: &IpNet) -> bool {
    network.prefix_len() == network.max_prefix_len()
}

/// The states of a Service's rules that are as it wants them, or nearly so. Its other rules are ending.
fn lasting_flows<'a>(
    survey: &Survey<'a>,
    index: CaseId,
    case: &Case<'a>,
) -> impl Iterator<Item = ((BalancerId, &'a str), FlowState)> {
    let wanted = case.target().into_iter().flat_map(|target| &target.intent.rules);
    let by_name: HashMap<String, &Rule> = wanted.map(|rule| (rule.name.to_lowercase(), rule)).collect();
    let on_each =
        survey.balancers.iter().flat_map(|it| it.rules_of(case.service.base).iter().map(move |old| (it, *old)));
    on_each.filter_map(move |(balancer, old)| {
        let (target, frontend) = (case.target()?, balancer.frontend(&old.frontend)?);
        let intent = target.intent;
        let state = if target.uses(Place { balancer: balancer.number, frontend }) {
            // A rule changes its name when its Service gains or loses a family.
            let family = survey.address_of(frontend).map(Family::of);
            let is_of_family = |new: &&Rule| family.is_none_or(|it| it == new.family);
            let renamed = || intent.rules.iter().filter(is_of_family).find(|new| ports::carries(new, old));
            let new = by_name.get(&old.key).copied().filter(is_of_family).or_else(renamed)?;
            let is_rerouted = intent.access.is_some() && wants::is_rerouted(old, new);
            if is_rerouted { FlowState::Rerouted(index) } else { FlowState::Wanted(index) }
        } else {
            // Its old address serves until the new one does, and the rules for that may not cover it.
            let new = intent.rules.iter().find(|new| ports::carries(new, old))?;
            let is_covered = balancer.internal == intent.is_internal() && !wants::is_rerouted(old, new);
            let lingers = case.publishes(survey.address_of(frontend)) && (balancer.internal || !intent.is_internal());
            (intent.access.is_some() && lingers && !is_covered).then_some(FlowState::Rerouted(index))?
        };
        Some(((balancer.number, old.key.as_str()), state))
    })
}
