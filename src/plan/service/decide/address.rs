//! Which public IP serves a Service: the one it names, the one it has, the one it had before a restore, or a new one.

use crate::intent::{Intent, PublicOptions};
use crate::model::resource::PublicIp;
use crate::model::{Family, Kind, Problem, ResourceGroup, ResourceId};
use crate::plan::service::case::{Case, CaseState, Site};
use crate::plan::service::ownership::{owed, settings_check};
use crate::plan::service::survey::{Obstacle, Survey};

pub fn resolve<'a>(
    survey: &Survey<'a>,
    case: &Case<'a>,
    intent: &Intent,
    options: &PublicOptions,
    family: Family,
    state: &mut CaseState,
) -> Result<Site<'a>, Obstacle> {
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
    } else if let Some(ip) = earlier(survey, case, &group, prefix, family, state)? {
        ip
    } else {
        match generated(survey, case, &group, prefix, intent, family)? {
            (_, Some(ip)) => ip,
            (id, None) => {
                settings_check::check_new_address(survey, case, family, state)?;
                return Ok(Site::Public { id, ip: None });
            }
        }
    };
    survey.azure.known::<PublicIp>(&ip.meta.id);
    vet(survey, ip, family)?;
    // Nothing may name an address that is on its way out. A new one takes its place.
    Ok(Site::Public { id: ip.meta.id.clone(), ip: Some(ip).filter(|ip| !survey.azure.may_be_going(&ip.meta)) })
}

fn missing(which: &str, group: &ResourceGroup) -> Obstacle {
    Obstacle::refused(format!(
        "resource group {} has no public IP {which}. Create it, correct the Service, or name its group with the \
         annotation azure-load-balancer-resource-group",
        group.name()
    ))
}

fn vet<'a>(survey: &Survey<'a>, ip: &'a PublicIp, family: Family) -> Result<(), Obstacle> {
    let label = || ip.meta.id.label();
    if ip.basic {
        Err(Obstacle::refused(format!("{} has the retired Basic SKU. Upgrade it to Standard", label())))
    } else if ip.family != family {
        Err(Obstacle::refused(format!(
            "{} is {}, but is to serve {family}. Name one of that family",
            label(),
            ip.family
        )))
    } else if let Some(user) = survey.foreign_user(ip) {
        Err(settings_check::elsewhere(survey, &label(), &user.root()))
    } else {
        Ok(())
    }
}

/// The public IP that was made for this Service, or for an earlier one of its name.
fn earlier<'a>(
    survey: &Survey<'a>,
    case: &Case<'a>,
    group: &ResourceGroup,
    prefix: Option<&ResourceId>,
    family: Family,
    state: &mut CaseState,
) -> Result<Option<&'a PublicIp>, Obstacle> {
    let service = case.service;
    let fits = |ip: &&PublicIp| ip.family == family && ip.prefix.as_ref() == prefix && owed::is_owed(survey, case, ip);
    let held = case.frontends.iter().filter(|held| held.firm).filter_map(|held| held.public_ip);
    let published = case.own_published().filter_map(|address| survey.public_ip_by_address.get(&address).copied());
    let mut own: Vec<&PublicIp> = published.chain(held).chain(case.public_ips.iter().copied()).filter(fits).collect();
    let is_group_confirmed = *group == survey.settings.balancer_group && !case.frontends.is_empty();
    if let Some(ip) = own.iter().find(|ip| case.publishes(ip.address) && !ip.meta.id.is_in(group))
        && service.selection.public_ip_group.is_none()
        && !is_group_confirmed
    {
        return Err(Obstacle::refused(format!(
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
    let was_last_used = |id: &ResourceId| survey.retained_for(service).any(|it| it == id);
    tagged.sort_by_key(|ip| (!survey.frontend_by_public_ip.contains_key(&ip.meta.id), !was_last_used(&ip.meta.id)));
    if own.is_empty() {
        survey.require_list(&group.collection(Kind::PublicIp))?;
        survey.unread_orphan.clone().map_or(Ok(()), Err)?;
        // A list may omit these, and reading them brings them among those that are tagged.
        let former = survey
            .balancers
            .iter()
            .flat_map(|it| survey.earlier_bases(it.number, service).iter().flat_map(|base| it.frontends_of(*base)));
        let remembered = survey.retained_for(service).chain(former.filter_map(|frontend| frontend.public_ip.as_ref()));
        for id in remembered.filter(|id| id.kind() == Kind::PublicIp && id.is_in(group)) {
            survey.require::<PublicIp>(id)?;
        }
        let strangers = tagged.iter().map(|ip| settings_check::is_another_clusters(survey, ip));
        let mut is_stranger = strangers.collect::<Result<Vec<bool>, Obstacle>>()?.into_iter();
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
        state.warnings.push(Problem::new("AmbiguousAddress", message));
    }
    Ok(chosen)
}

/// The name for a new public IP, and the public IP itself if a lagging list hid it.
fn generated<'a>(
    survey: &Survey<'a>,
    case: &Case,
    group: &ResourceGroup,
    prefix: Option<&ResourceId>,
    intent: &Intent,
    family: Family,
) -> Result<(ResourceId, Option<&'a PublicIp>), Obstacle> {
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
    Err(Obstacle::refused(format!("public IP {usual} exists and is not {family}. Name another with azure-pip-name")))
}
