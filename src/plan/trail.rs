//! What a Service notes on a load balancer, so that a successor finds what it has yet to remove.
//!
//! An entry is the key of a frontend under another Service's name, or `group/name` of a public IP. Once detached, an IP
//! under another name or in another group shows only in a list, which may lag or never be read.

use super::survey::{Balancer, Survey};
use crate::intent::Service;
use crate::model::resource::PublicIp;
use crate::model::{Base, Kind, ResourceId, Tags, tag};

pub fn key(base: Base) -> String {
    format!("{}{base}", tag::LEAVING)
}

/// Leaves room for the load balancer's other tags.
pub fn has_room(tags: &Tags) -> bool {
    tags.iter().count() < Tags::MOST - 3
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
        // Anybody may have edited the tag, and parsing checks that it can go into a URL.
        let unchecked = survey.settings.public_ip_group.sibling(group).resource(Kind::PublicIp, name);
        unchecked.as_str().parse().ok().filter(|id: &ResourceId| id.kind() == Kind::PublicIp)
    })
}
