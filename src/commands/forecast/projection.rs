//! Azure as it would be. Each resource is read from ARM once, and writes change only the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::membership::{self, POOLS};
use super::parts::{overlay, part, parts, reference};
use super::unknowns::Unknowns;
use crate::azure::ArmClient;
use crate::model::resource::{Resource, State};
use crate::model::{ArmError, Collection, Document, Family, Kind, Node, Precondition, ResourceId};

pub struct Projection<'a> {
    real: &'a dyn ArmClient,
    nodes: Vec<Node>,
    copy: Mutex<Copied>,
}

#[derive(Default)]
struct Copied {
    /// `None` is a resource that does not exist, or would not.
    read: BTreeMap<ResourceId, Option<Document>>,
    /// These stay parsed, as a load balancer is edited once for each of its members.
    written: BTreeMap<ResourceId, Value>,
    listed: BTreeSet<Collection>,
    writes: u64,
    unknowns: Unknowns,
}

impl<'a> Projection<'a> {
    pub fn new(real: &'a dyn ArmClient, nodes: Vec<Node>, unknowns: Unknowns) -> Self {
        Self { real, nodes, copy: Mutex::new(Copied { unknowns, ..Copied::default() }) }
    }

    pub fn into_unknowns(self) -> Unknowns {
        std::mem::take(&mut self.lock().unknowns)
    }

    fn lock(&self) -> MutexGuard<'_, Copied> {
        self.copy.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ArmClient for Projection<'_> {
    async fn get(&self, id: &ResourceId) -> Result<Option<Document>, ArmError> {
        let copied = self.lock().shown(id);
        if let Some(document) = copied.filter(|document| !document.as_ref().is_some_and(is_changing)) {
            return Ok(document);
        }
        let document = self.real.get(id).await?;
        self.lock().read.insert(id.clone(), document.clone());
        Ok(document)
    }

    async fn list(&self, collection: &Collection) -> Result<Vec<Document>, ArmError> {
        #[derive(Deserialize)]
        struct Item {
            id: String,
        }

        let is_listed = self.lock().listed.contains(collection);
        let items = if is_listed { Vec::new() } else { self.real.list(collection).await? };
        let mut copy = self.lock();
        copy.listed.insert(collection.clone());
        for item in items {
            if let Some(id) = item.parse::<Item>().ok().and_then(|item| item.id.parse().ok()) {
                copy.read.entry(id).or_insert(Some(item));
            }
        }
        Ok(copy.read.keys().filter(|id| collection.contains(id)).filter_map(|id| copy.shown(id)?).collect())
    }

    async fn get_with_status(&self, machine: &ResourceId) -> Result<Option<Document>, ArmError> {
        self.real.get_with_status(machine).await
    }

    async fn list_statuses(&self, machines: &Collection) -> Result<Vec<Document>, ArmError> {
        self.real.list_statuses(machines).await
    }

    async fn put(&self, id: &ResourceId, body: &Document, _: &Precondition) -> Result<(), ArmError> {
        let body = body.parse().map_err(|error| ArmError::new(400, "InvalidRequestContent", &error.to_string()))?;
        self.lock().put(id, body);
        Ok(())
    }

    async fn delete(&self, id: &ResourceId, _: &Precondition) -> Result<(), ArmError> {
        let mut copy = self.lock();
        if id.kind() == Kind::EndpointConnection {
            let connections = parts(copy.edit(&id.root()), "privateEndpointConnections");
            connections.retain(|connection| reference(connection).as_ref() != Some(id));
        } else {
            copy.written.remove(id);
            copy.read.insert(id.clone(), None);
        }
        Ok(())
    }

    /// The planner's only action is `migrateToIpBased`.
    async fn post(&self, id: &ResourceId, _: &str, body: &Document) -> Result<(), ArmError> {
        let body: Value = body.parse().unwrap_or_default();
        for name in body["pools"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let pool = id.child(POOLS, name);
            let members = part(self.lock().edit(id), POOLS, name).map(membership::members).unwrap_or_default();
            let addresses = membership::addresses(self, &self.nodes, &pool, &members).await?;
            if let Some(pool) = part(self.lock().edit(id), POOLS, name) {
                membership::replace_by_addresses(pool, addresses);
            }
        }
        Ok(())
    }

    async fn zones(&self, subscription: &str, location: &str) -> Result<Vec<String>, ArmError> {
        self.real.zones(subscription, location).await
    }
}

impl Copied {
    /// `None` if it has yet to be read.
    fn shown(&self, id: &ResourceId) -> Option<Option<Document>> {
        self.written.get(id).map(|value| Some(Document::of(value))).or_else(|| self.read.get(id).cloned())
    }

    /// A resource after a write that succeeded, for the caller to fill in.
    fn edit(&mut self, id: &ResourceId) -> &mut Value {
        let read = self.read.entry(id.clone()).or_default();
        let parse = || read.as_ref().and_then(|it| it.parse().ok()).unwrap_or_else(|| json!({"properties": {}}));
        let document = self.written.entry(id.clone()).or_insert_with(parse);
        self.writes += 1;
        let state = json!({"provisioningState": "Succeeded"});
        overlay(document, json!({"id": id.as_str(), "etag": format!("forecast-{}", self.writes), "properties": state}));
        document
    }

    fn put(&mut self, id: &ResourceId, mut body: Value) {
        let pools_before = self.pools_of(id);
        match id.kind() {
            Kind::Pool => {
                if let Some(pool) = part(self.edit(&id.root()), POOLS, id.name()) {
                    *pool = body;
                }
                return;
            }
            // Compute keeps what a write leaves out.
            Kind::Instance | Kind::ScaleSet => overlay(self.edit(id), body),
            kind => {
                self.allocate(kind, &mut body);
                self.written.insert(id.clone(), body);
                self.edit(id);
            }
        }
        let pools = self.pools_of(id);
        for pool in pools.symmetric_difference(&pools_before) {
            if let Some(document) = part(self.edit(&pool.root()), POOLS, pool.name()) {
                membership::set(document, id, pools.contains(pool));
            }
        }
    }

    /// The pools that list this resource as a member.
    fn pools_of(&self, id: &ResourceId) -> BTreeSet<ResourceId> {
        let document = matches!(id.kind(), Kind::Nic | Kind::Instance).then(|| self.shown(id)?).flatten();
        document.as_ref().map(membership::pools).unwrap_or_default()
    }

    fn allocate(&mut self, kind: Kind, body: &mut Value) {
        let mut fill = |holder: &mut Value, field: &str, version: &str| {
            if let Some(spec) = holder.get_mut("properties").filter(|spec| spec.is_object() && spec[field].is_null()) {
                spec[field] = json!(self.unknowns.address(Family::named(spec[version].as_str())));
            }
        };
        match kind {
            Kind::PublicIp => fill(body, "ipAddress", "publicIPAddressVersion"),
            Kind::LoadBalancer => {
                let frontends = parts(body, "frontendIPConfigurations").iter_mut();
                for frontend in frontends.filter(|frontend| frontend["properties"]["subnet"].is_object()) {
                    fill(frontend, "privateIPAddress", "privateIPAddressVersion");
                }
            }
            _ => {}
        }
    }
}

/// Somebody else's write is under way, and its result is worth another read.
fn is_changing(document: &Document) -> bool {
    Resource::parse(document).is_ok_and(|resource| {
        let meta = resource.meta();
        matches!(meta.state, State::Updating | State::Deleting) && !meta.id.kind().is_compute()
    })
}
