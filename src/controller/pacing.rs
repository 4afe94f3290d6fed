//! Holds a shared write back where more Services are about to join it.
//!
//! Whoever misses a write waits for all of it and then for the next, and a load balancer write can take many times
//! as long as a public IP's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gathering::BURST_GAP;
use crate::cluster::{FinalizerEdit, ServicePatch};
use crate::model::{Base, Kind, Precondition, ResourceId};
use crate::plan::{Verb, Write};

const LONGEST_BURST: Duration = Duration::from_secs(1);
/// A public IP that takes longer than this may take for ever, and nothing waits for it.
const LONGEST_CREATION: Duration = Duration::from_secs(30);
/// So many new Services at once queue for the API server or for ARM's quota.
const CROWD: usize = 50;
/// A crowd is waited for while one of it arrives this often, up to the longest time.
const CROWD_GAP: Duration = Duration::from_secs(5);
const LONGEST_CROWD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pacing {
    /// Services that are getting their finalizer.
    admitting: BTreeSet<Base>,
    /// Public IPs that are being created or have yet to be read, and when each began.
    creating: BTreeMap<ResourceId, Duration>,
    created: BTreeSet<ResourceId>,
    /// How long the last one took. A write is held for twice that.
    creation_time: Duration,
    /// All Services that were in either state lately, and when the last of them got a step further.
    newcomers: BTreeSet<Base>,
    last_arrival: Duration,
    /// They are or were a crowd, which goes in one write.
    is_crowd: bool,
    last_request: Option<Duration>,
    held_since: BTreeMap<ResourceId, Duration>,
    /// When the writes that are held go at the latest.
    pub deadline: Option<Duration>,
}

impl Pacing {
    pub fn service_changed(&mut self, now: Duration) {
        self.last_request = Some(now);
    }

    pub fn patch_began(&mut self, patch: &ServicePatch) {
        if matches!(patch.finalizer, Some(FinalizerEdit::Add(_))) {
            self.admitting.insert(Base::from_uid(&patch.uid));
            self.newcomers.insert(Base::from_uid(&patch.uid));
        }
    }

    pub fn patch_ended(&mut self, patch: &ServicePatch, succeeded: bool, now: Duration) {
        if self.admitting.remove(&Base::from_uid(&patch.uid)) && succeeded {
            self.last_arrival = now;
        }
    }

    pub fn write_began(&mut self, Write { attempt, precondition, .. }: &Write, now: Duration) {
        if attempt.id.kind() == Kind::PublicIp && *precondition == Precondition::Absent {
            self.creating.insert(attempt.id.clone(), now);
            self.newcomers.extend(attempt.causes.keys());
        }
    }

    pub fn write_ended(&mut self, id: &ResourceId, succeeded: bool, now: Duration) {
        if let Some(began) = self.creating.remove(id).filter(|_| succeeded) {
            self.creation_time = Some(now - began).filter(|it| *it < LONGEST_CREATION).unwrap_or(self.creation_time);
            self.created.insert(id.clone());
            self.last_arrival = now;
        }
    }

    /// Takes the writes that should wait out of a plan. `is_unread` tells whether a new public IP has yet to be seen.
    pub fn hold(&mut self, writes: &mut Vec<Write>, now: Duration, is_unread: impl Fn(&ResourceId) -> bool) {
        self.created.retain(is_unread);
        let is_creating = self.creating.values().any(|at| now - *at < LONGEST_CREATION) || !self.created.is_empty();
        let are_coming = !(self.admitting.is_empty() && self.creating.is_empty() && self.created.is_empty());
        if !are_coming && now > self.last_arrival + CROWD_GAP {
            (self.newcomers, self.is_crowd) = Default::default();
        }
        self.is_crowd |= self.admitting.len() + self.creating.len() >= CROWD;
        let burst_ends = self.last_request.map(|at| at + BURST_GAP);

        let (held_before, mut deadline) = (std::mem::take(&mut self.held_since), None::<Duration>);
        writes.retain(|Write { attempt, changes, .. }| {
            if !is_shared(&attempt.id) || attempt.causes.is_empty() {
                return true;
            }
            let since = held_before.get(&attempt.id).copied().unwrap_or(now);
            // Closing never waits for opening.
            let opens = changes.iter().all(|change| change.verb != Verb::Remove);
            let for_addresses = (is_creating && opens && !self.is_crowd).then(|| since + 2 * self.creation_time);
            let is_the_crowds =
                are_coming && self.is_crowd && attempt.causes.keys().all(|it| self.newcomers.contains(it));
            let for_the_crowd =
                (is_the_crowds && opens).then(|| (self.last_arrival + CROWD_GAP).min(since + LONGEST_CROWD));
            let for_the_burst = burst_ends.map(|end| end.min(since + LONGEST_BURST));
            let until = for_addresses.max(for_the_crowd).max(for_the_burst).filter(|until| *until > now);
            if let Some(until) = until {
                self.held_since.insert(attempt.id.clone(), since);
                deadline = Some(deadline.map_or(until, |earlier| earlier.min(until)));
            }
            until.is_none()
        });
        self.deadline = deadline;
    }
}

fn is_shared(id: &ResourceId) -> bool {
    matches!(id.kind(), Kind::LoadBalancer | Kind::SecurityGroup)
}
