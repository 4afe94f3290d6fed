//! Frontends that Services are leaving, and when each may go.
//!
//! A frontend is often the last evidence that an address is ours, so it outlasts the security rules for that address.

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;

use super::case::{Case, Course, Holding, Stage};
use super::security::Clearance;
use super::survey::Survey;
use crate::model::{ResourceId, ServiceKey};

pub struct Departure<'a> {
    pub holding: Holding<'a>,
    pub leavers: Vec<usize>,
    /// Leavers whose status still shows this address. It serves them until their new one does.
    pub lingering: Vec<usize>,
    /// It is not azlb's, or somebody who is not leaving needs it.
    pub is_needed: bool,
    /// A read that is under way decides whether it can go in the same write as its rules.
    pub is_unread: bool,
    /// Nothing is in the way of removing it.
    pub is_clear: bool,
}

impl Departure<'_> {
    pub fn goes(&self) -> bool {
        !self.is_needed && self.lingering.is_empty()
    }
}

/// By load balancer and frontend key.
pub type Departures<'a> = IndexMap<(usize, &'a str), Departure<'a>>;

/// How far Services have come with what they leave.
pub struct Exits<'e, 'a> {
    pub departures: Departures<'a>,
    pub clearance: &'e Clearance,
}

pub fn find<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Departures<'a> {
    let mut departures = Departures::new();
    let mut needed = HashSet::new();
    for (index, case) in cases.iter().enumerate() {
        for holding in &case.holdings {
            let (place, key) = (holding.place, holding.place.key());
            let lingers = match &case.course {
                Course::Keep if !holding.firm => continue,
                Course::Serve(target)
                    if !target.uses(place) && target.fronts.iter().all(|it| it.replaces != Some(place)) =>
                {
                    case.publishes(holding.address) && !target.transfers(place)
                }
                Course::Release => false,
                Course::Keep | Course::Serve(_) => {
                    needed.insert(key);
                    continue;
                }
            };
            let departure = departures.entry(key).or_insert_with(|| Departure {
                holding: *holding,
                leavers: Vec::new(),
                lingering: Vec::new(),
                is_needed: false,
                is_unread: false,
                is_clear: false,
            });
            departure.leavers.push(index);
            departure.lingering.extend(lingers.then_some(index));
        }
    }
    let mut retainers = HashMap::<_, Vec<&ServiceKey>>::new();
    survey.retained_frontends().for_each(|(place, name)| retainers.entry(place.key()).or_default().push(name));
    for (key, departure) in &mut departures {
        let (balancer, frontend) = (&survey.balancers[key.0], departure.holding.place.frontend);
        let is_leavers = |base| departure.leavers.iter().any(|index| Some(cases[*index].service.base) == base);
        let leavers = || departure.leavers.iter().map(|index| &cases[*index]);
        // A Service that goes has the last word on what is retained under its own name.
        let is_retained = frontend.public_ip.is_none()
            && leavers().any(|case| case.is_released() && case.service.retain)
            || retainers.get(key).into_iter().flatten().any(|name| leavers().all(|case| case.service.key != **name));
        departure.is_needed = frontend.base.is_none()
            || is_retained
            || needed.contains(key)
            || balancer.rules_on(frontend).iter().any(|rule| !is_leavers(rule.base))
            || balancer.other_rules().iter().any(|rule| rule.frontends.contains(&frontend.key));
    }
    departures
}

/// Decides which frontends may go now. `doomed` are the public IPs that will be deleted.
pub fn clear(
    survey: &Survey,
    cases: &mut [Case],
    departures: &mut Departures,
    clearance: &Clearance,
    doomed: &HashSet<ResourceId>,
) {
    for departure in departures.values_mut().filter(|departure| departure.goes()) {
        let Holding { place, public_ip, address, .. } = departure.holding;
        let leavers = || departure.leavers.iter().map(|index| &cases[*index]);
        // A public IP that stays in the record is evidence enough of its address.
        let is_evidence = |case: &Case| {
            public_ip.is_some_and(|ip| {
                doomed.contains(&ip.meta.id) || survey.creator(ip).is_some_and(|it| it.base == case.service.base)
            })
        };
        let moves_on = |case: &Case| case.target().is_some_and(|target| target.transfers(place));
        departure.is_clear = leavers().any(|case| is_evidence(case) || moves_on(case))
            || leavers().all(|case| clearance.is_clear(survey, case, address));
        for index in departure.leavers.iter().filter(|_| !departure.is_clear) {
            cases[*index].wait(Stage::Finishing, format!("the removal of frontend {}", place.frontend.name));
        }
    }
}
