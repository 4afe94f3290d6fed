//! The one write that the security group can take now.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::Edit;
use super::narrow;
use super::working_rules::WorkingRules;
use crate::model::resource::{SecurityGroup, State};
use crate::model::{Base, Problem};
use crate::plan::service::case::{Case, CaseId, CaseState, PerCase};
use crate::plan::service::pools::UPDATE_FAILED;
use crate::plan::service::survey::{Obstacle, Survey};
use crate::plan::tags;
use crate::plan::write::{Action, Change, Verb, Write};

pub fn next(
    survey: &Survey,
    cases: &[Case],
    group: &SecurityGroup,
    edits: &[Edit],
    states: &mut PerCase<CaseState>,
) -> Option<Write> {
    let id = &group.meta.id;
    let is_in_use = cases.iter().any(|case| case.is_active() || case.is_merely_invalid());
    let mut tags = group.meta.tags.clone();
    // With a class, the group belongs to whoever made the cluster.
    if is_in_use && survey.owner.class().is_none() {
        tags::apply_shared(survey.settings, &mut tags);
    }
    // Even where all Services are paused, the write that failed may have been azlb's.
    let needs_repair =
        group.meta.state == State::Failed && (!cases.is_empty() || survey.azure.failed_write(id).is_some());
    if edits.is_empty() && tags == group.meta.tags && !needs_repair {
        return None;
    }

    let mut by_owner = BTreeMap::<Option<CaseId>, Vec<&Edit>>::new();
    edits.iter().for_each(|edit| by_owner.entry(edit.owners.first().copied()).or_default().push(edit));
    let mut groups: Vec<_> = by_owner.into_iter().collect();
    // Those already served keep their place when something runs out.
    groups.sort_by_key(|(owner, _)| {
        owner.map(|index| (cases[index].service.published.is_empty(), cases[index].service.created))
    });
    let all = groups.clone();
    let (mut working, refused) = fit(survey, group, &mut groups);
    let mut stuck: BTreeSet<CaseId> = refused.iter().filter_map(|(index, _)| *index).collect();
    for (owner, limit) in refused {
        if let Some(index) = owner {
            states[index].hold(Obstacle::refused(format!("it does not fit {}: {limit}", id.label())));
            continue;
        }
        let problem = Problem::new(UPDATE_FAILED, format!("its new nodes do not fit {}: {limit}", id.label()));
        let on_nodes = cases.iter().filter(|case| case.target().is_some_and(|it| !it.intent.floating_ip));
        on_nodes.for_each(|case| states[case.id].warnings.push(problem.clone()));
    }
    let waiting: BTreeSet<Base> = groups.iter().filter_map(|(owner, _)| Some(cases[(*owner)?].service.base)).collect();
    let batch = survey.azure.batch(id, &waiting);
    let is_left_out = |index: &CaseId| !batch.contains(&cases[*index].service.base);
    let was_refused = |index: &CaseId| survey.azure.refusal(id, cases[*index].service.base).is_some();
    stuck.extend(groups.iter().filter_map(|(owner, _)| *owner).filter(is_left_out).filter(was_refused));
    let closing: Vec<Vec<Edit>> = (all.iter())
        .filter_map(|(owner, edits)| Some((owner.filter(|index| stuck.contains(index))?, edits)))
        .flat_map(|(index, edits)| narrow::closing_part(survey, group, &cases[index], edits))
        .collect();
    if batch != waiting || !closing.is_empty() {
        groups.retain(|(owner, _)| !owner.as_ref().is_some_and(is_left_out));
        groups.extend(closing.iter().map(|edits| (None, edits.iter().collect())));
        working = fit(survey, group, &mut groups).0;
    }

    let included = || groups.iter().flat_map(|(_, edits)| edits);
    let mut changes: Vec<Change> = included().map(|edit| edit.describe(cases)).collect();
    if tags != group.meta.tags {
        changes.push(Change::new(Verb::Update, tags::describe_change(&group.meta.tags, &tags), "they differ"));
    }
    changes.extend(needs_repair.then(Change::repair));
    let is_at_rest = survey.azure.fresh::<SecurityGroup>(id).present().is_some() && !survey.azure.is_resting(id);
    (is_at_rest && !changes.is_empty()).then(|| {
        let causes = groups.iter().filter_map(|(owner, _)| Some(&cases[(*owner)?]));
        Write::new(id, Action::Put(group.body(&tags, &working.documents())), Some(&group.meta), changes)
            .caused_by(causes.map(Case::cause))
    })
}

/// Keeps the groups of edits that fit. Returns the rules with those made, and for each owner that is left out, why.
fn fit<'s>(
    survey: &'s Survey,
    group: &'s SecurityGroup,
    groups: &mut Vec<(Option<CaseId>, Vec<&'s Edit>)>,
) -> (WorkingRules<'s>, Vec<(Option<CaseId>, String)>) {
    let (mut working, mut refused) = (WorkingRules::new(survey.owner, group), Vec::new());
    let each: Vec<&[&Edit]> = groups.iter().map(|(_, edits)| edits.as_slice()).collect();
    let mut outcomes = working.apply_each(&each).into_iter();
    groups.retain(|(owner, _)| {
        let Some(Err(limit)) = outcomes.next() else { return true };
        refused.push((*owner, limit));
        false
    });
    (working, refused)
}
