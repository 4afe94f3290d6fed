//! Objections to letting a Service's finalizer go.

use super::address;
use super::content::{Outcome, require};
use super::facts::Facts;
use crate::intent::{Goal, Service};
use crate::model::resource::{LoadBalancer, PublicIp};
use crate::model::{Base, ResourceId, tag};

pub fn check(facts: &Facts, service: &Service) -> Outcome {
    require(service.goal == Goal::Release && !service.paused, || "abandon a Service that is not going".to_owned())?;
    if let Some(route) = facts.routes_of(service.base).first() {
        return Err(format!("leave the rule {} behind", route.rule.name));
    }
    if service.retain {
        return Ok(());
    }
    if let Some(id) = Facts::recorded(service).find(|id| is_idle_frontend(facts, service, id)) {
        return Err(format!("leave the frontend {} behind", id.name()));
    }
    let ips = facts.public_ips_only_for(service);
    let is_held = |ip: &PublicIp| {
        // Of two that a restored Service could have had, neither is deleted.
        let is_only = ips.iter().filter(|it| it.family == ip.family).count() == 1;
        Base::within(ip.meta.id.name()) == Some(service.base)
            || is_only && Facts::recorded(service).any(|id| *id == ip.meta.id)
    };
    let leaked = ips.iter().find(|ip| is_held(ip) && is_idle_address(facts, service, ip));
    leaked.map_or(Ok(()), |ip| Err(format!("leave {} behind", ip.meta.id.label())))
}

/// Azure keeps a load balancer's last frontend, and one that is about to be the last may be left to the memory.
fn is_idle_frontend(facts: &Facts, service: &Service, id: &ResourceId) -> bool {
    let balancer = facts.seen::<LoadBalancer>(&id.root()).filter(|it| it.frontends.len() > 1);
    let Some(frontend) = balancer.and(facts.idle_frontend(id)) else { return false };
    let is_it = |other: &Service| other.base == service.base;
    let leftovers = facts.cluster.memory.as_ref().map(|memory| &memory.services.leftovers);
    frontend.base.is_some()
        && leftovers.is_some_and(|all| all.get(&service.base).is_none_or(|leftover| !leftover.held.has(id)))
        && facts.service(frontend.base).is_none_or(is_it)
        && facts.recorders(id).iter().all(|other| is_it(other))
        && facts.selectors(facts.address_of(frontend), frontend.public_ip.as_ref()).all(is_it)
        && facts.retainers(id).is_empty()
}

fn is_idle_address(facts: &Facts, service: &Service, ip: &PublicIp) -> bool {
    let id = &ip.meta.id;
    let mut others = facts.selectors(ip.address, Some(id)).chain(facts.recorders(id).iter().copied());
    address::is_ours(facts, ip)
        && ip.meta.tags.get(tag::RETAINED_FOR).is_none()
        && ip.attached_to.is_none()
        && facts.frontend_with(id).is_none()
        && others.all(|other| other.base == service.base)
}
