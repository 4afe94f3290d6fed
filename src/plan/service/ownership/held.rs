//! What each Service holds: what its record lists, and what its UID, its status and its annotations lead to.

use std::net::IpAddr;

use super::ours::{Found, is_ours};
use super::{format_1, owed, settings_check};
use crate::intent::{Goal, Recorded, Service};
use crate::model::resource::{LoadBalancer, PrivateLinkService, PublicIp};
use crate::model::{Base, Kind, Record, ResourceId, Role};
use crate::plan::service::case::{Case, CaseId, Course, HeldFrontend, Site, Target, Why, each};
use crate::plan::service::survey::{Obstacle, Place, Survey};

/// A case for each Service that is azlb's, and for each stand-in. All are kept, until `decide` knows better.
pub fn find<'a>(survey: &Survey<'a>) -> Vec<Case<'a>> {
    let ours = survey.cluster.services.values().filter(|service| service.goal != Goal::Foreign);
    let gone = survey.cluster.leftovers.iter().filter(|it| !survey.live.contains_key(&it.base));
    let services: Vec<&Service> = ours.chain(gone).collect();
    let case = |(id, &service): (CaseId, &&'a Service)| {
        let (frontends, public_ips, record, wanted) = Default::default();
        let mut case =
            Case { id, service, frontends, public_ips, record, wanted, course: Course::Keep(Why::Unrecorded) };
        let why = match (fill(survey, &mut case), &service.goal) {
            _ if service.paused => Why::Paused,
            (Err(obstacle), _) => Why::Obstacle(obstacle),
            (Ok(()), Goal::Invalid(_)) => Why::Invalid,
            (Ok(()), _) => Why::Unrecorded,
        };
        Case { course: Course::Keep(why), ..case }
    };
    each(&services).map(case).collect()
}

/// A Service without a record gets its first from here, whether upstream, format 1 or a restore has left it so.
fn fill<'a>(survey: &Survey<'a>, case: &mut Case<'a>) -> Result<(), Obstacle> {
    let (service, base) = (case.service, case.service.base);
    let mut outcome = Ok(());
    match &service.record {
        Recorded::Present(record) => case.record.clone_from(record),
        Recorded::Absent => {}
        Recorded::Unreadable(problem) => outcome = Err(Obstacle::Refused(problem.clone())),
    }
    for id in survey.balancers.iter().flat_map(|balancer| format_1::leaving(survey, balancer, base)) {
        case.record.add(id, Role::Sharer);
    }
    // What it retained or had to leave behind when it was last released is its own again.
    if let Some(memory) = survey.cluster.memory.as_ref().map(|memory| &memory.services) {
        let (leftover, retainer) = (memory.leftovers.get(&base), memory.retainers.get(&service.key));
        leftover.iter().flat_map(|it| &it.held.held).for_each(|(id, role)| case.record.add(id.clone(), *role));
        let retained = retainer.filter(|it| it.base == base).into_iter().flat_map(|it| &it.ids);
        // Removing the record has to free a Service of what azlb may not read.
        retained.filter(|id| !survey.azure.may_not_read(id)).for_each(|id| case.record.add(id.clone(), Role::Sharer));
    }
    // Its frontend may have a link under another name than it would choose.
    let is_unread =
        |id: &ResourceId| survey.azure.known::<PrivateLinkService>(id).is_unknown() && survey.azure.is_awaited(id);
    if case.record.of_kind(Kind::PrivateLink).any(is_unread) {
        outcome = outcome.and(Err(Obstacle::Unknown(None)));
    }
    for (place, firm) in places(survey, case) {
        if case.frontends.iter().all(|held| held.place != place) {
            let public_ip = place.frontend.public_ip.as_ref().and_then(|id| {
                let ip = survey.azure.known::<PublicIp>(id).present();
                if ip.is_none() {
                    outcome = Err(Obstacle::unread(survey.azure, id));
                }
                ip
            });
            let address = public_ip.map_or(place.frontend.private_address, |ip| ip.address);
            let family = public_ip.map_or(place.frontend.private_family, |ip| ip.family);
            case.frontends.push(HeldFrontend { place, public_ip, address, family, firm });
        }
    }

    let mut ips: Vec<&PublicIp> = survey.public_ips_of(base).to_vec();
    for id in case.record.of_kind(Kind::PublicIp).filter(|id| !survey.azure.cannot_exist(id, base)) {
        match survey.require::<PublicIp>(id) {
            Ok(ip) => ips.extend(ip),
            // It stays in the record, and holds up only the finalizer.
            Err(_) if survey.azure.may_not_read(id) => {}
            Err(obstacle) => outcome = outcome.and(Err(obstacle)),
        }
    }
    ips.extend(case.frontends.iter().filter(|held| held.firm).filter_map(|held| held.public_ip));
    // Whoever names an address when its maker goes inherits it, and has to release it in the end.
    ips.extend(
        survey.pinned_public_ips(service).filter(|ip| lists(survey, ip, service) || is_bequeathed(survey, case, ip)),
    );
    ips.sort_by_key(|ip| &ip.meta.id);
    ips.dedup_by_key(|ip| &ip.meta.id);
    for ip in &ips {
        if case.record.role(&ip.meta.id) != Some(Role::Owner) {
            let role = owed::role(survey, case, ip);
            case.record.add(ip.meta.id.clone(), role);
        }
    }
    case.public_ips = ips;
    for held in case.frontends.iter().filter(|held| held.firm) {
        case.record.add(survey.frontend_id(held.place), role_on(survey, case, &held.place.frontend.name));
    }
    outcome
}

