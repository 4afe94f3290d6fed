//! The stored resources. Pools, subnets and endpoint connections live inside their parents' documents.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;
use tokio::time::Instant;

use super::reply::Refusal;
use crate::model::{Kind, ResourceGroup, ResourceId};
use crate::simulator::json::{child, parent_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Succeeded,
    Updating,
    Deleting,
    Failed,
}

pub struct Stored {
    pub id: ResourceId,
    /// Without what is computed on reading: ETags, states and back references.
    pub document: Value,
    /// What still carries traffic, while the last write has not succeeded. Null for a new resource.
    pub previous: Option<Value>,
    pub state: State,
    pub version: u64,
    /// When a request created it. What was there from the start is in every list.
    pub created: Option<Instant>,
    /// An instance's addresses, one for each IP configuration. Azure shows them only on its NICs.
    pub addresses: Vec<IpAddr>,
}

impl Stored {
    pub fn in_effect(&self) -> &Value {
        self.previous.as_ref().unwrap_or(&self.document)
    }

    /// A resource holds on to what it referred to until the write that drops the reference succeeds.
    pub fn versions(&self) -> impl Iterator<Item = &Value> {
        self.previous.iter().chain([&self.document])
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Updating | State::Deleting)
    }

    pub fn etag(&self) -> String {
        if self.id.kind().is_compute() {
            format!("\"{}\"", self.version)
        } else {
            format!("W/\"00000000-0000-4000-8000-{:012x}\"", self.version)
        }
    }
}

#[derive(Default)]
pub struct Store {
    /// By kind, then by ID in lower case.
    resources: BTreeMap<Kind, BTreeMap<String, Stored>>,
    pub groups: BTreeSet<ResourceGroup>,
    pub public_addresses_made: u32,
    version: u64,
}

/// The kind of the parent that holds this kind in its document, and the collection there.
pub fn holder(kind: Kind) -> Option<(Kind, &'static str)> {
    match kind {
        Kind::Pool => Some((Kind::LoadBalancer, "backendAddressPools")),
        Kind::Subnet => Some((Kind::VirtualNetwork, "subnets")),
        Kind::EndpointConnection => Some((Kind::PrivateLink, "privateEndpointConnections")),
        _ => None,
    }
}

/// The ID under which a resource's document is stored: its own, or its parent's.
pub fn stored_id(id: &ResourceId) -> ResourceId {
    if holder(id.kind()).is_some() { id.root() } else { id.clone() }
}

impl Store {
    pub fn get(&self, id: &ResourceId) -> Option<&Stored> {
        self.resources.get(&id.kind())?.get(id.folded())
    }

    pub fn get_mut(&mut self, id: &ResourceId) -> Option<&mut Stored> {
        self.resources.get_mut(&id.kind())?.get_mut(id.folded())
    }

    /// Follows a reference.
    pub fn find(&self, kind: Kind, id: &str) -> Option<&Stored> {
        self.resources.get(&kind)?.get(&id.to_lowercase())
    }

    /// Follows a reference to a pool, a subnet or an endpoint connection.
    pub fn find_part(&self, kind: Kind, id: &str) -> Option<(&Stored, &Value)> {
        let (parent, collection) = holder(kind)?;
        let stored = self.find(parent, parent_of(id))?;
        Some((stored, child(&stored.document, collection, id)?))
    }

    pub fn document(&self, id: &ResourceId) -> Option<&Value> {
        let part = || self.find_part(id.kind(), id.as_str()).map(|(_, part)| part);
        self.get(id).map(|stored| &stored.document).or_else(part)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Stored> {
        self.resources.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Stored> {
        self.resources.values().flat_map(BTreeMap::values)
    }

    /// Creates or replaces a document, and gives it a new ETag.
    pub fn put(&mut self, id: &ResourceId, document: Value) -> &mut Stored {
        self.version += 1;
        self.groups.insert(id.group());
        let stored = self.resources.entry(id.kind()).or_default().entry(id.folded().to_owned()).or_insert(Stored {
            id: id.clone(),
            document: Value::Null,
            previous: None,
            state: State::Succeeded,
            version: 0,
            created: None,
            addresses: Vec::new(),
        });
        stored.document = document;
        stored.version = self.version;
        stored
    }

    /// Gives a resource a new ETag.
    pub fn touch(&mut self, id: &ResourceId) -> Option<&mut Stored> {
        self.version += 1;
        let version = self.version;
        let stored = self.get_mut(id)?;
        stored.version = version;
        Some(stored)
    }

    pub fn remove(&mut self, id: &ResourceId) -> Option<Stored> {
        self.resources.get_mut(&id.kind())?.remove(id.folded())
    }

    pub fn require_group(&self, group: &ResourceGroup) -> Result<(), Refusal> {
        if self.groups.contains(group) {
            return Ok(());
        }
        Err(Refusal::new(404, "ResourceGroupNotFound", format!("Resource group '{}' does not exist.", group.name())))
    }

    pub fn not_found(&self, id: &ResourceId) -> Refusal {
        let code =
            if id.parent().is_some_and(|parent| self.get(&parent).is_some()) { "NotFound" } else { "ResourceNotFound" };
        self.require_group(&id.group())
            .err()
            .unwrap_or_else(|| Refusal::new(404, code, format!("{id} does not exist.")))
    }
}

pub(super) const LOCATION: &str = "eastus";
