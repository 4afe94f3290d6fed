//! One party's failed writes, and how long it waits before the next.

use std::collections::BTreeSet;
use std::time::Duration;

use super::attempt::Attempt;
use super::backoff;
use crate::model::{ArmError, Base, ErrorClass, ResourceId};

/// A failed write that nothing has run into again for this long is over.
pub const MEMORY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct FailedWrite {
    /// The resource whose write failed.
    pub id: ResourceId,
    pub error: ArmError,
    pub was_deletion: bool,
    pub(super) failures: u32,
    pub(super) until: Duration,
    pub(super) causes: BTreeSet<Base>,
}

impl FailedWrite {
    pub(super) fn after(previous: Option<&Self>, attempt: &Attempt, error: &ArmError, now: Duration) -> Self {
        let failures = previous.map_or(0, |previous| previous.failures) + 1;
        Self {
            id: attempt.id.clone(),
            error: error.clone(),
            was_deletion: attempt.deletes,
            failures,
            until: now + backoff::after(error, failures),
            causes: attempt.services(),
        }
    }

    /// Whether there is reason to think that the next try fails too.
    pub fn is_lasting(&self) -> bool {
        self.failures > 1 || self.is_worth_telling() || self.error.class() == ErrorClass::GoingAway
    }

    pub fn is_worth_telling(&self) -> bool {
        backoff::is_worth_telling(&self.error, self.failures)
    }

    /// Whether another failure probably has the same cause. Messages differ, as they name the request or the resource.
    pub(super) fn is_like(&self, error: &ArmError) -> bool {
        self.error.code() == error.code()
    }
}
