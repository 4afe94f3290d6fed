//! Creates a public IP, keeps it as its Services want it, and tells them when a frontend can take it.

use serde_json::json;

use super::job::Job;
use super::wanted::Wanted;
use crate::intent::Goal;
use crate::inventory::Observed;
use crate::model::resource::{PublicIp, State};
use crate::model::{Family, Tags, tag};
use crate::plan::json::set_field;
use crate::plan::service::case::{Blocks, CaseId};
use crate::plan::service::ownership::{Found, format_1, is_ours};
use crate::plan::service::survey::Obstacle;
use crate::plan::tags;
use crate::plan::write::{Action, Change, Verb, Write};

impl<'a> Job<'_, 'a> {
    /// A frontend can take the public IP only while that is at rest. Returns the users that have to wait.
    pub fn tell_users(&mut self, needs_write: bool) -> Vec<(CaseId, Family)> {
        let (azure, id) = (self.survey.azure, self.id);
        let is_ready = self.interest.ip.is_some_and(|ip| ip.address.is_some() && ip.meta.state == State::Succeeded);
        let is_stuck = azure.failed_write(id).is_some() && (azure.is_resting(id) || !needs_write);
        let is_at_rest = is_ready && !azure.is_being_written(id) && (!needs_write || is_stuck);
        let mut waiting = Vec::new();
        for (index, family) in self.interest.users.iter().copied() {
            let (case, state) = (&self.cases[index], &mut self.states[index]);
            let is_attached = case
                .target()
                .is_some_and(|it| it.front(family).and_then(|front| front.frontend_on(it.balancer)).is_some());
            if !(is_attached || is_at_rest && azure.is_settled(id, case.service.base)) {
                state.await_write(self.survey, Blocks::Serving, id);
                waiting.push((index, family));
            }
            state.rely_on(self.survey, id);
        }
        waiting
    }

    pub fn create(&mut self) -> Option<Write> {
        let (survey, (first, family)) = (self.survey, *self.interest.users.first()?);
        let zones = survey.zones().map_err(|obstacle| self.states[first].hold(obstacle)).ok()?;
        let is_absent = survey.azure.cannot_exist(self.id, self.service(first).base)
            || matches!(survey.azure.fresh::<PublicIp>(self.id), Observed::Absent);
        if !is_absent {
            return None;
        }
        let mut body = tags::new_resource(survey.settings);
        body["sku"] = json!({"name": "Standard"});
        body["properties"] = json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": family.as_str()});
        set_field(&mut body, "zones", (!zones.is_empty()).then(|| json!(zones)));
        let prefix = self.users().first()?.1.prefixes.get(&family);
        set_field(&mut body["properties"], "publicIPPrefix", prefix.map(|id| json!({"id": id.as_str()})));
        let body = self.wanted(None, true).applied_to(&body.into(), None);
        let change = Change::new(Verb::Add, format!("{family} address"), "it has none").of(&self.service(first).key);
        Some(Write::new(self.id, Action::Put(body), None, vec![change]).caused_by([self.cases[first].cause()]))
    }

    pub fn update(&mut self, ip: &'a PublicIp) -> Option<Write> {
        let survey = self.survey;
        let unpaused = self.interest.keepers.iter().copied().filter(|index| !self.service(*index).paused);
        let involved: Vec<CaseId> =
            self.interest.users.iter().map(|(index, _)| *index).chain(self.interest.leavers.iter().copied()).collect();
        // A Service that is kept for a wrong setting must not leave marks of that setting.
        let only_invalid = unpaused.clone().any(|index| matches!(self.service(index).goal, Goal::Invalid(_)));
        let may_tag = is_ours(survey, Found::PublicIp(ip)) && survey.foreign_user(ip).is_none();
        if involved.is_empty() && !(only_invalid && may_tag && survey.owner.is_cluster_of(&ip.meta.tags)) {
            return None;
        }
        let mut wanted = self.wanted(Some(ip), may_tag);
        let mut changes = Vec::new();
        if wanted.tags != ip.meta.tags {
            changes.push(Change::new(Verb::Update, tags::describe_change(&ip.meta.tags, &wanted.tags), "they differ"));
        }
        if wanted.dns_label != ip.dns_label {
            let what = format!("DNS label {}", wanted.dns_label.as_deref().unwrap_or("removed"));
            changes.push(Change::new(Verb::Update, what, "azure-dns-label-name"));
        }
        if wanted.ip_tags != ip.ip_tags {
            changes.push(Change::new(Verb::Update, "IP tags", "azure-pip-ip-tags"));
        }
        // A creation that was cancelled can leave it at rest without an address.
        let lacks_address =
            ip.address.is_none() && ip.meta.state == State::Succeeded && !self.interest.users.is_empty();
        if (ip.meta.state == State::Failed || lacks_address) && may_tag {
            changes.push(Change::repair());
        } else if ip.meta.state == State::Failed {
            let message =
                format!("{} is in the state Failed, and is not azlb's to repair. Write it again", self.id.label());
            self.interest.users.iter().for_each(|(index, _)| self.states[*index].hold(Obstacle::refused(&message)));
        }
        if changes.is_empty() {
            return None;
        }
        format_1::drop_released_by(survey, ip, &mut wanted.tags);
        let concerned = self.concerned(ip, &wanted, involved);
        for index in &concerned {
            let is_recording = self.service(*index).retain
                && wanted.tags.get(tag::RETAINED_FOR) != ip.meta.tags.get(tag::RETAINED_FOR);
            self.states[*index].await_write(
                survey,
                if is_recording { Blocks::Serving } else { Blocks::Finishing },
                self.id,
            );
        }
        let ip = survey.azure.fresh::<PublicIp>(self.id).present()?;
        if let Some(first) = concerned.first() {
            changes = changes.into_iter().map(|change| change.of(&self.service(*first).key)).collect();
        }
        let write = Write::new(self.id, Action::Put(wanted.applied_to(&ip.raw, Some(ip))), Some(&ip.meta), changes);
        Some(write.caused_by(concerned.iter().map(|index| self.cases[*index].cause())))
    }

    /// Where only sharers come or go, the others have nothing to wait for.
    fn concerned(&self, ip: &PublicIp, wanted: &Wanted, involved: Vec<CaseId>) -> Vec<CaseId> {
        let mention = |tags: &Tags, key: &str| {
            (self.survey.owner.services_in(tags).any(|it| it == key), tags.list(tag::RETAINED_FOR).any(|it| it == key))
        };
        let is_named = |index: &CaseId| {
            let key = self.service(*index).key.as_str();
            mention(&ip.meta.tags, key) != mention(&wanted.tags, key)
        };
        let named: Vec<CaseId> = involved.iter().copied().filter(is_named).collect();
        let users: Vec<CaseId> = self.interest.users.iter().map(|(index, _)| *index).collect();
        [named, users].into_iter().find(|some| !some.is_empty()).unwrap_or(involved)
    }
}
