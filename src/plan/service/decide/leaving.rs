//! Frontends that Services hold and no longer want.

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::model::ServiceKey;
use crate::plan::service::case::{Case, CaseId, Course, HeldFrontend, each};
use crate::plan::service::survey::{BalancerId, Survey};

pub struct Leaving<'a> {
    pub held: HeldFrontend<'a>,
    pub leavers: Vec<CaseId>,
    /// Leavers whose status still shows this address. It serves them until their new one does.
    pub lingering: Vec<CaseId>,
    /// It is not azlb's, or somebody who is not leaving needs it.
    pub is_needed: bool,
    /// That may change in a moment, when a Service that holds it is decided.
    pub is_in_doubt: bool,
}

impl Leaving<'_> {
    pub fn goes(&self) -> bool {
        !self.is_needed && self.lingering.is_empty()
    }
}

/// By load balancer and frontend key.
pub type LeavingFrontends<'a> = IndexMap<(BalancerId, &'a str), Leaving<'a>>;

pub fn find<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> LeavingFrontends<'a> {
    let mut leaving = LeavingFrontends::new();
    let (mut needed, mut in_doubt) = (HashSet::new(), HashSet::new());
    for (index, case) in each(cases) {
        for held in &case.frontends {
            let (place, key) = (held.place, held.place.key());
            let lingers = match &case.course {
                Course::Keep(_) if !held.firm => continue,
                Course::Serve(target)
                    if !target.uses(place) && target.fronts.iter().all(|it| it.replaces != Some(place)) =>
                {
                    case.publishes(held.address) && !target.transfers(place)
                }
                Course::Release { .. } => false,
                Course::Keep(_) | Course::Serve(_) => {
                    if case.is_undecided() {
                        in_doubt.insert(key)
                    } else {
                        needed.insert(key)
                    };
                    continue;
                }
            };
            let entry = leaving.entry(key).or_insert_with(|| Leaving {
                held: *held,
                leavers: Vec::new(),
                lingering: Vec::new(),
                is_needed: false,
                is_in_doubt: false,
            });
            entry.leavers.push(index);
            entry.lingering.extend(lingers.then_some(index));
        }
    }
    let mut retainers = HashMap::<_, Vec<&ServiceKey>>::new();
    survey.retained_frontends().for_each(|(place, name)| retainers.entry(place.key()).or_default().push(name));
    for (key, entry) in &mut leaving {
        let (balancer, frontend) = (&survey.balancers[key.0], entry.held.place.frontend);
        let is_leavers = |base| entry.leavers.iter().any(|index| Some(cases[*index].service.base) == base);
        let leavers = || entry.leavers.iter().map(|index| &cases[*index]);
        let retains = |case: &Case| case.is_released() && case.service.retain;
        let has_used = |case: &Case| case.frontends.iter().any(|it| it.firm && it.place.key() == *key);
        // A Service that goes has the last word on what is retained under its own name.
        let is_retained = frontend.public_ip.is_none() && leavers().any(|case| retains(case) && has_used(case))
            || retainers
                .get(key)
                .into_iter()
                .flatten()
                .any(|name| leavers().all(|case| case.service.key != **name || retains(case)));
        entry.is_needed = frontend.base.is_none()
            || is_retained
            || needed.contains(key)
            || balancer.rules_on(frontend).iter().any(|rule| !is_leavers(rule.base))
            || balancer.other_rules().iter().any(|rule| rule.frontends.contains(&frontend.key));
        entry.is_in_doubt = !entry.is_needed && in_doubt.contains(key);
        entry.is_needed |= entry.is_in_doubt;
    }
    leaving
}
