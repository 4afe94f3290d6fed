//! The last look at each write. It reads the request itself, trusts none of the planner's reasoning, and refuses every
//! removal that no Service accounts for.

use std::net::IpAddr;

use hashbrown::HashSet;
use serde::Deserialize;

use super::case::{Case, Halt};
use super::public_ip;
use super::survey::{Balancer, Survey};
use super::write::{Action, Write};
use crate::config::PoolKind;
use crate::intent::{Goal, Service};
use crate::model::resource::{PrivateLinkService, PublicIp, SecurityGroup};
use crate::model::{Base, Document, Kind, Precondition, SHARED_PROBE};

/// Drops the writes that fail, and returns why.
pub fn screen(survey: &Survey, cases: &mut [Case], writes: &mut Vec<Write>) -> Vec<String> {
    let mut refusals = Vec::new();
    writes.retain(|write| {
        let Err(why) = check(survey, write) else { return true };
        let message = format!(
            "azlb's guard stopped a write to {} that would {why}. Please report this",
            write.attempt.id.label()
        );
        let causes = cases.iter_mut().filter(|case| write.attempt.causes.contains_key(&case.service.base));
        causes.for_each(|case| case.hold(Halt::refused(&message)));
        refusals.push(message);
        false
    });
    refusals
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub(super) fn check(survey: &Survey, write: &Write) -> Result<(), String> {
    let id = &write.attempt.id;
    let body = if let Action::Put(body) = &write.action { Some(body) } else { None };
    let paused = write.attempt.causes.keys().filter_map(|base| survey.live.get(base)).find(|service| service.paused);
    paused.map_or(Ok(()), |service| Err(format!("change the paused Service {}", service.key)))?;
    match (id.kind(), &write.action) {
        (Kind::PublicIp, Action::Delete) => check_release(survey, write),
        (Kind::LoadBalancer, Action::Put(_) | Action::Delete) => {
            let balancer =
                survey.balancers.iter().find(|balancer| balancer.id == *id).ok_or("change another load balancer")?;
            require(balancer.doc.is_none() == (write.precondition == Precondition::Absent), || {
                "overwrite it unseen".into()
            })?;
            check_balancer(survey, balancer, write, &Parts::of(body)?)
        }
        (Kind::Pool, Action::Put(_)) => {
            let is_emptied = Parts::of(body)?.addresses.is_empty() && survey.is_cluster_pool(id.name());
            require(!is_emptied || survey.settings.pool_kind == PoolKind::Nics, || "empty the cluster's pool".into())
        }
        (Kind::SecurityGroup, Action::Put(_)) => {
            let kept = names(&Parts::of(body)?.security_rules);
            let rules = survey.azure.known::<SecurityGroup>(id).present().into_iter().flat_map(|group| &group.rules);
            rules.filter(|rule| !kept.contains(&rule.key)).try_for_each(|rule| {
                let is_ours = survey.owner.may_edit_security_rule(&rule.name);
                require(is_ours, || format!("remove the foreign rule {}", rule.name))
            })
        }
        (Kind::PrivateLink | Kind::EndpointConnection, Action::Delete) => {
            let link = survey.azure.known::<PrivateLinkService>(&id.root()).present();
            require(link.is_some_and(|link| survey.owner.is_cluster_of(&link.meta.tags)), || {
                "delete somebody else's link".into()
            })
        }
        (_, Action::Delete) => Err("delete what azlb never creates".into()),
        (kind, _) => require(!kind.is_machine() || survey.owner.class().is_none(), || {
            "change a machine while serving a class".into()
        }),
    }
}

/// A Service that still shows this address, and has not asked for this write.
fn bystander<'a>(survey: &Survey<'a>, write: Option<&Write>, address: Option<IpAddr>) -> Option<&'a Service> {
    let is_cause = |service: &Service| write.is_some_and(|write| write.attempt.causes.contains_key(&service.base));
    survey.publishers(address).iter().copied().find(|it| (it.goal != Goal::Release || it.paused) && !is_cause(it))
}

