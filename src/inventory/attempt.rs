//! What the inventory needs to know of a write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Base, Document, Kind, ResourceId};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: ResourceId,
    pub deletes: bool,
    /// What a PUT sends, to be compared with what Azure stores.
    pub body: Option<Document>,
    /// The Services that it is for, each with the words by which an error could point at it.
    pub causes: BTreeMap<Base, Vec<String>>,
    /// The rules that it removes for no Service of `causes`.
    pub closings: Vec<ResourceId>,
    /// Those among them that other rules take over from. Azure may refuse these without naming them.
    pub narrowings: Vec<ResourceId>,
    /// The load balancers whose members it changes. None of them is written meanwhile, until it is overdue.
    pub lanes: Vec<ResourceId>,
    /// Other resources whose ETag it changes.
    pub touches: Vec<ResourceId>,
    /// It changes machines, or makes a pool that they are about to join, so all are read again before a write.
    pub stirs_machines: bool,
    /// Azure answers it before the work is done.
    pub ends_late: bool,
}

/// A write in flight.
#[derive(Clone)]
pub struct Running {
    pub attempt: Attempt,
    pub began: Duration,
    /// It is a machine's, and has taken so long that nothing else waits for it any more.
    pub is_overdue: bool,
}

impl Running {
    pub fn may_become_overdue(&self) -> bool {
        !self.is_overdue && !self.attempt.lanes.is_empty()
    }
}

impl Attempt {
    pub fn new(id: ResourceId) -> Self {
        Self {
            id,
            deletes: false,
            body: None,
            causes: BTreeMap::new(),
            closings: Vec::new(),
            narrowings: Vec::new(),
            lanes: Vec::new(),
            touches: Vec::new(),
            stirs_machines: false,
            ends_late: false,
        }
    }

    /// The resource that is read to see the result: a part shares its parent's ETag.
    pub fn holder(&self) -> ResourceId {
        match self.id.kind() {
            Kind::Pool | Kind::EndpointConnection => self.id.root(),
            _ => self.id.clone(),
        }
    }

    /// Whether it writes a resource that many Services have parts in.
    pub(super) fn is_shared(&self) -> bool {
        self.id.kind().is_shared() && !self.deletes
    }

    pub(super) fn services(&self) -> BTreeSet<Base> {
        self.causes.keys().copied().collect()
    }

    /// The closing that a text points at.
    pub(super) fn closing_in(&self, text: &str) -> Option<&ResourceId> {
        let text = text.to_lowercase();
        self.closings.iter().filter(|id| mentions(&text, id.name())).max_by_key(|id| id.name().len())
    }

    /// Those of its Services that a text points at.
    pub(super) fn named_in(&self, text: &str) -> BTreeSet<Base> {
        let text = text.to_lowercase();
        let named = self.causes.iter().filter(|(_, clues)| clues.iter().any(|clue| mentions(&text, clue)));
        named.map(|(base, _)| *base).collect()
    }
}

/// Whether the text holds the clue as a whole word, so that `10.0.0.1` is not found in `10.0.0.12`.
fn mentions(text: &str, clue: &str) -> bool {
    let continues = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    text.match_indices(clue)
        .any(|(at, _)| !continues(text[..at].chars().next_back()) && !continues(text[at + clue.len()..].chars().next()))
}
