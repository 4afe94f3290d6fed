//! The network security group, computed from all Services at once.
//!
//! Other clusters may write rules of the same names, so the unit of ownership is one destination of one rule.

mod claims;
mod closing;
mod compact;
mod diff;
mod differ;
mod edit;
mod fence;
mod locked_in;
mod narrow;
mod order;
mod other_path;
mod priorities;
mod siblings;
#[cfg(test)]
mod tests;
mod unasked;
mod unneeded;
mod wants;
mod working_rules;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use hashbrown::HashSet;

use self::claims::Claims;
use self::closing::Closings;
pub use self::closing::{Closing, Remainder};
use self::diff::Diff;
use self::edit::{Edit, Op};
use crate::model::resource::SecurityGroup;
use crate::model::{Base, Family};
use crate::plan::service::case::{Blocks, Case, CaseId, CaseState, PerCase, Step, each};
use crate::plan::service::pools::Pools;
use crate::plan::service::survey::Survey;

/// What the security group lets the later stages do.
#[derive(Default)]
pub struct Security<'a> {
    pub closings: Closings<'a>,
    /// Addresses for the inventory to remember, where they differ from what it has.
    pub addresses: Vec<(Base, BTreeSet<IpAddr>)>,
    /// The Services whose load-balancing rules must not change before their security rules have.
    waiting: HashSet<CaseId>,
    /// Those among them for which that will take long.
    troubled: HashSet<CaseId>,
    is_unknown: bool,
    /// The group may not be read, and plain internal Services do without it.
    is_ignored: bool,
    /// Entries that have yet to go, each with the Services that wait for it.
    pending: BTreeMap<IpAddr, BTreeSet<Base>>,
    /// The families in which a restriction still rests on a list of nodes.
    unfenced: BTreeSet<Family>,
}

impl Security<'_> {
    pub fn holds_rules_of(&self, case: &Case) -> bool {
        self.waiting.contains(&case.id)
    }

    /// Whether its rules wait for a write that nothing has refused so far.
    pub fn is_about_to_admit(&self, case: &Case) -> bool {
        self.holds_rules_of(case) && !self.troubled.contains(&case.id)
    }

    /// Whether the evidence that an address was this Service's may go.
    pub fn is_clear(&self, survey: &Survey, case: &Case, address: Option<IpAddr>) -> bool {
        let base = case.service.base;
        let is_pending =
            address.and_then(|address| self.pending.get(&address)).is_some_and(|bases| bases.contains(&base));
        self.spares(case)
            || !self.is_unknown && !is_pending && survey.azure.is_settled(&survey.settings.security_group, base)
    }

    fn spares(&self, case: &Case) -> bool {
        self.is_ignored && unneeded::is_plain(case)
    }

    /// A node that joined a pool now would take a restricted Service's traffic from anywhere.
    pub fn awaits_denial_of(&self, address: IpAddr) -> bool {
        self.unfenced.contains(&Family::of(address))
    }

    pub fn awaits_removal_of(&self, address: IpAddr) -> bool {
        self.pending.contains_key(&address)
    }
}

