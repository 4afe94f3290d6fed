//! Keeps the stored memory up to date, one write at a time.

use std::time::Duration;

use tracing::warn;

use crate::cluster::MemoryError;
use crate::model::Memory;

/// Changes are gathered for this long after each write.
const PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Saver {
    is_saving: bool,
    not_before: Duration,
    /// When a change that had to wait can be written.
    pub deadline: Option<Duration>,
}

impl Saver {
    /// `change` is a memory that differs from the stored one. It is returned if it is to be written now.
    pub fn admit(&mut self, change: Option<Memory>, now: Duration) -> Option<Memory> {
        self.deadline = (change.is_some() && self.not_before > now).then_some(self.not_before);
        let admitted = change.filter(|_| !self.is_saving && self.deadline.is_none());
        self.is_saving |= admitted.is_some();
        admitted
    }

    /// Returns what is stored now, or why nothing can be. `None` if the write is to be repeated.
    pub fn finish(&mut self, result: Result<Memory, MemoryError>, now: Duration) -> Option<Result<Memory, String>> {
        (self.is_saving, self.not_before) = (false, now + PAUSE);
        match result {
            Ok(memory) => Some(Ok(memory)),
            Err(MemoryError::Unusable(why)) => Some(Err(why)),
            Err(MemoryError::Failed(error)) => {
                warn!(%error, "cannot write azlb's ConfigMap; trying again");
                self.not_before = now + PAUSE_AFTER_A_FAILURE;
                None
            }
        }
    }
}
