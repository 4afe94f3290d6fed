//! The one answer to whether azlb may change or delete something that it finds in Azure.

use crate::intent::{Goal, Service};
use crate::model::Base;
use crate::model::resource::{BalancingRule, Pool, PrivateLinkService, PublicIp};
use crate::plan::service::survey::{Balancer, Survey};

pub enum Found<'f, 'a> {
    PublicIp(&'f PublicIp),
    Link(&'f PrivateLinkService),
    Rule(&'f BalancingRule),
    /// A pool that bears the name of this Service.
    Pool(&'f Service, &'f Balancer<'a>, &'f Pool),
}

pub fn is_ours(survey: &Survey, found: Found) -> bool {
    match found {
        Found::PublicIp(ip) => {
            let (owner, tags) = (survey.owner, &ip.meta.tags);
            let creator = survey.creator(ip).filter(|service| service.goal != Goal::Foreign);
            let cluster = owner.cluster_in(tags);
            if owner.services_in(tags).next().is_none() {
                // Removing the service tag is how people keep an address from upstream. Losing all tags is drift.
                return cluster.is_none() && creator.is_some_and(|service| !survey.is_pinned_to(service, ip));
            }
            let is_generated = owner.public_ip_stem(ip.meta.id.name()).is_some();
            creator.is_some() || is_generated && (cluster.is_none() || owner.is_cluster_of(tags))
        }
        Found::Link(link) => survey.owner.is_cluster_of(&link.meta.tags),
        // Another cluster's rules on a shared load balancer use that cluster's pools.
        Found::Rule(rule) => {
            let is_our_pool = |key: &String| survey.is_cluster_pool(key) || Base::leading(key).is_some();
            rule.base.is_some() && (survey.settings.several_balancers || rule.pools.iter().all(is_our_pool))
        }
        // Anybody may have a pool named after a namespace and a Service, so the name alone proves nothing.
        Found::Pool(service, balancer, pool) => {
            // A restored Service has no record. Its former self made pool and frontend together, before any rule.
            let adopted = survey.public_ips_listing(service).iter().filter(|ip| survey.creator(ip).is_none());
            let public = adopted.filter_map(|ip| survey.frontend_by_public_ip.get(&ip.meta.id));
            let public = public.filter(|place| place.balancer == balancer.number).map(|place| &place.frontend);
            let named = survey.earlier_bases(balancer.number, service).iter().flat_map(|it| balancer.frontends_of(*it));
            service.record.present().is_some_and(|record| record.has(&balancer.pool_id(&pool.name)))
                || survey
                    .maker_of(balancer, pool)
                    .is_some_and(|it| survey.earlier_bases(balancer.number, service).contains(&it))
                || balancer.is_filling(&pool.name)
                || public.chain(named).any(|frontend| balancer.rules_on(frontend).is_empty())
        }
    }
}
