//! Which members of an IP-based pool take no new connections.

use std::collections::BTreeSet;

use super::pool::PoolPlan;
use crate::model::{Node, Problem, Tags, tag};
use crate::plan::service::case::Case;
use crate::plan::service::survey::{Balancer, Survey};

/// Keeps the tag for as long as draining is on, or some member is still drained.
pub fn mark(survey: &Survey, balancer: &Balancer, tags: &mut Tags) {
    let mut pools = balancer.pools.values().filter(|pool| balancer.foreign_rule_on(pool).is_none());
    if survey.settings.drain_cordoned_nodes {
        tags.set(tag::DRAINING, "true");
    } else if tags.get(tag::DRAINING).is_some() && !pools.any(|pool| pool.addresses.values().any(|entry| entry.down)) {
        tags.remove(tag::DRAINING);
    }
}

pub fn apply(survey: &Survey, cases: &[Case], pool: &mut PoolPlan) {
    let drains = survey.settings.drain_cordoned_nodes;
    let has_drained = survey.balancers[pool.balancer].doc.is_some_and(|doc| doc.meta.tags.get(tag::DRAINING).is_some());
    if pool.foreign_rule.is_some() || !drains && !has_drained {
        // Whoever set an admin state keeps it.
        for (address, _) in pool.observed.iter().flat_map(|it| &it.addresses).filter(|(_, entry)| entry.down) {
            pool.addresses.entry(*address).and_modify(|member| member.down = true);
        }
    }
    let nodes: Vec<&Node> = pool.addresses.values().filter_map(|member| member.node).collect();
    if !drains || !nodes.iter().any(|node| node.cordoned) {
        return;
    }
    if let Some(rule) = pool.foreign_rule {
        let message = format!(
            "cordoned nodes are not drained from {}: the rule {rule} uses it too. Give that rule a pool of its own",
            pool.id.label()
        );
        return pool.warnings.push(Problem::new("NodesNotDrained", message));
    }
    // A node that has yet to join cannot answer.
    let has_joined = |node: &Node| {
        pool.observed.zip(node.address(pool.family)).is_some_and(|(it, at)| it.addresses.contains_key(&at))
    };
    let mut spared = BTreeSet::new();
    let mut spare_unless_another_answers = |answering: &[&'_ Node]| {
        if !answering.iter().any(|node| node.ready && !node.cordoned && has_joined(node)) {
            spared.extend(answering.iter().filter_map(|node| node.address(pool.family)));
        }
    };
    let services = || pool.users.iter().map(|index| cases[*index].service);
    // One that does not parse may be of either policy.
    if services().any(|service| service.intent().is_none_or(|intent| !intent.local)) {
        spare_unless_another_answers(&nodes);
    }
    for service in services().filter(|service| service.intent().is_none_or(|intent| intent.local)) {
        let Some(endpoints) = survey.cluster.endpoint_nodes(&service.key) else {
            spare_unless_another_answers(&nodes);
            continue;
        };
        let with_pods =
            endpoints.into_iter().filter(|(_, ready)| *ready).filter_map(|(name, _)| survey.cluster.nodes.get(name));
        let is_member = |node: &&Node| node.address(pool.family).is_some_and(|it| pool.addresses.contains_key(&it));
        spare_unless_another_answers(&with_pods.filter(is_member).collect::<Vec<_>>());
    }
    for (address, member) in &mut pool.addresses {
        member.down = member.node.is_some_and(|node| node.cordoned) && !spared.contains(address);
    }
}