pub fn plan<'a>(survey: &Survey<'a>, cases: &[Case<'a>], pools: &Pools) -> Step<Security<'a>> {
    let (id, is_current) = (&survey.settings.security_group, wants::is_current(survey));
    let observed = survey.azure.known::<SecurityGroup>(id);
    let closings = closing::find(survey, cases);
    let is_ignored = unneeded::can_be_ignored(survey, cases);
    // A write for a Service that has vanished since may be adding an address that its successor is about to give up.
    let is_unseen = survey.azure.unconfirmed().any(|(its, base)| its == id && !survey.live.contains_key(&base));
    let mut security =
        Security { closings, is_unknown: observed.is_unknown() || is_unseen, is_ignored, ..Security::default() };
    let (mut states, mut writes) = (CaseState::for_all(cases), Vec::new());
    for case in cases.iter().filter(|case| case.is_active()) {
        if security.spares(case) {
            continue;
        }
        states[case.id].rely_on(survey, id);

        let may_open = !is_current && wants::may_be_exposed(survey, case) || wants::awaits_frontend(survey, case);
        // Until the group is at rest, it may not admit the traffic on its new path.
        let may_drop = !is_current && wants::changes_path(survey, case);
        let waits = wants::is_restricted(case) && may_open || may_drop;
        security.waiting.extend(waits.then_some(case.id));
    }
    if let Some(group) = observed.present() {
        let claims = Claims::gather(survey, cases, pools, &security.closings, group);
        let Diff { edits, deferred, outstanding, wanted_addresses, unfenced } =
            diff::between(survey, cases, pools, &claims, group);
        security.unfenced = unfenced;
        for (address, id) in outstanding {
            security.pending.entry(address).or_default().insert(cases[id].service.base);
        }
        for edit in edits.iter().chain(&deferred) {
            for address in edit.removed_addresses() {
                security
                    .pending
                    .entry(address)
                    .or_default()
                    .extend(edit.owners.iter().map(|id| cases[*id].service.base));
            }
        }
        for (edit, case) in with_owners(cases, &deferred) {
            let adds = matches!(edit.op, Op::Add(..));
            security.waiting.extend((adds || wants::is_restricted(case) && edit.narrows()).then_some(case.id));
            states[case.id].wait(if adds || edit.narrows() { Blocks::Serving } else { Blocks::Finishing }, id.label());
        }
        security.waiting.extend(await_edits(survey, cases, &edits, &mut states));
        security.addresses = remember_addresses(survey, cases, &claims, &wanted_addresses, &security);
        writes.extend(write::next(survey, cases, group, &edits, &mut states));
    }
    security.troubled = security.waiting.iter().copied().filter(|id| states[*id].is_troubled()).collect();
    let (is_unknown, pending) =
        (security.is_unknown, HashSet::<Base>::from_iter(security.pending.values().flatten().copied()));
    Step::new(cases, security, writes, states, |case, _| {
        is_ignored && unneeded::is_plain(case) || !is_unknown && !pending.contains(&case.service.base)
    })
}

fn with_owners<'e, 'a>(cases: &'e [Case<'a>], edits: &'e [Edit]) -> impl Iterator<Item = (&'e Edit, &'e Case<'a>)> {
    edits.iter().flat_map(move |edit| edit.owners.iter().map(move |id| (edit, &cases[*id])))
}

/// Returns the cases whose load-balancing rules have to wait for these edits.
fn await_edits(survey: &Survey, cases: &[Case], edits: &[Edit], states: &mut PerCase<CaseState>) -> Vec<CaseId> {
    let (mut blocked, mut waiting) = (BTreeMap::<CaseId, Blocks>::new(), Vec::new());
    for (edit, case) in with_owners(cases, edits) {
        let restricts = wants::is_restricted(case) && edit.narrows();
        let is_prerequisite = matches!(edit.op, Op::Add(..)) && wants::changes_path(survey, case);
        waiting.extend((restricts || is_prerequisite).then_some(case.id));
        // The status may be the last evidence that an address was this Service's.
        let is_only_published =
            |address| case.publishes(Some(address)) && case.frontends.iter().all(|it| it.address != Some(address));
        let holds_status =
            restricts || !matches!(edit.op, Op::Remove { .. }) || edit.removed_addresses().any(is_only_published);
        let blocks = if holds_status { Blocks::Serving } else { Blocks::Finishing };
        blocked.entry(case.id).and_modify(|it| *it = blocks.min(*it)).or_insert(blocks);
    }
    blocked
        .into_iter()
        .for_each(|(id, blocks)| states[id].await_write(survey, blocks, &survey.settings.security_group));
    waiting
}

fn remember_addresses(
    survey: &Survey,
    cases: &[Case],
    claims: &Claims,
    wanted: &[BTreeSet<IpAddr>],
    security: &Security,
) -> Vec<(Base, BTreeSet<IpAddr>)> {
    let mut changed = Vec::new();
    for (index, case) in each(cases).filter(|(_, case)| case.is_active()) {
        let base = case.service.base;
        let past: BTreeSet<IpAddr> = survey.azure.past_addresses(base).collect();
        let is_mentioned = |address: &IpAddr| {
            let is_pending = security.pending.get(address).is_some_and(|bases| bases.contains(&base));
            case.publishes(Some(*address)) && claims.is_claimed_by(*address, index)
                || is_pending
                || !survey.unconfirmed.of(&base).is_empty()
        };
        let held = case.frontends.iter().filter(|held| held.firm).filter_map(|held| held.address);
        let addresses: BTreeSet<IpAddr> = past
            .iter()
            .copied()
            .filter(is_mentioned)
            .chain(held)
            .chain(wanted[index].iter().copied().filter(|it| !case.service.selection.additional.contains(it)))
            .collect();
        if addresses != past {
            changed.push((base, addresses));
        }
    }
    changed
}
