//! The pools that a NIC, an instance or a scale set's model may join.

use std::collections::BTreeMap;

use serde_json::Value;

use super::balancer::is_internal;
use super::shared::{FRONTENDS, require_provisioned, unresolved};
use crate::model::{Kind, ResourceId};
use crate::simulator::cloud::members::{ADDRESSES, POOLS, ip_configurations, pools_of};
use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::cloud::store::Store;
use crate::simulator::json::{children, is, property, references};

/// Judges the body of a write to Compute.
pub fn check_site(id: &ResourceId, old: &Value, body: &Value) -> Result<(), Refusal> {
    let site = &old["extendedLocation"];
    require!(old.is_null() || *site == body["extendedLocation"], "InvalidExtendedLocation", "{id} lies in {site}.");
    Ok(())
}

pub fn check(store: &Store, id: &ResourceId, old: &Value, new: &Value) -> Result<(), Refusal> {
    let kind = id.kind();
    let stays_connected =
        ip_configurations(kind, new).next().is_some() || ip_configurations(kind, old).next().is_none();
    require!(stays_connected, "NetworkInterfaceMustHaveIpConfiguration", "{id} has no IP configuration.");
    let joined = pools_of(kind, old);
    let mut balancers = BTreeMap::new();
    for configuration in ip_configurations(kind, new) {
        for pool in references(configuration, POOLS) {
            let (balancer, found) = store.find_part(Kind::Pool, pool).ok_or_else(|| unresolved(pool, new))?;
            if balancer.is_busy() && !joined.contains(&pool.to_lowercase()) {
                require_provisioned(balancer)?;
            }
            require!(
                children(found, ADDRESSES).is_empty() || joined.contains(&pool.to_lowercase()),
                "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
                "{pool} holds addresses, so {id} cannot join."
            );
            if children(&balancer.document, FRONTENDS).is_empty() {
                continue;
            }
            let internal = is_internal(&balancer.document);
            let public_v6 = !internal && is(property(configuration, "privateIPAddressVersion"), "IPv6");
            let first = *balancers.entry((internal, public_v6)).or_insert(&balancer.id);
            let code = "NetworkInterfaceUsesMultipleLoadBalancersOfSameType";
            require!(*first == balancer.id, code, "{id} cannot be behind both {first} and {}.", balancer.id);
        }
    }
    Ok(())
}
