//! The next write to each load balancer, gathered from all waiting Services.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use super::case::{Case, Stage};
use super::delta::{self, Delta, Part};
use super::departure::Exits;
use super::survey::{Balancer, Survey};
use super::{drain, tag_room, tags, trail};
use crate::model::resource::PublicIp;
use crate::model::{Base, SHARED_PROBE, Tags, tag};

pub struct Draft {
    pub balancer: usize,
    /// The Services that go into this write, by the number of their case.
    pub deltas: BTreeMap<usize, Delta>,
    /// It needs a write that no single Service asks for.
    pub needs_upkeep: bool,
    /// After this write nothing would be left on it.
    pub is_emptied: bool,
    /// Nor is any Service on its way there, so it is deleted instead.
    pub retires: bool,
}

impl Draft {
    pub fn has_work(&self) -> bool {
        self.needs_upkeep || !self.deltas.is_empty()
    }

    pub fn removes(&self, part: Part) -> HashSet<String> {
        let edits = self.deltas.values().flat_map(|delta| &delta.edits);
        edits.filter(|edit| edit.part == part && edit.document.is_none()).map(|edit| edit.name.to_lowercase()).collect()
    }
}

pub fn draft_all<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>], exits: &Exits) -> Vec<Draft> {
    (0..survey.balancers.len()).map(|index| draft(survey, index, cases, exits)).collect()
}

fn draft<'a>(survey: &Survey<'a>, index: usize, cases: &mut [Case<'a>], exits: &Exits) -> Draft {
    let (balancer, mut deltas) = (&survey.balancers[index], BTreeMap::new());
    let mut is_in_use = cases.iter().any(|case| case.is_merely_invalid() && case.holds_on(index));
    for (number, case) in cases.iter_mut().enumerate().filter(|(_, case)| case.is_active()) {
        let delta = delta::between(survey, index, number, case, exits);
        is_in_use |= tell(survey, index, case, &delta);
        if !delta.is_empty() {
            deltas.insert(number, delta);
        }
    }
    let waiting: BTreeSet<Base> = deltas.keys().map(|number| cases[*number].service.base).collect();
    let batch = survey.azure.batch(&balancer.id, &waiting);
    deltas.retain(|number, _| batch.contains(&cases[*number].service.base));
    tag_room::share(survey, balancer, cases, &mut deltas);

    let in_use = balancer.doc.filter(|doc| is_in_use && !doc.basic);
    let needs_upkeep = in_use.is_some_and(|doc| balancer.is_failed() || upkept_tags(survey, balancer) != doc.meta.tags);
    let mut draft = Draft { balancer: index, deltas, needs_upkeep, is_emptied: false, retires: false };
    draft.is_emptied = would_be_empty(survey, balancer, &draft);
    // A Service that is set aside may be about to come.
    let may_come = |case: &Case| match case.target() {
        Some(target) => target.balancer == index,
        None => case.in_doubt && case.service.intent().is_some() && draft.deltas.is_empty(),
    };
    draft.retires = draft.is_emptied && !cases.iter().any(may_come) && !leads_to_a_public_ip(balancer, cases, &draft);
    draft
}

/// Tells a case what it waits for on one load balancer. Returns whether it has to do with that at all.
fn tell(survey: &Survey, index: usize, case: &mut Case, delta: &Delta) -> bool {
    let balancer = &survey.balancers[index];
    let target = case.target().filter(|target| target.balancer == index);
    let has_written = survey.unconfirmed.of(&case.service.base).contains(&&balancer.id);
    // A removal that failed can show as made, and leave only these signs.
    let is_attached = |ip: &&PublicIp| ip.attached_to.as_ref().is_some_and(|user| user.is_inside(&balancer.id));
    let has_trace = !balancer.note_of(case.service.base).is_empty()
        || balancer.is_failed() && survey.public_ips_of(case.service.base).iter().any(is_attached);
    let is_involved = target.is_some() || has_written || has_trace || !delta.is_empty() || case.holds_on(index);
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
    if !delta.is_empty() {
        case.await_write(survey, delta.stage, &balancer.id);
    } else if is_involved && balancer.is_failed() {
        case.await_write(survey, Stage::Serving, &balancer.id);
    }
    for id in trail::public_ips(survey, balancer, case.service.base) {
        case.wait(Stage::Finishing, id.label());
    }
    is_involved
}

/// A load balancer's tags with those that the settings ask for.
pub fn upkept_tags(survey: &Survey, balancer: &Balancer) -> Tags {
    let mut tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    tags::apply_shared(survey.settings, &mut tags);
    drain::mark(survey, balancer, &mut tags);
    tags
}

/// Whether some Service's note would still name one after this write.
fn leads_to_a_public_ip(balancer: &Balancer, cases: &[Case], draft: &Draft) -> bool {
    cases.iter().enumerate().any(|(number, case)| match draft.deltas.get(&number).and_then(|it| it.note.as_ref()) {
        Some(new) => new.iter().any(|entry| trail::names_public_ip(entry)),
        None => balancer.note_of(case.service.base).iter().any(|entry| trail::names_public_ip(entry)),
    })
}

fn would_be_empty(survey: &Survey, balancer: &Balancer, draft: &Draft) -> bool {
    let Some(doc) = balancer.doc.filter(|doc| !doc.basic && !balancer.is_preconfigured(survey.settings)) else {
        return false;
    };
    let (frontends, rules, pools) =
        (draft.removes(Part::Frontend), draft.removes(Part::Rule), draft.removes(Part::Pool));
    (!frontends.is_empty() || doc.meta.tags.get(tag::RETIRED).is_some())
        && draft.deltas.values().flat_map(|delta| &delta.edits).all(|edit| edit.document.is_none())
        && doc.other_rules.is_empty()
        && doc.frontends.iter().all(|frontend| frontends.contains(&frontend.key))
        && doc.rules.iter().all(|rule| rules.contains(&rule.key))
        && doc.pools.iter().all(|pool| pools.contains(&pool.key) || survey.is_cluster_pool(&pool.key))
        && doc.probes.iter().all(|probe| probe.base.is_some() || probe.key == SHARED_PROBE)
}
