//! The next write to each load balancer, gathered from all waiting Services.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};

use super::case::{Case, Stage};
use super::delta::{self, Delta, Edit, Part};
use super::departure::Exits;
use super::last_frontend::{self, HeldBack};
use super::survey::{Balancer, Survey};
use super::{drain, tags};
use crate::model::resource::PublicIp;
use crate::model::{Kind, ResourceId, SHARED_PROBE, Tags, tag};

pub struct Draft {
    pub balancer: usize,
    /// The Services that go into this write, by the number of their case.
    pub deltas: BTreeMap<usize, Delta>,
    /// The rules that go whether or not their Service is among those.
    pub closings: Vec<Edit>,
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

impl Draft {
    pub fn has_work(&self) -> bool {
        self.needs_upkeep || !self.deltas.is_empty() || !self.closings.is_empty()
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.deltas.values().flat_map(|delta| &delta.edits)
    }

    pub fn removes(&self, part: Part) -> HashSet<String> {
        let edits = self.edits().chain(self.held_back.values().flatten());
        edits.filter(|edit| edit.part == part && edit.document.is_none()).map(|edit| edit.name.to_lowercase()).collect()
    }
}

pub fn draft_all<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>], exits: &Exits) -> Vec<Draft> {
    (0..survey.balancers.len()).map(|index| draft(survey, index, cases, exits)).collect()
}

fn draft<'a>(survey: &Survey<'a>, index: usize, cases: &mut [Case<'a>], exits: &Exits) -> Draft {
    let balancer = &survey.balancers[index];
    let working = cases.iter().enumerate().filter(|(_, case)| case.is_active());
    let mut deltas: BTreeMap<usize, Delta> =
        working.map(|(number, case)| (number, delta::between(survey, index, number, case, exits))).collect();
    let held_back = last_frontend::hold_back(survey, index, cases, &mut deltas);
    let mut is_in_use = cases.iter().any(|case| case.is_merely_invalid() && case.holds_on(index));
    for (number, delta) in &deltas {
        is_in_use |= tell(survey, index, *number, &mut cases[*number], delta, exits);
    }
    deltas.retain(|_, delta| !delta.edits.is_empty());
    choose(survey, index, cases, &mut deltas);

    let doc = balancer.doc.filter(|doc| !doc.basic);
    let is_ours = is_in_use || survey.has_cluster_pool(balancer) || balancer.rules().iter().any(|it| it.base.is_some());
    let needs_upkeep = doc.is_some_and(|doc| {
        is_ours && balancer.is_failed() || is_in_use && upkept_tags(survey, balancer) != doc.meta.tags
    });
    let mut draft = Draft {
        balancer: index,
        deltas,
        closings: Vec::new(),
        held_back,
        is_in_use,
        needs_upkeep,
        is_awaited: false,
        retires: false,
        retires_next: false,
    };
    if would_be_empty(survey, balancer, &draft) {
        draft.is_awaited = cases.iter().any(|case| may_come(survey, index, case));
        let has_instances = balancer.pools.values().flat_map(|it| &it.machines).any(|it| it.kind() == Kind::Instance);
        draft.retires_next = !draft.is_awaited && has_instances && !draft.deltas.is_empty();
        draft.retires = !draft.is_awaited && !draft.retires_next;
    }
    draft
}

/// Keeps the Services that go into this write. One that takes over another's port goes together with that one.
fn choose(survey: &Survey, index: usize, cases: &[Case], deltas: &mut BTreeMap<usize, Delta>) {
    let base = |number: &usize| cases[*number].service.base;
    let in_the_way = |number: &usize| {
        cases[*number].target().filter(|target| target.balancer == index).map_or(&[][..], |it| &it.in_the_way)
    };
    let mut movers = HashMap::<String, usize>::new();
    while deltas.keys().any(|number| !in_the_way(number).is_empty()) {
        let rules = deltas.iter().flat_map(|(number, delta)| delta.edits.iter().map(move |edit| (edit, *number)));
        movers = (rules.filter(|(edit, number)| {
            edit.part == Part::Rule && survey.azure.refusal(&survey.balancers[index].id, base(number)).is_none()
        }))
        .map(|(edit, number)| (edit.name.to_lowercase(), number))
        .collect();
        let before = deltas.len();
        deltas.retain(|number, _| in_the_way(number).iter().all(|rule| movers.contains_key(&rule.key)));
        if deltas.len() == before {
            break;
        }
    }
    let batch = survey.azure.batch(&survey.balancers[index].id, &deltas.keys().map(base).collect());
    let mut next: Vec<usize> = deltas.keys().copied().filter(|number| batch.contains(&base(number))).collect();
    let mut chosen = BTreeSet::new();
    while let Some(number) = next.pop() {
        if chosen.insert(number) {
            next.extend(in_the_way(&number).iter().filter_map(|rule| movers.get(&rule.key)));
        }
    }
    deltas.retain(|number, _| chosen.contains(number));
}

