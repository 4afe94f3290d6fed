//! Turns a draft into the one write that a load balancer can take now.

use indexmap::IndexSet;
use serde_json::json;

use super::assembly::{Assembly, assemble, properties};
use super::case::{Case, Stage};
use super::delta::Part;
use super::draft::{self, Draft};
use super::pool::PoolPlan;
use super::security::Clearance;
use super::survey::Survey;
use super::vacate::Vacancy;
use super::write::{Action, Change, Verb, Write};
use super::{format_1, last_frontend, pool_write, tags};
use crate::inventory::Observed;
use crate::model::resource::{LoadBalancer, State};
use crate::model::{Document, RawObject, Tags, tag};

pub fn write(
    survey: &Survey,
    cases: &mut [Case],
    draft: Draft,
    vacancy: Vacancy,
    pools: &[PoolPlan],
    clearance: &Clearance,
    writes: &mut Vec<Write>,
) {
    let (azure, balancer) = (survey.azure, &survey.balancers[draft.balancer]);
    for (number, edits) in &draft.held_back {
        if draft.retires && vacancy != Vacancy::Stuck || draft.retires_next || draft.is_awaited {
            cases[*number].await_write(survey, Stage::Finishing, &balancer.id);
        } else if draft.edits().any(|edit| edit.part == Part::Frontend && edit.document.is_some())
            || azure.is_being_written(&balancer.id)
        {
            cases[*number].wait(Stage::Finishing, balancer.id.label());
        } else {
            last_frontend::strand(survey, draft.balancer, &mut cases[*number], edits);
        }
    }
    let cases = &*cases;
    let pool = pool_write::next(survey, draft.balancer, pools, clearance);
    let is_filled = balancer.doc.is_some_and(|doc| {
        let noted = doc.meta.tags.list(tag::FILLING);
        noted.count() > still_filling(survey, &draft, pools, &doc.meta.tags).len()
    });
    // A lock against deletion holds up no other write.
    let is_held = azure.is_resting(&balancer.id) && !(was_deletion_refused(survey, &draft) && draft.has_work());
    let has_work = (draft.has_work() || draft.retires || is_filled) && !is_held;
    let lanes = azure.writes_in_flight().chain(writes.iter().map(|write| &write.attempt));
    if !has_work && pool.is_none() || lanes.flat_map(|write| &write.lanes).any(|id| *id == balancer.id) {
        return;
    }
    let doc = match azure.fresh::<LoadBalancer>(&balancer.id) {
        Observed::Unknown => return,
        Observed::Present(doc) if matches!(doc.meta.state, State::Updating | State::Deleting) => return,
        observed => observed.present(),
    };
    let by_pool = || pool_write::write(survey, doc?, pool?, clearance);
    let own = || has_work.then(|| own_write(survey, cases, &draft, vacancy, pools)).flatten();
    let is_pools_turn =
        azure.is_members_turn(&balancer.id) && doc.is_some_and(|doc| doc.meta.state == State::Succeeded);
    writes.extend(if is_pools_turn { by_pool().or_else(own) } else { own().or_else(by_pool) });
}

fn was_deletion_refused(survey: &Survey, draft: &Draft) -> bool {
    let setback = survey.azure.setback(&survey.balancers[draft.balancer].id);
    setback.is_some_and(|it| it.was_deletion && it.is_worth_telling())
}

fn own_write(survey: &Survey, cases: &[Case], draft: &Draft, vacancy: Vacancy, pools: &[PoolPlan]) -> Option<Write> {
    let balancer = &survey.balancers[draft.balancer];
    let assembly = assemble(balancer, draft);
    let Assembly { children, edits, .. } = &assembly;
    let mut changes: Vec<Change> = edits.iter().map(|edit| edit.change.clone()).collect();
    let old_tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    let mut causes: Vec<&usize> = draft.deltas.keys().collect();
    let action = match vacancy {
        Vacancy::Emptying if draft.retires => return None,
        Vacancy::Vacant if draft.retires && !(was_deletion_refused(survey, draft) && draft.has_work()) => {
            causes.extend(draft.held_back.keys());
            changes.extend(draft.held_back.values().flatten().map(|edit| edit.change.clone()));
            changes.push(Change::new(Verb::Remove, "the load balancer itself", "nothing is left on it"));
            Action::Delete
        }
        _ => {
            let mut tags = if draft.is_in_use || !balancer.is_failed() {
                wanted_tags(survey, draft, pools, &assembly, &old_tags)
            } else {
                old_tags.clone()
            };
            if !edits.is_empty() {
                format_1::drop_leaving(survey, balancer, &mut tags);
                tags.remove(tag::RETIRED);
            }
            if tags != old_tags {
                changes.push(Change::new(Verb::Update, tags::describe_change(&old_tags, &tags), "they differ"));
            }
            changes.extend(balancer.is_failed().then(Change::repair));
            Action::Put(match balancer.doc {
                Some(doc) => doc.body(&tags, children),
                None => {
                    let mut outer = tags::new_resource(survey.settings);
                    outer["sku"] = json!({"name": "Standard"});
                    children.within(Document::from(outer).parse().ok()?, RawObject::default(), &tags)
                }
            })
        }
    };
    if changes.is_empty() {
        return None;
    }
    let mut write = Write::new(&balancer.id, action, balancer.doc.map(|doc| &doc.meta), changes)
        .caused_by(causes.into_iter().map(|number| &cases[*number]));
    write.attempt.stirs_machines = edits.iter().any(|edit| edit.part == Part::Pool && edit.document.is_some());
    let held_back = draft.held_back.values().flatten().filter(|_| write.attempt.deletes);
    for edit in edits.iter().copied().chain(held_back).filter(|edit| edit.part == Part::Frontend).collect::<Vec<_>>() {
        let old = balancer.frontend(&edit.name).and_then(|frontend| frontend.public_ip.clone());
        let new = edit.document.as_ref().and_then(|it| properties(it)["publicIPAddress"]["id"].as_str()?.parse().ok());
        write.attempt.touches.extend(old.into_iter().chain(new));
    }
    Some(write)
}

fn wanted_tags(
    survey: &Survey,
    draft: &Draft,
    pools: &[PoolPlan],
    Assembly { edits, .. }: &Assembly,
    old: &Tags,
) -> Tags {
    let balancer = &survey.balancers[draft.balancer];
    let mut tags = draft::upkept_tags(survey, balancer);
    let is_preconfigured = balancer.is_preconfigured(survey.settings);
    let created = edits.iter().filter(|edit| edit.part == Part::Pool && edit.document.is_some()).map(|edit| &edit.name);
    let operators = created.filter(|name| is_preconfigured && survey.is_cluster_pool(name));
    let filling = still_filling(survey, draft, pools, old).into_iter().chain(operators.map(String::as_str));
    tags.set_list(tag::FILLING, filling.collect::<IndexSet<_>>());
    tags
}

fn still_filling<'t>(survey: &Survey, draft: &Draft, pools: &[PoolPlan], tags: &'t Tags) -> Vec<&'t str> {
    let balancer = &survey.balancers[draft.balancer];
    let is_unfinished = |name: &&str| {
        let Some(observed) = balancer.pool(name).filter(|pool| !draft.removes(Part::Pool).contains(&pool.key)) else {
            return false;
        };
        match pools.iter().find(|pool| pool.balancer == draft.balancer && pool.name.eq_ignore_ascii_case(name)) {
            Some(pool) if pool.is_cluster_pool => pool.is_growing || observed.size() == 0,
            _ => balancer.rules_into(observed).is_empty(),
        }
    };
    tags.list(tag::FILLING).filter(is_unfinished).collect()
}
