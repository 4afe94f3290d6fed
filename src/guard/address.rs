//! Objections to writes of public IPs, private link services and their subnets.

use super::content::{Outcome, after, check_rest, check_tags, require};
use super::facts::Facts;
use crate::intent::Goal;
use crate::model::resource::{LoadBalancer, PrivateLinkService, PublicIp, Subnet};
use crate::model::{Base, Document, ResourceId, tag};

/// `body` is `None` for a deletion.
pub fn check_public_ip(facts: &Facts, ip: &PublicIp, body: Option<&Document>) -> Outcome {
    let Some((body, new)) = body.zip(after(&ip.meta.id, body)?) else { return check_deletion(facts, ip) };
    check_rest(&ip.raw, body, &["dnsSettings", "ipTags"])?;
    check_tags(facts.settings, &ip.meta.tags, &new.meta().tags)
}

/// Whether its name and tags show that this cluster made it, and nobody has taken it over by hand.
pub fn is_ours(facts: &Facts, ip: &PublicIp) -> bool {
    let (owner, name, tags) = (&facts.settings.owner, ip.meta.id.name(), &ip.meta.tags);
    let (is_listed, cluster) = (owner.services_in(tags).next().is_some(), owner.cluster_in(tags));
    let is_generated = owner.public_ip_stem(name).is_some() && (cluster.is_none() || owner.is_cluster_of(tags));
    (is_listed || cluster.is_none()) && (is_generated || facts.service(Base::within(name)).is_some())
}

fn check_deletion(facts: &Facts, ip: &PublicIp) -> Outcome {
    let id = &ip.meta.id;
    require(is_ours(facts, ip), || "release an address that is not azlb's".to_owned())?;
    require(facts.frontend_with(id).is_none(), || "release an address that a frontend has".to_owned())?;
    // A Service that goes has the last word on its own entry.
    let is_waived = |name: &str| facts.live(name).is_some_and(|it| it.goal == Goal::Release && !it.retain);
    let maker = facts.service(Base::within(id.name()));
    let is_listed = |name: &str| facts.settings.owner.services_in(&ip.meta.tags).any(|it| it == name);
    let is_retained = !ip.meta.tags.list(tag::RETAINED_FOR).all(is_waived)
        || maker.is_some_and(|it| it.retain && is_listed(it.key.as_str()));
    require(!is_retained || ip.address.is_none(), || "release a retained address".to_owned())?;
    let is_orphaned = Base::within(id.name()).is_some()
        && maker.is_none()
        && facts.recorders(id).is_empty()
        && facts.selectors(ip.address, Some(id)).next().is_none()
        && !facts.settings.owner.services_in(&ip.meta.tags).any(|name| facts.live(name).is_some())
        && !ip.meta.tags.list(tag::RETAINED_FOR).any(|name| facts.live(name).is_some())
        && ip.meta.tags.get(tag::RELEASED_BY).is_none()
        && !facts.is_being_left(id.name());
    require(!is_orphaned, || "release an orphaned address unasked".to_owned())?;
    let mut users = facts.selectors(ip.address, Some(id)).filter(|it| it.goal != Goal::Release || it.paused);
    let user = users.next().or(maker.filter(|it| it.paused && is_listed(it.key.as_str())));
    user.map_or(Ok(()), |service| Err(format!("release the address of {}", service.key)))
}

pub fn check_link(facts: &Facts, link: &PrivateLinkService, deletes: bool) -> Outcome {
    require(facts.settings.owner.is_cluster_of(&link.meta.tags), || "change somebody else's link".to_owned())?;
    let keeper = |id: &ResourceId| {
        let balancer = facts.seen::<LoadBalancer>(&id.root())?;
        let frontend = balancer.frontends.iter().find(|it| it.name.eq_ignore_ascii_case(id.name()))?;
        facts.publishers(facts.address_of(frontend)).iter().find(|service| facts.keeps(service, balancer, frontend))
    };
    let keeper = link.frontends.iter().filter(|_| deletes).find_map(keeper);
    keeper.map_or(Ok(()), |service| Err(format!("cut the private link of {}", service.key)))
}

pub fn check_subnet(subnet: &Subnet, body: &Document) -> Outcome {
    check_rest(&subnet.raw, body, &["privateLinkServiceNetworkPolicies"])
}
