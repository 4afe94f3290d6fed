//! While a load balancer's write runs or has failed, a Service's traffic may take another path than was read: to the
//! nodes' own addresses rather than to its frontend's, or the reverse. That path stays admitted.

use ipnet::IpNet;

use super::claims::Claim;
use super::differ::Differ;
use super::edit::Edit;
use super::{narrow, wants};
use crate::model::resource::SecurityRule;
use crate::plan::service::case::{Case, Target};

impl Differ<'_, '_> {
    /// Whether an entry stays for such traffic. If it admits too much, a narrower one takes its place.
    pub fn keep_other_path(&mut self, claim: Claim, rule: &SecurityRule, destinations: &[IpNet]) -> bool {
        let mut narrower = Vec::new();
        for case in self.unsettled.iter().filter(|_| rule.allow) {
            let ports = self.other_path(case, claim, rule);
            if ports.is_empty() {
                continue;
            }
            let Some(shapes) = narrow::to(self.survey.owner, rule, wants::restriction(case), &ports) else {
                if let Claim::Address(address) = claim {
                    self.outstanding
                        .extend(self.claims.owners(self.cases, claim, rule).into_iter().map(|it| (address, it)));
                }
                return true;
            };
            narrower.extend(shapes.into_iter().map(|shape| Edit::add(shape, destinations.to_vec(), vec![case.id])));
        }
        self.edits.append(&mut narrower);
        false
    }

    /// The ports of an allow rule through which such traffic would come.
    fn other_path(&self, case: &Case, claim: Claim, rule: &SecurityRule) -> Vec<String> {
        let (base, on_nodes, ports) = (case.service.base, claim == Claim::Nodes, rule.ports.iter());
        if let Some(Target { intent, .. }) = case.target() {
            let is_other = rule.family().is_some_and(|family| wants::lands_on_nodes(intent, family) != on_nodes)
                && (on_nodes || self.claims.claimers(claim).contains(&case.id));
            let its =
                is_other.then(|| wants::ports_by_protocol(intent, on_nodes).find(|it| rule.protocol == it.0)).flatten();
            return ports.filter(|port| its.iter().any(|(_, all)| all.contains(port))).cloned().collect();
        }
        let mut shown = self.claims.unasked.get(&base).into_iter().flatten();
        let is_other = on_nodes && !shown.any(|flow| flow.to == claim && rule.concerns(flow.protocol, flow.port));
        let is_its = |port: u16| self.survey.cluster.node_ports.get(&port) == Some(&base);
        ports.filter(|port| is_other && port.parse().is_ok_and(is_its)).cloned().collect()
    }
}