/// A Service that Azure refuses is not waited for: it may need the quota that a deletion would free.
fn may_come(survey: &Survey, index: usize, case: &Case) -> bool {
    match case.target() {
        Some(target) => target.balancer == index && case.failures.is_empty() && case.unreadable.is_none(),
        None if case.wanted.is_empty() => case.in_doubt && case.unreadable.is_none() && case.service.intent().is_some(),
        None => case.wanted.frontends().any(|id| id.is_inside(&survey.balancers[index].id)),
    }
}

/// Tells a case what it waits for on one load balancer. Returns whether it has to do with that at all.
fn tell(survey: &Survey, index: usize, number: usize, case: &mut Case, delta: &Delta, exits: &Exits) -> bool {
    let balancer = &survey.balancers[index];
    let target = case.target().filter(|target| target.balancer == index);
    let has_written = survey.unconfirmed.of(&case.service.base).contains(&&balancer.id);
    // A removal that failed can show as made.
    let is_attached = |ip: &&PublicIp| ip.attached_to.as_ref().is_some_and(|user| user.is_inside(&balancer.id));
    let has_trace = case.record.ids().any(|id| id.is_inside(&balancer.id))
        || balancer.is_failed() && case.public_ips.iter().any(is_attached);
    let is_involved = target.is_some() || has_written || has_trace || !delta.edits.is_empty() || case.holds_on(index);
    // Whatever holds it up has said so; this only keeps its address from being published.
    case.in_doubt |=
        target.is_some_and(|it| it.gated || it.fronts.iter().any(|front| front.frontend_on(index).is_none()));
    // A load balancer's last write may have failed half way, with a part of this Service in it.
    if is_involved || case.is_released() && !balancer.is_failed() {
        case.rely_on(survey, &balancer.id);
    }
    if let Some(halt) = delta.halt.clone() {
        case.hold(halt);
    }
    if !delta.edits.is_empty() {
        case.await_write(survey, delta.stage, &balancer.id);
    } else if is_involved && balancer.is_failed() {
        case.await_write(survey, Stage::Serving, &balancer.id);
    } else if has_trace && survey.azure.is_settled(&balancer.id, case.service.base) {
        let unwanted = case.record.ids().filter(|id| id.is_inside(&balancer.id) && !case.wanted.has(id));
        let left: Vec<ResourceId> = unwanted.filter(|id| has_left(survey, number, case, id, exits)).cloned().collect();
        case.left.extend(left);
    }
    is_involved
}

/// Whether a frontend or pool is gone, or stays only for others.
fn has_left(survey: &Survey, number: usize, case: &Case, id: &ResourceId, exits: &Exits) -> bool {
    let Some(balancer) = survey.balancer_of(id) else { return false };
    let mut rules = balancer.rules_of(case.service.base).iter();
    if id.kind() == Kind::Pool {
        return balancer.pool(id.name()).is_none_or(|pool| rules.all(|rule| !rule.pools.contains(&pool.key)));
    }
    let Some(place) = survey.place_of(id) else { return true };
    exits.departures.get(&place.key()).is_some_and(|departure| {
        !departure.goes()
            && !departure.lingering.contains(&number)
            && rules.all(|rule| rule.frontend != place.frontend.key)
            && exits.clearance.is_clear(survey, case, departure.holding.address)
    })
}

/// A load balancer's tags with those that the settings ask for.
pub fn upkept_tags(survey: &Survey, balancer: &Balancer) -> Tags {
    let mut tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    tags::apply_shared(survey.settings, &mut tags);
    drain::mark(survey, balancer, &mut tags);
    tags
}

fn would_be_empty(survey: &Survey, balancer: &Balancer, draft: &Draft) -> bool {
    let Some(doc) = balancer.doc.filter(|doc| !doc.basic && !balancer.is_preconfigured(survey.settings)) else {
        return false;
    };
    let (frontends, rules, pools) =
        (draft.removes(Part::Frontend), draft.removes(Part::Rule), draft.removes(Part::Pool));
    (!frontends.is_empty() || doc.meta.tags.get(tag::RETIRED).is_some())
        && draft.edits().all(|edit| edit.document.is_none())
        && doc.other_rules.is_empty()
        && doc.frontends.iter().all(|frontend| frontends.contains(&frontend.key))
        && doc.rules.iter().all(|rule| rules.contains(&rule.key))
        && doc.pools.iter().all(|pool| pools.contains(&pool.key) || survey.is_cluster_pool(&pool.key))
        && doc.probes.iter().all(|probe| probe.base.is_some() || probe.key == SHARED_PROBE)
}
