//! The difference between the security rules that are wanted and those that exist.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use hashbrown::HashSet;
use ipnet::IpNet;

use super::claims::{Claim, Claims, is_host};
use super::edit::{Edit, Op};
use super::wants::{self, Destinations, Networks, NodeSets, Shape};
use crate::model::resource::{LoadBalancer, SecurityGroup, SecurityRule};
use crate::model::{Base, Kind};
use crate::plan::case::Case;
use crate::plan::pool::PoolPlan;
use crate::plan::survey::Survey;

pub struct Diff {
    pub edits: Vec<Edit>,
    /// Not yet possible: restrictions whose load-balancing rules are still there, and entries for an unread subnet.
    pub deferred: Vec<Edit>,
    /// For each case, the addresses that its rules name.
    pub wanted_addresses: Vec<BTreeSet<IpAddr>>,
}

pub struct Want {
    pub case: usize,
    pub shape: Shape,
    pub destinations: Destinations,
}

/// By the rule's name in lower case.
type Wants = BTreeMap<String, Vec<Want>>;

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

pub fn between<'a>(
    survey: &Survey<'a>,
    cases: &[Case<'a>],
    pools: &[PoolPlan],
    claims: &Claims,
    group: &SecurityGroup,
) -> Diff {
    let mut sets = NodeSets::default();
    let destinations: Vec<Vec<Destinations>> =
        cases.iter().map(|case| wants::destinations(survey, case, pools, &mut sets)).collect();
    let mut differ =
        Differ { survey, cases, claims, group, wants: Wants::new(), edits: Vec::new(), deferred: Vec::new() };
    for (index, case) in cases.iter().enumerate() {
        let (Some(target), Some(access)) = (case.target(), wants::access(case)) else { continue };
        for them in &destinations[index] {
            differ.want(index, wants::shapes(survey.owner, target.intent, access, them), them);
        }
    }
    differ.follow_nodes_for_the_kept(pools, &mut sets);
    differ.follow_nodes_for_the_passing(pools, &mut sets);
    differ.admit_siblings(&destinations, pools, &mut sets);
    differ.admit_kept_siblings();
    differ.compact();
    let ours = group.rules.iter().filter(|it| survey.owner.may_edit_security_rule(&it.name));
    ours.for_each(|rule| differ.strip(rule));
    if has_unseen_rules(survey, cases) {
        differ.deferred.append(&mut differ.edits);
    }
    differ.add_missing();
    differ.restore_order();
    if sets.is_unsure.get() {
        let (routine, owned) = differ.edits.into_iter().partition(|edit: &Edit| edit.owners.is_empty());
        differ.edits = owned;
        differ.deferred.extend::<Vec<Edit>>(routine);
    }
    let addresses = |all: Vec<Destinations>| all.into_iter().flat_map(|them| them.addresses).collect();
    Diff {
        edits: differ.edits,
        deferred: differ.deferred,
        wanted_addresses: destinations.into_iter().map(addresses).collect(),
    }
}

/// Whether a Service was set aside during a write, so that its entries may seem to be nobody's.
fn has_unseen_rules(survey: &Survey, cases: &[Case]) -> bool {
    let mut written =
        cases.iter().filter(|case| !case.is_active()).flat_map(|case| survey.unconfirmed.of(&case.service.base));
    written.any(|id| id.kind() == Kind::LoadBalancer && survey.azure.fresh::<LoadBalancer>(id).is_unknown())
}

pub struct Differ<'d, 'a> {
    pub survey: &'d Survey<'a>,
    pub cases: &'d [Case<'a>],
    pub claims: &'d Claims,
    pub group: &'d SecurityGroup,
    pub wants: Wants,
    pub edits: Vec<Edit>,
    pub deferred: Vec<Edit>,
}

impl Differ<'_, '_> {
    pub fn want(&mut self, case: usize, shapes: Vec<Shape>, destinations: &Destinations) {
        for shape in shapes {
            self.wants.entry(shape.name.to_lowercase()).or_default().push(Want {
                case,
                shape,
                destinations: destinations.clone(),
            });
        }
    }

    pub fn is_too_early_to_lift(&self, claim: Claim, rule: &SecurityRule) -> bool {
        let may_be_opening = |index: &usize| self.survey.is_being_placed(self.cases[*index].service.base);
        let is_opening = match claim {
            Claim::Address(_) => self.claims.claimers(claim).iter().any(may_be_opening),
            Claim::Nodes => (0..self.cases.len()).any(|index| may_be_opening(&index)),
        };
        is_opening || self.claims.has_ending_flow(claim, rule)
    }

    /// Whether a node may be in a pool without that showing yet.
    fn are_members_in_doubt(&self) -> bool {
        let azure = self.survey.azure;
        self.survey.balancers.iter().any(|balancer| azure.fresh::<LoadBalancer>(&balancer.id).is_unknown())
            || azure.are_members_changing()
    }

    fn strip(&mut self, rule: &SecurityRule) {
        if let Some(base) = Base::leading(&rule.name) {
            let is_its = |case: &Case| {
                case.service.base == base || case.target().is_some_and(|it| it.predecessors.contains(&base))
            };
            if let Some(index) = self.cases.iter().position(is_its) {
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
        for (claim, destinations) in
            unwanted.into_iter().filter(|(claim, _)| !self.claims.must_stay(self.group, *claim, rule))
        {
            let is_routine = claim == Claim::Nodes && !wanted.node_sets.is_empty();
            let owners = if is_routine { Vec::new() } else { self.claims.owners(self.cases, claim, rule) };
            let edit = Edit {
                name: rule.name.clone(),
                op: Op::Remove { allow: rule.allow, destinations, whole: false },
                owners,
            };
            let must_wait = !rule.allow
                && if is_routine { self.are_members_in_doubt() } else { self.is_too_early_to_lift(claim, rule) };
            if must_wait { self.deferred.push(edit) } else { self.edits.push(edit) }
        }
    }

    /// An old release's rule for one Service and port goes in the write that adds its replacement.
    fn replace_legacy(&mut self, index: usize, rule: &SecurityRule) {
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

    fn add_missing(&mut self) {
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
            for Want { case, shape, destinations } in wants {
                let has_nodes = rule.is_some_and(|rule| {
                    destinations.nodes.as_ref().is_some_and(|nodes| nodes.iter().any(|node| rule.lists(node)))
                });
                let mut missing: Vec<IpNet> =
                    destinations.addresses.iter().map(|it| IpNet::from(*it)).filter(is_missing).collect();
                let is_drifted = rule.is_some_and(|rule| !shape.is_met_by(rule));
                let is_routine = missing.is_empty() && !is_drifted && has_nodes;
                missing.extend(destinations.nodes.iter().flat_map(|nodes| nodes.iter().copied()).filter(is_missing));
                if is_drifted || !missing.is_empty() {
                    let owners = if is_routine || !self.cases[*case].is_active() { Vec::new() } else { vec![*case] };
                    self.edits.push(Edit { name: shape.name.clone(), op: Op::Add(shape.clone(), missing), owners });
                }
            }
        }
    }
}
