//! The tags, DNS label and IP tags that a public IP should have.

use serde_json::json;

use super::job::Job;
use crate::intent::{Exposure, Service};
use crate::model::resource::PublicIp;
use crate::model::{Document, Tags, tag};
use crate::plan::json::set_field;
use crate::plan::service::case::CaseId;
use crate::plan::service::ownership::{Found, is_ours, owed};
use crate::plan::service::survey::Obstacle;
use crate::plan::tags;

/// The parts of a public IP that azlb sets.
pub struct Wanted {
    pub tags: Tags,
    pub dns_label: Option<String>,
    pub ip_tags: Vec<(String, String)>,
}

impl Job<'_, '_> {
    pub fn wanted(&mut self, ip: Option<&PublicIp>, may_tag: bool) -> Wanted {
        let settings = self.survey.settings;
        let mut wanted = Wanted {
            tags: ip.map(|ip| ip.meta.tags.clone()).unwrap_or_default(),
            dns_label: ip.and_then(|ip| ip.dns_label.clone()),
            ip_tags: ip.map(|ip| ip.ip_tags.clone()).unwrap_or_default(),
        };
        let users = self.users();
        if may_tag {
            self.record_services(ip, &mut wanted.tags);
            if !users.is_empty() {
                let extra: Tags = users.iter().rev().flat_map(|(_, options)| options.tags.iter()).collect();
                tags::apply(settings, &mut wanted.tags, &extra, self.interest.keepers.is_empty());
            }
        }
        self.label(&mut wanted, may_tag);
        let mut asked =
            users.iter().filter_map(|(index, options)| Some((*index, options.ip_tags.as_ref()?))).peekable();
        if let Some((_, first)) = asked.peek().filter(|_| may_tag && (ip.is_none() || settings.edit_ip_tags)) {
            wanted.ip_tags.clone_from(first);
        }
        for (index, _) in asked.filter(|(_, ip_tags)| **ip_tags != wanted.ip_tags) {
            self.states[index].hold(Obstacle::refused(format!(
                "azure-pip-ip-tags differs from the IP tags of {}, which keeps them and its address. Revert the \
                 annotation, or set enableIPTagMutationForExistingPublicIP to edit a managed public IP in place",
                self.id.label()
            )));
        }
        wanted
    }

    /// Brings the lists of Services in the tags up to date. Those that vanished stay listed, in case they return.
    fn record_services(&self, ip: Option<&PublicIp>, tags: &mut Tags) {
        let (owner, interest) = (self.survey.owner, self.interest);
        let old = tags.clone();
        let key = |index: &CaseId| self.service(*index).key.as_str();
        let users: Vec<CaseId> = interest.users.iter().map(|(index, _)| *index).collect();
        let was_listed = |index: &CaseId| owner.services_in(&old).any(|it| it == key(index));

        let mut retained: Vec<&str> = old.list(tag::RETAINED_FOR).collect();
        // Until a frontend has it, nothing else keeps the address for its new user.
        let is_attached = self.survey.frontend_by_public_ip.contains_key(self.id);
        retained.retain(|name| {
            !(is_attached && users.iter().any(|index| key(index) == *name && !self.service(*index).retain))
        });
        retained.retain(|name| !self.is_waived(name));
        let former = interest.keepers.iter().chain(&interest.leavers).filter(|index| was_listed(index));
        for index in
            users.iter().chain(former).filter(|index| self.service(**index).retain && !self.service(**index).paused)
        {
            if !retained.contains(&key(index)) {
                retained.push(key(index));
            }
        }
        tags.set_list(tag::RETAINED_FOR, retained.iter().copied());

        let has_left = |name: &str| {
            self.by_key.get(name).is_some_and(|index| {
                let case = &self.cases[*index];
                let stays = users.contains(index) || interest.keepers.contains(index) || retained.contains(&name);
                let is_known_gone = interest.leavers.contains(index) || !users.is_empty() && case.is_active();
                !stays && is_known_gone && !ip.is_some_and(|ip| owed::is_contested(self.survey, case, ip))
            })
        };
        let mut listed: Vec<&str> =
            owner.services_in(&old).filter(|name| name.contains('/') && !has_left(name)).collect();
        listed.extend(users.iter().filter(|index| !was_listed(index)).map(key));
        if listed.is_empty() {
            listed.extend(interest.keepers.iter().map(key));
        }
        // Without the tag it would count as the user's, and never be deleted when its frontend goes.
        if listed.is_empty() && is_attached {
            listed.extend(owner.services_in(&old));
        }
        // An adopter goes first, which is how it knows the address as its own from then on.
        if let Some(ip) = ip.filter(|ip| self.survey.creator(ip).is_none()) {
            let adopts =
                |name: &str| users.iter().any(|it| key(it) == name && !self.survey.is_pinned_to(self.service(*it), ip));
            listed.sort_by_key(|name| !adopts(name));
        }
        // So does a maker that comes back to it, or a restore would take it for a sharer.
        if let Some(maker) = ip.and_then(|ip| self.survey.creator(ip)).map(|it| it.key.as_str())
            && !owner.services_in(&old).any(|name| name == maker)
        {
            listed.sort_by_key(|name| *name != maker);
        }
        let mut updated = Tags::default();
        updated.set_list(owner.service_tag(), listed);
        if !owner.services_in(&old).eq(owner.services_in(&updated)) {
            tags.set_list(owner.service_tag(), owner.services_in(&updated));
            if updated.is_empty() {
                tags.remove(owner.key_in(tags, owner.service_tag()));
            }
        }
        if !users.is_empty() && !owner.is_cluster_of(tags) {
            tags.set(owner.cluster_tag(), owner.cluster());
        }
    }

