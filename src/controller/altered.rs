//! The planner does not see what Azure alters, so its verdicts do not tell of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::inventory::{ClusterState, Inventory};
use crate::model::{Base, Problem};
use crate::plan::{Progress, Verdict};

pub fn amend(verdicts: &mut [Verdict], cluster: &ClusterState, inventory: &Inventory) {
    let mut problems = BTreeMap::<Option<Base>, Vec<&Problem>>::new();
    for (problem, causes) in inventory.alterations() {
        let told = causes.map_or(vec![None], |causes| causes.iter().copied().map(Some).collect());
        told.into_iter().for_each(|base| problems.entry(base).or_default().push(problem));
    }
    let retries: BTreeSet<(Base, String)> = inventory.retries().map(|(id, base)| (base, id.label())).collect();
    if problems.is_empty() && retries.is_empty() {
        return;
    }
    for verdict in verdicts {
        let Some(service) = cluster.services.get(&verdict.key) else { continue };
        let its = [None, Some(service.base)].into_iter().filter_map(|base| problems.get(&base)).flatten();
        verdict.warnings.extend(its.copied().cloned());
        // Another try at what a Service has done without is no reason to call it pending.
        if matches!(&verdict.progress, Progress::Pending(what) if retries.contains(&(service.base, what.clone()))) {
            verdict.progress = Progress::Unknown;
        }
    }
}
