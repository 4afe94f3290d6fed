//! Keeps the rules for Services without floating IP within Azure's limit on destinations, and opens no other machine.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ipnet::IpNet;

use super::claims::Claim;
use super::differ::{Differ, Want, Wanted};
use super::fence;
use super::wants::{Destinations, Shape};
use super::working_rules::MOST_PREFIXES;
use crate::model::resource::SecurityRule;

impl Differ<'_, '_> {
    /// Where listing each node in each rule would pass the limit, Services with the same sources and nodes share one
    /// rule, and adjacent addresses become ranges. `reserved` destinations are yet to be wanted.
    pub fn compact(&mut self, reserved: usize) {
        if !self.overflows(reserved) {
            return;
        }
        let mut alike = BTreeMap::<_, Vec<Want>>::new();
        for want in self.wants.values_mut().flatten() {
            let Some(nodes) = want.destinations.nodes.take() else { continue };
            let (family, shape) = (want.destinations.family, want.shape.clone());
            let its = alike.entry((Rc::as_ptr(&nodes), family, shape.protocol, shape.sources.clone())).or_default();
            its.push(Want { shape, destinations: Destinations::on(family, nodes), ..*want });
        }
        self.wants.values_mut().for_each(|wants| wants.retain(|want| !want.destinations.addresses.is_empty()));
        self.wants.retain(|_, wants| !wants.is_empty());
        for ((_, family, protocol, sources), wants) in alike {
            let ports: BTreeSet<String> = wants.iter().flat_map(|want| want.shape.ports.iter().cloned()).collect();
            let shape = Shape::allow(self.survey.owner, family, protocol, sources, &Vec::from_iter(ports));
            let nodes = wants[0].destinations.nodes.iter().flat_map(|nodes| nodes.iter().copied()).collect();
            let them = Destinations::on(family, Rc::new(IpNet::aggregate(&nodes).into_iter().collect()));
            let shared = wants.iter().map(|want| Want { shape: shape.clone(), destinations: them.clone(), ..*want });
            self.wants.entry(shape.name.to_lowercase()).or_default().extend(shared);
        }
    }

    fn overflows(&self, reserved: usize) -> bool {
        let node_sets = |wants: &Vec<Want>| {
            let sets = wants.iter().filter_map(|want| want.destinations.nodes.as_ref());
            sets.map(|it| (Rc::as_ptr(it), it.len())).collect::<BTreeMap<_, _>>().into_values().sum::<usize>()
        };
        let nodes: usize = self.wants.values().map(node_sets).sum();
        if nodes == 0 {
            return false;
        }
        let addresses: usize = self.wants.values().flatten().map(|want| want.destinations.addresses.len()).sum();
        // What is about to change must not count, or one write would undo the last.
        let lasting = |rule: &SecurityRule| {
            if !self.survey.owner.manages_security_rule(&rule.name) {
                return rule.destinations.len().max(1);
            }
            let is_wanted = Wanted::by(self.wants.get(&rule.key));
            let stays = |it: &&IpNet| !is_wanted.contains(it) && self.claims.of(rule, it) != Some(Claim::Nodes);
            rule.destinations.iter().filter(stays).count() * usize::from(fence::base_of(self.survey, rule).is_none())
        };
        reserved + nodes + addresses + self.group.rules.iter().map(lasting).sum::<usize>() > MOST_PREFIXES
    }
}
