//! The security groups that a rule's traffic and its probes have to pass: the nodes' own, and their subnet's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::passage::{INTERNET, NETWORK, PROBES, Passage, decides, named, passages, reaches};
use crate::config::Settings;
use crate::intent::{Access, Goal, Service};
use crate::inventory::{ClusterState, Inventory, Reader};
use crate::model::resource::{BalancingRule, SecurityGroup, SecurityRule, VirtualNetwork};
use crate::model::{Family, Owner, ResourceId};
use crate::plan::service::survey::{Balancer, Survey};

/// How some sources fare at one group.
pub struct Gate {
    pub group: ResourceId,
    /// Whether azlb writes this group's rules for this traffic.
    pub is_managed: bool,
    pub is_probe: bool,
    pub port: u16,
    pub sources: Vec<String>,
    pub passage: Passage,
}

impl Gate {
    pub fn blocks(&self) -> bool {
        matches!(self.passage, Passage::Denied { .. } | Passage::DeniedByDefault)
    }

    /// Why it blocks, in a few words.
    pub fn cause(&self) -> String {
        let whom = if self.is_probe { ", for probes" } else { "" };
        match &self.passage {
            Passage::Denied { rule, .. } => format!("rule {rule} in {}{whom}", self.group.name()),
            _ => format!("no rule in {} allows it", self.group.name()),
        }
    }

    /// `None` where nothing is wrong, or where azlb has yet to write its own rule.
    pub fn remedy(&self) -> Option<String> {
        let (group, source) = (self.group.label(), self.sources.first()?);
        let port = if self.port == 0 { "any port".to_owned() } else { format!("port {}", self.port) };
        Some(match &self.passage {
            Passage::Denied { rule, is_foreign: true, .. } if self.is_probe => format!(
                "Rule {rule} in {group} keeps Azure's probes from {port}, so the nodes count as down. Allow the \
                 source {PROBES} with a lower priority number."
            ),
            Passage::Denied { rule, is_foreign: true, shadows: Some(_) } => format!(
                "Rule {rule} in {group} is not azlb's, and keeps {source} from {port} before azlb's rule can admit \
                 it. Narrow it, or give it a higher priority number."
            ),
            Passage::Denied { rule, is_foreign: true, .. } => format!(
                "Rule {rule} in {group} is not azlb's, and keeps {source} from {port}. Narrow it, or allow the \
                 traffic with a lower priority number."
            ),
            Passage::DeniedByDefault if !self.is_managed => {
                format!("No rule in {group} admits {source} to {port}, and azlb writes none there. Add one.")
            }
            Passage::Widened(rule) => {
                format!(
                    "Rule {rule} in {group} is not azlb's, and admits sources that the Service does not list. Narrow it."
                )
            }
            _ => return None,
        })
    }
}

/// The traffic of one load-balancing rule.
pub struct Flow<'a> {
    pub family: Family,
    protocol: &'static str,
    port: u16,
    /// With floating IP, packets keep the frontend's address.
    frontend: Option<IpAddr>,
    probe_port: Option<u16>,
    is_public: bool,
    /// `None` where the Service keeps azlb out of the security group, or does not parse.
    access: Option<&'a Access>,
    is_managed: bool,
}

impl<'a> Flow<'a> {
    /// `None` until its frontend has an address.
    pub fn of(survey: &Survey, service: &'a Service, balancer: &Balancer, rule: &BalancingRule) -> Option<Self> {
        let frontend = balancer.frontend(&rule.frontend)?;
        let address = survey.address_of(frontend)?;
        let probe = rule.probe.as_deref().and_then(|key| balancer.probe(key));
        Some(Self {
            family: Family::of(address),
            protocol: rule.security_protocol(),
            port: rule.spec.backend_port.unwrap_or(rule.spec.frontend_port).try_into().unwrap_or(0),
            frontend: rule.is_floating().then_some(address),
            probe_port: probe.and_then(|probe| probe.spec.port.try_into().ok()),
            is_public: frontend.public_ip.is_some(),
            access: match &service.goal {
                Goal::Serve(intent) => intent.access.as_ref(),
                Goal::Invalid(invalid) => invalid.limits.access.as_ref(),
                Goal::Release | Goal::Foreign => None,
            },
            is_managed: service.intent().is_none_or(|intent| intent.access.is_some()),
        })
    }

    fn everybody(&self) -> &'static str {
        if self.is_public { INTERNET } else { NETWORK }
    }

    fn sources(&self) -> Vec<String> {
        let Some(access) = self.access.filter(|it| it.is_restricted()) else {
            return vec![self.everybody().to_owned()];
        };
        let ranges = access.ranges.iter().filter(|range| Family::of(range.addr()) == self.family);
        ranges.map(ToString::to_string).chain(access.service_tags.iter().cloned()).collect()
    }

    /// Azure admits the virtual network anyway, unless the Service asks to deny it.
    fn shuts_others_out(&self) -> bool {
        self.access.is_some_and(|access| if self.is_public { access.is_restricted() } else { access.deny_others })
    }
}

