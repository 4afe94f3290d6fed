//! Which public IP serves a Service: the one it names, the one it has, the one it had before a restore, or a new one.

use super::case::{Case, Halt, Site};
use super::provenance;
use super::survey::Survey;
use crate::intent::{Intent, PublicOptions};
use crate::model::resource::PublicIp;
use crate::model::{Family, Kind, Problem, ResourceGroup, ResourceId, Role, tag};

pub fn resolve<'a>(
    survey: &Survey<'a>,
    case: &mut Case<'a>,
    intent: &Intent,
    options: &PublicOptions,
    family: Family,
) -> Result<Site<'a>, Halt> {
    let (service, group) = (case.service, survey.public_ip_group(case.service));
    let prefix = options.prefixes.get(&family);
    let ip = if let Some(name) = service.selection.public_ip_names.get(&family) {
        survey
            .require(&group.resource(Kind::PublicIp, name))?
            .ok_or_else(|| missing(&format!("named {name:?}"), &group))?
    } else if let Some(address) = service.selection.addresses.get(&family).filter(|_| prefix.is_none()) {
        let found = survey.public_ip_by_address.get(address).copied();
        let is_in_reach =
            |ip: &&PublicIp| ip.meta.id.is_in(&group) || survey.frontend_by_public_ip.contains_key(&ip.meta.id);
        match found.filter(is_in_reach) {
            Some(ip) => ip,
            None => {
                survey.require_list(&group.collection(Kind::PublicIp))?;
                return Err(missing(&format!("with the address {address}"), &group));
            }
        }
    } else if let Some(ip) = earlier(survey, case, &group, prefix, family)? {
        ip
    } else {
        match generated(survey, case, &group, prefix, intent, family)? {
            (_, Some(ip)) => ip,
            (id, None) => {
                provenance::check_new_address(survey, case, family)?;
                return Ok(Site::Public { id, ip: None });
            }
        }
    };
    survey.azure.known::<PublicIp>(&ip.meta.id);
    vet(survey, ip, family)?;
    Ok(Site::Public { id: ip.meta.id.clone(), ip: Some(ip) })
}

fn missing(which: &str, group: &ResourceGroup) -> Halt {
    Halt::refused(format!(
        "resource group {} has no public IP {which}. Create it, correct the Service, or name its group with the \
         annotation azure-load-balancer-resource-group",
        group.name()
    ))
}

fn vet<'a>(survey: &Survey<'a>, ip: &'a PublicIp, family: Family) -> Result<(), Halt> {
    let label = || ip.meta.id.label();
    if ip.basic {
        Err(Halt::refused(format!("{} has the retired Basic SKU. Upgrade it to Standard", label())))
    } else if ip.family != family {
        Err(Halt::refused(format!("{} is {}, but is to serve {family}. Name one of that family", label(), ip.family)))
    } else if let Some(user) = survey.foreign_user(ip) {
        Err(provenance::elsewhere(survey, &label(), &user.root()))
    } else {
        Ok(())
    }
}

/// The public IP that was made for this Service, or for an earlier one of its name.
fn earlier<'a>(
    survey: &Survey<'a>,
    case: &mut Case<'a>,
    group: &ResourceGroup,
    prefix: Option<&ResourceId>,
    family: Family,
) -> Result<Option<&'a PublicIp>, Halt> {
    let service = case.service;
    let fits = |ip: &&PublicIp| ip.family == family && ip.prefix.as_ref() == prefix && is_owed(survey, case, ip);
    let held = case.holdings.iter().filter(|holding| holding.firm).filter_map(|holding| holding.public_ip);
    let published = case.own_published().filter_map(|address| survey.public_ip_by_address.get(&address).copied());
    let mut own: Vec<&PublicIp> = published.chain(held).chain(case.public_ips.iter().copied()).filter(fits).collect();
    let is_group_confirmed = *group == survey.settings.balancer_group && !case.holdings.is_empty();
    if let Some(ip) = own.iter().find(|ip| case.publishes(ip.address) && !ip.meta.id.is_in(group))
        && service.selection.public_ip_group.is_none()
        && !is_group_confirmed
    {
        return Err(Halt::refused(format!(
            "its {} is in resource group {}, but the cloud config's resourceGroup is {}. Correct the config; or, to \
             give the address up, name the new group with the annotation azure-load-balancer-resource-group",
            ip.meta.id.label(),
            ip.meta.id.group().name(),
            group.name()
        )));
    }
    own.retain(|ip| ip.meta.id.is_in(group));
    let mut tagged: Vec<&PublicIp> = survey.public_ips_listing(service).iter().copied().filter(fits).collect();
    tagged.retain(|ip| ip.meta.id.is_in(group));
    tagged.sort_by_key(|ip| !survey.frontend_by_public_ip.contains_key(&ip.meta.id));
    if own.is_empty() {
        survey.require_list(&group.collection(Kind::PublicIp))?;
        survey.unread_orphan.clone().map_or(Ok(()), Err)?;
        // A list may omit it, and reading it brings it among those that are tagged.
        let mut retained = survey.retained_for(service).filter(|id| id.kind() == Kind::PublicIp && id.is_in(group));
        retained.try_for_each(|id| survey.require::<PublicIp>(id).map(drop))?;
        let strangers = tagged.iter().map(|ip| provenance::is_another_clusters(survey, ip));
        let mut is_stranger = strangers.collect::<Result<Vec<bool>, Halt>>()?.into_iter();
        tagged.retain(|_| is_stranger.next() == Some(false));
    } else {
        tagged.retain(|ip| survey.foreign_user(ip).is_none());
    }
    let chosen = own.first().or(tagged.first()).copied();
    if let Some(chosen) = chosen.filter(|ip| survey.creator(ip).is_none())
        && let Some(other) = tagged.iter().find(|ip| ip.meta.id != chosen.meta.id)
    {
        let message = format!(
            "both {} and {} are tagged for this Service. It uses the first, and neither is deleted. Choose one with \
             the annotation azure-pip-name, and delete the other",
            chosen.meta.id.label(),
            other.meta.id.label()
        );
        case.warnings.push(Problem::new("AmbiguousAddress", message));
    }
    Ok(chosen)
}

