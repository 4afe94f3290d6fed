//! Azure removes a load balancer's last frontend only together with the load balancer.

use std::collections::BTreeMap;

use super::case::{Case, Halt, Holding, Stage};
use super::delta::{Delta, Edit, Part};
use super::survey::Survey;
use crate::model::Problem;

/// The edits that only the load balancer's deletion can make, by the number of their case.
pub type HeldBack = BTreeMap<usize, Vec<Edit>>;

fn removes(edit: &Edit, key: &str) -> bool {
    edit.part == Part::Frontend && edit.document.is_none() && edit.name.eq_ignore_ascii_case(key)
}

/// Takes the removal of one frontend out of edits that would remove them all. It goes once another has arrived.
pub fn hold_back(survey: &Survey, index: usize, cases: &[Case], deltas: &mut BTreeMap<usize, Delta>) -> HeldBack {
    let mut going = BTreeMap::<&str, Vec<(usize, &Holding)>>::new();
    for (number, delta) in deltas.iter() {
        let here = cases[*number].holdings.iter().filter(|holding| holding.place.balancer == index);
        for holding in here.filter(|it| delta.edits.iter().any(|edit| removes(edit, &it.place.frontend.key))) {
            going.entry(&holding.place.frontend.key).or_default().push((*number, holding));
        }
    }
    if going.len() < survey.balancers[index].frontends().len() {
        return HeldBack::new();
    }
    let moves = |(number, holding): &(usize, &Holding)| {
        cases[*number].target().is_some_and(|target| target.transfers(holding.place))
    };
    // An address that stays here is of no use to anybody, so it had best be one that nobody wants.
    let is_users = |(_, holding): &(usize, &Holding)| holding.public_ip.is_some_and(|ip| !survey.owns(ip));
    let last = going.iter().min_by_key(|(_, leavers)| (leavers.iter().any(moves), leavers.iter().any(is_users)));
    let mut held_back = HeldBack::new();
    for (key, leaver) in last.into_iter().flat_map(|(key, leavers)| leavers.iter().map(move |it| (key, it))) {
        if let Some(delta) = deltas.get_mut(&leaver.0) {
            // A Service that takes its address along serves here until that is free.
            held_back
                .insert(leaver.0, delta.edits.extract_if(.., |edit| moves(leaver) || removes(edit, key)).collect());
        }
    }
    held_back
}

/// Tells a Service that its frontend has to stay, as its load balancer does.
pub fn strand(survey: &Survey, index: usize, case: &mut Case, edits: &[Edit]) {
    let label = survey.balancers[index].id.label();
    let holdings = case.holdings.clone();
    for holding in holdings.iter().filter(|it| it.place.balancer == index) {
        if !edits.iter().any(|edit| removes(edit, &holding.place.frontend.key)) {
            continue;
        }
        let address = holding.address.map_or_else(|| "its address".to_owned(), |it| format!("its address {it}"));
        let why = format!("{address} is on the last frontend of {label}, which azlb cannot delete now");
        if case.target().is_some_and(|target| target.transfers(holding.place)) {
            case.wait(Stage::Serving, label.clone());
            case.hold(Halt::refused(format!("it cannot move: {why}. Give that load balancer another frontend")));
        } else {
            let message = format!("{why}. It is freed when another frontend arrives, or the load balancer goes");
            case.warnings.push(Problem::new("AddressNotFreed", message));
            case.stranded.push(survey.frontend_id(holding.place));
            case.stranded.extend(holding.public_ip.map(|ip| ip.meta.id.clone()));
        }
    }
}
