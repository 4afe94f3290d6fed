//! Tells the cluster, the log and the metrics how each Service is doing, and each thing once.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{info, warn};

use super::setup::Controller;
use super::status;
use crate::cluster::{ClusterError, ServiceEvent, ServicePatch, Severity};
use crate::intent::{Goal, Service};
use crate::inventory::ClusterState;
use crate::model::{Problem, ServiceKey};
use crate::plan::explain::{BLOCKED, Inspection};
use crate::plan::{Change, Progress, Verdict};
use crate::telemetry::{Operation, ServiceCounts};

/// Events expire, so a lasting problem is told again.
const REMINDER: Duration = Duration::from_secs(600);
/// How long the watch may take to bring a patch's result before the patch is tried again.
pub const ECHO_TIME: Duration = Duration::from_secs(5);
/// A rule that shuts a Service out may do so on each of its ports.
const MOST_INSPECTED: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Reporter<'c> {
    controller: &'c Controller,
    records: BTreeMap<ServiceKey, Record>,
}

#[derive(Default)]
struct Record {
    uid: String,
    is_patching: bool,
    /// The version that the last patch rested on, and until when that version needs no other.
    patched: Option<(String, Duration)>,
    patch_failures: u32,
    /// What is under way, and since when.
    work: Option<(Operation, Duration)>,
    is_failing: bool,
    is_ready: bool,
    is_released: bool,
    told: BTreeMap<Problem, Duration>,
}

impl<'c> Reporter<'c> {
    pub fn new(controller: &'c Controller) -> Self {
        Self { controller, records: BTreeMap::new() }
    }

    /// Returns the patches to send.
    pub fn report(
        &mut self,
        cluster: &ClusterState,
        verdicts: &[Verdict],
        all_paused: bool,
        now: Duration,
    ) -> Vec<ServicePatch> {
        let controller = self.controller;
        self.records.retain(|key, record| {
            let is_live = cluster.services.get(key).is_some_and(|service| service.uid == record.uid);
            if !is_live {
                controller.telemetry.forget(key);
            }
            is_live
        });
        let (mut patches, mut counts) = (Vec::new(), ServiceCounts::default());
        for (verdict, service) in
            verdicts.iter().filter_map(|verdict| Some((verdict, cluster.services.get(&verdict.key)?)))
        {
            let new = || Record { uid: service.uid.clone(), ..Record::default() };
            let record = self.records.entry(service.key.clone()).or_insert_with(new);
            *match &verdict.progress {
                _ if all_paused || service.paused => &mut counts.paused,
                Progress::Failed(_) => &mut counts.failed,
                _ if service.goal == Goal::Release => &mut counts.deleting,
                Progress::Ready => &mut counts.ready,
                Progress::Unknown if record.is_failing => &mut counts.failed,
                Progress::Unknown if service.condition.as_ref().is_some_and(|it| it.ready) => &mut counts.ready,
                _ => &mut counts.pending,
            } += 1;
            let mut teller = Teller { controller, service, record, now };
            if !all_paused {
                teller.follow(&verdict.progress);
            }
            verdict.warnings.iter().for_each(|problem| teller.warn(problem));
            let awaits_echo = record
                .patched
                .as_ref()
                .is_some_and(|(version, until)| *version == service.resource_version && *until > now);
            if !(record.is_patching || awaits_echo || controller.dry_run) {
                let patch = status::patch(&controller.settings.owner, service, verdict, all_paused);
                record.is_patching = patch.is_some();
                patches.extend(patch);
            }
        }
        controller.telemetry.services(counts);
        patches
    }

    /// Tells of what no plan can mend: somebody else's security rule, a misspelt class, a limit that is near.
    pub fn inspected(&mut self, cluster: &ClusterState, inspection: &Inspection, now: Duration) {
        let (controller, mut blocked) = (self.controller, 0);
        for service in cluster.services.values() {
            // On the way to being served, much is not in place yet.
            let is_served = service.condition.as_ref().is_some_and(|it| it.reason != status::PENDING);
            let reach = inspection.services.get(&service.key).filter(|_| is_served);
            let of_class = service.warnings.iter().filter(|_| service.goal == Goal::Foreign);
            let problems: Vec<&Problem> = reach.iter().flat_map(|it| &it.warnings).chain(of_class).collect();
            blocked += usize::from(problems.iter().any(|problem| problem.reason == BLOCKED));
            for problem in problems.into_iter().take(MOST_INSPECTED) {
                let new = || Record { uid: service.uid.clone(), ..Record::default() };
                let record = self.records.entry(service.key.clone()).or_insert_with(new);
                Teller { controller, service, record, now }.warn(problem);
            }
        }
        controller.telemetry.blocked(blocked);
        inspection.limits.iter().for_each(|usage| controller.telemetry.usage(*usage));
    }

    /// An address is gone for good.
    pub fn released(&self, cluster: &ClusterState, Change { what, why, service, .. }: &Change) {
        info!(service = service.as_ref().map(ServiceKey::as_str), "released {what}");
        if let Some(service) = service.as_ref().and_then(|key| cluster.services.get(key)) {
            let message = format!("Released {what}: {why}");
            record_event(self.controller, service, Severity::Normal, "ReleasedAddress", &message);
        }
    }

