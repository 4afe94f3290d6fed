//! Creates, tags, labels and deletes public IPs, each for all the Services that have to do with it.

mod release;
mod wanted;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;
use serde_json::json;

use self::wanted::Wanted;
use crate::intent::{Exposure, Goal, PublicOptions, Service};
use crate::inventory::Observed;
use crate::model::resource::{PublicIp, State};
use crate::model::{Family, Kind, ResourceId, Tags, tag};
use crate::plan::case::{Case, Course, Halt, Site, Stage};
use crate::plan::departure::Departures;
use crate::plan::security::Clearance;
use crate::plan::survey::{Balancer, Survey};
use crate::plan::write::{Action, Change, Verb, Write};
use crate::plan::{format_1, rule, tags};

/// The Services that have to do with one public IP, as indexes of cases.
#[derive(Default)]
struct Interest<'a> {
    ip: Option<&'a PublicIp>,
    /// It is their target, for this family.
    users: Vec<(usize, Family)>,
    /// They are set aside, still publish it, or name it.
    keepers: Vec<usize>,
    leavers: Vec<usize>,
}

/// Returns the public IPs that will be deleted.
pub fn plan<'a>(
    survey: &Survey<'a>,
    cases: &mut [Case<'a>],
    departures: &Departures,
    clearance: &Clearance,
    writes: &mut Vec<Write>,
) -> HashSet<ResourceId> {
    let mut doomed = HashSet::new();
    let by_key: HashMap<&str, usize> =
        cases.iter().enumerate().map(|(index, case)| (case.service.key.as_str(), index)).collect();
    for (id, interest) in interests(survey, cases) {
        let mut job = Job { survey, cases, by_key: &by_key, id: &id, interest: &interest };
        let write = match interest.ip {
            None => job.create(),
            Some(ip) if job.is_doomed(ip, departures) => {
                doomed.insert(id.clone());
                job.delete(ip, clearance)
            }
            Some(ip) => job.update(ip),
        };
        job.tell_users(write.is_some());
        if !doomed.contains(&id) {
            job.dismiss_leavers(clearance);
        }
        writes.extend(write.filter(|_| !survey.azure.is_resting(&id)));
    }
    cases.iter_mut().filter(|case| case.is_active()).for_each(|case| note_absences(survey, case));
    unblock_balancers(survey, writes);
    doomed
}

/// Goes through the public IPs that a Service has in its record, no longer wants, and that were not found.
fn note_absences(survey: &Survey, case: &mut Case) {
    let is_found = |id: &ResourceId| case.wanted.has(id) || case.public_ips.iter().any(|ip| ip.meta.id == *id);
    let missing: Vec<ResourceId> = case.record.of_kind(Kind::PublicIp).filter(|id| !is_found(id)).cloned().collect();
    for id in missing {
        if survey.azure.cannot_exist(&id, case.service.base) || survey.azure.is_settled(&id, case.service.base) {
            case.left.push(id);
        } else if case.is_released() {
            case.rely_on(survey, &id);
        } else if let Halt::Unknown(problem) = Halt::unread(survey.azure, &id) {
            case.warnings.extend(problem);
        }
    }
}

/// One public IP in the state `Failed` blocks every write to its load balancer. Where its own Service is set aside or
/// has vanished, it is written as it is.
fn unblock_balancers(survey: &Survey, writes: &mut Vec<Write>) {
    let azure = survey.azure;
    let frontends = survey.balancers.iter().filter(|it| survey.is_blocked(it)).flat_map(Balancer::frontends);
    let ips = frontends.filter_map(|frontend| azure.glimpse::<PublicIp>(frontend.public_ip.as_ref()?).present());
    for ip in
        ips.filter(|ip| ip.meta.state == State::Failed && survey.owns(ip) && survey.owner.is_cluster_of(&ip.meta.tags))
    {
        let id = &ip.meta.id;
        if azure.fresh::<PublicIp>(id).present().is_some()
            && !azure.is_resting(id)
            && writes.iter().all(|it| it.attempt.id != *id)
        {
            writes.push(Write::new(id, Action::Put(ip.raw.clone()), Some(&ip.meta), vec![Change::repair()]));
        }
    }
}

