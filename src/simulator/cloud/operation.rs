//! Long-running operations.

use std::collections::BTreeSet;

use serde_json::Value;
use tokio::time::Instant;

use super::reply::Refusal;
use super::store::State;
use crate::model::ResourceId;

/// How an operation ends badly.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Refusal,
    /// Whether the document goes back to what it was. Traffic never sees the edit either way.
    pub reverts: bool,
    pub leaves: State,
}

impl Failure {
    pub fn vm_is_going(vm: &ResourceId) -> Self {
        let error = Refusal::new(409, "OperationNotAllowed", format!("VM {} is marked for deletion.", vm.name()));
        Self { error, reverts: true, leaves: State::Succeeded }
    }
}

#[derive(Default)]
pub struct Operations {
    pub(super) all: Vec<Operation>,
    pub(super) running: BTreeSet<(Instant, usize)>,
    /// Those that run on, however long they have been due.
    pub(super) hanging: BTreeSet<(Instant, usize)>,
}

impl Operations {
    pub fn hang_last(&mut self) {
        let last = self.all.last().map(|operation| (operation.due, self.all.len() - 1));
        self.hanging.extend(last.and_then(|last| self.running.take(&last)));
    }

    pub fn stop_hanging(&mut self) {
        self.running.append(&mut self.hanging);
    }
}

pub(super) struct Operation {
    pub(super) id: ResourceId,
    pub(super) due: Instant,
    pub(super) deletes: bool,
    /// The document before this write.
    pub(super) undo: Value,
    pub(super) failure: Option<Failure>,
}
