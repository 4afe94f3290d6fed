//! When a public IP is deleted.

use super::Job;
use crate::intent::{Goal, Service};
use crate::model::resource::PublicIp;
use crate::model::{Kind, tag};
use crate::plan::case::{Case, Stage};
use crate::plan::departure::Departures;
use crate::plan::security::Clearance;
use crate::plan::survey::Balancer;
use crate::plan::write::{Action, Change, Impact, Verb, Write};
use crate::plan::{address, provenance};

impl<'a> Job<'_, 'a> {
    pub(super) fn is_doomed(&self, ip: &PublicIp, departures: &Departures) -> bool {
        let (survey, interest) = (self.survey, self.interest);
        let frontend_goes = survey
            .frontend_by_public_ip
            .get(self.id)
            .is_none_or(|place| departures.get(&place.key()).is_some_and(|departure| departure.goes()));
        let spares = |case: &Case<'a>| {
            let is_listed = survey.owner.services_in(&ip.meta.tags).any(|name| name == case.service.key.as_str());
            case.service.retain && is_listed && ip.address.is_some() || address::is_contested(survey, case, ip)
        };
        interest.users.is_empty()
            && interest.keepers.is_empty()
            && frontend_goes
            && survey.owns(ip)
            && !is_retained(ip, interest.leavers.iter().map(|index| self.service(*index)))
            && !interest.leavers.iter().any(|index| spares(&self.cases[*index]))
            && survey.selectors(ip).all(|service| service.goal == Goal::Release)
    }

    pub(super) fn delete(&mut self, ip: &'a PublicIp, clearance: &Clearance) -> Option<Write> {
        let (survey, leavers) = (self.survey, &self.interest.leavers);
        // Its frontend goes first.
        if survey.frontend_by_public_ip.contains_key(self.id) {
            return None;
        }
        for index in leavers {
            let case = &mut self.cases[*index];
            case.await_write(survey, Stage::Finishing, self.id);
            if let Some(user) = survey.foreign_user(ip) {
                case.hold(provenance::elsewhere(survey, &format!("its {}", self.id.label()), &user.root()));
            }
        }
        let leavers: Vec<&Case> = leavers.iter().map(|index| &self.cases[*index]).collect();
        let first = *leavers.first()?;
        if survey.foreign_user(ip).is_some() {
            survey.azure.known::<PublicIp>(self.id);
            return None;
        }
        let is_done = |case: &&Case| {
            let replacement_serves =
                case.target().is_none_or(|it| it.fronts.iter().all(|front| case.publishes(front.address())));
            let is_anothers_failure = |balancer: &Balancer| {
                balancer.is_failed() && ip.attached_to.is_none() && !survey.is_being_placed(case.service.base)
            };
            let mut balancers = survey.balancers.iter().filter(|balancer| !balancer.internal);
            replacement_serves
                && clearance.is_clear(survey, case, ip.address)
                && balancers.all(|it| survey.azure.is_settled(&it.id, case.service.base) || is_anothers_failure(it))
        };
        let ip = leavers.iter().all(is_done).then(|| survey.azure.fresh::<PublicIp>(self.id).present())??;
        let what = ip.address.map_or_else(|| Kind::PublicIp.noun().to_owned(), |address| format!("address {address}"));
        let change = Change::new(Verb::Remove, what, first.reason_to_leave()).of(first).with(Impact::ReleasesAddress);
        Some(Write::new(self.id, Action::Delete, Some(&ip.meta), vec![change]).caused_by(leavers))
    }
}

/// A Service that goes has the last word on its own entry in the tag.
fn is_retained<'s>(ip: &PublicIp, leavers: impl Iterator<Item = &'s Service> + Clone) -> bool {
    let is_waived =
        |key: &str| leavers.clone().any(|it| it.key.as_str() == key && it.goal == Goal::Release && !it.retain);
    ip.address.is_some() && !ip.meta.tags.list(tag::RETAINED_FOR).all(is_waived)
}
