//! Whether a machine is known to be in a pool of NICs.

use super::eligibility::{self, Eligibility};
use super::pool::PoolPlan;
use crate::config::PoolKind;
use crate::inventory::Lookup;
use crate::model::resource::{Nic, State, Vm};
use crate::model::{Kind, Node, ResourceId};
use crate::plan::service::survey::Survey;

/// After a write that failed, a pool may show a machine that is not in it, or the reverse. The machine's state tells
/// of that after a restart too.
pub fn is_in_doubt(survey: &Survey, holder: &ResourceId) -> bool {
    let azure = survey.azure;
    let has_failed = |vm: &Vm| vm.meta.state == State::Failed && !vm.failed_elsewhere;
    azure.failed_write(holder).is_some()
        || match holder.kind() {
            Kind::Nic => azure.known::<Nic>(holder).present().is_some_and(|nic| nic.meta.state == State::Failed),
            _ => azure.known::<Vm>(holder).present().is_some_and(has_failed),
        }
}

/// Whether a node takes the traffic of a pool of NICs, or is not expected to.
pub fn has_joined(survey: &Survey, pool: &PoolPlan, node: &Node) -> bool {
    let is_member = |holder: &ResourceId| {
        let is_listed = pool.observed.is_some_and(|it| it.machines.contains(holder));
        is_listed && !survey.azure.is_being_written(holder) && !is_in_doubt(survey, holder)
    };
    let is_eligible = eligibility::of(survey.settings, node, PoolKind::Nics, false) == Eligibility::In;
    node.vm().filter(|_| is_eligible).is_none_or(|id| match survey.azure.vm(id) {
        Lookup::Found(vm) => vm.stopped || is_member(vm.nics.first().unwrap_or(id)),
        Lookup::Skipped(_) => true,
        Lookup::Unread(_) => false,
    })
}
