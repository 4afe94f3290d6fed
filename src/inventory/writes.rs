//! Writes in flight, and what their end makes uncertain.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Freshness, Inventory};
use crate::model::{ArmError, Base, ErrorClass, Kind, ResourceId};

/// A write whose reply was lost may still be on its way to ARM, so the next read waits this long.
const LOST_REPLY_GRACE: Duration = Duration::from_secs(1);
const LATEST_END: Duration = Duration::from_secs(600);

/// What the inventory needs to know of a write.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: ResourceId,
    pub deletes: bool,
    /// The Services that it is for, each with the words by which an error could point at it.
    pub causes: BTreeMap<Base, Vec<String>>,
    /// The load balancers whose members it changes. None of them is written meanwhile.
    pub lanes: Vec<ResourceId>,
    /// Other resources whose ETag it changes.
    pub touches: Vec<ResourceId>,
    /// It changes machines, or makes a pool that they are about to join, so all are read again before a write.
    pub stirs_machines: bool,
    /// Azure answers it before the work is done.
    pub ends_late: bool,
}

impl Attempt {
    pub fn new(id: ResourceId) -> Self {
        Self {
            id,
            deletes: false,
            causes: BTreeMap::new(),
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
}

impl Inventory {
    pub fn begin_write(&mut self, attempt: Attempt) {
        let holder = attempt.holder();
        let entry = self.entry(&holder);
        entry.unconfirmed.extend(attempt.causes.keys());
        // Only what cannot exist is written unread.
        entry.last.get_or_insert(None);
        for balancer in attempt.lanes.iter().chain([&holder]) {
            self.members_turn.remove(balancer);
        }
        self.writing.insert(holder, attempt);
    }

    pub fn finish_write(&mut self, holder: &ResourceId, result: Result<(), ArmError>) {
        let Some(attempt) = self.writing.remove(holder) else { return };
        let (tick, now, generation) = (self.next_tick(), self.now, self.resyncs);
        let entry = self.entry(holder);
        entry.written_at = tick;
        if result.is_ok() && attempt.deletes && attempt.id == *holder {
            entry.succeed(None, tick, generation);
        } else {
            // A machine's membership shows in its load balancer, which one read tells for all of them.
            entry.age(if holder.kind().is_machine() && result.is_ok() { Freshness::Stale } else { Freshness::Due });
            entry.superseded = entry.last.as_ref().and_then(|last| last.as_ref()?.meta().etag.clone());
            entry.by_name = result.is_err();
            if result.as_ref().is_err_and(|error| error.class() == ErrorClass::Transient) {
                entry.not_before = now + LOST_REPLY_GRACE;
            }
        }
        for id in attempt.lanes.iter().chain(&attempt.touches) {
            self.touch(id, tick);
        }
        match attempt.id.kind() {
            Kind::LoadBalancer => _ = self.members_turn.insert(attempt.id.clone()),
            Kind::Pool => _ = self.pool_writes.insert(attempt.id.clone(), tick),
            _ => {}
        }
        if attempt.ends_late && result.is_ok() {
            self.late_ends.insert(attempt.id.clone(), now + LATEST_END);
        }
        if attempt.stirs_machines || attempt.deletes && attempt.id.kind() == Kind::LoadBalancer {
            self.doubt_machines();
        }
        match result {
            Ok(()) => self.setbacks.succeed(&attempt),
            Err(error) => {
                self.doubt_what_explains(&attempt, &error);
                self.setbacks.fail(&attempt, error, now);
            }
        }
    }

    fn touch(&mut self, id: &ResourceId, tick: u64) {
        let is_idle = !self.writing.values().any(|write| write.lanes.contains(id));
        let Some(entry) = self.resources.get_mut(id) else { return };
        entry.touched_at = tick;
        entry.superseded = entry.last.as_ref().and_then(|last| last.as_ref()?.meta().etag.clone());
        entry.age(if id.kind() == Kind::LoadBalancer { Freshness::Due } else { Freshness::Stale });
        if is_idle && entry.failure.is_none() {
            entry.not_before = Duration::ZERO;
        }
    }

    /// A refusal means that Azure is not as the inventory has it, so whatever could explain it is read again.
    fn doubt_what_explains(&mut self, attempt: &Attempt, error: &ArmError) {
        if matches!(error.class(), ErrorClass::Transient | ErrorClass::Throttled | ErrorClass::Conflict) {
            return;
        }
        let words = error.message().split(|c: char| c.is_whitespace() || "'\",;[]".contains(c));
        let named = words.filter_map(|word| word.trim_end_matches('.').parse::<ResourceId>().ok()).map(|id| id.root());
        for id in named.chain(attempt.touches.iter().cloned()) {
            if matches!(id.kind(), Kind::Nic | Kind::PublicIp | Kind::Vm | Kind::ScaleSet) {
                self.entry(&id).age(Freshness::Due);
            }
        }
        if attempt.id.kind() == Kind::LoadBalancer {
            self.doubt_lists(Kind::PrivateLink);
            self.doubt_lists(Kind::ScaleSet);
            self.doubt_lists(Kind::Instance);
        }
    }
}
