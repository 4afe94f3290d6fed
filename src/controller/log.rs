//! What the log says of writes and orphans.

use std::collections::BTreeSet;

use tracing::{debug, info, warn};

use crate::model::{ArmError, ErrorClass, ResourceId};
use crate::plan::{Orphan, Write};

const MOST_LOGGED_CHANGES: usize = 200;

/// What has been said, and need not be said again.
#[derive(Default)]
pub struct Said {
    orphans: Vec<Orphan>,
    /// What a dry run has logged of the present plan.
    rehearsed: BTreeSet<String>,
}

impl Said {
    pub fn rehearse(&mut self, writes: &[Write], is_complete: bool) {
        let mut planned = BTreeSet::new();
        for write in writes {
            if !self.rehearsed.contains(&write.to_string()) {
                info!(resource = write.attempt.id.label(), changes = summary(write), "dry run: would write");
            }
            planned.insert(write.to_string());
        }
        if is_complete { self.rehearsed = planned } else { self.rehearsed.extend(planned) }
    }

    pub fn report_orphans(&mut self, orphans: Vec<Orphan>) {
        for orphan in orphans.iter().filter(|orphan| self.orphans.iter().all(|known| known.base != orphan.base)) {
            let (service, addresses) = (orphan.service.as_deref(), &orphan.addresses);
            warn!(name = %orphan.base, ?service, ?addresses, "a Service vanished without cleanup; the command orphans shows what it left");
        }
        self.orphans = orphans;
    }
}

pub fn writing(write: &Write) {
    info!(resource = write.attempt.id.label(), changes = summary(write), "writing");
}

pub fn written(id: &ResourceId, result: &Result<(), ArmError>) {
    match result {
        Ok(()) => debug!(resource = id.label(), "written"),
        Err(error) if matches!(error.class(), ErrorClass::Conflict | ErrorClass::GoingAway) => {
            info!(resource = id.label(), %error, "a write met another change; reading again");
        }
        Err(error) => warn!(resource = id.label(), %error, request = error.request_id(), "a write failed"),
    }
}

fn summary(write: &Write) -> String {
    let mut changes: Vec<String> = write.changes.iter().take(MOST_LOGGED_CHANGES).map(ToString::to_string).collect();
    changes
        .extend(write.changes.len().checked_sub(MOST_LOGGED_CHANGES + 1).map(|more| format!("and {} more", more + 1)));
    changes.join("; ")
}
