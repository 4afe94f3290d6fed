//! What a Service notes on a load balancer, so that a successor finds what it has yet to remove.
//!
//! An entry is the key of a frontend under another Service's name, or `group/name` of a public IP. Once detached, an IP
//! under another name or in another group shows only in a list, which may lag or never be read.

use super::survey::{Balancer, Survey};
use crate::config::names;
use crate::intent::Service;
use crate::model::resource::PublicIp;
use crate::model::{Base, Kind, ResourceId, tag};

pub fn key(base: Base) -> String {
    format!("{}{base}", tag::LEAVING)
}

pub fn names_public_ip(entry: &str) -> bool {
    entry.contains('/')
}

/// `None` for a public IP that the Service's release reads by name in any case.
pub fn entry_for(survey: &Survey, service: &Service, ip: &PublicIp) -> Option<String> {
    let id = &ip.meta.id;
    let is_usual = survey.usual_public_ips(service).contains(id);
    (!is_usual).then(|| format!("{}/{}", id.group().name(), id.name()).to_lowercase())
}

pub fn public_ips(survey: &Survey, balancer: &Balancer, base: Base) -> impl Iterator<Item = ResourceId> {
    balancer.note_of(base).iter().filter_map(|entry| {
        let (group, name) = entry.split_once('/')?;
        // Anybody may have edited the tag.
        let (group, name) = (names::resource_group(group).ok()?, names::resource_name(name).ok()?);
        Some(survey.settings.public_ip_group.sibling(group).resource(Kind::PublicIp, name))
    })
}

/// Whether a note is a vanished Service's, and all that it names is gone.
pub fn is_spent(survey: &Survey, balancer: &Balancer, base: Base) -> bool {
    !survey.live.contains_key(&base)
        && balancer.note_of(base).iter().all(|entry| balancer.frontend(entry).is_none())
        && public_ips(survey, balancer, base).all(|id| matches!(survey.require::<PublicIp>(&id), Ok(None)))
}
