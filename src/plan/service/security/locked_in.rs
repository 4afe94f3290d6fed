//! An internal port closes even while its load balancer refuses every write.
//!
//! Azure admits the virtual network by default, so that takes a denial: a fence on the nodes, a shutter on an address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::TransportProtocol;

use super::claims::Flow;
use super::closing::{self, Remainder, is_locked_in, is_managed};
use super::differ::Differ;
use super::edit::Edit;
use super::fence;
use super::wants::{Destinations, Shape};
use crate::model::Base;
use crate::model::resource::{BalancingRule, SecurityRule};
use crate::plan::service::case::CaseId;
use crate::plan::service::survey::Survey;

/// The Service whose shutter a rule is. `None` for another cluster's.
pub fn base_of(survey: &Survey, rule: &SecurityRule) -> Option<Base> {
    let address = rule.destinations.first().filter(|_| !rule.allow)?.addr();
    survey.owner.base_of_shutter(&survey.settings.balancer_group, &rule.name, &rule.protocol, address)
}

impl Differ<'_, '_> {
    pub fn want_shutters(&mut self) {
        let (survey, group) = (self.survey, self.group);
        let stored: BTreeMap<(Base, &str), &SecurityRule> =
            group.rules.iter().filter_map(|it| Some(((base_of(survey, it)?, it.key.as_str()), it))).collect();
        let name = |base, protocol, address| {
            survey.owner.shutter_rule(&survey.settings.balancer_group, base, protocol, address)
        };
        let mut ports = BTreeMap::<(CaseId, &'static str, IpAddr), BTreeSet<String>>::new();
        for case in self.cases.iter().filter(|case| is_managed(case)) {
            let base = case.service.base;
            let its =
                Vec::from_iter(stored.range((base, "")..).take_while(|(key, _)| key.0 == base).map(|(_, it)| *it));
            for balancer in survey.balancers.iter().filter(|it| it.internal) {
                for rule in balancer.rules_of(base).iter().filter(|it| it.is_floating()) {
                    let Some(address) = balancer.frontend(&rule.frontend).and_then(|it| it.private_address) else {
                        continue;
                    };
                    let at = its.iter().filter(|it| it.lists(&address.into()));
                    if at.clone().next().is_none() && !is_locked_in(survey, case, balancer, rule) {
                        continue;
                    }
                    // A Service that is not served gets no port back.
                    let (protocol, port) = (rule.security_protocol(), rule.spec.frontend_port.try_into().unwrap_or(0));
                    let stays_shut = !case.is_active() && port != 0 && at.clone().any(|it| it.concerns(protocol, port));
                    if stays_shut || !closing::may_have(case, balancer, rule) {
                        let span = if port == 0 { "*".to_owned() } else { port.to_string() };
                        // A security rule cannot tell SCTP from the other protocols.
                        let shares_its_port =
                            |it: &&BalancingRule| it.spec.frontend_port == i32::from(port) && it.key != rule.key;
                        let mut others =
                            balancer.frontend(&rule.frontend).into_iter().flat_map(|it| balancer.rules_on(it));
                        if protocol != "*" || !others.any(shares_its_port) {
                            ports.entry((case.id, protocol, address)).or_default().insert(span);
                        }
                    } else if let Some(remains) = closing::remainders(survey, case, balancer, rule) {
                        for (protocol, transport) in [("Tcp", TransportProtocol::Tcp), ("Udp", TransportProtocol::Udp)]
                        {
                            ports.insert((case.id, protocol, address), spans_between(&remains, &transport));
                        }
                    } else if port == 0 && !case.is_active() {
                        for shape in at.filter_map(|it| Shape::of(it)) {
                            ports.insert((case.id, shape.protocol, address), BTreeSet::from_iter(shape.ports));
                        }
                    }
                }
            }
        }
        for ((id, protocol, address), ports) in ports.into_iter().filter(|(_, ports)| !ports.is_empty()) {
            let (name, sources) = (name(self.cases[id].service.base, protocol, address), vec!["*".to_owned()]);
            // Its frontend has to outlast it.
            self.outstanding.push((address, id));
            let shape = Shape { name, allow: false, protocol, sources, ports: Vec::from_iter(ports) };
            self.want(Some(id), vec![shape], &Destinations::at(address));
        }
    }

    pub fn lift_shutter(&mut self, base: Base, case: Option<CaseId>, rule: &SecurityRule) {
        let has_rules = self.survey.balancers.iter().any(|it| it.internal && !it.rules_of(base).is_empty());
        let is_frozen = case.map_or(has_rules, |id| !self.cases[id].is_active() && !is_managed(&self.cases[id]));
        if !self.wants.contains_key(&rule.key) && !is_frozen {
            let edit = Edit::remove(rule, rule.destinations.iter().copied().collect(), Vec::from_iter(case));
            if self.survey.may_have_unseen_rules(base) { self.deferred.push(edit) } else { self.edits.push(edit) }
        }
    }

    /// A fence names no protocol, so a port that stays open needs a way past the fence of its twin that closes.
    pub fn admit_twins(&mut self, them: &Destinations, flows: &[&Flow]) {
        let (survey, group) = (self.survey, self.group);
        let is_fenced = |flow: &Flow| {
            group.rules.iter().any(|it| {
                it.concerns("*", flow.port)
                    && fence::base_of(survey, it) == Some(flow.base)
                    && it.family() == Some(flow.family)
            })
        };
        // Once the fence is stored, the rules that follow the nodes keep that way open.
        let is_twin = |flow: &Flow| flows.iter().any(|it| it.is_locked_in && it.port == flow.port) && !is_fenced(flow);
        for flow in flows.iter().filter(|it| it.is_held() && !it.is_locked_in && is_twin(it)) {
            let shape = Shape::sibling(self.survey.owner, flow.family, flow.protocol, &[flow.port.to_string()]);
            self.want(flow.case, vec![shape], them);
        }
    }
}

/// The ports of one protocol that none of these rules carries.
fn spans_between(remains: &[Remainder], protocol: &TransportProtocol) -> BTreeSet<String> {
    let carried = remains.iter().filter(|it| [protocol, &TransportProtocol::All].contains(&&it.protocol));
    let posts = BTreeSet::from_iter(carried.map(|it| u32::from(it.port)).chain([0, 1 << 16]));
    let spans = posts.iter().zip(posts.iter().skip(1)).map(|(low, high)| (low + 1, high - 1));
    let spell = |(first, last): (u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    spans.filter(|(first, last)| first <= last).map(spell).collect()
}
