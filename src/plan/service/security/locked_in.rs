//! A released internal Service stops serving even while its load balancer refuses every write.

use super::claims::{Claim, Flow};
use super::differ::Differ;
use super::edit::{Edit, Op};
use super::wants::{Destinations, Shape};
use crate::inventory::FailedWrite;
use crate::plan::service::survey::Balancer;

impl Differ<'_, '_> {
    /// Whether a released Service's rule is one that Azure will not remove, and that Azure's default rule admits.
    pub fn is_locked_in(&self, flow: &Flow) -> bool {
        let azure = self.survey.azure;
        let is_refusing = |it: &Balancer| {
            let failed = azure.failure_for(&it.id, flow.base);
            !it.rules_of(flow.base).is_empty() && failed.is_some_and(FailedWrite::is_worth_telling)
        };
        flow.internal
            && flow.lands
            && flow.case.is_some_and(|index| self.cases[index].is_released())
            && self.survey.balancers.iter().any(is_refusing)
    }

    /// Closes such rules with a denial. On the nodes, a fence is that.
    pub fn deny_locked_in(&mut self) {
        // Nothing would let a sharer past it whose security rules are the operator's.
        let is_unmanaged = |flow: &Flow| {
            flow.case.and_then(|it| self.cases[it].service.intent()).is_some_and(|it| it.access.is_none())
        };
        for flow in self.claims.unasked.values().flatten() {
            if let Claim::Address(address) = flow.to
                && self.is_locked_in(flow)
                && !self.claims.flows_to(flow.to).iter().any(is_unmanaged)
            {
                let shape = Shape::deny(self.survey.owner, flow.family);
                // Its frontend has to outlast the denial.
                let op = Op::Remove { allow: false, destinations: vec![address.into()], whole: false };
                self.outstanding.push(Edit { name: shape.name.clone(), op, owners: Vec::from_iter(flow.case) });
                self.want(flow.case, vec![shape], &Destinations::at(address));
            }
        }
    }
}
