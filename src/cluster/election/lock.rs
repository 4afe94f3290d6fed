//! Reads and writes one Lease on behalf of one identity. Every write is guarded by the version that was read.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use tokio::time::{Instant, timeout};

use super::leases::{LeaseError, LeaseName, Leases};
use super::pause::Pause;
use crate::cluster::notice::Notice;

/// Upstream flushes its caches on finding any name here but its own.
pub(super) const PREVIOUS_HOLDER: &str = "aks-managed-resource-locker-previous-holder";
/// Upstream sets the fence's duration only when it creates it, and never renews, so it must find this value again.
pub(super) const UPSTREAM_SECONDS: i32 = 900;
/// A write that loses a race, say to `kubectl annotate`, is tried again at once.
const ATTEMPTS: u32 = 3;

pub(super) enum Role {
    /// Elects one of azlb's replicas. Its expiry is judged by our own clock, from when we saw it change.
    Leader(Pause),
    /// Keeps upstream from writing. Its expiry is judged by the time written in it, as upstream does.
    Fence,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Ours,
    /// The holder's identity, which is empty if there is none.
    NotOurs(String),
}

#[derive(Clone, Copy)]
enum Goal<'a> {
    /// Take it if it is free, has expired, or is held by this identity, which is known to have stopped.
    Take(Option<&'a str>),
    Renew,
    Release,
}

pub(super) struct Lock {
    pub name: LeaseName,
    /// Whose expired hold we last took over.
    pub predecessor: Option<String>,
    /// What each write publishes.
    pub notice: Option<Box<dyn Fn() -> Notice + Send + Sync>>,
    pub obstacle: Option<String>,
    /// When another's hold ends, as it was last written.
    pub held_until: Option<Timestamp>,
    leases: Arc<dyn Leases>,
    role: Role,
    identity: String,
    duration: Duration,
    patience: Duration,
    seen: Option<(LeaseSpec, Instant)>,
    /// Set before a write is sent, since one whose reply never comes may still have landed.
    maybe_ours: bool,
}

impl Lock {
    pub fn new(
        leases: Arc<dyn Leases>,
        name: LeaseName,
        role: Role,
        identity: &str,
        duration: Duration,
        patience: Duration,
    ) -> Self {
        let identity = identity.to_owned();
        Self {
            name,
            predecessor: None,
            notice: None,
            obstacle: None,
            held_until: None,
            leases,
            role,
            identity,
            duration,
            patience,
            seen: None,
            maybe_ours: false,
        }
    }

    /// Takes the Lease if it is free or expired, or if `stopped` holds it.
    pub async fn take(&mut self, stopped: Option<&str>) -> Result<Standing, LeaseError> {
        self.pursue(Goal::Take(stopped)).await
    }

    /// Extends an unbroken hold, and never starts a new one.
    pub async fn renew(&mut self) -> Result<Standing, LeaseError> {
        self.pursue(Goal::Renew).await
    }

    pub async fn release(&mut self) -> Result<(), LeaseError> {
        if self.maybe_ours {
            self.pursue(Goal::Release).await?;
            self.maybe_ours = false;
        }
        Ok(())
    }

    async fn pursue(&mut self, goal: Goal<'_>) -> Result<Standing, LeaseError> {
        let patience = self.patience;
        let attempts = async {
            for _ in 1..ATTEMPTS {
                match self.attempt(goal).await {
                    Err(LeaseError::Conflict) => {}
                    outcome => return outcome,
                }
            }
            self.attempt(goal).await
        };
        timeout(patience, attempts).await.unwrap_or(Err(LeaseError::NoReply))
    }

    async fn attempt(&mut self, goal: Goal<'_>) -> Result<Standing, LeaseError> {
        let found = self.leases.get(&self.name).await?;
        self.observe(found.as_ref());
        let mut lease = found.unwrap_or_default();
        let holder = holder_of(lease.spec.as_ref()).to_owned();
        let ours = holder == self.identity;
        match goal {
            Goal::Release if ours => self.vacate(&mut lease),
            Goal::Take(_) | Goal::Renew if ours => self.occupy(&mut lease),
            Goal::Take(stopped) if stopped == Some(&holder) || self.is_free(lease.spec.as_ref()) => {
                self.predecessor = Some(holder).filter(|holder| !holder.is_empty());
                self.occupy(&mut lease);
            }
            _ => {
                self.held_until = lease.spec.as_ref().and_then(end_of_hold);
                return Ok(Standing::NotOurs(holder));
            }
        }
        self.maybe_ours = true;
        self.leases.put(&self.name, &lease).await?;
        self.observe(Some(&lease));
        Ok(Standing::Ours)
    }

    fn observe(&mut self, lease: Option<&Lease>) {
        let Role::Leader(pause) = &self.role else { return };
        pause.observe(lease);
        // A deleted Lease leaves the last record standing, because its holder may not have noticed yet.
        if let Some(spec) = lease.map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, Instant::now()));
        }
    }

    fn is_free(&self, spec: Option<&LeaseSpec>) -> bool {
        let seconds = |spec: &LeaseSpec| spec.lease_duration_seconds.unwrap_or_default();
        match self.role {
            Role::Leader(_) => self.seen.as_ref().is_none_or(|(seen, since)| {
                ["", &self.identity].contains(&holder_of(Some(seen)))
                    || since.elapsed().as_secs_f64() >= seconds(seen).into()
            }),
            Role::Fence => spec.filter(|spec| !holder_of(Some(spec)).is_empty()).is_none_or(|spec| {
                let age = |renewed: &MicroTime| Timestamp::now().duration_since(renewed.0).as_secs_f64();
                spec.renew_time.as_ref().is_none_or(|renewed| age(renewed) > seconds(spec).into())
            }),
        }
    }

    fn occupy(&self, lease: &mut Lease) {
        lease.metadata.name = Some(self.name.name.clone());
        if matches!(self.role, Role::Fence) {
            // Written now rather than on release, so that it is there after a crash too.
            lease.annotations_mut().insert(PREVIOUS_HOLDER.to_owned(), "azlb".to_owned());
        }
        if let Some(notice) = &self.notice {
            Notice { obstacle: self.obstacle.clone(), ..notice() }.post(lease, &self.identity);
        }
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if holder_of(Some(spec)) != self.identity {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
    }

    fn vacate(&self, lease: &mut Lease) {
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(String::new());
        if matches!(self.role, Role::Fence) {
            spec.lease_duration_seconds = Some(UPSTREAM_SECONDS);
        }
    }
}

fn end_of_hold(spec: &LeaseSpec) -> Option<Timestamp> {
    spec.renew_time.as_ref()?.0.checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into())).ok()
}

fn holder_of(spec: Option<&LeaseSpec>) -> &str {
    spec.and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