fn interests<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> IndexMap<ResourceId, Interest<'a>> {
    let mut interests = IndexMap::<ResourceId, Interest>::new();
    for (index, case) in cases.iter().enumerate() {
        let service = case.service;
        let fronts = case.target().map_or(&[][..], |target| &target.fronts);
        for front in fronts {
            if let Site::Public { id, ip } = &front.site {
                let interest = interests.entry(id.clone()).or_default();
                interest.ip = *ip;
                interest.users.push((index, front.family));
            }
        }
        let listing = survey.public_ips_listing(service).iter().copied();
        let mut held: Vec<&PublicIp> = case.holdings.iter().filter_map(|holding| holding.public_ip).collect();
        held.extend(&case.public_ips);
        held.extend(
            listing.filter(|ip| case.publishes(ip.address) && !case.disowns_status || survey.is_pinned_to(service, ip)),
        );
        held.retain(|ip| fronts.iter().all(|front| front.public_ip() != Some(&ip.meta.id)));
        held.sort_by_key(|ip| &ip.meta.id);
        held.dedup_by_key(|ip| &ip.meta.id);
        for ip in held {
            let interest = interests.entry(ip.meta.id.clone()).or_default();
            interest.ip = Some(ip);
            match case.course {
                Course::Release => interest.leavers.push(index),
                Course::Serve(_) if !case.publishes(ip.address) && !survey.is_pinned_to(service, ip) => {
                    interest.leavers.push(index)
                }
                Course::Serve(_) | Course::Keep => interest.keepers.push(index),
            }
        }
    }
    interests
}

struct Job<'j, 'a> {
    survey: &'j Survey<'a>,
    cases: &'j mut [Case<'a>],
    by_key: &'j HashMap<&'a str, usize>,
    id: &'j ResourceId,
    interest: &'j Interest<'a>,
}