pub struct Gatekeeper<'a> {
    owner: &'a Owner,
    azure: &'a Reader<'a>,
    own: &'a ResourceId,
    network: Option<&'a VirtualNetwork>,
}

impl<'a> Gatekeeper<'a> {
    /// A subnet's group counts only if something else has had it read.
    pub fn new(survey: &Survey<'a>) -> Self {
        let network = survey.azure.glimpse(&survey.settings.virtual_network).present();
        Self { owner: survey.owner, azure: survey.azure, own: &survey.settings.security_group, network }
    }

    /// On the way to these nodes. `None` stands for a node whose address is not known.
    pub fn gates(&self, flow: &Flow, nodes: &[Option<IpAddr>]) -> Vec<Gate> {
        let mut ways = BTreeMap::<&ResourceId, (BTreeSet<IpAddr>, BTreeSet<IpAddr>)>::new();
        for node in nodes {
            let of_subnet = node.and_then(|node| self.network?.subnet_of(node)?.security_group.as_ref());
            for group in [self.own].into_iter().chain(of_subnet) {
                let (traffic, probes) = ways.entry(group).or_default();
                traffic.extend(flow.frontend.or(*node));
                probes.extend(*node);
            }
        }
        let mut gates = Vec::new();
        for (id, (traffic, probes)) in ways {
            let Some(group) = self.azure.glimpse::<SecurityGroup>(id).present() else { continue };
            gates.extend(self.judge(group, flow, None, &traffic));
            // Azure admits its probes unless a rule denies them.
            let may_deny = group.rules.iter().any(|rule| !rule.allow && decides(rule, PROBES));
            let probed = flow
                .probe_port
                .iter()
                .filter(|_| may_deny)
                .flat_map(|port| self.judge(group, flow, Some(*port), &probes));
            gates.extend(probed.filter(Gate::blocks));
        }
        gates
    }

    fn judge(&self, group: &SecurityGroup, flow: &Flow, probe: Option<u16>, to: &BTreeSet<IpAddr>) -> Vec<Gate> {
        let (protocol, port) = probe.map_or((flow.protocol, flow.port), |port| ("Tcp", port));
        let sources = if probe.is_some() { vec![PROBES.to_owned()] } else { flow.sources() };
        let is_own_group = group.meta.id == *self.own;
        let is_ours = |rule: &SecurityRule| is_own_group && self.owner.may_edit_security_rule(&rule.name);
        // To a rule for all ports, the denial of some is no outage.
        let is_partial =
            |rule: &SecurityRule| port == 0 && !rule.allow && !rule.ports.iter().any(|it| it == "*" || it == "0-65535");
        let written = port.to_string();
        // One of azlb's rules may list hundreds of ports, and is asked about each.
        let concerns = |rule: &SecurityRule| {
            rule.concerns(protocol, if rule.ports.binary_search(&written).is_ok() { 0 } else { port })
        };
        let mut rules: Vec<_> = group.rules.iter().filter(|it| it.inbound && concerns(it)).collect();
        rules.retain(|rule| !is_partial(rule));
        rules.sort_by_key(|rule| rule.priority);
        let mut found = BTreeMap::<Passage, BTreeSet<&str>>::new();
        for destination in to {
            let rules: Vec<&SecurityRule> = rules.iter().copied().filter(|rule| reaches(rule, *destination)).collect();
            for source in &sources {
                for passage in passages(&rules, source, *destination, is_ours) {
                    found.entry(passage).or_default().insert(source);
                }
            }
            let first = rules.iter().find(|rule| decides(rule, flow.everybody()));
            let may_widen = is_own_group && probe.is_none() && flow.shuts_others_out();
            if let Some(rule) = first.filter(|rule| may_widen && rule.allow && !is_ours(rule)) {
                found.entry(Passage::Widened(named(rule))).or_default().insert(flow.everybody());
            }
        }
        let gate = |(passage, sources): (Passage, BTreeSet<&str>)| Gate {
            group: group.meta.id.clone(),
            is_managed: is_own_group && flow.is_managed,
            is_probe: probe.is_some(),
            port,
            sources: sources.into_iter().map(str::to_owned).collect(),
            passage,
        };
        found.into_iter().map(gate).collect()
    }
}

/// The other security groups of the nodes' subnets, once the virtual network has been read.
pub fn subnet_groups(settings: &Settings, cluster: &ClusterState, inventory: &Inventory) -> BTreeSet<ResourceId> {
    let azure = Reader::new(inventory);
    let network = azure.glimpse::<VirtualNetwork>(&settings.virtual_network).present();
    let addresses = cluster.nodes.values().flat_map(|node| &node.addresses);
    let groups = addresses.filter_map(|address| network?.subnet_of(*address)?.security_group.as_ref());
    groups.filter(|id| **id != settings.security_group).cloned().collect()
}