    /// A DNS label belongs to the first Service that asked for one, for as long as that Service stays.
    fn label(&mut self, wanted: &mut Wanted, may_tag: bool) {
        let (survey, interest) = (self.survey, self.interest);
        let key = survey.owner.key_in(&wanted.tags, survey.owner.dns_label_tag());
        let mut holder = wanted.tags.get(key).and_then(|name| self.by_key.get(name)).copied();
        if let Some(leaver) = holder.filter(|index| may_tag && interest.leavers.contains(index)) {
            wanted.tags.remove(key);
            // Its new public IP cannot take the label while this one has it.
            if asked_label(self.service(leaver)).is_some_and(|label| wanted.dns_label.as_deref() == Some(label)) {
                wanted.dns_label = None;
            }
        }
        holder =
            holder.filter(|index| interest.keepers.contains(index) || interest.users.iter().any(|it| it.0 == *index));
        for (index, family) in &interest.users {
            let (case, service) = (&self.cases[*index], self.service(*index));
            let Some(label) = asked_label(service) else { continue };
            let has_it = wanted.dns_label.as_deref().unwrap_or_default().eq_ignore_ascii_case(label);
            let mut others = case.frontends.iter().filter_map(|it| it.public_ip).chain(case.public_ips.iter().copied());
            let is_on_its_old_address = others.any(|old| {
                old.meta.id != *self.id
                    && old.family == *family
                    && old.dns_label.as_deref() == Some(label)
                    && is_ours(survey, Found::PublicIp(old))
            });
            match holder {
                Some(other) if other != *index && has_it => {}
                Some(other) if other != *index => {
                    let message = format!(
                        "azure-dns-label-name {label:?} cannot be set: the DNS label of {} belongs to Service {}. Set \
                         it there, or remove the annotation",
                        self.id.label(),
                        self.service(other).key
                    );
                    self.states[*index].hold(Obstacle::refused(message));
                }
                _ if is_on_its_old_address => {}
                _ => {
                    holder = Some(*index);
                    if !has_it {
                        wanted.dns_label = Some(label.to_owned()).filter(|label| !label.is_empty());
                    }
                    if label.is_empty() {
                        holder = None;
                    }
                    if may_tag {
                        wanted.tags.set_list(key, holder.map(|_| service.key.as_str()));
                    }
                }
            }
        }
    }
}

fn asked_label(service: &Service) -> Option<&str> {
    match &service.intent()?.exposure {
        Exposure::Public(options) => options.dns_label.as_deref(),
        Exposure::Internal { .. } => None,
    }
}

impl Wanted {
    pub fn applied_to(&self, document: &Document, observed: Option<&PublicIp>) -> Document {
        document.edited(|body| {
            body["tags"] = json!(self.tags);
            let spec = &mut body["properties"];
            if observed.and_then(|ip| ip.dns_label.as_ref()) != self.dns_label.as_ref() {
                let mut settings =
                    spec.get("dnsSettings").filter(|it| it.is_object()).cloned().unwrap_or_else(|| json!({}));
                set_field(&mut settings, "fqdn", None);
                settings["domainNameLabel"] = json!(self.dns_label);
                set_field(spec, "dnsSettings", self.dns_label.is_some().then_some(settings));
            }
            if observed.map_or(&[][..], |ip| &ip.ip_tags) != self.ip_tags {
                let ip_tags = self.ip_tags.iter().map(|(kind, tag)| json!({"ipTagType": kind, "tag": tag}));
                set_field(spec, "ipTags", Some(ip_tags.collect()));
            }
        })
    }
}
