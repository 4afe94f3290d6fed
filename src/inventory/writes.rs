//! Writes in flight, and what their end makes uncertain.

use std::collections::BTreeMap;
use std::time::Duration;

use super::attempt::{Attempt, Running};
use super::cluster::ClusterState;
use super::entry::Freshness;
use super::state::Inventory;
use crate::intent::Service;
use crate::model::resource::{LoadBalancer, State, View};
use crate::model::{ArmError, Base, ErrorClass, Kind, ResourceId};

/// A write whose reply was lost may still be on its way to ARM, so the next read waits this long.
const LOST_REPLY_GRACE: Duration = Duration::from_secs(1);
const LATEST_END: Duration = Duration::from_secs(600);
const LONGEST_USUAL_WRITE: Duration = Duration::from_secs(60);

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
        self.unchecked.remove(&holder);
        self.writing.insert(holder, Running { attempt, began: self.now, is_overdue: false });
    }

    pub fn finish_write(&mut self, holder: &ResourceId, result: Result<(), ArmError>) {
        let Some(write) = self.writing.remove(holder) else { return };
        let attempt = &write.attempt;
        let (tick, now, generation) = (self.next_tick(), self.now, self.resyncs);
        let entry = self.entry(holder);
        entry.written_at = tick;
        if result.is_ok() && attempt.deletes && attempt.id == *holder {
            entry.succeed(None, tick, generation);
            self.alterations.forget(holder);
            self.rollbacks.remove(holder);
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
        if !attempt.lanes.is_empty() && result.is_ok() {
            // One that hung must not set the standard for long.
            let usual = self.machine_write_time.unwrap_or(Duration::ZERO).mul_f64(0.9);
            self.machine_write_time = Some(usual.max((now - write.began).min(LONGEST_USUAL_WRITE)));
        }
        match result {
            Ok(()) => {
                let awaits_verdict = attempt.body.is_some() && self.alterations.distrusts(&attempt.id);
                if !awaits_verdict {
                    self.failed_writes.succeed(attempt, now);
                }
                if attempt.body.is_some() {
                    self.unchecked.insert(holder.clone(), (write, awaits_verdict));
                }
            }
            Err(error) => {
                self.doubt_what_explains(attempt, &error);
                self.prepare_rollback(attempt, &error);
                self.failed_writes.fail(attempt, &error, now);
            }
        }
    }

    /// A write that was stopped before it was sent.
    pub fn refuse(&mut self, attempt: &Attempt, error: &ArmError) {
        self.failed_writes.fail(attempt, error, self.now);
    }

    /// Where a load balancer stays `Failed`, finds the rules that writes before a restart may have added.
    pub fn suspect(&mut self, id: &ResourceId, cluster: &ClusterState) {
        let before = self.resources.get(id).and_then(|entry| LoadBalancer::of(entry.last.as_ref()?.as_deref()?));
        if let Some(rollback) = self.rollbacks.get_mut(id).filter(|rollback| rollback.is_needed)
            && let Some(before) = before.filter(|before| before.meta.state == State::Failed)
        {
            let is_waiting = |it: &&Service| !it.paused && it.condition.as_ref().is_some_and(|it| !it.ready);
            let waiting: BTreeMap<Base, &Service> =
                cluster.services.values().filter(is_waiting).map(|it| (it.base, it)).collect();
            rollback.suspect(before, |rule| {
                rule.base.and_then(|base| waiting.get(&base)).is_some_and(|service| match service.record.present() {
                    Some(record) if !record.ports.is_empty() => !record.ports.contains(&rule.port()),
                    _ => service.published.is_empty(),
                })
            });
        }
    }

    /// A write that ARM did not refuse may have left its content behind.
    fn prepare_rollback(&mut self, attempt: &Attempt, error: &ArmError) {
        let may_be_stored = attempt.id.kind() == Kind::LoadBalancer && error.status().is_none();
        let Some(sent) = attempt.body.as_ref().filter(|_| may_be_stored) else { return };
        let mut rollback = self.rollbacks.remove(&attempt.id).unwrap_or_default();
        rollback.note(self.last(&attempt.id).and_then(LoadBalancer::of), sent);
        rollback.is_needed |= self.failed_writes.is_about_content(attempt, error);
        self.rollbacks.insert(attempt.id.clone(), rollback);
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
