//! PUT, PATCH, DELETE and POST requests: preconditions, locks and the document that results.

use std::collections::BTreeSet;

use http::Method;
use serde_json::Value;

use super::members::{ADDRESSES, pools_of};
use super::operation::Failure;
use super::reply::{Refusal, Reply};
use super::request::{Request, Target};
use super::rules::{self, FRONTENDS, LINKED_FRONTENDS};
use super::state::Cloud;
use super::store::{State, Store, holder, stored_id};
use super::view::View;
use crate::model::{Kind, ResourceId};
use crate::simulator::json::*;

impl Cloud {
    pub(super) fn write(&mut self, request: &Request, failure: Option<Failure>) -> Result<Reply, Refusal> {
        request.require_version()?;
        let id = request
            .id()
            .filter(|id| !matches!(id.kind(), Kind::Other | Kind::InstanceNic | Kind::InstanceIp))
            .ok_or_else(|| request.unsupported())?;
        self.store.require_group(&id.group())?;
        let exists = self.store.document(id).is_some();
        if !exists && request.method == Method::DELETE {
            return Ok(Reply::new(204, Value::Null));
        }
        let orphaned = id.parent().is_some_and(|parent| self.store.get(&parent).is_none());
        let creates = request.method == Method::PUT && id.kind() != Kind::Instance && !orphaned;
        if !exists && !creates {
            return Err(self.store.not_found(id));
        }
        self.admit(request, id, exists)?;
        match (&request.method, &request.target) {
            (&Method::PUT | &Method::PATCH, _) => self.put(request, id, exists, failure),
            (&Method::DELETE, _) => self.delete(request, id, failure),
            (&Method::POST, Target::Below(_, action)) if action == "migratetoipbased" => {
                self.migrate(id, &request.json()?)
            }
            _ => Err(request.unsupported()),
        }
    }

    fn admit(&self, request: &Request, id: &ResourceId, exists: bool) -> Result<(), Refusal> {
        let stored = self.store.get(&stored_id(id));
        let matches = |etag: &str| exists && (etag == "*" || stored.is_some_and(|stored| stored.etag() == etag));
        if request.header("if-match").is_some_and(|etag| !matches(etag))
            || request.header("if-none-match").is_some_and(matches)
        {
            return Err(Refusal::new(412, "PreconditionFailed", format!("The precondition does not hold for {id}.")));
        }
        let (code, message) = match (stored.map(|stored| stored.state), id.kind().is_compute()) {
            (Some(State::Deleting), true) => ("OperationNotAllowed", "is marked for deletion"),
            (Some(State::Updating), true) => {
                ("ConflictingConcurrentWriteNotAllowed", "is busy with a concurrent request")
            }
            (Some(State::Updating | State::Deleting), false) => ("AnotherOperationInProgress", "is busy"),
            _ => return Ok(()),
        };
        Err(Refusal::new(409, code, format!("{id} {message}.")))
    }

    fn put(
        &mut self,
        request: &Request,
        id: &ResourceId,
        exists: bool,
        failure: Option<Failure>,
    ) -> Result<Reply, Refusal> {
        let mut body = request.json()?;
        rules::require_shape(id.kind(), &body)?;
        let old = self.store.document(id).cloned().unwrap_or_default();
        if id.kind().is_compute() {
            rules::check_site(id, &old, &body)?;
            take_property(&mut body, "instanceView");
            let patch = std::mem::replace(&mut body, old);
            merge(&mut body, patch);
        } else if request.method == Method::PATCH {
            let tags = body["tags"].take();
            body = old;
            body["tags"] = tags;
        } else {
            keep_unwritable(id.kind(), &old, &mut body);
        }
        if id.kind() == Kind::Pool {
            rules::check_pool(&self.store, id, &body)?;
        }
        let root = stored_id(id);
        let mut document = self.store.with_part(id, Some(body));
        rules::complete(&self.store, &root, &mut document)?;
        rules::check(&self.store, &root, &document)?;

        let vm = reference(&document, "virtualMachine").and_then(|vm| self.store.find(Kind::Vm, vm));
        let failure = vm.filter(|vm| vm.state == State::Deleting).map(|vm| Failure::vm_is_going(&vm.id)).or(failure);
        let mut reply = if id.kind() == Kind::Nic && vm.is_none() && failure.is_none() {
            self.store.replace(&root, Some(document));
            Reply::new(200, Value::Null)
        } else {
            self.start_operation(request, id, Some(document), failure)
        };
        reply.status = if exists { 200 } else { 201 };
        reply.body = View::new(&self.store, false).resource(id).unwrap_or_default();
        match id.kind() {
            // Azure says so while the operation still runs.
            Kind::LoadBalancer => set_property(&mut reply.body, "provisioningState", "Succeeded".into()),
            Kind::Vm => reply.headers.clear(),
            _ => {}
        }
        Ok(reply)
    }

