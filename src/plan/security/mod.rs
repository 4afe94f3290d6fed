//! The network security group, computed from all Services at once.
//!
//! Other clusters may write rules of the same names, so the unit of ownership is one destination of one rule.

mod claims;
mod compact;
mod diff;
mod edit;
mod fence;
mod held;
mod narrow;
mod order;
mod priorities;
mod sheet;
mod siblings;
mod wants;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use self::claims::Claims;
pub use self::claims::protocol_of;
use self::diff::Diff;
use self::edit::{Edit, Op};
use self::sheet::Sheet;
use super::case::{Case, Halt, Stage};
use super::closing::Closings;
use super::pool::PoolPlan;
use super::survey::Survey;
use super::write::{Action, Change, Verb, Write};
use super::{Plan, tags};
use crate::inventory::Observed;
use crate::model::resource::{SecurityGroup, State};
use crate::model::{Base, Family};

/// Which addresses the security group has finished with.
#[derive(Default)]
pub struct Clearance {
    is_unknown: bool,
    /// Entries that have yet to go, each with the Services that wait for it.
    pending: BTreeMap<IpAddr, BTreeSet<Base>>,
    /// The families in which a restriction still rests on a list of nodes.
    unfenced: BTreeSet<Family>,
}

impl Clearance {
    /// Whether the evidence that an address was this Service's may go.
    pub fn is_clear(&self, survey: &Survey, case: &Case, address: Option<IpAddr>) -> bool {
        let base = case.service.base;
        let is_pending =
            address.and_then(|address| self.pending.get(&address)).is_some_and(|bases| bases.contains(&base));
        !self.is_unknown && !is_pending && survey.azure.is_settled(&survey.settings.security_group, base)
    }

    /// A node that joined a pool now would take a restricted Service's traffic from anywhere.
    pub fn awaits_denial_of(&self, address: IpAddr) -> bool {
        self.unfenced.contains(&Family::of(address))
    }

    pub fn awaits_removal_of(&self, address: IpAddr) -> bool {
        self.pending.contains_key(&address)
    }
}

pub fn plan<'a>(
    survey: &Survey<'a>,
    cases: &mut [Case<'a>],
    pools: &[PoolPlan],
    closings: &Closings,
    plan: &mut Plan,
) -> Clearance {
    let id = &survey.settings.security_group;
    let observed = survey.azure.known::<SecurityGroup>(id);
    let is_current = is_current(survey);
    for case in cases.iter_mut().filter(|case| case.is_active()) {
        case.rely_on(survey, id);
        let must_wait = wants::is_restricted(case)
            && (!is_current && wants::may_be_exposed(survey, case) || wants::awaits_frontend(survey, case));
        gate(case, must_wait);
        if let Some(halt) = fence::refusal(case) {
            gate(case, true);
            case.hold(halt);
        }
    }
    let group = match observed {
        Observed::Present(group) => group,
        Observed::Absent => return Clearance::default(),
        Observed::Unknown => return Clearance { is_unknown: true, ..Clearance::default() },
    };
    let claims = Claims::gather(survey, cases, pools, closings);
    let Diff { edits, deferred, wanted_addresses, unfenced } = diff::between(survey, cases, pools, &claims, group);

    let mut clearance = Clearance { unfenced, ..Clearance::default() };
    for edit in edits.iter().chain(&deferred) {
        for address in edit.removed_addresses() {
            clearance
                .pending
                .entry(address)
                .or_default()
                .extend(edit.owners.iter().map(|index| cases[*index].service.base));
        }
    }
    for (edit, index) in deferred.iter().flat_map(|edit| edit.owners.iter().map(move |index| (edit, *index))) {
        let adds = matches!(edit.op, Op::Add(..));
        let restricts = wants::is_restricted(&cases[index]) && edit.narrows();
        gate(&mut cases[index], adds || restricts);
        cases[index].wait(if adds || edit.narrows() { Stage::Serving } else { Stage::Finishing }, id.label());
    }
    remember_addresses(survey, cases, &claims, &wanted_addresses, &clearance, plan);
    await_edits(survey, cases, &edits);
    plan.writes.extend(write(survey, cases, group, &edits));
    clearance
}

/// What a running or failed write shows may not be in effect.
fn is_current(survey: &Survey) -> bool {
    let group = survey.azure.fresh::<SecurityGroup>(&survey.settings.security_group);
    group.present().is_some_and(|it| it.meta.state == State::Succeeded)
}

fn gate(case: &mut Case, must_wait: bool) {
    if let Some(target) = case.target_mut() {
        target.gated |= must_wait;
    }
}

fn await_edits(survey: &Survey, cases: &mut [Case], edits: &[Edit]) {
    let mut stages = BTreeMap::<usize, Stage>::new();
    for (edit, index) in edits.iter().flat_map(|edit| edit.owners.iter().map(move |index| (edit, *index))) {
        let case = &mut cases[index];
        let restricts = wants::is_restricted(case) && edit.narrows();
        let is_prerequisite = matches!(edit.op, Op::Add(..)) && wants::changes_path(survey, case);
        gate(case, restricts || is_prerequisite);
        // The status may be the last evidence that an address was this Service's.
        let is_only_published =
            |address| case.publishes(Some(address)) && case.holdings.iter().all(|it| it.address != Some(address));
        let holds_status =
            restricts || !matches!(edit.op, Op::Remove { .. }) || edit.removed_addresses().any(is_only_published);
        let stage = if holds_status { Stage::Serving } else { Stage::Finishing };
        stages.entry(index).and_modify(|it| *it = stage.min(*it)).or_insert(stage);
    }
    for (index, stage) in stages {
        cases[index].await_write(survey, stage, &survey.settings.security_group);
    }
}

