//! When a public IP is deleted.

use super::job::Job;
use crate::intent::Goal;
use crate::model::resource::PublicIp;
use crate::model::{Kind, tag};
use crate::plan::service::case::{Blocks, Case};
use crate::plan::service::decide::LeavingFrontends;
use crate::plan::service::ownership::{Found, is_ours, owed, settings_check};
use crate::plan::service::security::Security;
use crate::plan::service::survey::Balancer;
use crate::plan::write::{Action, Change, Impact, Verb, Write};

impl<'a> Job<'_, 'a> {
    pub fn is_to_delete(&self, ip: &PublicIp, leaving: &LeavingFrontends) -> bool {
        let (survey, interest) = (self.survey, self.interest);
        let frontend_goes = survey
            .frontend_by_public_ip
            .get(self.id)
            .is_none_or(|place| leaving.get(&place.key()).is_some_and(|entry| entry.goes()));
        let spares = |case: &Case<'a>| {
            let is_listed = survey.owner.services_in(&ip.meta.tags).any(|name| name == case.service.key.as_str());
            case.service.retain && is_listed && ip.address.is_some() || owed::is_contested(survey, case, ip)
        };
        interest.users.is_empty()
            && interest.keepers.is_empty()
            && frontend_goes
            && is_ours(survey, Found::PublicIp(ip))
            && (ip.address.is_none() || ip.meta.tags.list(tag::RETAINED_FOR).all(|key| self.is_waived(key)))
            && !interest.leavers.iter().any(|index| spares(&self.cases[*index]))
            && survey.selectors(ip).all(|service| service.goal == Goal::Release)
    }

    /// A Service that goes has the last word on its own entry in the tag, even where others keep the address for now.
    pub fn is_waived(&self, key: &str) -> bool {
        let mut leavers = self.interest.leavers.iter().map(|index| self.service(*index));
        leavers.any(|it| it.key.as_str() == key && it.goal == Goal::Release && !it.retain)
    }

    /// A public IP that stays is no longer a leaver's once its tags and security rules are done with that.
    pub fn dismiss_leavers(&mut self, ip: &PublicIp, security: &Security) {
        let (survey, id) = (self.survey, self.id);
        let place = survey.frontend_by_public_ip.get(id);
        let rules = place.map_or(&[][..], |place| survey.balancers[place.balancer].rules_on(place.frontend));
        for index in &self.interest.leavers {
            let (case, state) = (&self.cases[*index], &mut self.states[*index]);
            let is_awaited = state.waits.iter().any(|(_, what)| *what == id.label());
            let is_off = rules.iter().all(|rule| rule.base != Some(case.service.base));
            // What it has moved away from under `Retain` stays its to release.
            let retains =
                !case.is_released() && ip.meta.tags.list(tag::RETAINED_FOR).any(|it| it == case.service.key.as_str());
            if is_off && !is_awaited && !retains && security.is_clear(survey, case, ip.address) {
                state.left.push(id.clone());
            }
        }
    }

    pub fn delete(&mut self, ip: &'a PublicIp, security: &Security) -> Option<Write> {
        let (survey, leavers) = (self.survey, &self.interest.leavers);
        // Its frontend goes first. A last one may outlast the Service, whose word on `Retain` has to be stored by then.
        if let Some(place) = survey.frontend_by_public_ip.get(self.id) {
            let is_closed = survey.balancers[place.balancer].rules_on(place.frontend).is_empty();
            let is_waived = ip.meta.tags.list(tag::RETAINED_FOR).any(|key| self.is_waived(key));
            return (is_closed && is_waived).then(|| self.update(ip))?;
        }
        for index in leavers {
            let state = &mut self.states[*index];
            state.await_write(survey, Blocks::Finishing, self.id);
            if let Some(user) = survey.foreign_user(ip) {
                state.hold(settings_check::elsewhere(survey, &format!("its {}", self.id.label()), &user.root()));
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
                && security.is_clear(survey, case, ip.address)
                && balancers.all(|it| survey.azure.is_settled(&it.id, case.service.base) || is_anothers_failure(it))
        };
        let ip = leavers.iter().all(is_done).then(|| survey.azure.fresh::<PublicIp>(self.id).present())??;
        let what = ip.address.map_or_else(|| Kind::PublicIp.noun().to_owned(), |address| format!("address {address}"));
        let change = Change::new(Verb::Remove, what, first.reason_to_leave())
            .of(&first.service.key)
            .with(Impact::ReleasesAddress);
        Some(
            Write::new(self.id, Action::Delete, Some(&ip.meta), vec![change])
                .caused_by(leavers.into_iter().map(Case::cause)),
        )
    }
}
