//! Holds a shared write back for a moment where more Services are about to join it.
//!
//! Whoever misses a write waits for all of it and then for the next, and a load balancer write can take many times
//! as long as a public IP's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Kind, Precondition, ResourceId};
use crate::plan::{Verb, Write};

/// Services that change within this time of each other are one burst.
const BURST_GAP: Duration = Duration::from_millis(60);
const LONGEST_BURST: Duration = Duration::from_secs(1);
/// A public IP that takes longer than this may take for ever, and nothing waits for it.
const LONGEST_CREATION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pacing {
    /// Public IPs that are being created or have yet to be read, and when each began.
    creating: BTreeMap<ResourceId, Duration>,
    created: BTreeSet<ResourceId>,
    /// How long the last one took. No write is held for more than twice that.
    creation_time: Duration,
    last_request: Option<Duration>,
    held_since: BTreeMap<ResourceId, Duration>,
    /// When the writes that are held go at the latest.
    pub deadline: Option<Duration>,
}

impl Pacing {
    pub fn service_changed(&mut self, now: Duration) {
        self.last_request = Some(now);
    }

    pub fn write_began(&mut self, write: &Write, now: Duration) {
        if write.attempt.id.kind() == Kind::PublicIp && write.precondition == Precondition::Absent {
            self.creating.insert(write.attempt.id.clone(), now);
        }
    }

    pub fn write_ended(&mut self, id: &ResourceId, succeeded: bool, now: Duration) {
        if let Some(began) = self.creating.remove(id).filter(|began| succeeded && now - *began < LONGEST_CREATION) {
            self.creation_time = now - began;
            self.created.insert(id.clone());
        }
    }

    /// Takes the writes that should wait out of a plan. `is_unread` tells whether a new public IP has yet to be seen.
    pub fn hold(&mut self, writes: &mut Vec<Write>, now: Duration, is_unread: impl Fn(&ResourceId) -> bool) {
        self.created.retain(is_unread);
        self.creating.retain(|_, began| now - *began < LONGEST_CREATION);
        let is_creating = !self.creating.is_empty() || !self.created.is_empty();
        let burst_ends = self.last_request.map(|at| at + BURST_GAP);
        let (held_before, mut deadline) = (std::mem::take(&mut self.held_since), None::<Duration>);
        writes.retain(|write| {
            let id = &write.attempt.id;
            if !matches!(id.kind(), Kind::LoadBalancer | Kind::SecurityGroup) || write.attempt.causes.is_empty() {
                return true;
            }
            let since = held_before.get(id).copied().unwrap_or(now);
            // Closing never waits for opening.
            let closes = write.changes.iter().any(|change| change.verb == Verb::Remove);
            let for_addresses = (is_creating && !closes).then(|| since + 2 * self.creation_time);
            let until =
                for_addresses.max(burst_ends.map(|end| end.min(since + LONGEST_BURST))).filter(|until| *until > now);
            if let Some(until) = until {
                self.held_since.insert(id.clone(), since);
                deadline = Some(deadline.map_or(until, |earlier| earlier.min(until)));
            }
            until.is_none()
        });
        self.deadline = deadline;
    }
}