    fn delete(&mut self, request: &Request, id: &ResourceId, failure: Option<Failure>) -> Result<Reply, Refusal> {
        let root = stored_id(id);
        let remainder = (root != *id).then(|| self.store.with_part(id, None));
        match &remainder {
            Some(document) => rules::check(&self.store, &root, document)?,
            None => rules::check_deletion(&self.store, id)?,
        }
        Ok(self.start_operation(request, id, remainder, failure))
    }
}

/// Carries over what a PUT of this resource cannot change.
fn keep_unwritable(kind: Kind, old: &Value, body: &mut Value) {
    let kept: &[&str] = match kind {
        Kind::PublicIp => &["ipAddress"],
        Kind::Nic => &["virtualMachine", "primary"],
        Kind::PrivateLink => &["privateEndpointConnections"],
        _ => &[],
    };
    for name in kept {
        set_property(body, name, property(old, name).clone());
    }
    if kind == Kind::LoadBalancer {
        for pool in children_mut(body, "backendAddressPools") {
            let before =
                children(old, "backendAddressPools").iter().find(|before| is(&before["name"], text(&pool["name"])));
            set_property(pool, ADDRESSES, before.map(|before| property(before, ADDRESSES).clone()).unwrap_or_default());
        }
    }
}

impl Store {
    /// The document to store so that `id`, which may be a part of its parent, becomes `part` or goes.
    pub(super) fn with_part(&self, id: &ResourceId, part: Option<Value>) -> Value {
        let Some((_, collection)) = holder(id.kind()) else { return part.unwrap_or_default() };
        let mut document = self.document(&id.root()).cloned().unwrap_or_default();
        let mut parts = children(&document, collection).to_vec();
        let at = parts.iter().position(|part| is(&part["name"], id.name()));
        let replacement = part.map(|mut part| {
            part["name"] = at.map_or_else(|| id.name().into(), |at| parts[at]["name"].clone());
            part
        });
        parts.splice(at.map_or(parts.len()..parts.len(), |at| at..at + 1), replacement);
        set_property(&mut document, collection, parts.into());
        document
    }

    /// Stores or removes a document at once, with the effects that this has on other resources.
    pub(super) fn replace(&mut self, id: &ResourceId, document: Option<Value>) {
        let old = self.get(id).map(|stored| stored.in_effect().clone()).unwrap_or_default();
        let new = document.as_ref().unwrap_or(&Value::Null);
        self.touch_related(id, &old, new);
        for pool in
            references(&old, "backendAddressPools").filter(|pool| child(new, "backendAddressPools", pool).is_none())
        {
            self.dissolve(pool, &[Kind::Nic, Kind::Instance, Kind::ScaleSet]);
        }
        let Some(mut document) = document else {
            self.remove(id);
            self.release_parts(id, &old);
            return;
        };
        if id.kind() == Kind::PublicIp {
            rules::assign_public_address(self, &mut document);
        }
        let stored = self.put(id, document);
        (stored.previous, stored.state) = (None, State::Succeeded);
    }

    /// A VM's NICs outlive it; a scale set's instances do not.
    fn release_parts(&mut self, id: &ResourceId, old: &Value) {
        let nics =
            items(&property(old, "networkProfile")["networkInterfaces"]).iter().filter(|_| id.kind() == Kind::Vm);
        for nic in nics.filter_map(|nic| text(&nic["id"]).parse().ok()) {
            if let Some(nic) = self.touch(&nic) {
                take_property(&mut nic.document, "virtualMachine");
            }
        }
        let inside = self.all(Kind::Instance).map(|instance| &instance.id).filter(|instance| instance.is_inside(id));
        for instance in inside.cloned().collect::<Vec<_>>() {
            self.replace(&instance, None);
        }
    }

    /// Changes the ETags of the resources whose back references a write changes.
    pub(super) fn touch_related(&mut self, id: &ResourceId, old: &Value, new: &Value) {
        let kind = id.kind();
        let referred = |document: &Value| -> BTreeSet<String> {
            match kind {
                Kind::LoadBalancer => {
                    let frontends = children(document, FRONTENDS).iter();
                    frontends
                        .filter_map(|frontend| reference(frontend, "publicIPAddress"))
                        .map(str::to_lowercase)
                        .collect()
                }
                Kind::PrivateLink => references(document, LINKED_FRONTENDS).map(str::to_lowercase).collect(),
                _ => pools_of(kind, document),
            }
        };
        let (before, after) = (referred(old), referred(new));
        let changed = before.symmetric_difference(&after).filter_map(|target| match kind {
            Kind::LoadBalancer => self.find(Kind::PublicIp, target),
            _ => self.find(Kind::LoadBalancer, parent_of(target)),
        });
        let related: Vec<ResourceId> = changed.map(|stored| stored.id.clone()).chain(id.parent()).collect();
        for id in related {
            self.touch(&id);
        }
    }
}
