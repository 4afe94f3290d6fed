//! The one task that owns the inventory.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, debug, error, info, info_span, warn};

use super::altered;
use super::memory::Saver;
use super::nodes::NodeWork;
use super::observer::{News, Observer, extras};
use super::pacing::Pacing;
use super::reporter::Reporter;
use super::requests::{perform_read, perform_write};
use super::setup::Controller;
use crate::cluster::{ClusterError, MemoryError, ServicePatch};
use crate::config::PoolKind;
use crate::intent::Goal;
use crate::inventory::{Answer, Fetch, Read};
use crate::model::{ArmError, ErrorClass, Kind, Memory, NodeEdit, ResourceId};
use crate::plan::{Change, Impact, Orphan, Plan, Progress, Verdict, Write, explain};
use crate::telemetry::Operation;

/// News is gathered for at least this long, and for as long as the last plan took.
const GATHER: Duration = Duration::from_millis(5);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// While a Service fails, what it names is looked for this often, in case somebody has made it.
const SECOND_LOOK: Duration = Duration::from_secs(10);
/// The wait for ARM's quota to allow more writes to machines.
const RATION_INTERVAL: Duration = Duration::from_millis(200);
/// The traffic's path is judged this long after a plan, so that a burst of plans shares the cost.
const INSPECTION_DELAY: Duration = Duration::from_secs(2);
const VM_CHECKS_PER_RESYNC: u32 = 4;
const MOST_MEMBER_WRITES: usize = 128;
const MOST_LOGGED_CHANGES: usize = 200;

enum Done {
    Read(Fetch, Answer),
    Write { id: ResourceId, holder: ResourceId, began: Duration, releases: Vec<Change>, result: Result<(), ArmError> },
    Patch(ServicePatch, Result<(), ClusterError>),
    Memory(Result<Memory, MemoryError>),
    Node(NodeEdit, Result<(), ClusterError>),
}

impl Controller {
    /// Runs until it is dropped. Dropping it abandons every request at once, as a crash would.
    pub async fn run(self) {
        Loop::new(&self).run(None).await;
    }

    /// Runs until nothing is left to do. It waits for retries for no longer than `patience` in all.
    pub async fn run_to_rest(self, patience: Duration) {
        Loop::new(&self).run(Some(patience)).await;
    }
}

pub struct Loop<'c> {
    controller: &'c Controller,
    observer: Observer<'c>,
    reporter: Reporter<'c>,
    pacing: Pacing,
    saver: Saver,
    nodes: NodeWork<'c>,
    jobs: FuturesUnordered<BoxFuture<'c, Done>>,
    started: Instant,
    next_plan: Duration,
    next_resync: Duration,
    next_vm_check: Duration,
    next_inspection: Duration,
    gather: Duration,
    passes: u64,
    is_failing: bool,
    members_changed: bool,
    orphans: Vec<Orphan>,
    /// What a dry run has logged of the present plan.
    rehearsed: BTreeSet<String>,
}

impl<'c> Loop<'c> {
    pub fn new(controller: &'c Controller) -> Self {
        let mut observer = Observer::new(&controller.settings);
        observer.is_rehearsal = controller.dry_run;
        Self {
            controller,
            observer,
            reporter: Reporter::new(controller),
            pacing: Pacing::default(),
            saver: Saver::default(),
            nodes: NodeWork::new(controller),
            jobs: FuturesUnordered::new(),
            started: Instant::now(),
            next_plan: Duration::ZERO,
            next_resync: controller.resync,
            next_vm_check: controller.resync / VM_CHECKS_PER_RESYNC,
            next_inspection: Duration::MAX,
            gather: GATHER,
            passes: 0,
            is_failing: false,
            members_changed: false,
            orphans: Vec::new(),
            rehearsed: BTreeSet::new(),
        }
    }

    /// Without `patience` it never rests.
    pub async fn run(mut self, mut patience: Option<Duration>) {
        let mut changes = self.controller.cluster.watch(extras(&self.controller.settings));
        let mut paused = self.controller.paused.clone();
        loop {
            self.controller.telemetry.heartbeat();
            self.controller
                .telemetry
                .set_ready(self.observer.is_complete() && self.controller.telemetry.has_ever_signed_in());
            let wake = self.started
                + self.next_plan.min(self.next_resync).min(self.next_inspection).min(self.now() + HEARTBEAT);
            let pause_changes = async {
                if paused.changed().await.is_err() {
                    pending::<()>().await;
                }
            };
            tokio::select! {
                biased;
                () = sleep_until(wake) => {
                    let passes = self.passes;
                    self.tick();
                    if self.passes > passes && patience.as_mut().is_some_and(|patience| self.comes_to_rest(patience)) {
                        return;
                    }
                }
                () = pause_changes => self.note(News::Something),
                Some(done) = self.jobs.next() => self.finish(done),
                change = changes.next() => {
                    let Some(change) = change else { return };
                    self.observer.inventory.advance(self.now());
                    let news = self.observer.take(change);
                    self.note(news);
                }
            }
        }
    }

