//! New nodes join a pool whatever its Services are doing, so rules that name a pool's nodes have to follow.

use super::claims;
use super::diff::Differ;
use super::wants::{Destinations, NodeSets, Shape};
use crate::model::Family;
use crate::model::resource::SecurityRule;
use crate::plan::case::Case;
use crate::plan::pool::PoolPlan;

impl Differ<'_, '_> {
    /// A Service that is set aside still gets new nodes, so the rules that name its nodes must name those too.
    pub fn follow_nodes_for_the_kept(&mut self, pools: &[PoolPlan], sets: &mut NodeSets) {
        let (survey, group) = (self.survey, self.group);
        let is_set_aside = |case: &Case| !case.is_active() && (case.service.paused || !case.in_doubt);
        for (index, case) in self.cases.iter().enumerate().filter(|(_, case)| is_set_aside(case)) {
            let ports = self.node_ports(case);
            let managed = || {
                group.rules.iter().filter(|rule| !ports.is_empty() && survey.owner.manages_security_rule(&rule.name))
            };
            let is_its = |rule: &SecurityRule| rule.allow && ports.iter().any(|port| rule.concerns("*", *port));
            let is_restricted = managed().any(|rule| is_its(rule) && claims::is_narrow(rule));
            for rule in managed().filter(|rule| is_its(rule) || !rule.allow && is_restricted) {
                self.follow_nodes(index, rule, pools, sets);
            }
        }
    }

    /// A deny rule lasts for as long as a rule that is about to change, or whose Service waits for a read.
    pub fn follow_nodes_for_the_passing(&mut self, pools: &[PoolPlan], sets: &mut NodeSets) {
        let (denials, leavers) = (self.denials(), self.claims.leaving_the_nodes());
        for (index, case) in self.cases.iter().enumerate().filter(|_| !denials.is_empty()) {
            if leavers.contains(&index) || !case.is_active() && case.in_doubt && !self.node_ports(case).is_empty() {
                let its: Vec<_> = denials.iter().filter(|rule| self.names_every_member(rule, case)).collect();
                its.into_iter().for_each(|rule| self.follow_nodes(index, rule, pools, sets));
            }
        }
    }

    /// A rule that names only some of them is there for another pool.
    fn names_every_member(&self, rule: &SecurityRule, case: &Case) -> bool {
        let pools = self.survey.balancers.iter().flat_map(|balancer| {
            let rules = balancer.rules_of(case.service.base).iter().filter(|rule| !rule.is_floating());
            rules.flat_map(|rule| &rule.pools).filter_map(|key| balancer.pool(key))
        });
        let mut members =
            pools.flat_map(|pool| pool.addresses.keys()).filter(|it| Some(Family::of(**it)) == family_of(rule));
        members.all(|address| rule.lists(&(*address).into()))
    }

    fn node_ports(&self, case: &Case) -> Vec<u16> {
        let rules = self.survey.balancers.iter().flat_map(|it| it.rules_of(case.service.base));
        rules.filter(|rule| !rule.is_floating()).filter_map(|rule| rule.spec.backend_port?.try_into().ok()).collect()
    }

    /// Wants all of a case's nodes in a rule that names some of them.
    fn follow_nodes(&mut self, index: usize, rule: &SecurityRule, pools: &[PoolPlan], sets: &mut NodeSets) {
        let Some(family) = family_of(rule) else { return };
        let nodes = sets.of(self.survey, pools, &self.cases[index], family, !rule.allow);
        let names_them = nodes.iter().any(|node| rule.lists(node));
        let destinations = Destinations { family, addresses: Vec::new(), nodes: Some(nodes) };
        self.want(index, Shape::of(rule).filter(|_| names_them).into_iter().collect(), &destinations);
    }
}

fn family_of(rule: &SecurityRule) -> Option<Family> {
    rule.destinations.first().map(|it| Family::of(it.addr()))
}