/// Whether a public IP's maker is going, gone or done with it, and leaves it to this Service.
pub fn is_bequeathed(survey: &Survey, case: &Case, ip: &PublicIp) -> bool {
    match survey.creator(ip) {
        Some(maker) if maker.base == case.service.base => false,
        Some(maker) if maker.goal == Goal::Release => true,
        Some(_) => is_ours(survey, Found::PublicIp(ip)) && !survey.frontend_by_public_ip.contains_key(&ip.meta.id),
        None => lists(survey, ip, case.service),
    }
}

fn lists(survey: &Survey, ip: &PublicIp, service: &Service) -> bool {
    survey.public_ips_listing(service).iter().any(|it| it.meta.id == ip.meta.id)
}

/// Its frontends, and whether it has used each rather than only naming its address.
fn places<'a>(survey: &Survey<'a>, case: &Case<'a>) -> Vec<(Place<'a>, bool)> {
    let service = case.service;
    let mut used: Vec<Place> = Vec::new();
    for (index, balancer) in survey.each_balancer() {
        let by_rules = balancer.rules_of(service.base).iter().filter_map(|rule| balancer.frontend(&rule.frontend));
        let frontends = by_rules.chain(balancer.frontends_of(service.base).iter().copied());
        used.extend(frontends.map(|frontend| Place { balancer: index, frontend }));
    }
    let at = |address: &IpAddr| survey.frontend_by_address.get(address).copied();
    used.extend(case.record.frontends().filter_map(|id| survey.place_of(id)));
    used.extend(case.own_published().filter_map(|address| at(&address)));
    let named = survey.named_public_ips(service).filter_map(|id| survey.frontend_by_public_ip.get(&id).copied());
    let named = service.selection.addresses.values().filter_map(at).chain(named);
    used.into_iter().map(|place| (place, true)).chain(named.map(|place| (place, false))).collect()
}

fn role_on(survey: &Survey, case: &Case, name: &str) -> Role {
    let maker = Base::leading(name);
    let is_adopted =
        maker.is_some_and(|it| !survey.live.contains_key(&it)) && case.service.selection.addresses.is_empty();
    if maker == Some(case.service.base) || is_adopted { Role::Owner } else { Role::Sharer }
}

/// What a Service is about to make or use. All of it has to be in its stored record first.
pub fn wanted<'a>(survey: &Survey<'a>, case: &Case<'a>, target: &Target<'a>) -> Record {
    let (balancer, mut record) = (&survey.balancers[target.balancer], Record::default());
    for front in &target.fronts {
        record.add(balancer.frontend_id(&front.name), role_on(survey, case, &front.name));
        // Holding an earlier Service's frontend on another load balancer is what has it removed there.
        if let Some(place) = front
            .place
            .filter(|it| it.balancer != target.balancer && case.frontends.iter().all(|held| held.place != *it))
        {
            record.add(survey.frontend_id(place), Role::Owner);
        }
        if let Site::Public { id, ip } = &front.site {
            let known = case.record.role(id).filter(|role| *role == Role::Owner);
            let role = known.or(ip.map(|ip| owed::role(survey, case, ip))).unwrap_or(Role::Owner);
            record.add(id.clone(), role);
        }
        if !survey.is_cluster_pool(&front.pool) {
            record.add(balancer.pool_id(&front.pool), Role::Owner);
        }
    }
    record.additional.extend(case.service.selection.additional.iter().filter(|_| target.intent.access.is_some()));
    if let Some(id) = target.link(survey, case.service) {
        record.add(id, Role::Owner);
    }
    record
}

/// Whether the stored record still leads to all that a Service has, once its rules and tags no longer do.
pub fn is_recorded(survey: &Survey, case: &Case, wanted: &Record) -> bool {
    let Recorded::Present(stored) = &case.service.record else { return case.record.is_empty() && wanted.is_empty() };
    let has_rules = |held: &&HeldFrontend| {
        let rules = survey.balancers[held.place.balancer].rules_of(case.service.base);
        rules.iter().any(|rule| rule.frontend == held.place.frontend.key)
    };
    case.frontends.iter().filter(has_rules).all(|held| {
        stored.has(&survey.frontend_id(held.place)) && held.public_ip.is_none_or(|ip| stored.has(&ip.meta.id))
    }) && wanted.ids().all(|id| stored.has(id))
        && wanted.additional.is_subset(&stored.additional)
}

/// Looks at what the record lists on load balancers that the settings do not name. Returns the entries that are gone.
pub fn check_elsewhere(survey: &Survey, case: &Case) -> Result<Vec<ResourceId>, Obstacle> {
    let base = Some(case.service.base);
    let parts = case.record.frontends().chain(case.record.of_kind(Kind::Pool));
    let check = |id: &ResourceId| {
        let balancer = survey.require::<LoadBalancer>(&id.root())?;
        let is_there = balancer.is_some_and(|it| {
            it.rules.iter().any(|rule| rule.base == base) || it.frontends.iter().any(|it| it.base == base)
        });
        if is_there { Err(settings_check::elsewhere(survey, "its frontend", &id.root())) } else { Ok(id.clone()) }
    };
    parts.filter(|id| survey.balancer_of(id).is_none()).map(check).collect()
}
