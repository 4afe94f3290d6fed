//! Gathers the security rules that are wanted, and the edits that lead there.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use hashbrown::HashSet;
use ipnet::IpNet;

use super::claims::{Claim, Claims, is_host};
use super::edit::{Edit, Op};
use super::wants::{self, Destinations, Networks, Shape};
use crate::intent::{Access, Intent};
use crate::model::resource::{SecurityGroup, SecurityRule};
use crate::model::{Base, Family};
use crate::plan::service::case::{Case, CaseId};
use crate::plan::service::survey::{Groups, Survey};

pub struct Want {
    /// `None` for a vanished Service.
    pub case: Option<CaseId>,
    pub shape: Shape,
    pub destinations: Destinations,
    /// A stored rule admits the same traffic to the nodes, perhaps under another name.
    pub is_admitted: bool,
}

/// By the rule's name in lower case.
pub type Wants = BTreeMap<String, Vec<Want>>;

/// The destinations that any Service wants in one rule.
pub struct Wanted {
    addresses: HashSet<IpAddr>,
    node_sets: Vec<Networks>,
}

impl Wanted {
    pub fn by(wants: Option<&Vec<Want>>) -> Self {
        let all = || wants.into_iter().flatten().map(|want| &want.destinations);
        let mut seen = HashSet::new();
        Self {
            addresses: all().flat_map(|them| them.addresses.iter().copied()).collect(),
            node_sets: all().filter_map(|them| them.nodes.clone()).filter(|it| seen.insert(Rc::as_ptr(it))).collect(),
        }
    }

    pub fn contains(&self, network: &IpNet) -> bool {
        is_host(network) && self.addresses.contains(&network.addr())
            || self.node_sets.iter().any(|it| it.contains(network))
    }
}

pub struct Differ<'d, 'a> {
    pub survey: &'d Survey<'a>,
    pub cases: &'d [Case<'a>],
    pub claims: &'d Claims,
    pub group: &'d SecurityGroup,
    /// The allow rules of azlb's kind, but for those for probes.
    pub by_port: Groups<u16, &'d SecurityRule>,
    /// The Services whose rules in effect may not be those that were read.
    pub unsettled: Vec<&'d Case<'a>>,
    /// The additional addresses of Services that are kept, but not paused.
    pub kept_additional: HashSet<IpAddr>,
    pub wants: Wants,
    /// The keys of stored rules that admit something wanted to the nodes, each alone and with the case that wants it.
    pub carriers: HashSet<(&'d str, Option<CaseId>)>,
    pub edits: Vec<Edit>,
    pub deferred: Vec<Edit>,
    /// Entries that will have to go once a load balancer has changed, each with a case whose evidence waits for that.
    pub outstanding: Vec<(IpAddr, CaseId)>,
}

