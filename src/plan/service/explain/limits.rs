//! How much of each of Azure's limits is used.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hashbrown::HashMap;

use crate::model::resource::{BalancingRule, PrivateLinkService, SecurityGroup, SecurityRule};
use crate::model::{Kind, Limit, ResourceId, Usage};
use crate::plan::service::survey::{Balancer, Survey};

pub fn measure(survey: &Survey) -> Vec<Usage> {
    let fullest = |count: &dyn Fn(&Balancer) -> usize| survey.balancers.iter().map(count).max().unwrap_or(0);
    let pairs = |balancer: &Balancer, rule: &BalancingRule| -> usize {
        rule.pools.iter().filter_map(|key| balancer.pools.get(key.as_str())).map(|pool| pool.size()).sum()
    };
    let pairs_per_frontend = |balancer: &Balancer| {
        let on = |frontend| balancer.rules_on(frontend).iter().map(|rule| pairs(balancer, rule)).sum();
        balancer.frontends().iter().map(on).max().unwrap_or(0)
    };
    let links = |balancer: &Balancer| {
        let all = survey.azure.all::<PrivateLinkService>(Kind::PrivateLink);
        all.filter(|link| link.frontends.iter().any(|frontend| frontend.is_inside(&balancer.id))).count()
    };
    let group = survey.azure.known::<SecurityGroup>(&survey.settings.security_group).present();
    let summed = |count: fn(&SecurityRule) -> usize| group.iter().flat_map(|group| &group.rules).map(count).sum();
    [
        (Limit::RulesPerNode, rules_per_node(survey)),
        (Limit::Frontends, fullest(&|it| it.frontends().len())),
        (
            Limit::Rules,
            fullest(&|it| it.rules().len() + it.other_rules().iter().filter(|it| it.ports.is_some()).count()),
        ),
        (Limit::PoolMembers, fullest(&|it| it.pools.values().map(|pool| pool.size()).max().unwrap_or(0))),
        (Limit::PairsPerFrontend, fullest(&pairs_per_frontend)),
        (Limit::Pairs, fullest(&|it| it.rules().iter().map(|rule| pairs(it, rule)).sum())),
        (Limit::PrivateLinks, fullest(&links)),
        (Limit::SecurityRules, summed(|_| 1)),
        (Limit::SecuritySources, summed(|rule| rule.sources.len())),
        (Limit::SecurityDestinations, summed(|rule| rule.destinations.len() + rule.named_destinations.len())),
    ]
    .map(|(limit, used)| Usage { limit, used, most: limit.most() })
    .into()
}

#[derive(PartialEq, Eq, Hash)]
enum Member<'a> {
    Machine(&'a ResourceId),
    Node(&'a str),
}

/// Of the node that is behind the most. Another controller's load balancers are not read, so they do not count.
fn rules_per_node(survey: &Survey) -> usize {
    let nodes = survey.cluster.nodes.values();
    let by_address: HashMap<IpAddr, &str> =
        nodes.flat_map(|node| node.addresses.iter().map(|address| (*address, node.name.as_str()))).collect();
    let mut counts = HashMap::<Member, usize>::new();
    for balancer in &survey.balancers {
        let mut others = BTreeMap::<&str, usize>::new();
        balancer
            .other_rules()
            .iter()
            .filter_map(|it| it.pool.as_ref())
            .for_each(|key| *others.entry(key).or_default() += 1);
        for (key, pool) in &balancer.pools {
            let rules = balancer.rules_into(pool).len() + others.get(key).unwrap_or(&0);
            let named =
                pool.addresses.iter().map(|(address, entry)| by_address.get(address).copied().unwrap_or(&entry.name));
            for member in pool.machines.iter().map(Member::Machine).chain(named.map(Member::Node)) {
                *counts.entry(member).or_default() += rules;
            }
        }
    }
    counts.into_values().max().unwrap_or(0)
}
