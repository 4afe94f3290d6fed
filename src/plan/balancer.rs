//! Turns a draft into the one write that a load balancer can take now.

use indexmap::IndexSet;
use serde_json::json;

use super::assembly::{Assembly, assemble, properties};
use super::case::Case;
use super::delta::Part;
use super::draft::{self, Draft};
use super::pool::{self, PoolPlan};
use super::security::Clearance;
use super::survey::Survey;
use super::vacate::Vacancy;
use super::write::{Action, Change, Verb, Write};
use super::{pool_write, tags, trail};
use crate::inventory::Observed;
use crate::model::resource::{LoadBalancer, State};
use crate::model::{Document, RawObject, Tags, tag};

pub fn write(
    survey: &Survey,
    cases: &[Case],
    draft: Draft,
    vacancy: Vacancy,
    pools: &[PoolPlan],
    clearance: &Clearance,
    writes: &mut Vec<Write>,
) {
    let (azure, balancer) = (survey.azure, &survey.balancers[draft.balancer]);
    let pool = pool_write::next(survey, draft.balancer, pools, clearance);
    let is_filled = balancer.doc.is_some_and(|doc| {
        let noted = doc.meta.tags.list(tag::FILLING);
        noted.count() > still_filling(survey, &draft, pools, &doc.meta.tags).len()
    });
    let has_work = (draft.has_work() || draft.retires || is_filled) && !azure.is_resting(&balancer.id);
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

fn own_write(survey: &Survey, cases: &[Case], draft: &Draft, vacancy: Vacancy, pools: &[PoolPlan]) -> Option<Write> {
    let balancer = &survey.balancers[draft.balancer];
    let assembly = assemble(balancer, draft);
    let Assembly { children, edits, .. } = &assembly;
    let mut changes: Vec<Change> = edits.iter().map(|edit| edit.change.clone()).collect();
    let old_tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    let was_refused = survey.azure.setback(&balancer.id).is_some_and(|it| it.was_deletion && it.is_worth_telling());
    let action = match vacancy {
        Vacancy::Emptying if draft.retires => return None,
        Vacancy::Vacant if draft.retires && (draft.deltas.is_empty() || !was_refused) => {
            changes.push(Change::new(Verb::Remove, "the load balancer itself", "nothing is left on it"));
            Action::Delete
        }
        _ => {
            let tags = wanted_tags(survey, cases, draft, pools, &assembly, &old_tags);
            if tags != old_tags {
                let why = if draft.is_emptied {
                    "it is empty, and is deleted once no scale set holds it"
                } else {
                    "they differ"
                };
                changes.push(Change::new(Verb::Update, tags::describe_change(&old_tags, &tags), why));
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
        .caused_by(draft.deltas.keys().map(|number| &cases[*number]));
    write.attempt.stirs_machines = edits.iter().any(|edit| edit.part == Part::Pool && edit.document.is_some());
    for edit in edits.iter().filter(|edit| edit.part == Part::Frontend) {
        let old = balancer.frontend(&edit.name).and_then(|frontend| frontend.public_ip.clone());
        let new = edit.document.as_ref().and_then(|it| properties(it)["publicIPAddress"]["id"].as_str()?.parse().ok());
        write.attempt.touches.extend(old.into_iter().chain(new));
    }
    Some(write)
}

fn wanted_tags(
    survey: &Survey,
    cases: &[Case],
    draft: &Draft,
    pools: &[PoolPlan],
    Assembly { edits, used, .. }: &Assembly,
    old: &Tags,
) -> Tags {
    let balancer = &survey.balancers[draft.balancer];
    let mut tags = draft::upkept_tags(survey, balancer);
    for (number, note) in draft.deltas.iter().filter_map(|(number, delta)| Some((number, delta.note.as_ref()?))) {
        tags.set_list(&trail::key(cases[*number].service.base), note.iter().map(String::as_str));
    }
    for base in balancer.noted().into_iter().filter(|base| trail::is_spent(survey, balancer, *base)) {
        tags.remove(&trail::key(base));
    }
    let is_preconfigured = balancer.is_preconfigured(survey.settings);
    let created = edits.iter().filter(|edit| edit.part == Part::Pool && edit.document.is_some()).map(|edit| &edit.name);
    let operators = created.filter(|name| is_preconfigured && survey.is_cluster_pool(name));
    // Without a rule, nothing else shows whose a pool is that is named after a namespace and a Service.
    let targets =
        draft.deltas.keys().filter_map(|number| cases[*number].target()).filter(|it| it.balancer == draft.balancer);
    let wanted = targets.flat_map(|it| &it.fronts).flat_map(|front| front.next_pool.iter().chain([&front.pool]));
    let unused = wanted.filter(|name| {
        pool::is_named_after_a_service(survey, name) && !used.contains(&(Part::Pool, name.to_lowercase()))
    });
    let filling =
        still_filling(survey, draft, pools, old).into_iter().chain(operators.chain(unused).map(String::as_str));
    tags.set_list(tag::FILLING, filling.collect::<IndexSet<_>>());
    if draft.is_emptied {
        tags.set(tag::RETIRED, "true")
    } else if !edits.is_empty() {
        tags.remove(tag::RETIRED)
    }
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
