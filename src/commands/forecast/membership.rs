//! What a load balancer's pool shows after a write to one of its machines, or after a migration.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::parts::{parts, reference};
use crate::azure::ArmClient;
use crate::model::resource::Resource;
use crate::model::{ArmError, Document, Family, Kind, Node, ResourceId};

pub const POOLS: &str = "backendAddressPools";
const CONFIGURATIONS: &str = "backendIPConfigurations";
const ADDRESSES: &str = "loadBalancerBackendAddresses";

/// The pools that a NIC or an instance names.
pub fn pools(machine: &Document) -> BTreeSet<ResourceId> {
    match Resource::parse(machine) {
        Ok(Resource::Nic(nic)) => nic.profile.pools().cloned().collect(),
        Ok(Resource::Vm(vm)) => vm.profile.iter().flat_map(|profile| profile.pools()).cloned().collect(),
        _ => BTreeSet::new(),
    }
}

/// The IP configurations in a pool.
pub fn members(pool: &mut Value) -> Vec<ResourceId> {
    parts(pool, CONFIGURATIONS).iter().filter_map(reference).collect()
}

pub fn set(pool: &mut Value, holder: &ResourceId, is_member: bool) {
    if is_member {
        // The planner asks only whose configuration it is, so any name will do.
        return parts(pool, CONFIGURATIONS).push(json!({"id": holder.child("ipConfigurations", "primary").as_str()}));
    }
    let inside = format!("{}/", holder.folded());
    let is_its = |link: &Value| link["id"].as_str().is_some_and(|id| id.to_lowercase().starts_with(&inside));
    parts(pool, CONFIGURATIONS).retain(|link| !is_its(link));
    parts(pool, ADDRESSES).retain(|entry| !is_its(&entry["properties"]["networkInterfaceIPConfiguration"]));
}

/// The name and address of each member. An instance's document has no address, so its Node tells.
pub async fn addresses(
    arm: &dyn ArmClient,
    nodes: &[Node],
    pool: &ResourceId,
    members: &[ResourceId],
) -> Result<Vec<(String, IpAddr)>, ArmError> {
    let family = if pool.folded().ends_with("-ipv6") { Family::V6 } else { Family::V4 };
    let instances = nodes.iter().filter(|node| node.vm().is_some_and(|vm| members.iter().any(|it| it.is_inside(vm))));
    let mut found: Vec<_> = instances.filter_map(|node| Some((node.name.clone(), node.address(family)?))).collect();
    let nics = members.iter().map(ResourceId::root).filter(|id| id.kind() == Kind::Nic);
    for collection in nics.map(|nic| nic.collection()).collect::<BTreeSet<_>>() {
        for mut nic in arm.list(&collection).await?.iter().filter_map(|nic| nic.parse::<Value>().ok()) {
            let Some(id) = reference(&nic) else { continue };
            for configuration in parts(&mut nic, "ipConfigurations") {
                let mut pools = parts(configuration, "loadBalancerBackendAddressPools").iter().filter_map(reference);
                if pools.any(|joined| joined == *pool) {
                    let address = configuration["properties"]["privateIPAddress"].as_str();
                    found.extend(address.and_then(|address| Some((id.name().to_owned(), address.parse().ok()?))));
                }
            }
        }
    }
    Ok(found)
}

pub fn replace_by_addresses(pool: &mut Value, addresses: Vec<(String, IpAddr)>) {
    parts(pool, CONFIGURATIONS).clear();
    let entry = |(name, address)| json!({"name": name, "properties": {"ipAddress": address}});
    *parts(pool, ADDRESSES) = addresses.into_iter().map(entry).collect();
}
