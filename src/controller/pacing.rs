//! Holds a shared write back where more Services are about to join it.
//!
//! Whoever misses a write waits for all of it and then for the next, and a load balancer write can take many times
//! as long as a public IP's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gathering::BURST_GAP;
use crate::cluster::{FinalizerEdit, ServicePatch};
use crate::inventory::{ClusterState, Read};
use crate::model::{Base, Kind, Precondition, ResourceId};
use crate::plan::{Change, Verb, Write};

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
    /// When a new Service last got past either step.
    last_arrival: Duration,
    /// So many came at once that they go in one write.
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
        }
    }

    pub fn patch_ended(&mut self, patch: &ServicePatch, succeeded: bool, now: Duration) {
        if self.admitting.remove(&Base::from_uid(&patch.uid)) && succeeded {
            self.last_arrival = now;
        }
    }

    pub fn write_began(&mut self, Write { attempt, precondition, .. }: &Write, now: Duration) {
        self.held_since.remove(&attempt.id);
        if attempt.id.kind() == Kind::PublicIp && *precondition == Precondition::Absent {
            self.creating.insert(attempt.id.clone(), now);
        }
    }

    pub fn write_ended(&mut self, id: &ResourceId, succeeded: bool, now: Duration) {
        if let Some(began) = self.creating.remove(id).filter(|_| succeeded) {
            self.creation_time = Some(now - began).filter(|it| *it < LONGEST_CREATION).unwrap_or(self.creation_time);
            self.created.insert(id.clone());
            self.last_arrival = now;
        }
    }

    /// Takes the writes that should wait out of a plan, and returns the resources that wait for a crowd. `reads` are
    /// the plan's.
    pub fn hold(
        &mut self,
        writes: &mut Vec<Write>,
        reads: &BTreeSet<Read>,
        cluster: &ClusterState,
        now: Duration,
    ) -> Vec<ResourceId> {
        self.created.retain(|id| reads.contains(&Read::Resource(id.clone())));
        let is_creating = self.creating.values().any(|at| now - *at < LONGEST_CREATION) || !self.created.is_empty();
        let are_coming = !(self.admitting.is_empty() && self.creating.is_empty() && self.created.is_empty());
        self.is_crowd &= are_coming || now <= self.last_arrival + CROWD_GAP;
        self.is_crowd |= self.admitting.len() + self.creating.len() >= CROWD;
        // A write drops out of the plans while its resource is read again.
        self.held_since.retain(|id, _| self.is_crowd || writes.iter().any(|write| write.attempt.id == *id));
        let is_for_a_new_service = |change: &Change| {
            let service = change.service.as_ref().and_then(|key| cluster.services.get(key));
            service.is_some_and(|service| service.published.is_empty())
        };
        let mut crowded = Vec::new();
        self.deadline = None;
        writes.retain(|Write { attempt, changes, .. }| {
            if !attempt.id.kind().is_shared() || attempt.causes.is_empty() {
                return true;
            }
            let since = *self.held_since.entry(attempt.id.clone()).or_insert(now);
            // An internal load balancer has no public IP to wait for.
            let is_awaited =
                !self.admitting.is_empty() || attempt.id.kind() != Kind::LoadBalancer || !attempt.touches.is_empty();
            let for_others = match self.is_crowd {
                // Closing never waits for opening.
                _ if changes.iter().any(|change| change.verb == Verb::Remove) => None,
                false => is_creating.then(|| since + 2 * self.creation_time),
                true => (are_coming && is_awaited && changes.iter().all(is_for_a_new_service))
                    .then(|| (self.last_arrival + CROWD_GAP).min(since + LONGEST_CROWD)),
            };
            let for_the_burst = self.last_request.map(|at| (at + BURST_GAP).min(since + LONGEST_BURST));
            let Some(until) = for_others.max(for_the_burst).filter(|until| *until > now) else { return true };
            self.deadline = Some(self.deadline.map_or(until, |earlier| earlier.min(until)));
            crowded.extend(self.is_crowd.then(|| attempt.id.clone()));
            false
        });
        crowded
    }
}
