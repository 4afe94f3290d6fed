//! The two tags in which format 1 noted what a Service had yet to remove. They are read into its record, and never set.

use crate::config::names;
use crate::model::resource::PublicIp;
use crate::model::{Base, Kind, ResourceId, Tags, tag};
use crate::plan::service::survey::{Balancer, Survey};

/// An entry is the name of a frontend, or `group/name` of a public IP.
pub fn leaving(survey: &Survey, balancer: &Balancer, base: Base) -> impl Iterator<Item = ResourceId> {
    balancer.leaving(base).iter().filter_map(|entry| {
        let Some((group, name)) = entry.split_once('/') else {
            return balancer.frontend(entry).map(|frontend| balancer.frontend_id(&frontend.name));
        };
        // Anybody may have edited the tag.
        let (group, name) = (names::resource_group(group).ok()?, names::resource_name(name).ok()?);
        Some(survey.settings.public_ip_group.sibling(group).resource(Kind::PublicIp, name))
    })
}

/// Takes off a load balancer's tags what a record has taken over, or what leads nowhere any more.
pub fn drop_leaving(survey: &Survey, balancer: &Balancer, tags: &mut Tags) {
    let is_spent = |base: &Base| match survey.live.get(base) {
        Some(service) => service.record.present().is_some(),
        None => leaving(survey, balancer, *base)
            .all(|id| id.kind() != Kind::PublicIp || matches!(survey.require::<PublicIp>(&id), Ok(None))),
    };
    balancer.leavers().into_iter().filter(is_spent).for_each(|base| tags.remove(&format!("{}{base}", tag::LEAVING)));
}

/// The same for a public IP.
pub fn drop_released_by(survey: &Survey, ip: &PublicIp, tags: &mut Tags) {
    let releaser = ip.released_by().and_then(|base| survey.live.get(&base));
    if releaser.is_none_or(|service| service.record.present().is_some()) {
        tags.remove(tag::RELEASED_BY);
    }
}