fn remember_addresses(
    survey: &Survey,
    cases: &[Case],
    claims: &Claims,
    wanted: &[BTreeSet<IpAddr>],
    clearance: &Clearance,
    plan: &mut Plan,
) {
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.is_active()) {
        let base = case.service.base;
        let past: BTreeSet<IpAddr> = survey.azure.past_addresses(base).collect();
        let is_mentioned = |address: &IpAddr| {
            let is_pending = clearance.pending.get(address).is_some_and(|bases| bases.contains(&base));
            case.publishes(Some(*address)) && claims.is_claimed_by(*address, index)
                || is_pending
                || !survey.unconfirmed.of(&base).is_empty()
        };
        let held = case.holdings.iter().filter(|holding| holding.firm).filter_map(|holding| holding.address);
        let addresses: BTreeSet<IpAddr> = past
            .iter()
            .copied()
            .filter(is_mentioned)
            .chain(held)
            .chain(wanted[index].iter().copied().filter(|it| !case.service.selection.additional.contains(it)))
            .collect();
        if addresses != past {
            plan.addresses.push((base, addresses));
        }
    }
}

fn write(survey: &Survey, cases: &mut [Case], group: &SecurityGroup, edits: &[Edit]) -> Option<Write> {
    let id = &group.meta.id;
    let is_in_use = cases.iter().any(|case| case.is_active() || case.is_merely_invalid());
    let mut tags = group.meta.tags.clone();
    // With a class, the group belongs to whoever made the cluster.
    if is_in_use && survey.owner.class().is_none() {
        tags::apply_shared(survey.settings, &mut tags);
    }
    let needs_repair = is_in_use && group.meta.state == State::Failed;
    if edits.is_empty() && tags == group.meta.tags && !needs_repair {
        return None;
    }

    let mut by_owner = BTreeMap::<Option<usize>, Vec<&Edit>>::new();
    edits.iter().for_each(|edit| by_owner.entry(edit.owners.first().copied()).or_default().push(edit));
    let mut groups: Vec<_> = by_owner.into_iter().collect();
    // Those already served keep their place when something runs out.
    groups.sort_by_key(|(owner, _)| {
        owner.map(|index| (cases[index].service.published.is_empty(), cases[index].service.created))
    });
    let all = groups.clone();
    let (mut sheet, refused) = fit(survey, group, &mut groups);
    let mut stuck: BTreeSet<usize> = refused.iter().map(|(index, _)| *index).collect();
    for (index, limit) in refused {
        cases[index].hold(Halt::refused(format!("it does not fit {}: {limit}", id.label())));
    }
    let waiting: BTreeSet<Base> = groups.iter().filter_map(|(owner, _)| Some(cases[(*owner)?].service.base)).collect();
    let batch = survey.azure.batch(id, &waiting);
    let is_left_out = |index: &usize| !batch.contains(&cases[*index].service.base);
    let was_refused = |index: &usize| survey.azure.refusal(id, cases[*index].service.base).is_some();
    stuck.extend(groups.iter().filter_map(|(owner, _)| *owner).filter(is_left_out).filter(was_refused));
    let closing: Vec<Vec<Edit>> = (all.iter())
        .filter_map(|(owner, edits)| Some((owner.filter(|index| stuck.contains(index))?, edits)))
        .flat_map(|(index, edits)| narrow::closing_part(survey, group, &cases[index], edits))
        .collect();
    if batch != waiting || !closing.is_empty() {
        groups.retain(|(owner, _)| !owner.as_ref().is_some_and(is_left_out));
        groups.extend(closing.iter().map(|edits| (None, edits.iter().collect())));
        sheet = fit(survey, group, &mut groups).0;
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
        Write::new(id, Action::Put(group.body(&tags, &sheet.documents())), Some(&group.meta), changes).caused_by(causes)
    })
}

/// Keeps the groups of edits that fit. Returns them as a sheet, and for each case that is left out, why.
fn fit<'s>(
    survey: &'s Survey,
    group: &'s SecurityGroup,
    groups: &mut Vec<(Option<usize>, Vec<&'s Edit>)>,
) -> (Sheet<'s>, Vec<(usize, String)>) {
    let (mut sheet, mut refused) = (Sheet::new(survey.owner, group), Vec::new());
    let each: Vec<&[&Edit]> = groups.iter().map(|(_, edits)| edits.as_slice()).collect();
    let mut outcomes = sheet.apply_each(&each).into_iter();
    groups.retain(|(owner, _)| {
        let Some(Err(limit)) = outcomes.next() else { return true };
        refused.extend(owner.map(|index| (index, limit)));
        false
    });
    (sheet, refused)
}
