//! Typed views of ARM documents. A view answers the planner's questions, and keeps the raw JSON that a write needs.

mod balancer;
mod identity;
mod machine;
mod meta;
mod network;
mod private_link;
mod public_ip;
mod route_table;
mod security_group;
mod skip;

pub use balancer::{BalancingRule, Children, Frontend, HealthProbe, LoadBalancer, OtherRule, Pool, holder_of};
pub use identity::{AvailabilitySet, Power, Status};
pub use machine::{NetworkProfile, Nic, ScaleSet, Vm};
pub use meta::{Meta, State};
use meta::{Named, Sku, id_of, is_basic, key_of, or_default};
pub use network::VirtualNetwork;
pub use private_link::{PrivateLinkService, Subnet};
pub use public_ip::PublicIp;
pub use route_table::{Route, RouteTable};
pub use security_group::{SecurityGroup, SecurityRule};
pub use skip::Skip;

use super::{ArmError, Document, Kind, ResourceId};

/// One of the views that a [`Resource`] can hold.
pub trait View {
    fn of(resource: &Resource) -> Option<&Self>;
}

macro_rules! resources {
    ($($view:ident: $kinds:pat,)*) => {
        #[derive(Debug)]
        pub enum Resource {
            $($view(Box<$view>),)*
        }

        impl Resource {
            pub fn parse(document: &Document) -> serde_json::Result<Self> {
                let meta = Meta::parse(document)?;
                match meta.id.kind() {
                    $($kinds => Ok(Self::$view(Box::new($view::parse(meta, document)?))),)*
                    _ => Err(serde::de::Error::custom(format!("{} is of an unexpected type", meta.id))),
                }
            }

            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$view(view) => &view.meta,)*
                }
            }
        }

        $(impl View for $view {
            fn of(resource: &Resource) -> Option<&Self> {
                if let Resource::$view(view) = resource { Some(view) } else { None }
            }
        })*
    };
}

resources! {
    LoadBalancer: Kind::LoadBalancer,
    PublicIp: Kind::PublicIp | Kind::InstanceIp,
    SecurityGroup: Kind::SecurityGroup,
    PrivateLinkService: Kind::PrivateLink,
    Subnet: Kind::Subnet,
    VirtualNetwork: Kind::VirtualNetwork,
    Nic: Kind::Nic | Kind::InstanceNic,
    Vm: Kind::Vm | Kind::Instance,
    ScaleSet: Kind::ScaleSet,
    AvailabilitySet: Kind::AvailabilitySet,
    RouteTable: Kind::RouteTable,
}

impl Resource {
    /// Reads the reply to a GET. One that makes no sense proves as little as none.
    pub fn parse_as(id: &ResourceId, document: &Document) -> Result<Self, ArmError> {
        match Self::parse(document) {
            Ok(resource) if resource.meta().id == *id => Ok(resource),
            Ok(other) => Err(ArmError::no_reply(&format!("ARM sent {} instead", other.meta().id))),
            Err(error) => Err(ArmError::no_reply(&format!("ARM's document is unreadable: {error}"))),
        }
    }
}
