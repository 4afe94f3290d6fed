//! Objections to taking machines and addresses out of pools.

use std::net::IpAddr;

use hashbrown::HashSet;
use serde_json::Value;

use super::content::{Outcome, require, unreadable};
use super::facts::Facts;
use crate::config::PoolKind;
use crate::model::resource::{LoadBalancer, Resource};
use crate::model::{Document, ResourceId};

/// `body` is `None` for Azure's own migration, which loses no member.
pub fn check_pool(facts: &Facts, id: &ResourceId, balancer: Option<&LoadBalancer>, body: Option<&Document>) -> Outcome {
    #[derive(serde::Deserialize)]
    struct Part<P> {
        properties: P,
    }
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Members {
        #[serde(default)]
        load_balancer_backend_addresses: Vec<Part<Member>>,
    }
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Member {
        ip_address: Option<IpAddr>,
    }

    require(facts.is_our_balancer(&id.root()) && facts.is_our_pool(id.name()), || {
        "change somebody else's pool".into()
    })?;
    let old = balancer.and_then(|balancer| balancer.pools.iter().find(|it| it.name.eq_ignore_ascii_case(id.name())));
    let Some((old, body)) = old.zip(body) else { return Ok(()) };
    if !facts.is_cluster_pool(&old.name) || facts.settings.pool_kind == PoolKind::Nics {
        return Ok(());
    }
    let members = body.parse::<Part<Members>>().map_err(unreadable)?.properties.load_balancer_backend_addresses;
    let kept: HashSet<IpAddr> = members.into_iter().filter_map(|member| member.properties.ip_address).collect();
    require(!kept.is_empty() || old.addresses.is_empty(), || "empty the cluster's pool".to_owned())?;
    // An entry under another name may be replaced, which takes the old one out first.
    let leaving = old.addresses.iter().filter(|(address, _)| !kept.contains(*address));
    let mut nodes = leaving.filter_map(|(address, entry)| facts.node_at(*address).filter(|it| it.name == entry.name));
    nodes.find(|node| facts.stays(node)).map_or(Ok(()), |node| Err(format!("take the node {} out", node.name)))
}

pub fn check_machine(facts: &Facts, id: &ResourceId, body: &Document) -> Outcome {
    require(facts.settings.owner.class().is_none(), || "change a machine while serving a class".to_owned())?;
    let (profile, vm) = match facts.azure.last_seen(id) {
        Some(Resource::Nic(nic)) => (Some(&nic.profile), nic.vm.as_ref()),
        Some(Resource::Vm(instance)) => (instance.profile.as_ref(), Some(id)),
        Some(Resource::ScaleSet(set)) => (set.profile.as_ref(), None),
        _ => return Err("overwrite what azlb has not read".to_owned()),
    };
    let mut kept = Vec::new();
    gather_pools(&body.parse().map_err(unreadable)?, &mut kept);
    for pool in profile.into_iter().flat_map(|profile| profile.pools()).filter(|pool| !kept.contains(pool)) {
        let is_ours = facts.is_our_balancer(&pool.root()) && facts.is_our_pool(pool.name());
        require(is_ours, || format!("take it out of somebody else's {}", pool.label()))?;
        let node = vm.and_then(|vm| facts.node_on(vm)).filter(|node| facts.stays(node));
        if let Some(node) = node.filter(|_| facts.settings.pool_kind == PoolKind::Nics && facts.serves(pool)) {
            return Err(format!("take the node {} out of {}", node.name, pool.label()));
        }
    }
    Ok(())
}

fn gather_pools(value: &Value, pools: &mut Vec<ResourceId>) {
    let named = value["loadBalancerBackendAddressPools"].as_array().into_iter().flatten();
    pools.extend(named.filter_map(|pool| pool["id"].as_str()?.parse().ok()));
    match value {
        Value::Object(fields) => fields.values().for_each(|inner| gather_pools(inner, pools)),
        Value::Array(items) => items.iter().for_each(|inner| gather_pools(inner, pools)),
        _ => {}
    }
}
