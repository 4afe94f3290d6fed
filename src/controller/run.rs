//! The one task that owns the inventory.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, error, info_span, warn};

use super::altered;
use super::gathering::{Gathering, Sort, for_backlog};
use super::log::{self, Said};
use super::memory::Saver;
use super::nodes::NodeWork;
use super::observer::{News, Observer, extras};
use super::pacing::Pacing;
use super::reporter::{ECHO_TIME, Reporter};
use super::requests::{perform_read, perform_write, write_pool};
use super::setup::Controller;
use crate::cluster::{Change as ClusterChange, ClusterError, Delta, MemoryError, ServicePatch};
use crate::config::PoolKind;
use crate::intent::{Goal, key_of};
use crate::inventory::{Answer, Fetch, Read};
use crate::model::resource::Pool;
use crate::model::{ArmError, Kind, Memory, NodeEdit, ResourceId, ServiceKey};
use crate::plan::{Action, Change, Impact, Plan, Progress, Verdict, Write, explain};
use crate::telemetry::Operation;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// While a Service fails, what it names is looked for this often, in case somebody has made it.
const SECOND_LOOK: Duration = Duration::from_secs(10);
/// The wait for ARM's quota to allow more writes to machines.
const RATION_INTERVAL: Duration = Duration::from_millis(500);
/// The traffic's path is judged this long after a plan, so that a burst of plans shares the cost.
const INSPECTION_DELAY: Duration = Duration::from_secs(2);
/// While work is under way, it is put off by up to this long.
const INSPECTION_PATIENCE: Duration = Duration::from_secs(20);
const VM_CHECKS_PER_RESYNC: u32 = 4;
const MOST_MEMBER_WRITES: usize = 128;

enum Done {
    Read(Fetch, Answer),
    Write(Sent, Result<Option<Pool>, ArmError>),
    Patch(ServicePatch, Result<(), ClusterError>),
    Memory(Result<Memory, MemoryError>),
    Node(NodeEdit, Result<(), ClusterError>),
}

