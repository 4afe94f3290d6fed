//! A deny rule covers every port of an address, so the internal Services that share the address need allow rules.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::claims::{Claim, protocol_of};
use super::diff::{Differ, Wanted};
use super::wants::{self, Destinations, NodeSets, Shape};
use crate::model::resource::{BalancingRule, SecurityRule};
use crate::model::{Base, Family};
use crate::plan::pool::PoolPlan;
use crate::plan::survey::Balancer;

impl<'d, 'a> Differ<'d, 'a> {
    pub fn denials(&self) -> Vec<&'d SecurityRule> {
        self.group.rules.iter().filter(|it| !it.allow && self.survey.owner.manages_security_rule(&it.name)).collect()
    }

    pub fn admit_siblings(&mut self, destinations: &[Vec<Destinations>], pools: &[PoolPlan], sets: &mut NodeSets) {
        let (cases, owner) = (self.cases, self.survey.owner);
        let denials = self.denials();
        let [for_v4, for_v6] = Family::BOTH
            .map(|family| self.wants.get(&owner.deny_rule(family).to_lowercase()).map(|it| Wanted::by(Some(it))));
        for (index, case) in cases.iter().enumerate() {
            let (Some(target), Some(access)) =
                (case.target().filter(|it| it.intent.is_internal()), wants::access(case))
            else {
                continue;
            };
            // Azure has no floating IP for internal IPv6, so that traffic arrives on the nodes in any case.
            let is_on_nodes = target.intent.floating_ip && target.front(Family::V6).is_some();
            let has_denial = !denials.is_empty() || for_v6.is_some();
            let nodes = (is_on_nodes && has_denial).then(|| sets.of(self.survey, pools, case, Family::V6, false));
            let on_nodes =
                nodes.map(|nodes| Destinations { family: Family::V6, addresses: Vec::new(), nodes: Some(nodes) });
            for them in destinations[index].iter().filter(|_| !access.is_restricted()).chain(&on_nodes) {
                let wanted = if them.family == Family::V4 { &for_v4 } else { &for_v6 };
                let stays = |rule: &&SecurityRule, network: &IpNet| {
                    let is_held = |claim| {
                        self.claims.must_stay(self.group, claim, rule)
                            || self.is_too_early_to_lift(claim, rule) && self.claims.claimers(claim) != [index]
                    };
                    rule.destinations.contains(network) && self.claims.of(rule, network).is_none_or(is_held)
                };
                let is_denied = |network: &IpNet| {
                    wanted.as_ref().is_some_and(|it| it.contains(network))
                        || denials.iter().any(|rule| stays(rule, network))
                };
                let denied = Destinations {
                    family: them.family,
                    addresses: them.addresses.iter().copied().filter(|address| is_denied(&(*address).into())).collect(),
                    nodes: them
                        .nodes
                        .clone()
                        .filter(|nodes| (wanted.is_some() || !denials.is_empty()) && nodes.iter().any(is_denied)),
                };
                if denied.nodes.is_some() || !denied.addresses.is_empty() {
                    let mut shapes = match access.is_restricted() {
                        true => wants::shapes(owner, target.intent, access, them),
                        false => wants::sibling_shapes(owner, target.intent, them),
                    };
                    shapes.retain(|shape| shape.allow);
                    self.want(index, shapes, &denied);
                }
            }
        }
    }

    /// The same for Services that are set aside or have vanished, in the write that would shut them out.
    pub fn admit_kept_siblings(&mut self) {
        let (owner, denials) = (self.survey.owner, self.denials());
        let is_denied = |network: &IpNet| denials.iter().any(|rule| rule.lists(network));
        let mut new = Vec::new();
        for want in
            Family::BOTH.into_iter().filter_map(|it| self.wants.get(&owner.deny_rule(it).to_lowercase())).flatten()
        {
            let mut them = want.destinations.clone();
            them.addresses.retain(|address| !is_denied(&(*address).into()));
            them.nodes.take_if(|nodes| nodes.iter().any(is_denied));
            new.extend((them.nodes.is_some() || !them.addresses.is_empty()).then_some((want.case, them)));
        }
        let kept = if new.is_empty() { Vec::new() } else { self.kept_internal_rules() };
        for (case, them) in new {
            let mut ports = BTreeMap::<_, BTreeSet<String>>::new();
            for (balancer, rule) in &kept {
                let frontend = balancer.frontend(&rule.frontend).filter(|it| it.private_family == them.family);
                let Some(address) = frontend.and_then(|it| it.private_address) else { continue };
                let (at, port) = (rule.is_floating().then_some(address), rule.spec.backend_port.unwrap_or(0));
                let is_hit = at.map_or(them.nodes.is_some(), |address| them.addresses.contains(&address));
                // A rule for all ports would undo the denial.
                if let Ok(port @ 1..) = u16::try_from(port)
                    && is_hit
                    && !self.has_allow_rule(rule, at, port)
                {
                    ports.entry((rule.base, at, protocol_of(rule))).or_default().insert(port.to_string());
                }
            }
            for ((_, at, protocol), ports) in ports {
                let shape = Shape::sibling(owner, them.family, protocol, &Vec::from_iter(ports));
                let nodes = them.nodes.clone().filter(|_| at.is_none());
                self.want(
                    case,
                    vec![shape],
                    &Destinations { family: them.family, addresses: Vec::from_iter(at), nodes },
                );
            }
        }
    }

    fn kept_internal_rules(&self) -> Vec<(&'d Balancer<'a>, &'a BalancingRule)> {
        // The operator writes the rules of a Service without `access`.
        let active = self
            .cases
            .iter()
            .filter(|case| case.is_active() || case.service.intent().is_some_and(|it| it.access.is_none()));
        let predecessors =
            active.clone().filter_map(|case| case.target()).flat_map(|it| it.predecessors.iter().copied());
        let planned: BTreeSet<Base> = active.map(|case| case.service.base).chain(predecessors).collect();
        let internal = self.survey.balancers.iter().filter(|balancer| balancer.internal);
        let rules = internal.flat_map(|balancer| balancer.rules().iter().map(move |rule| (balancer, rule)));
        rules.filter(|(_, rule)| rule.base.is_some_and(|base| !planned.contains(&base))).collect()
    }

    /// Whether the Service has sources of its own. `at` is `None` for the nodes.
    fn has_allow_rule(&self, rule: &BalancingRule, at: Option<IpAddr>, port: u16) -> bool {
        let ours = self.group.rules.iter().filter(|it| it.allow && self.survey.owner.may_edit_security_rule(&it.name));
        let is_its = |it: &SecurityRule| match at {
            Some(address) => it.lists(&address.into()),
            None => it.destinations.iter().any(|network| self.claims.of(it, network) == Some(Claim::Nodes)),
        };
        ours.filter(|it| it.concerns(protocol_of(rule), port)).any(is_its)
    }
}
