//! What the checks of several kinds share.

use crate::model::Kind;
use crate::simulator::cloud::reply::Refusal;
use crate::simulator::cloud::store::{State, Stored};
use crate::simulator::json::text;
use serde_json::Value;

pub const FRONTENDS: &str = "frontendIPConfigurations";

pub const LINKED_FRONTENDS: &str = "loadBalancerFrontendIpConfigurations";

pub const BALANCER_RULES: [&str; 4] = ["loadBalancingRules", "inboundNatRules", "inboundNatPools", "outboundRules"];

/// The properties that hold named children.
pub fn collections(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::LoadBalancer => &[
            FRONTENDS,
            "backendAddressPools",
            "probes",
            "loadBalancingRules",
            "inboundNatRules",
            "inboundNatPools",
            "outboundRules",
        ],
        Kind::RouteTable => &["routes"],
        Kind::SecurityGroup => &["securityRules"],
        Kind::VirtualNetwork => &["subnets"],
        Kind::Nic => &["ipConfigurations"],
        Kind::PrivateLink => &["ipConfigurations", "privateEndpointConnections"],
        _ => &[],
    }
}

pub fn unresolved(target: &str, referrer: &Value) -> Refusal {
    Refusal::invalid(
        "InvalidResourceReference",
        format!("{target}, referenced by {}, was not found.", text(&referrer["id"])),
    )
}

pub fn require_provisioned(target: &Stored) -> Result<(), Refusal> {
    const CODE: &str = "ReferencedResourceNotProvisioned";
    let message = || format!("The referenced resource {} is in the state {:?}.", target.id, target.state);
    match target.state {
        State::Succeeded => Ok(()),
        State::Failed => Err(Refusal::invalid(CODE, message())),
        State::Updating | State::Deleting => {
            Err(Refusal { detail: Some(CODE), ..Refusal::new(429, "RetryableError", message()) })
        }
    }
}