struct Sent {
    id: ResourceId,
    holder: ResourceId,
    began: Duration,
    releases: Vec<Change>,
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
    jobs: FuturesUnordered<BoxFuture<'c, (Sort, Done)>>,
    /// Writes to pools that follow each other without another plan, for as long as nothing else happens.
    queued: VecDeque<Write>,
    started: Instant,
    next_plan: Duration,
    next_resync: Duration,
    next_vm_check: Duration,
    next_inspection: Duration,
    gathering: Gathering,
    passes: u64,
    is_failing: bool,
    /// Work waits for ARM's quota, or behind what the guard stopped.
    is_rationed: bool,
    members_changed: bool,
    said: Said,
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
            gathering: Gathering::default(),
            queued: VecDeque::new(),
            is_rationed: false,
            passes: 0,
            is_failing: false,
            members_changed: false,
            said: Said::default(),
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
                + self.plan_due().min(self.next_resync).min(self.inspection_due()).min(self.now() + HEARTBEAT);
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
                () = pause_changes => {
                    self.queued.clear();
                    self.gathering.plan_within(Duration::ZERO, self.now());
                }
                Some((sort, done)) = self.jobs.next() => self.finish(sort, done),
                change = changes.next() => {
                    let Some(change) = change else { return };
                    self.take(change);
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

    fn plan_due(&self) -> Duration {
        self.next_plan.min(self.gathering.deadline().unwrap_or(Duration::MAX))
    }

    fn inspection_due(&self) -> Duration {
        let is_busy = self.is_rationed || !self.jobs.is_empty();
        self.next_inspection.saturating_add(if is_busy { INSPECTION_PATIENCE } else { Duration::ZERO })
    }

    fn take(&mut self, change: ClusterChange) {
        let now = self.now();
        let service = if let ClusterChange::Services(Delta::Applied(it)) = &change { Some(key_of(it)) } else { None };
        self.observer.inventory.advance(now);
        match self.observer.take(change) {
            News::Nothing => return,
            News::Something if let Some(key) = service => {
                let wait = self.wait_of(&key);
                self.gathering.echo(wait, now);
                if !wait.is_zero() {
                    return;
                }
            }
            News::Something => self.gathering.change(now),
            News::Request => {
                self.pacing.service_changed(now);
                self.gathering.change(now);
            }
        }
        self.queued.clear();
    }

    /// That a Service has become ready need not interrupt a series of writes to pools.
    fn wait_of(&self, key: &ServiceKey) -> Duration {
        let condition = self.observer.cluster.services.get(key).and_then(|service| service.condition.as_ref());
        for_backlog(if condition.is_some_and(|it| it.ready) { self.queued.len() } else { 0 })
    }

    fn start(&mut self, sort: Sort, job: impl Future<Output = Done> + Send + 'c) {
        self.gathering.begin(sort);
        self.jobs.push(job.map(move |done| (sort, done)).boxed());
    }

    fn finish(&mut self, sort: Sort, done: Done) {
        let now = self.now();
        self.observer.inventory.advance(now);
        let mut least = Duration::ZERO;
        match done {
            Done::Read(fetch, answer) => {
                self.queued.clear();
                if let Answer::Failed(error) = &answer {
                    warn!(read = %fetch.read, %error, request = error.request_id(), "a read failed");
                }
                self.observer.inventory.finish_read(fetch, answer);
            }
            Done::Write(sent, result) => {
                let holder = sent.holder.clone();
                self.queued.retain(|write| matches!(result, Ok(Some(_))) || write.attempt.holder() != holder);
                self.finish_write(sent, result, now);
                let next = self.queued.iter().position(|write| write.attempt.holder() == holder);
                if let Some(write) = next.and_then(|at| self.queued.remove(at)) {
                    self.start_write(write, now);
                    least = for_backlog(self.queued.len());
                }
            }
            Done::Memory(result) => {
                self.saver.finish(result, now).into_iter().for_each(|it| self.observer.remember(it))
            }
            Done::Node(edit, result) => self.nodes.finish_edit(&edit, &result, now),
            Done::Patch(patch, result) => {
                self.pacing.patch_ended(&patch, result.is_ok(), now);
                // The watch is about to bring the result, and there is nothing to plan until then.
                let seen = self.observer.cluster.services.get(&patch.key).map(|it| &it.resource_version);
                let awaits_echo = result.is_ok() && seen.is_some() && seen == patch.resource_version.as_ref();
                least = if awaits_echo { ECHO_TIME } else { self.wait_of(&patch.key) };
                self.reporter.patched(patch, result, now);
            }
        }
        let is_rationed = self.is_rationed && matches!(sort, Sort::Write(kind) if kind.is_machine());
        let wait = self.gathering.end(sort, now);
        self.gathering.plan_within(if is_rationed { RATION_INTERVAL } else { wait.max(least) }, now);
    }

    fn finish_write(&mut self, sent: Sent, mut result: Result<Option<Pool>, ArmError>, now: Duration) {
        let Sent { id, holder, began, releases } = sent;
        let (stored, result) = (result.as_mut().ok().and_then(Option::take), result.map(drop));
        for release in releases.iter().filter(|_| result.is_ok()) {
            self.reporter.released(&self.observer.cluster, release);
        }
        log::written(&id, &result);
        if id.kind().is_machine() || id.kind() == Kind::Pool {
            self.controller.telemetry.operation(Operation::UpdateNodes, None, now - began, result.is_ok());
            self.members_changed |= result.is_ok();
        }
        self.nodes.finish_write(&id, &result, now);
        self.pacing.write_ended(&id, result.is_ok(), now);
        match result {
            Ok(()) => self.observer.inventory.finish_sparingly(&holder, stored),
            failure => self.observer.inventory.finish_write(&holder, failure),
        }
        self.observer.inventory.suspect(&holder, &self.observer.cluster);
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
        if now >= self.inspection_due() {
            self.inspect(now);
        }
        if now < self.plan_due() {
            return;
        }
        if now >= self.next_plan {
            self.queued.clear();
        }
        if self.is_failing {
            self.observer.inventory.doubt_absences(SECOND_LOOK);
        }
        self.passes += 1;
        self.is_rationed = info_span!("pass", number = self.passes).in_scope(|| self.step(now));
        let took = self.now() - now;
        self.gathering.planned(took);
        self.next_inspection = self.next_inspection.min(now + INSPECTION_DELAY.max(took * 20));
        let deadlines = [
            self.observer.inventory.next_deadline(),
            self.reporter.next_deadline(&self.observer.cluster, now),
            self.pacing.deadline,
            self.saver.deadline,
            self.nodes.deadline,
            self.is_rationed.then_some(now + RATION_INTERVAL),
            self.is_failing.then_some(now + SECOND_LOOK),
        ];
        self.next_plan =
            deadlines.into_iter().flatten().min().unwrap_or(Duration::MAX).max(self.now() + self.gathering.least());
    }

    /// Plans once, and starts what can start. Returns whether that is rationed.
    fn step(&mut self, now: Duration) -> bool {
        let controller = self.controller;
        let is_paused = *controller.paused.borrow();
        let busy = self.observer.inventory.writes_in_flight().filter(|write| write.id.kind().is_machine()).count();
        let room = controller.arm.spare_writes().min(MOST_MEMBER_WRITES.saturating_sub(busy));
        let mut plan = self.observer.plan(room);
        let memory = self.observer.memory_to_store(&mut plan).filter(|_| !is_paused);
        if let Some(memory) = self.saver.admit(memory, now) {
            let save = async move { Done::Memory(controller.cluster.save_memory(&memory).await.map(|()| memory)) };
            self.start(Sort::Memory, save);
        }
        let Plan { mut reads, mut writes, queued, mut verdicts, is_rationed, refusals, orphans, .. } = plan;
        for edit in self.nodes.step(&self.observer, is_paused, now, &mut reads, &mut writes) {
            let send = async move {
                let result = controller.cluster.edit_node(&edit).await;
                Done::Node(edit, result)
            };
            self.start(Sort::NodeEdit, send);
        }
        controller.telemetry.planned(self.now() - now);
        refusals.iter().for_each(|refusal| error!("{refusal}"));
        controller.telemetry.objected(&refusals);
        if let Some(orphans) = orphans {
            controller.telemetry.orphans(orphans.len());
            self.said.report_orphans(orphans);
        }

        self.pacing.deadline = None;
        if controller.dry_run {
            self.said.rehearse(&writes, reads.is_empty());
        } else if !is_paused {
            for id in self.pacing.hold(&mut writes, &reads, &self.observer.cluster, now) {
                if self.observer.inventory.let_members_go_first(id) {
                    self.pacing.deadline = Some(now);
                }
            }
            writes.into_iter().for_each(|write| self.start_write(write, now));
            self.queued.extend(queued);
        }
        for fetch in self.observer.inventory.begin_reads(&reads) {
            let sort = Sort::Read(if let Read::Resource(id) = &fetch.read { Some(id.kind()) } else { None });
            let read = async move {
                let answer = perform_read(&*controller.arm, &controller.settings, &fetch.read).await;
                Done::Read(fetch, answer)
            };
            self.start(sort, read);
        }
        if self.observer.is_complete() {
            let is_known = |progress: &Progress| *progress != Progress::Unknown;
            if verdicts.iter().all(|verdict| is_known(&verdict.progress)) || !self.is_failing {
                self.is_failing = verdicts.iter().any(|verdict| self.may_be_mended_in_azure(verdict));
            }
            altered::amend(&mut verdicts, &self.observer.cluster, &self.observer.inventory);
            for patch in self.reporter.report(&self.observer.cluster, &verdicts, is_paused, now) {
                self.pacing.patch_began(&patch);
                let send = async move {
                    let result = controller.cluster.patch_service(&patch).await;
                    Done::Patch(patch, result)
                };
                self.start(Sort::Patch, send);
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
        log::writing(&write);
        self.pacing.write_began(&write, began);
        let (arm, Write { attempt, action, precondition, changes }) = (&*self.controller.arm, write);
        let releases = changes.into_iter().filter(|change| change.impact == Impact::ReleasesAddress).collect();
        let (id, holder) = (attempt.id.clone(), attempt.holder());
        let span = info_span!("write", resource = id.label());
        let (kind, inventory) = (id.kind(), &mut self.observer.inventory);
        let planned_on = (kind == Kind::Pool).then(|| inventory.pool_to_check(&id)).flatten();
        // Only its load balancer shows what a conversion has come to.
        let is_alone = kind == Kind::Pool && !attempt.stirs_machines;
        inventory.begin_write(attempt);
        let send = async move {
            let result = match &action {
                Action::Put(body) if is_alone => write_pool(arm, &id, body, precondition, planned_on).await,
                _ => perform_write(arm, &id, &action, &precondition).await.map(|()| None),
            };
            Done::Write(Sent { id, holder, began, releases }, result)
        };
        self.start(Sort::Write(kind), send.instrument(span));
    }
}
