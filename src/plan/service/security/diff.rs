//! The difference between the security rules that are wanted and those that exist.

use std::collections::BTreeSet;
use std::net::IpAddr;

use hashbrown::HashSet;

use super::claims::Claims;
use super::differ::{Differ, Wants};
use super::edit::Edit;
use super::wants::{self, Destinations, NodeSets, Shape};
use super::{fence, locked_in};
use crate::model::resource::{LoadBalancer, SecurityGroup};
use crate::model::{Base, Family, Kind};
use crate::plan::service::case::{Case, CaseId, each};
use crate::plan::service::pools::Pools;
use crate::plan::service::survey::Survey;

pub struct Diff {
    pub edits: Vec<Edit>,
    /// Not yet possible: restrictions whose load-balancing rules are still there, and entries for an unread VM.
    pub deferred: Vec<Edit>,
    pub outstanding: Vec<(IpAddr, CaseId)>,
    /// For each case, the addresses that its rules name.
    pub wanted_addresses: Vec<BTreeSet<IpAddr>>,
    /// The families in which a restriction still rests on a list of nodes.
    pub unfenced: BTreeSet<Family>,
}

pub fn between<'a>(
    survey: &Survey<'a>,
    cases: &[Case<'a>],
    pools: &Pools,
    claims: &Claims,
    group: &SecurityGroup,
) -> Diff {
    let mut sets = NodeSets::default();
    let destinations: Vec<Vec<Destinations>> =
        cases.iter().map(|case| wants::destinations(survey, case, pools, &mut sets)).collect();
    let allow_rules = group.rules.iter().filter(|it| it.allow && survey.owner.manages_security_rule(&it.name));
    let by_port = allow_rules.flat_map(|rule| rule.ports.iter().filter_map(move |it| Some((it.parse().ok()?, rule))));
    let mut differ = Differ {
        survey,
        cases,
        claims,
        group,
        by_port: by_port.filter(|(_, rule)| rule.sources != [wants::PROBES]).collect(),
        unsettled: cases
            .iter()
            .filter(|it| !it.is_released() && survey.may_have_unseen_rules(it.service.base))
            .collect(),
        kept_additional: (cases.iter().filter(|case| !case.is_active() && !case.service.paused))
            .flat_map(|case| case.record.additional.iter().copied())
            .collect(),
        wants: Wants::new(),
        carriers: HashSet::new(),
        edits: Vec::new(),
        deferred: Vec::new(),
        outstanding: Vec::new(),
    };
    for (index, case) in each(cases) {
        let (Some(target), Some(access)) = (case.target(), wants::access(case)) else { continue };
        for them in &destinations[index] {
            differ.want(Some(index), differ.allow_shapes(case, target.intent, access, them), them);
            if access.deny_others {
                let addresses = Destinations { nodes: None, ..them.clone() };
                differ.want(Some(index), vec![Shape::deny(survey.owner, them.family)], &addresses);
            }
        }
    }
    let listed = differ.families_with_denied_nodes();
    let fences = differ.fences(&destinations, &listed);
    let restated = differ.hold_unasked(pools, &mut sets);
    differ.want_shutters();
    differ.admit_siblings(&destinations, &fences, &listed, pools, &mut sets);
    differ.admit_kept_siblings();
    differ.compact(2 * fences.len());
    let unfenced = &listed & &differ.want_fences(&fences);
    let by_base: hashbrown::HashMap<Base, CaseId> =
        each(cases).map(|(index, case)| (case.service.base, index)).collect();
    for rule in group.rules.iter().filter(|it| survey.owner.may_edit_security_rule(&it.name)) {
        let is_restated = restated.contains(rule.key.as_str());
        match (fence::base_of(survey, rule), locked_in::base_of(survey, rule)) {
            // Any other entry may be there for a rule that is out of sight.
            _ if survey.unread.is_some() && (!is_restated || claims.concerns_unseen(rule)) => {}
            (Some(base), _) => differ.lift_fence(by_base.get(&base).copied(), rule),
            (_, Some(base)) => differ.lift_shutter(base, by_base.get(&base).copied(), rule),
            (None, None) => differ.strip(rule, is_restated, &unfenced),
        }
    }
    if has_unseen_rules(survey, cases) {
        differ.deferred.append(&mut differ.edits);
    }
    differ.add_missing();
    differ.restore_order();
    if sets.is_unsure.get() {
        let (routine, owned) =
            differ.edits.into_iter().partition(|edit: &Edit| edit.owners.is_empty() && !edit.denies());
        differ.edits = owned;
        differ.deferred.extend::<Vec<Edit>>(routine);
    }
    let addresses = |all: Vec<Destinations>| all.into_iter().flat_map(|them| them.addresses).collect();
    Diff {
        edits: differ.edits,
        deferred: differ.deferred,
        outstanding: differ.outstanding,
        wanted_addresses: destinations.into_iter().map(addresses).collect(),
        unfenced,
    }
}

/// Whether a Service was kept during a write, so that its entries may seem to be nobody's.
fn has_unseen_rules(survey: &Survey, cases: &[Case]) -> bool {
    let mut written =
        cases.iter().filter(|case| !case.is_active()).flat_map(|case| survey.unconfirmed.of(&case.service.base));
    written.any(|id| id.kind() == Kind::LoadBalancer && survey.azure.fresh::<LoadBalancer>(id).is_unknown())
}
