//! Runs the planner in steps, for commands that have an end. Each step reads all that it needs, then writes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use tokio::time::{Instant, sleep_until};

use crate::azure::ArmClient;
use crate::controller::{Observer, perform_read, perform_write};
use crate::inventory::{Answer, Read, StatusRead};
use crate::model::{ArmError, Collection, ErrorClass, Kind, Problem, ServiceKey};
use crate::plan::{Plan, Progress, Verdict, Write, explain};

const CONCURRENT_REQUESTS: usize = 32;
/// How long somebody else's write may take before a command goes on without its result.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_READ_ROUNDS: usize = 2000;
const MOST_FAILED_STEPS: usize = 6;

#[derive(Debug, thiserror::Error)]
pub enum DriveError {
    #[error("cannot read {0}: {1}")]
    Read(Read, ArmError),
    #[error("cannot write {0}: {1}")]
    Write(String, ArmError),
    #[error("{0}")]
    Guard(String),
    #[error("the planner keeps coming back to {0}. Please report this")]
    Endless(String),
    #[error("a load balancer is being written, and cannot be read yet; try again")]
    Changing,
}

pub struct Driver<'a> {
    pub observer: Observer<'a>,
    arm: &'a dyn ArmClient,
    started: Instant,
    pub patience: Duration,
    failed_reads: BTreeMap<Read, ArmError>,
    /// What was still changing when the patience ran out.
    pub changing: BTreeSet<Read>,
}

/// The way from what Azure held to where nothing is left to do.
#[derive(Default)]
pub struct Course {
    /// The writes of one step need none of the others.
    pub steps: Vec<Vec<Write>>,
    pub endings: BTreeMap<ServiceKey, Ending>,
}

/// How a Service ends.
pub struct Ending {
    pub progress: Progress,
    /// Its new status, if that changes.
    pub publishes: Option<Vec<IpAddr>>,
    /// From every step.
    pub warnings: BTreeSet<Problem>,
}

impl<'a> Driver<'a> {
    pub fn new(observer: Observer<'a>, arm: &'a dyn ArmClient) -> Self {
        Self {
            observer,
            arm,
            started: Instant::now(),
            patience: PATIENCE,
            failed_reads: BTreeMap::new(),
            changing: BTreeSet::new(),
        }
    }

    /// The plan that follows once everything that it needs has been read.
    pub async fn plan(&mut self) -> Result<Plan, DriveError> {
        self.ask(|observer| {
            let mut plan = observer.plan(usize::MAX);
            // What the guard has stopped is left out of the next plan, so that would not tell of it.
            plan.reads.retain(|_| plan.refusals.is_empty());
            (std::mem::take(&mut plan.reads), plan)
        })
        .await
    }

    /// Repeats a question until it names no more reads, and returns its last answer.
    pub async fn ask<T>(&mut self, question: impl Fn(&mut Observer) -> (BTreeSet<Read>, T)) -> Result<T, DriveError> {
        let gives_up = self.started.elapsed() + self.patience;
        for _ in 0..MOST_READ_ROUNDS {
            self.observer.inventory.advance(self.started.elapsed());
            let (mut reads, answer) = question(&mut self.observer);
            for (read, error) in self.failed_reads.iter().filter(|(read, _)| reads.remove(read)) {
                if !can_do_without(read, error) && !self.is_needless(read, error) {
                    return Err(DriveError::Read(read.clone(), error.clone()));
                }
            }
            if reads.is_subset(&self.changing) {
                return Ok(answer);
            }
            if !self.read(&reads).await? {
                match self.observer.inventory.next_deadline().filter(|deadline| *deadline < gives_up) {
                    Some(deadline) => sleep_until(self.started + deadline).await,
                    None => self.changing.append(&mut reads),
                }
            }
        }
        Err(DriveError::Endless("the same reads".to_owned()))
    }

    /// Reads the security groups of the nodes' subnets, for which an identity need not have the right. Returns what failed.
    pub async fn read_subnet_groups(&mut self) -> Vec<DriveError> {
        let network = self.observer.settings.virtual_network.clone();
        let mut failures = Vec::from_iter(self.try_read(Read::Resource(network)).await.err());
        let Observer { settings, cluster, inventory, .. } = &self.observer;
        for group in explain::subnet_groups(settings, cluster, inventory) {
            failures.extend(self.try_read(Read::Resource(group)).await.err());
        }
        failures
    }

    /// A failure leaves no trace, so nothing waits for a second try.
    async fn try_read(&mut self, read: Read) -> Result<(), DriveError> {
        match perform_read(self.arm, self.observer.settings, &read).await {
            Answer::Failed(error) => return Err(DriveError::Read(read, error)),
            answer => {
                if let Some(fetch) = self.observer.inventory.begin_reads(&[read].into()).pop() {
                    self.observer.inventory.finish_read(fetch, answer);
                }
            }
        }
        Ok(())
    }

    /// Plain internal Services do without a security group that the identity may not read.
    fn is_needless(&self, read: &Read, error: &ArmError) -> bool {
        matches!(read, Read::Resource(id) if *id == self.observer.settings.security_group)
            && error.class() == ErrorClass::Denied
            && self.observer.cluster.services.values().all(|service| !service.needs_security_group)
    }