/// Whether a Service has a right to a public IP without naming it.
fn is_owed(survey: &Survey, case: &Case, ip: &PublicIp) -> bool {
    let (service, tags) = (case.service, &ip.meta.tags);
    if let Some(creator) = survey.creator(ip) {
        return creator.base == service.base;
    }
    let is_generated = survey.owner.public_ip_stem(ip.meta.id.name()).is_some();
    // Those further down the service tag only shared it.
    let is_tagged = survey.owner.services_in(tags).next() == Some(service.key.as_str())
        || tags.list(tag::RETAINED_FOR).any(|key| key == service.key.as_str());
    is_generated && case.publishes(ip.address) || is_tagged && survey.owns(ip)
}

/// A Service owns what it is owed, unless it would have to choose between two.
pub fn role<'a>(survey: &Survey<'a>, case: &Case<'a>, ip: &PublicIp) -> Role {
    let is_own = is_owed(survey, case, ip) && (survey.creator(ip).is_some() || !survey.is_pinned_to(case.service, ip));
    if is_own && !is_contested(survey, case, ip) { Role::Owner } else { Role::Sharer }
}

/// Whether another public IP is owed to the Service as much as this adopted one, so that neither may be deleted.
pub fn is_contested<'a>(survey: &Survey<'a>, case: &Case<'a>, ip: &PublicIp) -> bool {
    let is_adopted = |ip: &PublicIp| {
        survey.creator(ip).is_none() && !survey.is_pinned_to(case.service, ip) && is_owed(survey, case, ip)
    };
    let is_rival = |other: &&PublicIp| {
        other.meta.id != ip.meta.id
            && other.meta.id.group() == ip.meta.id.group()
            && other.family == ip.family
            && survey.foreign_user(other).is_none()
    };
    let is_chosen = case.record.role(&ip.meta.id) == Some(Role::Owner) || ip.released_by() == Some(case.service.base);
    !is_chosen
        && is_adopted(ip)
        && survey.public_ips_listing(case.service).iter().copied().filter(is_rival).any(is_adopted)
}

/// The name for a new public IP, and the public IP itself if a lagging list hid it.
fn generated<'a>(
    survey: &Survey<'a>,
    case: &Case,
    group: &ResourceGroup,
    prefix: Option<&ResourceId>,
    intent: &Intent,
    family: Family,
) -> Result<(ResourceId, Option<&'a PublicIp>), Halt> {
    let base = case.service.base;
    let usual = survey.owner.public_ip(base, prefix.map(ResourceId::name), intent.is_second(family));
    // A Service that began with the other family has given the plain name away.
    for name in [usual.clone(), format!("{usual}-{family}")] {
        let id = group.resource(Kind::PublicIp, &name);
        if survey.azure.cannot_exist(&id, base) {
            return Ok((id, None));
        }
        let ip = survey.require::<PublicIp>(&id)?;
        if ip.is_none_or(|ip| ip.family == family) {
            return Ok((id, ip));
        }
    }
    Err(Halt::refused(format!("public IP {usual} exists and is not {family}. Name another with azure-pip-name")))
}
