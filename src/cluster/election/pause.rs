//! The annotation on the leader's Lease that stops all writes.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::leases::{LeaseError, LeaseName, Leases};
use crate::cluster::notice::{PAUSED, is_paused};

const POLL_PERIOD: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the Lease said to pause when it was last read.
#[derive(Clone, Default)]
pub struct Pause(watch::Sender<bool>);

impl Pause {
    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.0.subscribe()
    }

    /// Runs `work` without an election, while following a Lease that only an operator creates.
    pub async fn follow<T>(&self, leases: &impl Leases, name: &LeaseName, work: impl Future<Output = T>) -> T {
        let mut failure = None;
        self.read(leases, name, &mut failure).await;
        // A controller that does not elect may have no access to Leases at all. Any other failure could hide a pause.
        while failure.as_ref().is_some_and(|failure| !matches!(failure, LeaseError::Forbidden(_))) {
            sleep(POLL_PERIOD).await;
            self.read(leases, name, &mut failure).await;
        }
        let poll = async {
            loop {
                sleep(POLL_PERIOD).await;
                self.read(leases, name, &mut failure).await;
            }
        };
        tokio::select! {
            never = poll => never,
            outcome = work => outcome,
        }
    }

    /// `failure` holds how the last read ended, so that a lasting one is logged once.
    async fn read(&self, leases: &impl Leases, name: &LeaseName, failure: &mut Option<LeaseError>) {
        let read = timeout(READ_TIMEOUT, leases.get(name)).await.unwrap_or(Err(LeaseError::NoReply));
        match &read {
            Ok(lease) => self.observe(lease.as_ref()),
            Err(error) if failure.as_ref() == Some(error) => {}
            Err(error) => warn!(lease = %name, %error, "cannot read the Lease that may bear {PAUSED}"),
        }
        *failure = read.err();
    }

    pub(super) fn observe(&self, lease: Option<&Lease>) {
        let paused = lease.is_some_and(is_paused);
        if self.0.send_if_modified(|current| std::mem::replace(current, paused) != paused) {
            info!(paused, "{PAUSED} changed on the Lease");
        }
    }
}
