//! Typed views of ARM documents. A view answers the planner's questions, and keeps the raw JSON that a write needs.

mod balancer;
mod machine;
mod network;
mod private_link;
mod public_ip;
mod security_group;
mod skip;

use azure_mgmt_network::package_2024_03::models::SubResource;
use serde::{Deserialize, Deserializer};

pub use balancer::{BalancingRule, Children, Frontend, HealthProbe, LoadBalancer, OtherRule, Pool, holder_of};
pub use machine::{NetworkProfile, Nic, ScaleSet, Vm};
pub use network::VirtualNetwork;
pub use private_link::{PrivateLinkService, Subnet};
pub use public_ip::PublicIp;
pub use security_group::{SecurityGroup, SecurityRule};
pub use skip::Skip;

use super::{ArmError, Document, Kind, Precondition, ResourceId, Tags};

/// How the last write to a resource went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Succeeded,
    Updating,
    Deleting,
    Failed,
}

/// What every resource has.
#[derive(Clone, Debug)]
pub struct Meta {
    pub id: ResourceId,
    pub etag: Option<String>,
    pub state: State,
    pub tags: Tags,
}

impl Meta {
    pub fn precondition(&self) -> Precondition {
        self.etag.clone().map_or(Precondition::None, Precondition::Unchanged)
    }

    fn parse(document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            id: String,
            etag: Option<String>,
            #[serde(default)]
            tags: Tags,
            properties: Properties,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            provisioning_state: Option<String>,
        }

        let head: Head = document.parse()?;
        let state = match head.properties.provisioning_state.map(|state| state.to_ascii_lowercase()).as_deref() {
            None | Some("succeeded") => State::Succeeded,
            Some("failed" | "canceled") => State::Failed,
            Some("deleting") => State::Deleting,
            Some(_) => State::Updating,
        };
        Ok(Self { id: head.id.parse().map_err(serde::de::Error::custom)?, etag: head.etag, state, tags: head.tags })
    }
}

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
    PublicIp: Kind::PublicIp,
    SecurityGroup: Kind::SecurityGroup,
    PrivateLinkService: Kind::PrivateLink,
    Subnet: Kind::Subnet,
    VirtualNetwork: Kind::VirtualNetwork,
    Nic: Kind::Nic,
    Vm: Kind::Vm | Kind::Instance,
    ScaleSet: Kind::ScaleSet,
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

/// The usual shape of a resource or of a part of one.
#[derive(Deserialize)]
struct Named<P> {
    #[serde(default)]
    name: String,
    properties: P,
}

#[derive(Deserialize)]
struct Sku {
    name: Option<String>,
}

/// ARM leaves the SKU out for Basic.
fn is_basic(sku: Option<Sku>) -> bool {
    sku.and_then(|sku| sku.name).is_none_or(|name| name.eq_ignore_ascii_case("basic"))
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn id_of(reference: &SubResource) -> Option<ResourceId> {
    reference.id.as_deref()?.parse().ok()
}

/// The lower-case name of the part that a reference points at.
fn key_of(reference: SubResource) -> Option<String> {
    reference.id?.rsplit('/').next().map(str::to_lowercase)
}
