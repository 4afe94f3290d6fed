//! What the views of all resources have in common.

use azure_mgmt_network::package_2024_03::models::SubResource;
use serde::{Deserialize, Deserializer};

use crate::model::{Document, Precondition, ResourceId, Tags};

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

    pub(super) fn parse(document: &Document) -> serde_json::Result<Self> {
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

/// The usual shape of a resource or of a part of one.
#[derive(Deserialize)]
pub(super) struct Named<P> {
    #[serde(default)]
    pub name: String,
    pub properties: P,
}

#[derive(Deserialize)]
pub(super) struct Sku {
    pub name: Option<String>,
}

/// ARM leaves the SKU out for Basic.
pub(super) fn is_basic(sku: Option<Sku>) -> bool {
    sku.and_then(|sku| sku.name).is_none_or(|name| name.eq_ignore_ascii_case("basic"))
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn id_of(reference: &SubResource) -> Option<ResourceId> {
    reference.id.as_deref()?.parse().ok()
}

/// The lower-case name of the part that a reference points at.
pub(super) fn key_of(reference: SubResource) -> Option<String> {
    reference.id?.rsplit('/').next().map(str::to_lowercase)
}
