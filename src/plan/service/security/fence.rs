//! Denies the node ports of a Service whose traffic lands on the nodes' own addresses.
//!
//! A fence names ports and no machines: an instance joins a pool through its scale set's model, before anybody can know
//! its address. It is two rules of one Service, as Azure's probes need a way past the denial.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::claims::{Claim, Flow};
use super::differ::Differ;
use super::edit::Edit;
use super::wants::{self, Destinations, INTERNET, NETWORK, PROBES, Shape, is_current};
use crate::model::resource::SecurityRule;
use crate::model::{Base, Family};
use crate::plan::service::case::{Case, CaseId, each};
use crate::plan::service::survey::Survey;

pub struct Fence {
    pub base: Base,
    pub family: Family,
    pub ports: Vec<String>,
    case: Option<CaseId>,
}

/// The Service whose fence a rule is part of. `None` for another cluster's.
pub fn base_of(survey: &Survey, rule: &SecurityRule) -> Option<Base> {
    let base = Base::leading(rule.key.rsplit('_').nth(1)?)?;
    let names = Family::BOTH.into_iter().flat_map(|family| [false, true].map(|it| name(survey, base, family, it)));
    names.into_iter().any(|name| name.eq_ignore_ascii_case(&rule.name)).then_some(base)
}

fn name(survey: &Survey, base: Base, family: Family, for_probes: bool) -> String {
    survey.owner.fence_rule(&survey.settings.balancer_group, base, family, for_probes)
}

impl Differ<'_, '_> {
    /// Upstream and earlier releases put the nodes into the rule that denies every port.
    pub fn families_with_denied_nodes(&self) -> BTreeSet<Family> {
        let denials = self.denials().into_iter().filter(|rule| rule.ports == ["*"]);
        let lists_a_node = |rule: &SecurityRule, family: &Family| {
            let mut addresses = self.survey.cluster.nodes.values().filter_map(|node| node.address(*family));
            addresses.any(|address| rule.lists(&address.into()))
        };
        denials.filter_map(|rule| rule.family().filter(|family| lists_a_node(rule, family))).collect()
    }

    /// A port stays denied for as long as a load-balancing rule that was restricted may lead there.
    pub fn fences(&self, destinations: &[Vec<Destinations>], listed: &BTreeSet<Family>) -> Vec<Fence> {
        let survey = self.survey;
        let stored: BTreeMap<(Base, Family), &SecurityRule> =
            self.denials().into_iter().filter_map(|it| Some(((base_of(survey, it)?, it.family()?), it))).collect();
        let mut ports = BTreeMap::<(Base, Family), BTreeSet<String>>::new();
        let mut cases = BTreeMap::new();
        for (index, case) in each(self.cases) {
            cases.insert(case.service.base, index);
            let Some(target) = case.target().filter(|_| wants::access(case).is_some_and(|it| it.deny_others)) else {
                continue;
            };
            for them in destinations[index].iter().filter(|them| them.nodes.is_some()) {
                let its = wants::ports_by_protocol(target.intent, true).flat_map(|(_, ports)| ports);
                ports.entry((case.service.base, them.family)).or_default().extend(its);
            }
        }
        for flow in self.claims.unasked.values().flatten().filter(|flow| flow.to == Claim::Nodes) {
            let case = flow.case.map(|index| &self.cases[index]);
            let is_unmanaged = case.and_then(|case| case.service.intent()).is_some_and(|it| it.access.is_none());
            if stored.get(&(flow.base, flow.family)).is_some_and(|rule| rule.concerns("*", flow.port))
                || flow.is_held() && case.and_then(wants::restriction).is_some_and(|it| it.deny_others)
                || flow.is_locked_in
                || listed.contains(&flow.family) && !is_unmanaged && !self.is_open(flow)
            {
                ports.entry((flow.base, flow.family)).or_default().insert(flow.port.to_string());
            }
        }
        for (key @ (base, _), rule) in stored {
            let case = cases.get(&base).map(|index| &self.cases[*index]);
            // The rules that it guards may be out of sight, or still to come.
            let is_needed = |case: &Case| {
                case.frontends.is_empty()
                    || survey.unread.is_some()
                    || wants::restriction(case).is_some_and(|it| it.deny_others)
            };
            if case.is_some_and(|case| case.service.paused) {
                ports.remove(&key);
            } else if survey.may_have_unseen_rules(base)
                || case.is_some_and(|case| !case.is_active() && is_needed(case))
            {
                ports.entry(key).or_default().extend(rule.ports.iter().cloned());
            }
        }
        let fence = |((base, family), ports): (_, BTreeSet<String>)| {
            let case = cases.get(&base).copied();
            (!ports.is_empty()).then(|| Fence { base, family, ports: Vec::from_iter(ports), case })
        };
        ports.into_iter().filter_map(fence).collect()
    }

    fn is_open(&self, flow: &Flow) -> bool {
        let rules = self.by_port.of(&flow.port).iter().filter(|rule| rule.family() == Some(flow.family));
        rules.flat_map(|rule| &rule.sources).any(|source| source == INTERNET || source == NETWORK)
    }

    /// Returns the families in which some fence may not be in effect yet.
    pub fn want_fences(&mut self, fences: &[Fence]) -> BTreeSet<Family> {
        let stored: BTreeMap<&str, &SecurityRule> = self.group.rules.iter().map(|it| (it.key.as_str(), it)).collect();
        let mut unfenced = BTreeSet::new();
        for Fence { base, family, ports, case } in fences {
            let shapes = [(false, "*"), (true, PROBES)].map(|(allow, source)| Shape {
                name: name(self.survey, *base, *family, allow),
                allow,
                protocol: "*",
                sources: vec![source.to_owned()],
                ports: ports.clone(),
            });
            let denial = stored.get(shapes[0].name.to_lowercase().as_str());
            if !is_current(self.survey) || !denial.is_some_and(|rule| shapes[0].is_met_by(rule)) {
                unfenced.insert(*family);
            }
            let anywhere: IpNet = match family {
                Family::V4 => Ipv4Net::default().into(),
                Family::V6 => Ipv6Net::default().into(),
            };
            self.want(*case, shapes.into(), &Destinations::on(*family, Rc::new([anywhere].into())));
        }
        unfenced
    }

    pub fn lift_fence(&mut self, case: Option<CaseId>, rule: &SecurityRule) {
        if !self.wants.contains_key(&rule.key) && case.is_none_or(|index| !self.cases[index].service.paused) {
            self.edits.push(Edit::remove(rule, rule.destinations.iter().copied().collect(), Vec::from_iter(case)));
        }
    }
}