impl<'d> Differ<'d, '_> {
    pub fn want(&mut self, case: Option<CaseId>, shapes: Vec<Shape>, destinations: &Destinations) {
        for shape in shapes.into_iter().filter(|_| destinations.nodes.is_some() || !destinations.addresses.is_empty()) {
            let carrier = destinations.nodes.as_ref().and_then(|nodes| self.carrier(&shape, nodes));
            self.carriers.extend(carrier.iter().flat_map(|it| [(it.key.as_str(), None), (it.key.as_str(), case)]));
            let want = Want { case, shape, destinations: destinations.clone(), is_admitted: carrier.is_some() };
            self.wants.entry(want.shape.name.to_lowercase()).or_default().push(want);
        }
    }

    pub fn allow_shapes(&self, case: &Case, intent: &Intent, access: &Access, them: &Destinations) -> Vec<Shape> {
        let mut sources = wants::sources(access, them.family);
        sources.extend((!access.is_restricted() && !intent.is_internal()).then(|| vec![wants::INTERNET.to_owned()]));
        self.shapes_for(case, intent, &sources, them)
    }

    /// The rules that admit each list of sources to a Service's ports.
    pub fn shapes_for(&self, case: &Case, intent: &Intent, sources: &[Vec<String>], them: &Destinations) -> Vec<Shape> {
        let (owner, on_nodes, mut shapes) = (self.survey.owner, them.nodes.is_some(), Vec::new());
        for (protocol, ports) in wants::ports_by_protocol(intent, on_nodes) {
            let ports = self.claims.open_ports(case.service.base, on_nodes, protocol, &ports);
            let each = sources.iter().filter(|_| !ports.is_empty());
            shapes.extend(each.map(|sources| Shape::allow(owner, them.family, protocol, sources.clone(), &ports)));
        }
        shapes
    }

    fn carrier(&self, shape: &Shape, nodes: &Networks) -> Option<&'d SecurityRule> {
        self.by_port.of::<u16>(&shape.ports.first()?.parse().ok()?).iter().copied().find(|rule| {
            rule.inbound
                && rule.sources == shape.sources
                && rule.protocol == shape.protocol
                && shape.ports.iter().all(|port| rule.ports.binary_search(port).is_ok())
                && nodes.iter().any(|node| rule.lists(node))
        })
    }

    pub fn is_too_early_to_lift(&self, claim: Claim, rule: &SecurityRule) -> bool {
        let may_be_opening = |index: &CaseId| self.survey.may_have_unseen_rules(self.cases[*index].service.base);
        claim != Claim::Nodes
            && (self.claims.claimers(claim).iter().any(may_be_opening) || self.claims.has_ending_flow(claim, rule))
    }

    /// A rule `is_restated` where the wants say all that has to stay of it on the nodes.
    pub fn strip(&mut self, rule: &'d SecurityRule, is_restated: bool, unfenced: &BTreeSet<Family>) {
        if let Some(base) = Base::leading(&rule.name) {
            let is_its = |case: &Case| {
                case.service.base == base || case.target().is_some_and(|it| it.predecessors.contains(&base))
            };
            if let Some(index) = self.cases.iter().find(|case| is_its(case)).map(|case| case.id) {
                return self.replace_legacy(index, rule);
            }
        }
        let wanted = Wanted::by(self.wants.get(&rule.key));
        let mut unwanted = BTreeMap::<Claim, Vec<IpNet>>::new();
        for network in rule.destinations.iter().filter(|network| !wanted.contains(network)) {
            if let Some(claim) = self.claims.of(rule, network) {
                unwanted.entry(claim).or_default().push(*network);
            }
        }
        let is_replaced = !rule.allow || is_restated && !self.wants.contains_key(&rule.key);
        unwanted.retain(|claim, _| *claim == Claim::Nodes && is_replaced || !self.claims.must_stay(*claim, rule));
        unwanted.retain(|claim, destinations| !self.keep_other_path(*claim, rule, destinations));
        // Without the nodes beside it, nothing would show any more that a kept Service's additional address is ours.
        if let Some(nodes) = unwanted
            .get_mut(&Claim::Nodes)
            .filter(|it| it.len() + self.kept_additional.len() >= rule.destinations.len())
        {
            let rest = Vec::from_iter(rule.destinations.iter().filter(|it| nodes.binary_search(it).is_err()));
            let goes =
                !self.wants.contains_key(&rule.key) && rest.iter().all(|it| self.kept_additional.contains(&it.addr()));
            nodes.extend(rest.into_iter().filter(|_| goes && rule.allow));
        }
        for (claim, destinations) in unwanted {
            let on_nodes = claim == Claim::Nodes;
            let is_routine = on_nodes && !wanted.node_sets.is_empty();
            let mut owners = if is_routine { Vec::new() } else { self.claims.owners(self.cases, claim, rule) };
            owners.retain(|index| !on_nodes || !self.carriers.contains(&(rule.key.as_str(), Some(*index))));
            let edit = |owners| Edit::remove(rule, destinations.clone(), owners);
            let is_needed = on_nodes && rule.family().is_some_and(|family| unfenced.contains(&family));
            if !rule.allow && (is_needed || self.is_too_early_to_lift(claim, rule)) {
                self.deferred.push(edit(owners));
            } else if on_nodes && !owners.is_empty() && self.carriers.contains(&(rule.key.as_str(), None)) {
                // It must go together with the edit that gives the other Services their new rule.
                self.edits.push(edit(Vec::new()));
                self.deferred.push(edit(owners));
            } else {
                self.edits.push(edit(owners));
            }
        }
    }

    /// An old release's rule for one Service and port goes in the write that adds its replacement.
    fn replace_legacy(&mut self, index: CaseId, rule: &SecurityRule) {
        if !self.cases[index].is_active() {
            return;
        }
        let must_wait = !rule.allow
            && rule
                .destinations
                .iter()
                .filter_map(|it| self.claims.of(rule, it))
                .any(|claim| self.is_too_early_to_lift(claim, rule));
        let op =
            Op::Remove { allow: rule.allow, destinations: rule.destinations.iter().copied().collect(), whole: true };
        let edit = Edit { name: rule.name.clone(), op, owners: vec![index] };
        if must_wait { self.deferred.push(edit) } else { self.edits.push(edit) }
    }

    pub fn add_missing(&mut self) {
        let observed: BTreeMap<&str, &SecurityRule> =
            self.group.rules.iter().map(|rule| (rule.key.as_str(), rule)).collect();
        for (key, wants) in &self.wants {
            let rule = observed.get(key.as_str());
            let wanted = LazyCell::new(|| Wanted::by(Some(wants)));
            let has_ranges = rule.is_some_and(|rule| !rule.destinations.iter().all(is_host));
            // ARM refuses overlapping prefixes in one rule, so a range that stays stands for all within it.
            let is_covered = |network: &IpNet| {
                let mut ranges = std::iter::successors(network.supernet(), IpNet::supernet);
                has_ranges
                    && ranges.any(|it| {
                        rule.is_some_and(|rule| {
                            rule.destinations.contains(&it)
                                && (self.claims.of(rule, &it).is_none() || wanted.contains(&it))
                        })
                    })
            };
            let is_missing =
                |network: &IpNet| !rule.is_some_and(|rule| rule.destinations.contains(network)) && !is_covered(network);
            let mut seen = HashSet::new();
            for Want { case, shape, destinations, is_admitted } in wants {
                let has_nodes = rule.is_some_and(|rule| {
                    destinations.nodes.as_ref().is_some_and(|nodes| nodes.iter().any(|node| rule.lists(node)))
                });
                let mut missing: Vec<IpNet> =
                    destinations.addresses.iter().map(|it| IpNet::from(*it)).filter(is_missing).collect();
                let is_drifted = rule.is_some_and(|rule| !shape.is_met_by(rule));
                let is_routine = missing.is_empty() && !is_drifted && (has_nodes || *is_admitted);
                if is_routine && !seen.insert(destinations.nodes.as_ref().map(Rc::as_ptr)) {
                    continue;
                }
                missing.extend(destinations.nodes.iter().flat_map(|nodes| nodes.iter().copied()).filter(is_missing));
                if is_drifted || !missing.is_empty() {
                    let owners = Vec::from_iter(case.filter(|case| !is_routine && !self.cases[*case].service.paused));
                    self.edits.push(Edit::add(shape.clone(), missing, owners));
                }
            }
        }
    }
}