    /// Whether the last plan started nothing, and no other is due within `patience`, of which each wait uses some.
    fn comes_to_rest(&self, patience: &mut Duration) -> bool {
        if !self.jobs.is_empty() || !self.observer.is_complete() {
            return false;
        }
        if self.pacing.deadline.or(self.saver.deadline).is_some() {
            return false;
        }
        let wait = self.next_plan.saturating_sub(self.now());
        // A Service that fails is looked at again and again, but only somebody else can mend it.
        let is_only_looking = self.is_failing && wait > SECOND_LOOK / 2;
        if wait > *patience || is_only_looking && self.observer.inventory.next_deadline().is_none() {
            return true;
        }
        *patience -= wait;
        false
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn note(&mut self, news: News) {
        if news == News::Request {
            self.pacing.service_changed(self.now());
        }
        if news != News::Nothing {
            self.next_plan = self.next_plan.min(self.now() + self.gather);
        }
    }

    fn finish(&mut self, done: Done) {
        let now = self.now();
        self.observer.inventory.advance(now);
        match done {
            Done::Read(fetch, answer) => {
                if let Answer::Failed(error) = &answer {
                    warn!(read = %fetch.read, %error, request = error.request_id(), "a read failed");
                }
                self.observer.inventory.finish_read(fetch, answer);
            }
            Done::Write { id, holder, began, releases, result } => {
                for release in releases.iter().filter(|_| result.is_ok()) {
                    self.reporter.released(&self.observer.cluster, release);
                }
                match &result {
                    Ok(()) => debug!(resource = id.label(), "written"),
                    Err(error) if matches!(error.class(), ErrorClass::Conflict | ErrorClass::GoingAway) => {
                        info!(resource = id.label(), %error, "a write met another change; reading again");
                    }
                    Err(error) => warn!(resource = id.label(), %error, request = error.request_id(), "a write failed"),
                }
                if id.kind().is_machine() || id.kind() == Kind::Pool {
                    self.controller.telemetry.operation(Operation::UpdateNodes, None, now - began, result.is_ok());
                    self.members_changed |= result.is_ok();
                }
                self.nodes.finish_write(&id, &result, now);
                self.pacing.write_ended(&id, result.is_ok(), now);
                self.observer.inventory.finish_write(&holder, result);
                let unserved = (self.observer.cluster.services.values()).filter(|it| {
                    !it.paused && it.published.is_empty() && it.condition.as_ref().is_some_and(|it| !it.ready)
                });
                self.observer.inventory.suspect(&holder, unserved.map(|service| service.base));
            }
            Done::Memory(result) => {
                self.saver.finish(result, now).into_iter().for_each(|it| self.observer.remember(it))
            }
            Done::Node(edit, result) => self.nodes.finish_edit(&edit, &result, now),
            Done::Patch(patch, result) => self.reporter.patched(patch, result, now),
        }
        self.note(News::Something);
    }

    fn tick(&mut self) {
        let now = self.now();
        self.observer.inventory.advance(now);
        if now >= self.next_resync {
            self.observer.resync();
            (self.next_resync, self.next_plan) = (now + self.controller.resync, now);
            if std::mem::take(&mut self.members_changed) {
                self.reporter.members_changed(&self.observer.cluster);
            }
        }
        // An IP-based pool shows no sign of a dying VM, and its Node takes a while to change.
        if self.controller.settings.pool_kind == PoolKind::Addresses && now >= self.next_vm_check {
            self.observer.inventory.doubt_few_vms();
            (self.next_vm_check, self.next_plan) = (now + self.controller.resync / VM_CHECKS_PER_RESYNC, now);
        }
        if now >= self.next_inspection {
            self.inspect(now);
        }
        if now < self.next_plan {
            return;
        }
        if self.is_failing {
            self.observer.inventory.doubt_absences(SECOND_LOOK);
        }
        self.passes += 1;
        let is_rationed = info_span!("pass", number = self.passes).in_scope(|| self.step(now));
        let took = self.now() - now;
        self.gather = GATHER.max(took);
        self.next_inspection = self.next_inspection.min(now + INSPECTION_DELAY.max(took * 20));
        let deadlines = [
            self.observer.inventory.next_deadline(),
            self.reporter.next_deadline(&self.observer.cluster, now),
            self.pacing.deadline,
            self.saver.deadline,
            self.nodes.deadline,
            is_rationed.then_some(now + RATION_INTERVAL),
            self.is_failing.then_some(now + SECOND_LOOK),
        ];
        self.next_plan = deadlines.into_iter().flatten().min().unwrap_or(Duration::MAX).max(self.now() + self.gather);
    }

    /// Plans once, and starts what can start. Returns whether work waits for ARM's quota, or behind what the guard
    /// stopped.
    fn step(&mut self, now: Duration) -> bool {
        let controller = self.controller;
        let is_paused = *controller.paused.borrow();
        let busy = self.observer.inventory.writes_in_flight().filter(|write| write.id.kind().is_machine()).count();
        let room = controller.arm.spare_writes().min(MOST_MEMBER_WRITES.saturating_sub(busy));
        let mut plan = self.observer.plan(room);
        let memory = self.observer.memory_to_store(&mut plan).filter(|_| !is_paused);
        if let Some(memory) = self.saver.admit(memory, now) {
            let save = async move { Done::Memory(controller.cluster.save_memory(&memory).await.map(|()| memory)) };
            self.jobs.push(save.boxed());
        }
        let Plan { mut reads, mut writes, mut verdicts, is_rationed, refusals, orphans, .. } = plan;
        for edit in self.nodes.step(&self.observer, is_paused, now, &mut reads, &mut writes) {
            let send = async move {
                let result = controller.cluster.edit_node(&edit).await;
                Done::Node(edit, result)
            };
            self.jobs.push(send.boxed());
        }
        controller.telemetry.planned(self.now() - now);
        refusals.iter().for_each(|refusal| error!("{refusal}"));
        controller.telemetry.objected(&refusals);
        if let Some(orphans) = orphans {
            self.report_orphans(orphans);
        }

        if controller.dry_run {
            self.rehearse(&writes, reads.is_empty());
        } else if !is_paused {
            self.pacing.hold(&mut writes, now, |id| reads.contains(&Read::Resource(id.clone())));
            writes.into_iter().for_each(|write| self.start_write(write, now));
        }
        for fetch in self.observer.inventory.begin_reads(&reads) {
            let read = async move {
                let answer = perform_read(&*controller.arm, &controller.settings, &fetch.read).await;
                Done::Read(fetch, answer)
            };
            self.jobs.push(read.boxed());
        }
        if self.observer.is_complete() {
            let is_known = |progress: &Progress| *progress != Progress::Unknown;
            if verdicts.iter().all(|verdict| is_known(&verdict.progress)) || !self.is_failing {
                self.is_failing = verdicts.iter().any(|verdict| self.may_be_mended_in_azure(verdict));
            }
            altered::amend(&mut verdicts, &self.observer.cluster, &self.observer.inventory);
            for patch in self.reporter.report(&self.observer.cluster, &verdicts, is_paused, now) {
                let send = async move {
                    let result = controller.cluster.patch_service(&patch).await;
                    Done::Patch(patch, result)
                };
                self.jobs.push(send.boxed());
            }
        }
        is_rationed && !is_paused && !controller.dry_run || !refusals.is_empty()
    }

    /// Whether a Service fails in a way that somebody could end by making what it names.
    fn may_be_mended_in_azure(&self, verdict: &Verdict) -> bool {
        let service = || self.observer.cluster.services.get(&verdict.key);
        matches!(verdict.progress, Progress::Failed(_))
            && !service().is_some_and(|it| matches!(it.goal, Goal::Invalid(_)))
    }

    /// It asks for no read of its own.
    fn inspect(&mut self, now: Duration) {
        self.next_inspection = Duration::MAX;
        let Observer { settings, cluster, inventory, .. } = &self.observer;
        if let Some(inspection) =
            self.observer.is_complete().then(|| explain::inspect(settings, cluster, inventory).1).flatten()
        {
            self.reporter.inspected(cluster, &inspection, now);
        }
    }

    fn start_write(&mut self, write: Write, began: Duration) {
        info!(resource = write.attempt.id.label(), changes = summary(&write), "writing");
        self.pacing.write_began(&write, began);
        let (arm, Write { attempt, action, precondition, changes }) = (&*self.controller.arm, write);
        let releases = changes.into_iter().filter(|change| change.impact == Impact::ReleasesAddress).collect();
        let (id, holder) = (attempt.id.clone(), attempt.holder());
        let span = info_span!("write", resource = id.label());
        self.observer.inventory.begin_write(attempt);
        let send = async move {
            let result = perform_write(arm, &id, &action, &precondition).await;
            Done::Write { id, holder, began, releases, result }
        };
        self.jobs.push(send.instrument(span).boxed());
    }

    fn rehearse(&mut self, writes: &[Write], is_complete: bool) {
        let mut planned = BTreeSet::new();
        for write in writes {
            if !self.rehearsed.contains(&write.to_string()) {
                info!(resource = write.attempt.id.label(), changes = summary(write), "dry run: would write");
            }
            planned.insert(write.to_string());
        }
        if is_complete { self.rehearsed = planned } else { self.rehearsed.extend(planned) }
    }

    fn report_orphans(&mut self, orphans: Vec<Orphan>) {
        self.controller.telemetry.orphans(orphans.len());
        for orphan in orphans.iter().filter(|orphan| self.orphans.iter().all(|known| known.base != orphan.base)) {
            let (service, addresses) = (orphan.service.as_deref(), &orphan.addresses);
            warn!(name = %orphan.base, ?service, ?addresses, "a Service vanished without cleanup; the command orphans shows what it left");
        }
        self.orphans = orphans;
    }
}

fn summary(write: &Write) -> String {
    let mut changes: Vec<String> = write.changes.iter().take(MOST_LOGGED_CHANGES).map(ToString::to_string).collect();
    changes
        .extend(write.changes.len().checked_sub(MOST_LOGGED_CHANGES + 1).map(|more| format!("and {} more", more + 1)));
    changes.join("; ")
}
