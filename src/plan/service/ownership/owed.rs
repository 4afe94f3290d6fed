//! Which Service has a right to a public IP of azlb's.

use super::ours::{Found, is_ours};
use crate::model::resource::PublicIp;
use crate::model::{Role, tag};
use crate::plan::service::case::Case;
use crate::plan::service::survey::Survey;

/// Whether a Service has a right to a public IP without naming it.
pub fn is_owed(survey: &Survey, case: &Case, ip: &PublicIp) -> bool {
    let (service, tags) = (case.service, &ip.meta.tags);
    let stored = service.record.present().and_then(|record| record.role(&ip.meta.id));
    if let Some(creator) = survey.creator(ip) {
        // It may have been adopted while its maker was no LoadBalancer.
        return creator.base == service.base || stored > Some(Role::Sharer);
    }
    let is_generated = survey.owner.public_ip_stem(ip.meta.id.name()).is_some();
    // Those further down the service tag only shared it.
    let first = survey.owner.services_in(tags).next();
    let other = first.and_then(|key| survey.service_named(key)).filter(|first| first.key != service.key);
    let is_retained_for = |name: &str| tags.list(tag::RETAINED_FOR).any(|key| key == name);
    let is_first = first == Some(service.key.as_str());
    let only_shares =
        stored == Some(Role::Sharer) && !is_first && (other.is_some() || first.is_some_and(is_retained_for));
    // A sharer's `Retain` takes nothing from a Service that still has it as its own.
    let is_retained = is_retained_for(service.key.as_str()) && other.is_none_or(|it| survey.is_pinned_to(it, ip));
    !only_shares
        && (is_generated && case.publishes(ip.address)
            || (is_first || is_retained) && is_ours(survey, Found::PublicIp(ip)))
}

/// A Service owns what it is owed, unless it would have to choose between two.
pub fn role<'a>(survey: &Survey<'a>, case: &Case<'a>, ip: &PublicIp) -> Role {
    let is_own = is_owed(survey, case, ip) && (survey.creator(ip).is_some() || !survey.is_pinned_to(case.service, ip));
    match is_own {
        true if is_contested(survey, case, ip) => Role::Heir,
        true => Role::Owner,
        false => Role::Sharer,
    }
}

/// Whether another public IP is owed to the Service as much as this adopted one, so that neither may be deleted.
pub fn is_contested<'a>(survey: &Survey<'a>, case: &Case<'a>, ip: &PublicIp) -> bool {
    let is_adopted = |ip: &PublicIp| {
        survey.creator(ip).is_none() && !survey.is_pinned_to(case.service, ip) && is_owed(survey, case, ip)
    };
    let is_rival =
        |other: &PublicIp| other.meta.id != ip.meta.id && are_alike(other, ip) && survey.foreign_user(other).is_none();
    // What it has named is no guess either.
    let is_chosen = matches!(case.record.role(&ip.meta.id), Some(Role::Owner | Role::Sharer))
        || ip.released_by() == Some(case.service.base);
    // Until its group is listed, the rival that an earlier plan saw may be there still.
    let is_unsure =
        || case.record.role(&ip.meta.id) == Some(Role::Heir) && survey.azure.listed(&ip.meta.id.collection()).is_err();
    let mut others = survey.public_ips_listing(case.service).iter().copied();
    !is_chosen && is_adopted(ip) && (others.any(|other| is_rival(other) && is_adopted(other)) || is_unsure())
}

/// Whether a Service that could use one could use the other.
pub fn are_alike(one: &PublicIp, other: &PublicIp) -> bool {
    (one.family, &one.prefix) == (other.family, &other.prefix) && one.meta.id.group() == other.meta.id.group()
}
