//! Traffic that stays allowed though no served Service asks for it. Its rules follow the nodes, and never admit more
//! than its Service still clearly allows.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::claims::{Claim, Flow};
use super::differ::{Differ, Wanted};
use super::edit::Edit;
use super::wants::{self, Destinations, NodeSets, Shape};
use super::{fence, locked_in, narrow};
use crate::intent::{Access, Goal};
use crate::model::resource::SecurityRule;
use crate::model::{Base, Family};
use crate::plan::service::case::Case;
use crate::plan::service::pools::Pools;
use crate::plan::service::survey::Groups;

impl<'d> Differ<'d, '_> {
    /// Returns the keys of the rules of which the wants now say all that has to stay on the nodes.
    pub fn hold_unasked(&mut self, pools: &Pools, sets: &mut NodeSets) -> BTreeSet<&'d str> {
        let (survey, cases, claims, group) = (self.survey, self.cases, self.claims, self.group);
        let ours = || group.rules.iter().filter(|rule| survey.owner.may_edit_security_rule(&rule.name));
        let by_destination: LazyCell<Groups<IpNet, &SecurityRule>, _> =
            LazyCell::new(|| ours().flat_map(|rule| rule.destinations.iter().map(move |it| (*it, rule))).collect());
        let users: LazyCell<Groups<u16, Base>, _> = LazyCell::new(|| {
            claims.node_port_users().chain(survey.cluster.node_ports.iter().map(|(port, it)| (*port, *it))).collect()
        });
        let fenced: LazyCell<BTreeSet<(Base, Family)>, _> =
            LazyCell::new(|| ours().filter_map(|it| Some((fence::base_of(survey, it)?, it.family()?))).collect());
        let mut held = BTreeMap::<(Base, Claim, Family), Vec<&Flow>>::new();
        for flow in claims.unasked.values().flatten().filter(|flow| flow.is_held_or_closing()) {
            held.entry((flow.base, flow.to, flow.family)).or_default().push(flow);
        }
        let mut restated = BTreeSet::new();
        for ((base, to, family), flows) in held {
            let case = flows[0].case.map(|index| &cases[index]);
            let access = case.and_then(wants::restriction);
            let (them, is_denied) = match to {
                Claim::Address(_) if access.is_none() && !claims.has_closing_port(base) => continue,
                Claim::Address(address) => {
                    let rules = by_destination.of(&IpNet::from(address));
                    self.narrow_address(address.into(), rules, &flows, access);
                    (
                        Destinations::at(address),
                        rules.iter().any(|rule| !rule.allow && locked_in::base_of(survey, rule).is_none()),
                    )
                }
                Claim::Nodes => {
                    let nodes = sets.of(survey, pools, base, case, family);
                    let them = Destinations::on(family, nodes);
                    restated.extend(self.follow_nodes(&them, &flows, access, &users));
                    if !access.is_some_and(|it| it.deny_others) {
                        self.admit_twins(&them, &flows);
                    }
                    (them, fenced.contains(&(base, family)))
                }
            };
            // A write that is under way may be releasing the address, and with it all evidence that it was ours.
            let is_early = case.is_some_and(Case::is_undecided) && survey.is_being_placed(base);
            if let Some(access) =
                access.filter(|access| access.deny_others && !is_denied && !is_early && flows[0].lands)
            {
                self.deny_others(&them, &flows, access);
            }
        }
        restated
    }

    fn narrow_address(&mut self, address: IpNet, rules: &[&SecurityRule], flows: &[&Flow], access: Option<&Access>) {
        let owners = Vec::from_iter(flows[0].case);
        // A rule for all ports does not tell which of them close.
        let limits = flows[0].case.filter(|_| flows[0].port == 0).and_then(|id| match &self.cases[id].service.goal {
            Goal::Invalid(invalid) => invalid.limits.ports.as_ref(),
            _ => None,
        });
        let listed = limits.map(|ports| BTreeSet::from_iter(ports.iter().map(|it| it.port.to_string())));
        for rule in rules.iter().filter(|it| it.allow && flows.iter().any(|flow| it.concerns(flow.protocol, flow.port)))
        {
            let mut ports = self.claims.open_ports(flows[0].base, false, &rule.protocol, &rule.ports);
            if let Some(listed) = &listed {
                ports = listed.iter().filter(|it| rule.concerns("*", it.parse().unwrap_or(0))).cloned().collect();
            }
            let Some(shapes) = narrow::to(self.survey.owner, rule, access, &ports) else { continue };
            let admits_too_many = narrow::to(self.survey.owner, rule, access, &rule.ports).is_some();
            if admits_too_many || !Wanted::by(self.wants.get(&rule.key)).contains(&address) {
                self.edits.push(Edit::remove(rule, vec![address], owners.clone()));
                self.edits.extend(shapes.into_iter().map(|shape| Edit::add(shape, vec![address], owners.clone())));
            }
        }
    }

    /// Wants all of the nodes in each rule that names some of them, less the sources and ports that it must not have.
    fn follow_nodes(
        &mut self,
        them: &Destinations,
        flows: &[&Flow],
        access: Option<&Access>,
        users: &Groups<u16, Base>,
    ) -> Vec<&'d str> {
        let rules = flows.iter().flat_map(|flow| self.by_port.of(&flow.port));
        let mut rules: BTreeMap<&str, &SecurityRule> = rules.map(|rule| (rule.key.as_str(), *rule)).collect();
        rules.retain(|_, rule| {
            Shape::of(rule).is_some() && them.nodes.iter().flat_map(|it| it.iter()).any(|node| rule.lists(node))
        });
        let own: BTreeSet<String> = flows.iter().map(|flow| flow.port.to_string()).collect();
        let is_anothers = |port: &String| {
            !own.contains(port)
                && port.parse::<u16>().is_ok_and(|it| users.of(&it).iter().any(|it| *it != flows[0].base))
        };
        for rule in rules.values() {
            let is_shared = rule.ports.iter().any(is_anothers);
            let mut ports = self.claims.open_ports(flows[0].base, true, &rule.protocol, &rule.ports);
            ports.retain(|it| !is_shared || own.contains(it));
            let narrower = narrow::to(self.survey.owner, rule, access, &ports);
            self.want(flows[0].case, narrower.unwrap_or_else(|| Vec::from_iter(Shape::of(rule))), them);
        }
        rules.into_keys().collect()
    }

    /// A denial that is new. On the nodes, its fence is that.
    fn deny_others(&mut self, them: &Destinations, flows: &[&Flow], access: &Access) {
        let (owner, family) = (self.survey.owner, them.family);
        let mut shapes = Vec::from_iter(them.nodes.is_none().then(|| Shape::deny(owner, family)));
        // So far Azure's default rule admitted the sources of an internal Service.
        let mut ports = BTreeMap::<_, BTreeSet<String>>::new();
        for flow in flows.iter().filter(|flow| flow.internal && flow.is_held()) {
            let port = if flow.port == 0 { "*".to_owned() } else { flow.port.to_string() };
            ports.entry(flow.protocol).or_default().insert(port);
        }
        for (protocol, ports) in ports {
            let (each, ports) = (wants::sources(access, family).into_iter(), Vec::from_iter(ports));
            shapes.extend(each.map(|sources| Shape::allow(owner, family, protocol, sources, &ports)));
        }
        self.want(flows[0].case, shapes, them);
    }
}
