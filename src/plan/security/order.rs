//! Keeps azlb's allow rules before its deny rules. Any other priority that somebody chose stays.

use ipnet::IpNet;

use super::diff::{Differ, Want};
use super::edit::{Edit, Op};
use crate::model::resource::SecurityRule;

impl Differ<'_, '_> {
    pub fn restore_order(&mut self) {
        let (rules, owner) = (&self.group.rules, self.survey.owner);
        for denial in self.denials().into_iter().filter(|rule| rule.inbound) {
            // Where it works for some Service, somebody may have put it there to come before rules of their own.
            let stays = rules
                .iter()
                .any(|rule| rule.allow && rule.priority < denial.priority && owner.manages_security_rule(&rule.name));
            for rule in rules.iter().filter(|rule| rule.allow && rule.priority > denial.priority) {
                let wants = self.wants.get(&rule.key).into_iter().flatten();
                let shut_out = wants.filter(|want| self.cases[want.case].is_active() && is_shut_out(want, denial));
                self.edits.extend(shut_out.map(|want| Edit {
                    name: rule.name.clone(),
                    op: Op::Precede { denial: denial.name.clone(), stays },
                    owners: vec![want.case],
                }));
            }
        }
    }
}

fn is_shut_out(Want { destinations, .. }: &Want, denial: &SecurityRule) -> bool {
    let addresses = destinations.addresses.iter().map(|address| IpNet::from(*address));
    let is_denied =
        |network: IpNet| denial.lists(&network) || denial.destinations.iter().any(|it| network.contains(it));
    addresses.chain(destinations.nodes.iter().flat_map(|nodes| nodes.iter().copied())).any(is_denied)
}