    pub fn patched(&mut self, patch: ServicePatch, result: Result<(), ClusterError>, now: Duration) {
        let Some(record) = self.records.get_mut(&patch.key).filter(|record| record.uid == patch.uid) else { return };
        let wait = match result {
            Ok(()) | Err(ClusterError::Outdated) => {
                record.patch_failures = 0;
                ECHO_TIME
            }
            Err(error) => {
                warn!(service = %patch.key, %error, "cannot patch the Service; trying again");
                record.patch_failures += 1;
                (Duration::from_millis(250) * (1 << record.patch_failures.min(8))).min(LONGEST_WAIT)
            }
        };
        record.is_patching = false;
        record.patched = patch.resource_version.map(|version| (version, now + wait));
    }

    /// When a patch that went unanswered is next due.
    pub fn next_deadline(&self, cluster: &ClusterState, now: Duration) -> Option<Duration> {
        let unanswered = self.records.iter().filter_map(|(key, record)| {
            let (version, until) = record.patched.as_ref()?;
            (*until > now && cluster.services.get(key)?.resource_version == *version).then_some(*until)
        });
        unanswered.min()
    }

    pub fn members_changed(&self, cluster: &ClusterState) {
        for service in
            self.records.iter().filter(|(_, record)| record.is_ready).filter_map(|(key, _)| cluster.services.get(key))
        {
            record_event(
                self.controller,
                service,
                Severity::Normal,
                "UpdatedLoadBalancer",
                "The load balancer's nodes changed",
            );
        }
    }
}

fn record_event(controller: &Controller, service: &Service, severity: Severity, reason: &'static str, message: &str) {
    if !controller.dry_run {
        let (key, uid) = (service.key.clone(), service.uid.clone());
        controller.cluster.record(ServiceEvent { key, uid, severity, reason, message: message.to_owned() });
    }
}

struct Teller<'t> {
    controller: &'t Controller,
    service: &'t Service,
    record: &'t mut Record,
    now: Duration,
}

impl Teller<'_> {
    fn tell(&self, reason: &'static str, message: &str) {
        record_event(self.controller, self.service, Severity::Normal, reason, message);
    }

    fn warn(&mut self, problem: &Problem) {
        if self.record.told.get(problem).is_none_or(|at| *at + REMINDER <= self.now) {
            let now = self.now;
            self.record.told.retain(|_, at| *at + REMINDER > now);
            self.record.told.insert(problem.clone(), now);
            warn!(service = %self.service.key, reason = problem.reason, "{}", problem.message);
            record_event(self.controller, self.service, Severity::Warning, problem.reason, &problem.message);
        }
    }

    fn begin(&mut self) -> (Operation, Duration) {
        let operation = if self.service.goal == Goal::Release { Operation::Delete } else { Operation::Ensure };
        if self.record.work.is_none_or(|(current, _)| current != operation) {
            match operation {
                Operation::Delete => self.tell("DeletingLoadBalancer", "Removing the Service's Azure resources"),
                _ => self.tell("EnsuringLoadBalancer", "Making Azure match the Service"),
            }
            (self.record.work, self.record.is_ready, self.record.is_released) =
                (Some((operation, self.now)), false, false);
        }
        self.record.work.unwrap_or((operation, self.now))
    }

    fn follow(&mut self, progress: &Progress) {
        let (telemetry, key) = (&self.controller.telemetry, &self.service.key);
        match progress {
            Progress::Unknown if !self.service.has_finalizer && self.service.goal != Goal::Release => {
                self.begin();
            }
            Progress::Unknown | Progress::Paused => {}
            Progress::Pending(_) => {
                self.begin();
                self.record.is_failing = false;
            }
            Progress::Failed(problem) => {
                let (operation, since) = self.begin();
                if !self.record.is_failing || !self.record.told.contains_key(problem) {
                    telemetry.operation(operation, Some(key), self.now - since, false);
                }
                self.record.is_failing = true;
                self.warn(problem);
            }
            Progress::Ready => {
                if let Some((_, since)) = self.record.work.take() {
                    telemetry.operation(Operation::Ensure, Some(key), self.now - since, true);
                    telemetry.time_to_ready(self.now - since);
                    info!(service = %key, "ready");
                    self.tell("EnsuredLoadBalancer", "Azure matches the Service");
                }
                if std::mem::take(&mut self.record.is_failing) {
                    self.record.told.clear();
                }
                self.record.is_ready = true;
            }
            Progress::Released if self.record.is_released || !self.service.has_finalizer => {}
            Progress::Released => {
                let (operation, since) = self.begin();
                telemetry.operation(operation, Some(key), self.now - since, true);
                info!(service = %key, "released");
                self.tell("DeletedLoadBalancer", "The Service's Azure resources are removed");
                (self.record.work, self.record.is_released) = (None, true);
            }
        }
    }
}
