//! Keeps the rules for Services without floating IP within Azure's limit on destinations.

use std::collections::BTreeMap;
use std::rc::Rc;

use ipnet::IpNet;

use super::claims::is_host;
use super::diff::{Differ, Want};
use super::edit::{Edit, Op};
use super::sheet::MOST_PREFIXES;
use super::wants::Networks;
use crate::inventory::Observed;
use crate::model::resource::{SecurityRule, Subnet};

impl Differ<'_, '_> {
    /// Names the nodes' subnet where listing each node in each rule would pass Azure's limit, and from then on.
    pub fn compact(&mut self) {
        let node_sets = |wants: &Vec<Want>| {
            let sets: BTreeMap<_, usize> = wants
                .iter()
                .filter_map(|it| it.destinations.nodes.as_ref())
                .map(|it| (Rc::as_ptr(it), it.len()))
                .collect();
            sets.into_values().sum::<usize>()
        };
        let nodes: usize = self.wants.values().map(node_sets).sum();
        if nodes == 0 {
            return;
        }
        let addresses: usize = self.wants.values().flatten().map(|want| want.destinations.addresses.len()).sum();
        let others = self
            .group
            .rules
            .iter()
            .filter(|rule| !self.wants.contains_key(&rule.key))
            .map(|rule| rule.destinations.len().max(1));
        let note = self.survey.owner.node_ranges_note();
        let has_range =
            |rule: &SecurityRule| rule.destinations.iter().any(|it| !is_host(it) && rule.description == note);
        let is_compact =
            self.group.rules.iter().any(|rule| self.survey.owner.manages_security_rule(&rule.name) && has_range(rule));
        if !is_compact && nodes + addresses + others.sum::<usize>() <= MOST_PREFIXES {
            return;
        }
        let subnet_id = self.survey.settings.subnet_id(None);
        let subnet = subnet_id.as_ref().map_or(Observed::Absent, |id| self.survey.azure.known::<Subnet>(id));
        if subnet.is_unknown() && subnet_id.is_some_and(|id| !self.survey.azure.has_failed_read(&id)) {
            return self.wait_for_subnet();
        }
        let prefixes = subnet.present().map_or(&[][..], |subnet| &subnet.prefixes);
        let mut compacted = BTreeMap::<_, (Networks, Networks)>::new();
        for want in self.wants.values_mut().flatten() {
            let Some(nodes) = &mut want.destinations.nodes else { continue };
            // A deny rule must not reach the subnet's other machines.
            let widen = |node: &IpNet| {
                *prefixes.iter().find(|prefix| want.shape.allow && prefix.contains(node)).unwrap_or(node)
            };
            let merge =
                || (nodes.clone(), Rc::new(IpNet::aggregate(&nodes.iter().map(widen).collect()).into_iter().collect()));
            *nodes = compacted.entry((Rc::as_ptr(nodes), want.shape.allow)).or_insert_with(merge).1.clone();
        }
    }

    /// Keeps the entries for nodes as they are, and their Services waiting.
    fn wait_for_subnet(&mut self) {
        for (key, want) in self.wants.iter_mut().flat_map(|(key, wants)| wants.iter_mut().map(move |want| (key, want)))
        {
            let Some(nodes) = &mut want.destinations.nodes else { continue };
            let observed = self.group.rules.iter().find(|rule| rule.key == *key);
            *nodes = Rc::new(observed.map(|rule| rule.destinations.clone()).unwrap_or_default());
            if nodes.is_empty() {
                self.deferred.push(Edit {
                    name: want.shape.name.clone(),
                    op: Op::Add(want.shape.clone(), Vec::new()),
                    owners: vec![want.case],
                });
            }
        }
    }
}
