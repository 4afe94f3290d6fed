//! What another client does, at once and without a trace in the call log.
//!
//! Addresses are allocated and ETags change as for a request, but nothing is validated, so a test can set up any state.
//! A mistake in a test's own setup panics.

use serde_json::Value;

use super::state::{Azure, Cloud};
use super::store::{State, Stored, stored_id};
use super::view::View;
use crate::model::{Kind, ResourceId};

impl Azure {
    /// A resource as a GET shows it, with its instance view.
    pub fn get(&self, id: &ResourceId) -> Option<Value> {
        View::new(&self.lock().store, true).resource(id)
    }

    /// Every resource of a kind that has a document of its own, in any group.
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        let cloud = self.lock();
        let view = View::new(&cloud.store, true);
        cloud.store.all(kind).map(|stored| view.show(stored)).collect()
    }

    pub fn ids(&self) -> Vec<ResourceId> {
        self.lock().store.everything().map(|stored| stored.id.clone()).collect()
    }

    /// Whether an operation on it is running.
    pub fn is_busy(&self, id: &ResourceId) -> bool {
        self.lock().store.get(&stored_id(id)).is_some_and(Stored::is_busy)
    }

    /// Creates or replaces a resource, a pool, a subnet or an endpoint connection, and returns it as a GET shows it.
    pub fn insert(&self, id: &ResourceId, document: Value) -> Value {
        self.lock().set(id, Some(document));
        self.get(id).expect("it was just stored")
    }

    pub fn edit(&self, id: &ResourceId, change: impl FnOnce(&mut Value)) {
        let mut document = self.lock().store.document(id).unwrap_or_else(|| panic!("{id} does not exist")).clone();
        change(&mut document);
        self.lock().set(id, Some(document));
    }

    pub fn remove(&self, id: &ResourceId) {
        self.lock().set(id, None);
    }

    /// Leaves a resource serving, in the state `Failed`.
    pub fn mark_failed(&self, id: &ResourceId) {
        self.lock().store.touch(&stored_id(id)).unwrap_or_else(|| panic!("{id} does not exist")).state = State::Failed;
    }
}

impl Cloud {
    fn set(&mut self, id: &ResourceId, document: Option<Value>) {
        let root = stored_id(id);
        if root == *id && document.is_none() {
            return self.store.replace(id, None);
        }
        let busy = self.store.get(&root).filter(|stored| stored.is_busy()).map(|stored| stored.state);
        let document = self.store.with_part(id, document);
        let stored = self.seed(&root, document);
        stored.state = busy.unwrap_or(State::Succeeded);
    }
}