impl<'a> Job<'_, 'a> {
    fn service(&self, index: usize) -> &'a Service {
        self.cases[index].service
    }

    fn users(&self) -> Vec<(usize, &'a PublicOptions)> {
        let options = |index: usize| match &self.service(index).intent()?.exposure {
            Exposure::Public(options) => Some((index, options)),
            Exposure::Internal { .. } => None,
        };
        self.interest.users.iter().filter_map(|(index, _)| options(*index)).collect()
    }

    /// A frontend can take the public IP only while that is at rest.
    fn tell_users(&mut self, needs_write: bool) {
        let (azure, id) = (self.survey.azure, self.id);
        let is_ready = self.interest.ip.is_some_and(|ip| ip.address.is_some() && ip.meta.state == State::Succeeded);
        let is_stuck =
            azure.setback(id).is_some() && !azure.is_being_written(id) && (azure.is_resting(id) || !needs_write);
        for (index, family) in &self.interest.users {
            let case = &mut self.cases[*index];
            let is_settled = azure.is_settled(id, case.service.base);
            let Some(target) = case.target_mut() else { continue };
            let balancer = target.balancer;
            let Some(front) = target.fronts.iter_mut().find(|front| front.family == *family) else { continue };
            let is_attached = front.frontend_on(balancer).is_some();
            front.usable =
                is_attached || is_ready && is_settled && !azure.is_being_written(id) && (!needs_write || is_stuck);
            if !front.usable {
                case.await_write(self.survey, Stage::Serving, id);
            }
            case.rely_on(self.survey, id);
        }
    }

    /// A public IP that stays is no longer a leaver's once its tags and security rules are done with that.
    fn dismiss_leavers(&mut self, clearance: &Clearance) {
        let (survey, id, address) = (self.survey, self.id, self.interest.ip.and_then(|ip| ip.address));
        for index in &self.interest.leavers {
            let case = &mut self.cases[*index];
            let is_awaited = case.waits.iter().any(|(_, what)| *what == id.label());
            let is_off = survey.frontend_by_public_ip.get(id).is_none_or(|place| {
                let rules = survey.balancers[place.balancer].rules_on(place.frontend);
                rules.iter().all(|rule| rule.base != Some(case.service.base))
            });
            if is_off && !is_awaited && clearance.is_clear(survey, case, address) {
                case.left.push(id.clone());
            }
        }
    }

    fn create(&mut self) -> Option<Write> {
        let (survey, (first, family)) = (self.survey, *self.interest.users.first()?);
        let zones = tags::zones(survey).map_err(|halt| self.cases[first].hold(halt)).ok()?;
        let is_absent = survey.azure.cannot_exist(self.id, self.service(first).base)
            || matches!(survey.azure.fresh::<PublicIp>(self.id), Observed::Absent);
        if !is_absent {
            return None;
        }
        let mut body = tags::new_resource(survey.settings);
        body["sku"] = json!({"name": "Standard"});
        body["properties"] = json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": family.as_str()});
        rule::set(&mut body, "zones", (!zones.is_empty()).then(|| json!(zones)));
        let prefix = self.users().first()?.1.prefixes.get(&family);
        rule::set(&mut body["properties"], "publicIPPrefix", prefix.map(|id| json!({"id": id.as_str()})));
        let body = self.wanted(None, true).applied_to(&body.into(), None);
        let change = Change::new(Verb::Add, format!("{family} address"), "it has none").of(&self.cases[first]);
        Some(Write::new(self.id, Action::Put(body), None, vec![change]).caused_by([&self.cases[first]]))
    }

    fn update(&mut self, ip: &'a PublicIp) -> Option<Write> {
        let survey = self.survey;
        let unpaused = self.interest.keepers.iter().copied().filter(|index| !self.service(*index).paused);
        let involved: Vec<usize> =
            self.interest.users.iter().map(|(index, _)| *index).chain(self.interest.leavers.iter().copied()).collect();
        // A Service that is set aside for a wrong setting must not leave marks of that setting.
        let only_invalid = unpaused.clone().any(|index| matches!(self.service(index).goal, Goal::Invalid(_)));
        let is_ours = survey.owns(ip) && survey.foreign_user(ip).is_none();
        if involved.is_empty() && !(only_invalid && is_ours && survey.owner.is_cluster_of(&ip.meta.tags)) {
            return None;
        }
        let mut wanted = self.wanted(Some(ip), is_ours);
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
        if (ip.meta.state == State::Failed || lacks_address) && is_ours {
            changes.push(Change::repair());
        } else if ip.meta.state == State::Failed {
            let message =
                format!("{} is in the state Failed, and is not azlb's to repair. Write it again", self.id.label());
            self.interest.users.iter().for_each(|(index, _)| self.cases[*index].hold(Halt::refused(&message)));
        }
        if changes.is_empty() {
            return None;
        }
        format_1::drop_released_by(survey, ip, &mut wanted.tags);
        let concerned = self.concerned(ip, &wanted, involved);
        for index in &concerned {
            let is_recording = self.service(*index).retain
                && wanted.tags.get(tag::RETAINED_FOR) != ip.meta.tags.get(tag::RETAINED_FOR);
            self.cases[*index].await_write(
                survey,
                if is_recording { Stage::Serving } else { Stage::Finishing },
                self.id,
            );
        }
        let ip = survey.azure.fresh::<PublicIp>(self.id).present()?;
        if let Some(first) = concerned.first() {
            changes = changes.into_iter().map(|change| change.of(&self.cases[*first])).collect();
        }
        let write = Write::new(self.id, Action::Put(wanted.applied_to(&ip.raw, Some(ip))), Some(&ip.meta), changes);
        Some(write.caused_by(concerned.iter().map(|index| &self.cases[*index])))
    }

    /// Where only sharers come or go, the others have nothing to wait for.
    fn concerned(&self, ip: &PublicIp, wanted: &Wanted, involved: Vec<usize>) -> Vec<usize> {
        let mention = |tags: &Tags, key: &str| {
            (self.survey.owner.services_in(tags).any(|it| it == key), tags.list(tag::RETAINED_FOR).any(|it| it == key))
        };
        let is_named = |index: &usize| {
            let key = self.service(*index).key.as_str();
            mention(&ip.meta.tags, key) != mention(&wanted.tags, key)
        };
        let named: Vec<usize> = involved.iter().copied().filter(is_named).collect();
        let users: Vec<usize> = self.interest.users.iter().map(|(index, _)| *index).collect();
        [named, users].into_iter().find(|some| !some.is_empty()).unwrap_or(involved)
    }
}
