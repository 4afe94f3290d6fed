//! The write to a load balancer itself: its parts and tags, or its deletion.

use indexmap::IndexSet;
use serde_json::json;

use super::body::{Body, assemble, properties};
use crate::model::{Document, RawObject, Tags, tag};
use crate::plan::service::batch::{self, Batch, Part};
use crate::plan::service::case::{Case, CaseId};
use crate::plan::service::machines::Emptiness;
use crate::plan::service::ownership::format_1;
use crate::plan::service::pools::PoolPlan;
use crate::plan::service::survey::Survey;
use crate::plan::tags;
use crate::plan::write::{Action, Change, Verb, Write};

pub fn was_deletion_refused(survey: &Survey, batch: &Batch) -> bool {
    let failed = survey.azure.failed_write(&survey.balancers[batch.balancer].id);
    failed.is_some_and(|it| it.was_deletion && it.is_worth_telling())
}

pub fn next(survey: &Survey, cases: &[Case], batch: &Batch, emptiness: Emptiness, pools: &[PoolPlan]) -> Option<Write> {
    let balancer = &survey.balancers[batch.balancer];
    let body = assemble(balancer, batch);
    let Body { children, edits, .. } = &body;
    let mut changes: Vec<Change> = edits.iter().map(|edit| edit.change.clone()).collect();
    let old_tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    let mut causes: Vec<&CaseId> = batch.by_case.keys().collect();
    let action = match emptiness {
        Emptiness::Emptying if batch.retires => return None,
        Emptiness::Empty if batch.retires && !(was_deletion_refused(survey, batch) && batch.has_work()) => {
            causes.extend(batch.held_back.keys());
            changes.extend(batch.held_back.values().flatten().map(|edit| edit.change.clone()));
            changes.push(Change::new(Verb::Remove, "the load balancer itself", "nothing is left on it"));
            Action::Delete
        }
        _ => {
            let mut tags = if survey.unread.is_none() && (batch.is_in_use || !balancer.is_failed()) {
                wanted_tags(survey, batch, pools, &body, &old_tags)
            } else {
                old_tags.clone()
            };
            if !edits.is_empty() && survey.unread.is_none() {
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
                    children.within(&Document::from(outer).parse().ok()?, &RawObject::default(), &tags)
                }
            })
        }
    };
    if changes.is_empty() {
        return None;
    }
    let mut write = Write::new(&balancer.id, action, balancer.doc.map(|doc| &doc.meta), changes)
        .caused_by(causes.into_iter().map(|number| cases[*number].cause()));
    for edits in &batch.closings {
        let id = edits.first().map(|removal| balancer.rule_id(&removal.name));
        write.attempt.narrowings.extend(id.clone().filter(|_| edits.len() > 1));
        write.attempt.closings.extend(id);
    }
    write.attempt.stirs_machines = edits.iter().any(|edit| edit.adds(Part::Pool));
    let held_back = batch.held_back.values().flatten().filter(|_| write.attempt.deletes);
    for edit in edits.iter().copied().chain(held_back).filter(|edit| edit.part == Part::Frontend).collect::<Vec<_>>() {
        let old = balancer.frontend(&edit.name).and_then(|frontend| frontend.public_ip.clone());
        let new = edit.document.as_ref().and_then(|it| properties(it)["publicIPAddress"]["id"].as_str()?.parse().ok());
        write.attempt.touches.extend(old.into_iter().chain(new));
    }
    Some(write)
}

fn wanted_tags(survey: &Survey, batch: &Batch, pools: &[PoolPlan], Body { edits, .. }: &Body, old: &Tags) -> Tags {
    let balancer = &survey.balancers[batch.balancer];
    let mut tags = batch::upkept_tags(survey, balancer);
    let is_preconfigured = balancer.is_preconfigured(survey.settings);
    let created = edits.iter().filter(|edit| edit.adds(Part::Pool)).map(|edit| &edit.name);
    let operators = created.filter(|name| is_preconfigured && survey.is_cluster_pool(name));
    let filling = still_filling(survey, batch, pools, old).into_iter().chain(operators.map(String::as_str));
    tags.set_list(tag::FILLING, filling.collect::<IndexSet<_>>());
    tags
}

pub fn still_filling<'t>(survey: &Survey, batch: &Batch, pools: &[PoolPlan], tags: &'t Tags) -> Vec<&'t str> {
    let balancer = &survey.balancers[batch.balancer];
    let is_unfinished = |name: &&str| {
        let Some(observed) = balancer.pool(name).filter(|pool| !batch.removes(Part::Pool).contains(&pool.key)) else {
            return false;
        };
        match pools.iter().find(|pool| pool.balancer == batch.balancer && pool.name.eq_ignore_ascii_case(name)) {
            Some(pool) if pool.is_cluster_pool => pool.is_growing || observed.size() == 0,
            _ => balancer.rules_into(observed).is_empty(),
        }
    };
    tags.list(tag::FILLING).filter(is_unfinished).collect()
}