fn check_release(survey: &Survey, write: &Write) -> Result<(), String> {
    let ip = survey.azure.known::<PublicIp>(&write.attempt.id).present().ok_or("delete it unseen")?;
    require(survey.owns(ip) && !write.attempt.causes.is_empty(), || "release an address that is not azlb's".into())?;
    let causes = write.attempt.causes.keys().filter_map(|base| survey.live.get(base).copied());
    require(!public_ip::is_retained(ip, causes), || "release a retained address".into())?;
    require(!survey.frontend_by_public_ip.contains_key(&ip.meta.id), || "release an address that is in use".into())?;
    bystander(survey, None, ip.address).map_or(Ok(()), |service| Err(format!("release the address of {}", service.key)))
}

fn check_balancer(survey: &Survey, balancer: &Balancer, write: &Write, parts: &Parts) -> Result<(), String> {
    let Some(doc) = balancer.doc else { return Ok(()) };
    require(!doc.basic, || "change a Basic load balancer".into())?;
    let causes = &write.attempt.causes;
    let is_accounted = |base: Option<Base>| {
        base.is_some_and(|base| causes.contains_key(&base) || !causes.is_empty() && !survey.live.contains_key(&base))
    };
    let (frontends, pools, rules, probes) =
        (names(&parts.frontends), names(&parts.pools), names(&parts.rules), names(&parts.probes));
    for rule in doc.rules.iter().filter(|rule| !rules.contains(&rule.key)) {
        require(is_accounted(rule.base), || format!("remove the rule {}", rule.name))?;
    }
    for probe in doc.probes.iter().filter(|probe| !probes.contains(&probe.key) && probe.key != SHARED_PROBE) {
        require(probe.base.is_some(), || format!("remove the probe {}", probe.name))?;
    }
    for frontend in doc.frontends.iter().filter(|frontend| !frontends.contains(&frontend.key)) {
        // Another Service may list this address among its additional ones, which does not make it a user.
        let address = survey.address_of(frontend);
        let user = bystander(survey, Some(write), address)
            .filter(|it| address.is_some_and(|address| !it.selection.additional.contains(&address)));
        let is_unused = user.is_none_or(|service| service.goal == Goal::Foreign);
        require(frontend.base.is_some() && !causes.is_empty() && is_unused, || {
            format!("remove the frontend {}", frontend.name)
        })?;
    }
    for pool in doc.pools.iter().filter(|pool| !pools.contains(&pool.key)) {
        let is_spent = survey.is_interim_pool(&pool.key) && balancer.rules_into(pool).is_empty() && !causes.is_empty();
        let is_cluster_pool = survey.is_cluster_pool(&pool.key) && !is_spent;
        let may_go = if is_cluster_pool {
            matches!(write.action, Action::Delete)
        } else {
            pool.machines.is_empty() && !causes.is_empty()
        };
        require(may_go && balancer.foreign_rule_on(pool).is_none(), || format!("remove the pool {}", pool.name))?;
    }
    let others = parts.nat_rules.len() + parts.nat_pools.len() + parts.outbound_rules.len();
    require(others == doc.other_rules.len(), || "remove NAT or outbound rules".into())
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

fn names(parts: &[Named]) -> HashSet<String> {
    parts.iter().map(|part| part.name.to_lowercase()).collect()
}

/// What a request leaves in place. A deletion leaves nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    #[serde(rename = "frontendIPConfigurations")]
    frontends: Vec<Named>,
    #[serde(rename = "backendAddressPools")]
    pools: Vec<Named>,
    #[serde(rename = "loadBalancingRules")]
    rules: Vec<Named>,
    probes: Vec<Named>,
    #[serde(rename = "inboundNatRules")]
    nat_rules: Vec<Named>,
    #[serde(rename = "inboundNatPools")]
    nat_pools: Vec<Named>,
    #[serde(rename = "outboundRules")]
    outbound_rules: Vec<Named>,
    #[serde(rename = "securityRules")]
    security_rules: Vec<Named>,
    #[serde(rename = "loadBalancerBackendAddresses")]
    addresses: Vec<Named>,
}

impl Parts {
    fn of(body: Option<&Document>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Outer {
            properties: Parts,
        }
        let parse =
            |body: &Document| body.parse::<Outer>().map_err(|error| format!("send an unreadable document ({error})"));
        body.map_or_else(|| Ok(Self::default()), |body| Ok(parse(body)?.properties))
    }
}