    /// Says whether any of the reads could start.
    async fn read(&mut self, reads: &BTreeSet<Read>) -> Result<bool, DriveError> {
        let (arm, settings, inventory) = (self.arm, self.observer.settings, &mut self.observer.inventory);
        let fetches = inventory.begin_reads(reads);
        let has_begun = !fetches.is_empty();
        let answers =
            fetches.into_iter().map(|fetch| async { (perform_read(arm, settings, &fetch.read).await, fetch) });
        let mut answers = stream::iter(answers).buffer_unordered(CONCURRENT_REQUESTS);
        while let Some((answer, fetch)) = answers.next().await {
            match (&answer, &fetch.read) {
                // A list may only have stood in for reads by name, which then follow.
                (Answer::Failed(_), Read::Status(StatusRead::List(_))) => {}
                (Answer::Failed(error), Read::List(_)) => {
                    self.failed_reads.insert(fetch.read.clone(), error.clone());
                }
                (Answer::Failed(error), Read::Resource(id)) if *id == settings.security_group => {
                    self.failed_reads.insert(fetch.read.clone(), error.clone());
                }
                (Answer::Failed(error), _) => return Err(DriveError::Read(fetch.read, error.clone())),
                _ => {}
            }
            inventory.finish_read(fetch, answer);
        }
        Ok(has_begun)
    }

    /// Makes the writes that `permits` allows, until none is left. Statuses and finalizers change only in memory.
    pub async fn converge(&mut self, permits: impl Fn(&Write) -> bool) -> Result<Course, DriveError> {
        let cluster = &self.observer.cluster;
        // Pools take turns, and instances may be written one at a time.
        let most_steps = 100 + 8 * (cluster.services.len() + cluster.nodes.len());
        let (mut course, mut failed_steps) = (Course::default(), 0);
        for _ in 0..most_steps {
            let Plan { mut writes, verdicts, mut refusals, .. } = self.plan().await?;
            if let Some(refusal) = refusals.pop() {
                return Err(DriveError::Guard(refusal));
            }
            writes.retain(&permits);
            let mut has_moved = !writes.is_empty();
            for verdict in verdicts {
                has_moved |= self.follow(verdict, &mut course);
            }
            if !has_moved {
                return Ok(course);
            }
            if let Err((write, error)) = self.write(writes, &mut course).await {
                failed_steps += 1;
                if failed_steps == MOST_FAILED_STEPS || !passes(&error) {
                    return Err(DriveError::Write(write, error));
                }
                while let Some(deadline) = self.observer.inventory.next_deadline() {
                    sleep_until(self.started + deadline).await;
                    self.observer.inventory.advance(deadline);
                }
            }
        }
        let last = course.steps.iter().flatten().last();
        Err(DriveError::Endless(last.map_or("a Service's status".to_owned(), |write| write.attempt.id.label())))
    }

    /// Does to a Service what the controller's patch would, and says whether that changed it.
    fn follow(&mut self, Verdict { key, progress, ingress, warnings, .. }: Verdict, course: &mut Course) -> bool {
        let services = &mut self.observer.cluster.services;
        let Some(service) = services.get_mut(&key) else { return false };
        let blank = || Ending { progress: Progress::Unknown, publishes: None, warnings: BTreeSet::new() };
        let ending = course.endings.entry(key.clone()).or_insert_with(blank);
        ending.progress = progress;
        ending.warnings.extend(warnings);
        if ending.progress == Progress::Released {
            self.observer.inventory.forget(service.base);
            return services.remove(&key).is_some();
        }
        let Some(ingress) = ingress.filter(|ingress| *ingress != service.published) else { return false };
        service.published.clone_from(&ingress);
        ending.publishes = Some(ingress);
        true
    }

    /// Waits for all of the writes, and returns a failure if there was one.
    async fn write(&mut self, writes: Vec<Write>, course: &mut Course) -> Result<(), (String, ArmError)> {
        let (arm, inventory) = (self.arm, &mut self.observer.inventory);
        writes.iter().for_each(|write| inventory.begin_write(write.attempt.clone()));
        let results = writes.into_iter().map(|write| async {
            (perform_write(arm, &write.attempt.id, &write.action, &write.precondition).await, write)
        });
        let results: Vec<_> = stream::iter(results).buffered(CONCURRENT_REQUESTS).collect().await;
        inventory.advance(self.started.elapsed());
        let (mut done, mut outcome) = (Vec::new(), Ok(()));
        for (result, write) in results {
            inventory.finish_write(&write.attempt.holder(), result.clone());
            match result {
                Ok(()) => done.push(write),
                Err(error) => outcome = Err((write.attempt.id.label(), error)),
            }
        }
        course.steps.extend((!done.is_empty()).then_some(done));
        outcome
    }
}

/// The planner has another way where the identity may not list these.
fn can_do_without(read: &Read, error: &ArmError) -> bool {
    let Read::List(list) = read else { return false };
    let is_optional = matches!(list.kind(), Kind::PrivateLink | Kind::ScaleSet | Kind::Instance)
        || *list == Collection::in_subscription(list.subscription(), list.kind());
    is_optional && error.class() == ErrorClass::Denied
}

fn passes(error: &ArmError) -> bool {
    !matches!(error.class(), ErrorClass::Invalid | ErrorClass::Denied)
}
