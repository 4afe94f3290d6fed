//! Azure removes a load balancer's last frontend only together with the load balancer.

use std::collections::BTreeMap;

use super::part::{Edits, PartEdit};
use crate::plan::service::case::{Case, CaseId, HeldFrontend};
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::survey::{BalancerId, Survey};

/// The edits that only the load balancer's deletion can make, by the number of their case.
pub type HeldBack = BTreeMap<CaseId, Vec<PartEdit>>;

/// Takes the removal of one frontend out of edits that would remove them all. It goes once another has arrived.
pub fn hold_back(
    survey: &Survey,
    index: BalancerId,
    cases: &[Case],
    by_case: &mut BTreeMap<CaseId, Edits>,
) -> HeldBack {
    let mut going = BTreeMap::<&str, Vec<(CaseId, &HeldFrontend)>>::new();
    for (number, edits) in by_case.iter() {
        let here = cases[*number].frontends.iter().filter(|held| held.place.balancer == index);
        for held in here.filter(|it| edits.parts.iter().any(|edit| edit.removes_frontend(&it.place.frontend.key))) {
            going.entry(&held.place.frontend.key).or_default().push((*number, held));
        }
    }
    if going.len() < survey.balancers[index].frontends().len() {
        return HeldBack::new();
    }
    let moves = |(number, held): &(CaseId, &HeldFrontend)| {
        cases[*number].target().is_some_and(|target| target.transfers(held.place))
    };
    // An address that stays here is of no use to anybody, so it had best be one that nobody wants.
    let is_users =
        |(_, held): &(CaseId, &HeldFrontend)| held.public_ip.is_some_and(|ip| !is_ours(survey, Found::PublicIp(ip)));
    let last = going.iter().min_by_key(|(_, leavers)| (leavers.iter().any(moves), leavers.iter().any(is_users)));
    let mut held_back = HeldBack::new();
    for (key, leaver) in last.into_iter().flat_map(|(key, leavers)| leavers.iter().map(move |it| (key, it))) {
        if let Some(edits) = by_case.get_mut(&leaver.0) {
            // A Service that takes its address along serves here until that is free.
            held_back.insert(
                leaver.0,
                edits.parts.extract_if(.., |edit| moves(leaver) || edit.removes_frontend(key)).collect(),
            );
        }
    }
    held_back
}
