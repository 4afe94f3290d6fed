//! Private link services.

use serde_json::Value;

use super::shared::{FRONTENDS, LINKED_FRONTENDS, unresolved};
use crate::model::{Kind, ResourceId};
use crate::simulator::cloud::members::ADDRESSES;
use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::cloud::store::Store;
use crate::simulator::json::*;

pub fn check(store: &Store, id: &ResourceId, new: &Value) -> Result<(), Refusal> {
    require!((2..=64).contains(&id.name().len()), "InvalidResourceName", "The name of {id} needs 2 to 64 characters.");
    let configurations = children(new, "ipConfigurations");
    require!(
        (1..=8).contains(&configurations.len()),
        "PrivateLinkServiceIpConfigurationLimit",
        "{id} needs 1 to 8 addresses."
    );
    for subnet in configurations.iter().filter_map(|configuration| reference(configuration, "subnet")) {
        let (_, found) = store.find_part(Kind::Subnet, subnet).ok_or_else(|| unresolved(subnet, new))?;
        let code = "PrivateLinkServiceCannotBeCreatedInSubnetThatHasNetworkPoliciesEnabled";
        require!(
            is(property(found, "privateLinkServiceNetworkPolicies"), "Disabled"),
            code,
            "{subnet} cannot hold {id}."
        );
    }
    let others = store.all(Kind::PrivateLink).filter(|other| other.id != *id);
    let linked: Vec<&str> = others.flat_map(|other| references(&other.document, LINKED_FRONTENDS)).collect();
    for frontend in references(new, LINKED_FRONTENDS) {
        let balancer = store.find(Kind::LoadBalancer, parent_of(frontend)).map(|balancer| &balancer.document);
        let balancer =
            balancer.filter(|it| child(it, FRONTENDS, frontend).is_some()).ok_or_else(|| unresolved(frontend, new))?;
        let taken = linked.iter().any(|other| other.eq_ignore_ascii_case(frontend));
        require!(!taken, "FrontendIPConfigurationHasPrivateLinkService", "{frontend} of {id} already has one.");
        let beside = linked.iter().filter(|other| is(&balancer["id"], parent_of(other))).count();
        require!(
            beside < 8,
            "PrivateLinkServicesPerLoadBalancerLimitReached",
            "{id} would be its load balancer's ninth."
        );
        let rules = children(balancer, "loadBalancingRules").iter();
        let by_address = rules
            .filter(|rule| is(&property(rule, "frontendIPConfiguration")["id"], frontend))
            .filter_map(|rule| child(balancer, "backendAddressPools", reference(rule, "backendAddressPool")?))
            .any(|pool| !children(pool, ADDRESSES).is_empty());
        require!(!by_address, "PrivateLinkServiceIsNotSupportedForIPBasedLoadBalancer", "{id} is on an IP-based pool.");
    }
    Ok(())
}
