//! Keeps azlb's allow rules before its deny rules. Any other priority that somebody chose stays.

use ipnet::IpNet;

use super::differ::{Differ, Want};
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
                let cases = wants.filter(|want| is_shut_out(want, denial)).filter_map(|want| want.case);
                self.edits.extend(cases.filter(|case| self.cases[*case].is_active()).map(|case| Edit {
                    name: rule.name.clone(),
                    op: Op::Precede { denial: denial.name.clone(), stays },
                    owners: vec![case],
                }));
            }
        }
    }
}

fn is_shut_out(Want { shape, destinations, .. }: &Want, denial: &SecurityRule) -> bool {
    let addresses = destinations.addresses.iter().map(|address| IpNet::from(*address));
    let is_denied =
        |network: IpNet| denial.lists(&network) || denial.destinations.iter().any(|it| network.contains(it));
    shape.ports.iter().any(|port| denial.concerns(shape.protocol, port.parse().unwrap_or(0)))
        && addresses.chain(destinations.nodes.iter().flat_map(|nodes| nodes.iter().copied())).any(is_denied)
}
