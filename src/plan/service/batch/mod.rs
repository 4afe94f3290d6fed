//! The next write to each load balancer, gathered from all waiting Services.

mod edits;
mod frontend;
mod last_frontend;
mod part;
mod rule;
mod tell;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

pub use self::edits::Before;
use self::last_frontend::HeldBack;
use self::part::Edits;
pub use self::part::{Part, PartEdit};
use crate::model::resource::Pool;
use crate::model::{Kind, SHARED_PROBE, Tags, tag};
use crate::plan::service::case::{Blocks, Case, CaseId, CaseState, Course, PerCase, Step, Why};
use crate::plan::service::pools::drain;
use crate::plan::service::security::Security;
use crate::plan::service::survey::{Balancer, BalancerId, Obstacle, Survey};
use crate::plan::tags;

pub struct Batch {
    pub balancer: BalancerId,
    /// The Services that go into this write.
    pub by_case: BTreeMap<CaseId, Edits>,
    /// The rules that go whether or not their Service is among those, each followed by any that take over from it.
    pub closings: Vec<Vec<PartEdit>>,
    pub held_back: HeldBack,
    /// Some Service that azlb works on uses it.
    pub is_in_use: bool,
    /// It needs a write that no single Service asks for.
    pub needs_upkeep: bool,
    /// Nothing but its last frontend would be left, and a Service may be on its way there.
    pub is_awaited: bool,
    /// Nothing would be left on it, so it is deleted instead.
    pub retires: bool,
    /// Its rules close first, since scale sets take a while to let go of it.
    pub retires_next: bool,
}

impl Batch {
    pub fn of_closings(survey: &Survey, balancer: &Balancer, security: &Security) -> Self {
        let closings = (security.closings.iter())
            .filter(|((its, key), _)| *its == balancer.number && !survey.azure.is_resting(&balancer.rule_id(key)));
        Self {
            balancer: balancer.number,
            by_case: BTreeMap::new(),
            closings: closings.map(|((_, key), closing)| rule::close(balancer, key, closing)).collect(),
            held_back: HeldBack::default(),
            is_in_use: false,
            needs_upkeep: false,
            is_awaited: false,
            retires: false,
            retires_next: false,
        }
    }
    pub fn has_work(&self) -> bool {
        self.needs_upkeep || !self.by_case.is_empty() || !self.closings.is_empty()
    }

    pub fn edits(&self) -> impl Iterator<Item = &PartEdit> {
        self.by_case.values().flat_map(|edits| &edits.parts)
    }

    pub fn removes(&self, part: Part) -> HashSet<String> {
        let edits = self.edits().chain(self.held_back.values().flatten());
        edits.filter(|edit| edit.part == part && edit.document.is_none()).map(|edit| edit.name.to_lowercase()).collect()
    }
}

/// Returns one batch for each load balancer.
pub fn plan<'a>(survey: &Survey<'a>, cases: &[Case<'a>], before: &Before<'_, 'a>) -> Step<Vec<Batch>> {
    let (mut states, mut removable) = (CaseState::for_all(cases), HashSet::new());
    for (key, entry) in before.leaving.iter().filter(|(_, entry)| entry.goes()) {
        if before.may_remove(survey, cases, entry) {
            removable.insert(*key);
        } else {
            let what = format!("the removal of frontend {}", entry.held.place.frontend.name);
            entry.leavers.iter().for_each(|id| states[*id].wait(Blocks::Finishing, what.clone()));
        }
    }
    let in_doubt = before.leaving.values().filter(|entry| entry.is_in_doubt).flat_map(|entry| &entry.leavers);
    in_doubt.for_each(|id| states[*id].hold(Obstacle::Unknown(None)));
    let batches: Vec<Batch> =
        survey.balancers.iter().map(|it| gather(survey, it, cases, before, &removable, &mut states)).collect();
    let editing: HashSet<CaseId> = batches.iter().flat_map(|batch| batch.by_case.keys()).copied().collect();
    Step::new(cases, batches, Vec::new(), states, |case, _| {
        !editing.contains(&case.id) && survey.balancers.iter().all(|it| it.rules_of(case.service.base).is_empty())
    })
}

