//! Internal Services rely on Azure's default rule, so they need allow rules where another's denial reaches them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::claims::{Claim, Flow};
use super::differ::{Differ, Wanted};
use super::fence::{self, Fence};
use super::locked_in;
use super::wants::{self, Destinations, NodeSets, Shape};
use crate::model::resource::SecurityRule;
use crate::model::{Base, Family};
use crate::plan::service::case::{CaseId, each};
use crate::plan::service::pools::Pools;
use crate::plan::service::survey::Groups;

impl<'d> Differ<'d, '_> {
    /// Without the shutters, which deny nothing that anybody asks for.
    pub fn denials(&self) -> Vec<&'d SecurityRule> {
        let all = self.group.rules.iter().filter(|it| !it.allow && self.survey.owner.manages_security_rule(&it.name));
        all.filter(|it| locked_in::base_of(self.survey, it).is_none()).collect()
    }

    /// `listed` are the families in which a stored rule denies every port of the nodes.
    pub fn admit_siblings(
        &mut self,
        destinations: &[Vec<Destinations>],
        fences: &[Fence],
        listed: &BTreeSet<Family>,
        pools: &Pools,
        sets: &mut NodeSets,
    ) {
        let (survey, cases, owner) = (self.survey, self.cases, self.survey.owner);
        let (stored, denials): (Vec<_>, Vec<_>) = self.denials().into_iter().partition(|rule| rule.ports != ["*"]);
        // A stored fence that is not wanted goes in the next write, so it is not in its own Service's way.
        let stored = stored.into_iter().filter_map(|it| Some((it.family()?, &it.ports, fence::base_of(survey, it))));
        let fenced: Groups<(Family, String), Option<Base>> = stored
            .chain(fences.iter().map(|fence| (fence.family, &fence.ports, None)))
            .flat_map(|(family, ports, base)| ports.iter().map(move |port| ((family, port.clone()), base)))
            .collect();
        let [for_v4, for_v6] =
            Family::BOTH.map(|family| Wanted::by(self.wants.get(&owner.deny_rule(family).to_lowercase())));
        for (index, case) in each(cases) {
            let (Some(target), Some(access)) =
                (case.target().filter(|it| it.intent.is_internal()), wants::access(case).filter(|it| !it.deny_others))
            else {
                continue;
            };
            let (base, intent) = (case.service.base, target.intent);
            for them in &destinations[index] {
                let (family, on_nodes) = (them.family, wants::lands_on_nodes(intent, them.family));
                let is_fenced = wants::ports_by_protocol(intent, on_nodes)
                    .flat_map(|(_, ports)| ports)
                    .any(|port| fenced.of(&(family, port)).iter().any(|its| *its != Some(base)));
                let stays = |rule: &&SecurityRule, network: &IpNet| {
                    let is_held = |claim| self.claims.must_stay(claim, rule) || self.is_too_early_to_lift(claim, rule);
                    rule.destinations.contains(network) && self.claims.of(rule, network).is_none_or(is_held)
                };
                let is_denied = |network: IpNet| {
                    is_fenced && !on_nodes
                        || if family == Family::V4 { &for_v4 } else { &for_v6 }.contains(&network)
                        || denials.iter().any(|rule| stays(rule, &network))
                };
                let addresses = them.addresses.iter().copied().filter(|it| is_denied((*it).into())).collect();
                let nodes = (on_nodes && (is_fenced || listed.contains(&family)))
                    .then(|| sets.of(survey, pools, base, Some(case), family));
                let at = Destinations { family, addresses, nodes: None };
                let at = (!at.addresses.is_empty()).then_some(at);
                for denied in at.into_iter().chain(nodes.map(|nodes| Destinations::on(family, nodes))) {
                    let shapes = match access.is_restricted() {
                        true if denied.nodes.is_some() && them.nodes.is_none() => {
                            self.allow_shapes(case, intent, access, &denied)
                        }
                        true => continue,
                        false => self.shapes_for(case, intent, &[vec![wants::NETWORK.to_owned()]], &denied),
                    };
                    self.want(Some(index), shapes, &denied);
                }
            }
        }
    }

    /// The same for rules that no served Service asks for as they are, in the write that would shut them out.
    pub fn admit_kept_siblings(&mut self) {
        let (owner, denials) = (self.survey.owner, self.denials());
        let wanted = Family::BOTH.into_iter().filter_map(|it| self.wants.get(&owner.deny_rule(it).to_lowercase()));
        let new: BTreeMap<IpAddr, Option<CaseId>> = wanted
            .flatten()
            .flat_map(|want| want.destinations.addresses.iter().map(|address| (*address, want.case)))
            .filter(|(address, _)| !denials.iter().any(|rule| rule.ports == ["*"] && rule.lists(&(*address).into())))
            .collect();
        let mut ports = BTreeMap::<_, BTreeSet<String>>::new();
        // A rule for all ports would undo the denial.
        let flows = self.claims.unasked.values().flatten().filter(|it| it.is_held() && it.internal && it.port != 0);
        for flow in flows.filter(|flow| flow.lands && self.relies_on_default(flow)) {
            if let Claim::Address(address) = flow.to
                && let Some(case) = new.get(&address)
                && !self.has_allow_rule(flow, address)
            {
                ports.entry((*case, flow.base, address, flow.protocol)).or_default().insert(flow.port.to_string());
            }
        }
        for ((case, _, address, protocol), ports) in ports {
            let shape = Shape::sibling(owner, Family::of(address), protocol, &Vec::from_iter(ports));
            self.want(case, vec![shape], &Destinations::at(address));
        }
    }

    /// The operator writes the rules of a Service without `access`.
    fn relies_on_default(&self, flow: &Flow) -> bool {
        flow.case.map(|index| &self.cases[index]).is_none_or(|case| {
            case.service.intent().is_none_or(|it| it.access.is_some())
                && wants::restriction(case).is_none_or(|access| !access.deny_others)
        })
    }

    /// Whether the Service has sources of its own.
    fn has_allow_rule(&self, flow: &Flow, address: IpAddr) -> bool {
        let mut ours = self.group.rules.iter().filter(|it| self.survey.owner.may_edit_security_rule(&it.name));
        ours.any(|it| {
            it.allow
                && it.sources != [wants::PROBES]
                && it.concerns(flow.protocol, flow.port)
                && it.lists(&address.into())
        })
    }
}