fn gather<'a>(
    survey: &Survey<'a>,
    balancer: &Balancer,
    cases: &[Case<'a>],
    before: &Before<'_, 'a>,
    removable: &HashSet<(BalancerId, &str)>,
    states: &mut PerCase<CaseState>,
) -> Batch {
    let index = balancer.number;
    let active = cases.iter().filter(|case| case.is_active());
    let mut by_case: BTreeMap<CaseId, Edits> =
        active.map(|case| (case.id, edits::of(survey, index, case, before, removable))).collect();
    let held_back = last_frontend::hold_back(survey, index, cases, &mut by_case);
    let mut is_in_use = cases.iter().any(|case| case.is_merely_invalid() && case.holds_on(index));
    for (id, edits) in &by_case {
        is_in_use |= tell::about(survey, balancer, &cases[*id], edits, before, &mut states[*id]);
    }
    by_case.retain(|_, edits| !edits.parts.is_empty());
    choose(survey, index, cases, &mut by_case);

    let doc = balancer.doc.filter(|doc| !doc.basic);
    let has_our_parts =
        is_in_use || survey.has_cluster_pool(balancer) || balancer.rules().iter().any(|it| it.base.is_some());
    let needs_upkeep = doc.is_some_and(|doc| {
        has_our_parts && balancer.is_failed() || is_in_use && upkept_tags(survey, balancer) != doc.meta.tags
    });
    let mut batch =
        Batch { by_case, held_back, is_in_use, needs_upkeep, ..Batch::of_closings(survey, balancer, before.security) };
    if would_be_empty(survey, balancer, &batch) {
        batch.is_awaited = cases.iter().any(|case| may_come(balancer, case, before, &states[case.id]));
        let has_instances = balancer.pools.values().flat_map(|it| &it.machines).any(|it| it.kind() == Kind::Instance);
        batch.retires_next = !batch.is_awaited && has_instances && !batch.by_case.is_empty();
        batch.retires = !batch.is_awaited && !batch.retires_next;
    }
    batch
}

/// Keeps the Services that go into this write. One that takes over another's port goes together with that one.
fn choose(survey: &Survey, index: BalancerId, cases: &[Case], by_case: &mut BTreeMap<CaseId, Edits>) {
    let base = |number: &CaseId| cases[*number].service.base;
    let in_the_way = |number: &CaseId| {
        cases[*number].target().filter(|target| target.balancer == index).map_or(&[][..], |it| &it.in_the_way)
    };
    let mut movers = HashMap::<String, CaseId>::new();
    while by_case.keys().any(|number| !in_the_way(number).is_empty()) {
        let rules = by_case.iter().flat_map(|(number, edits)| edits.parts.iter().map(move |edit| (edit, *number)));
        movers = (rules.filter(|(edit, number)| {
            edit.part == Part::Rule && survey.azure.refusal(&survey.balancers[index].id, base(number)).is_none()
        }))
        .map(|(edit, number)| (edit.name.to_lowercase(), number))
        .collect();
        let before = by_case.len();
        by_case.retain(|number, _| in_the_way(number).iter().all(|rule| movers.contains_key(&rule.key)));
        if by_case.len() == before {
            break;
        }
    }
    let batch = survey.azure.batch(&survey.balancers[index].id, &by_case.keys().map(base).collect());
    let mut next: Vec<CaseId> = by_case.keys().copied().filter(|number| batch.contains(&base(number))).collect();
    let mut chosen = BTreeSet::new();
    while let Some(number) = next.pop() {
        if chosen.insert(number) {
            next.extend(in_the_way(&number).iter().filter_map(|rule| movers.get(&rule.key)));
        }
    }
    by_case.retain(|number, _| chosen.contains(number));
}

/// A Service that Azure refuses is not waited for: it may need the quota that a deletion would free.
fn may_come(balancer: &Balancer, case: &Case, before: &Before, state: &CaseState) -> bool {
    match &case.course {
        Course::Serve(target) => {
            target.balancer == balancer.number && !state.is_troubled() && !before.public_ips.troubled.contains(&case.id)
        }
        Course::Keep(Why::Unrecorded) => case.wanted.frontends().any(|id| id.is_inside(&balancer.id)),
        _ => case.is_undecided() && case.service.intent().is_some(),
    }
}

/// A load balancer's tags with those that the settings ask for.
pub fn upkept_tags(survey: &Survey, balancer: &Balancer) -> Tags {
    let mut tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    tags::apply_shared(survey.settings, &mut tags);
    drain::mark(survey, balancer, &mut tags);
    tags
}

fn would_be_empty(survey: &Survey, balancer: &Balancer, batch: &Batch) -> bool {
    let Some(doc) = balancer.doc.filter(|doc| !doc.basic && !balancer.is_preconfigured(survey.settings)) else {
        return false;
    };
    let (frontends, rules, pools) =
        (batch.removes(Part::Frontend), batch.removes(Part::Rule), batch.removes(Part::Pool));
    // Without a rule it carries nothing, and is not worth keeping an address for.
    let is_orphan = |pool: &Pool| survey.maker_of(balancer, pool).is_some_and(|base| !survey.live.contains_key(&base));
    (!frontends.is_empty() || doc.meta.tags.get(tag::RETIRED).is_some())
        && batch.edits().all(|edit| edit.document.is_none())
        && doc.other_rules.is_empty()
        && doc.frontends.iter().all(|frontend| frontends.contains(&frontend.key))
        && doc.rules.iter().all(|rule| rules.contains(&rule.key))
        && doc
            .pools
            .iter()
            .all(|pool| pools.contains(&pool.key) || survey.is_cluster_pool(&pool.key) || is_orphan(pool))
        && doc.probes.iter().all(|probe| probe.base.is_some() || probe.key == SHARED_PROBE)
}
