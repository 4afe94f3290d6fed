//! Leader election on the Lease API, and the fence that keeps upstream's service controller from writing meanwhile.
//!
//! A leader works until the renew deadline after the *start* of its last good renewal. Others wait a whole lease
//! duration from *seeing* that renewal, so the two never overlap, and no clocks are compared.

mod leases;
mod lock;
mod pause;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use self::leases::LeaseError;
pub use self::leases::LeaseName;
pub(super) use self::leases::Leases;
use self::lock::{Lock, Role, Standing};
pub use self::pause::Pause;
use super::notice::Notice;
use crate::model::printable;

const FENCE_NAMESPACE: &str = "kube-system";
const FENCE_NAME: &str = "aks-managed-resource-locker";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(4);

/// Each must be longer than the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Election {
    timing: Timing,
    leader: Lock,
    fence: Option<Lock>,
    standing_by: Box<dyn Fn() + Send + Sync>,
}

/// Why a round of writes left us without a Lease.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum FailedWrite {
    #[error("the Lease {0} is held by {1}")]
    Held(LeaseName, String),
    #[error("{0}")]
    Fenced(String),
    #[error("cannot update the Lease {0}: {1}")]
    Failed(LeaseName, LeaseError),
}

impl Election {
    /// With `fenced`, leading also takes the Lease without which upstream syncs no Service.
    pub fn new(leases: Arc<dyn Leases>, name: LeaseName, timing: Timing, fenced: bool, pause: Pause) -> Self {
        let host = hostname::get().unwrap_or_default();
        let identity = format!("{}_{}", host.to_string_lossy(), uuid::Uuid::new_v4());
        // One request that hangs must leave time for another before the deadline.
        let patience = timing.renew_deadline / 2;
        let lock = |name, role, duration| Lock::new(leases.clone(), name, role, &identity, duration, patience);
        let fence = LeaseName { namespace: FENCE_NAMESPACE.to_owned(), name: FENCE_NAME.to_owned() };
        Self {
            timing,
            leader: lock(name, Role::Leader(pause), timing.lease_duration),
            // Upstream compares our clock with its own, so the fence lasts longer to allow for skew.
            fence: fenced.then(|| lock(fence, Role::Fence, timing.lease_duration.saturating_mul(2))),
            standing_by: Box::new(|| ()),
        }
    }

    /// Calls `tell` whenever another turns out to hold a Lease.
    pub fn on_standby(self, tell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { standing_by: Box::new(tell), ..self }
    }

    /// Puts this on the leader's Lease with every write.
    pub fn publishing(mut self, notice: impl Fn() -> Notice + Send + Sync + 'static) -> Self {
        self.leader.notice = Some(Box::new(notice));
        self
    }

    /// Waits for the Leases and runs `work` while they are held. `None` means that one was lost, and `work` dropped.
    pub async fn lead<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let won = self.campaign().await;
        info!(lease = %self.leader.name, "leading");
        tokio::select! {
            biased;
            reason = self.hold(won) => {
                warn!(%reason, "no longer leading");
                None
            }
            outcome = work => Some(outcome),
        }
    }

    /// Frees whatever is held, so that a successor need not wait. The work must have stopped.
    pub async fn release(&mut self) {
        // The fence goes first, so that the next leader finds it free.
        for lock in self.fence.iter_mut().chain([&mut self.leader]) {
            if !matches!(timeout(RELEASE_TIMEOUT, lock.release()).await, Ok(Ok(()))) {
                warn!(lease = %lock.name, "cannot release the Lease; it will expire instead");
            }
        }
    }

    /// Returns when the winning round began.
    async fn campaign(&mut self) -> Instant {
        let mut reported = None;
        loop {
            let began = Instant::now();
            let Err(failed) = self.take().await else { return began };
            match &failed {
                _ if reported.as_ref() == Some(&failed) => {}
                FailedWrite::Held(..) => {
                    (self.standing_by)();
                    info!("standing by: {failed}");
                }
                FailedWrite::Fenced(_) => {
                    (self.standing_by)();
                    warn!("standing by: {failed}");
                }
                FailedWrite::Failed(..) => warn!("standing by: {failed}"),
            }
            reported = Some(failed);
            sleep_until(began + self.timing.retry_period).await;
        }
    }

    async fn take(&mut self) -> Result<(), FailedWrite> {
        let standing = self.leader.take(None).await;
        let leading = judge(&self.leader.name, standing);
        let Some(fence) = &mut self.fence else { return leading };
        if let Err(FailedWrite::Held(..)) = leading {
            // After a lost term the new leader waits for this. If it fails, the next round tries again.
            fence.release().await.ok();
        }
        leading?;
        // The leader whose Lease ran out has stopped, so its hold on the fence guards nothing.
        let standing = fence.take(self.leader.predecessor.as_deref()).await;
        let outcome = judge(&fence.name, standing).map_err(|failed| match (&failed, fence.held_until) {
            (FailedWrite::Held(..), Some(end)) => FailedWrite::Fenced(format!(
                "{failed} until {end:.0}, and azlb changes nothing meanwhile. If cloud-provider-azure's service \
                 controller has stopped, run: kubectl -n {FENCE_NAMESPACE} delete lease {FENCE_NAME}"
            )),
            _ => failed,
        });
        self.leader.obstacle = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }

    /// Renews until that fails for good, and says why.
    async fn hold(&mut self, mut renewed: Instant) -> String {
        loop {
            match timeout_at(renewed + self.timing.renew_deadline, self.renew_after(renewed)).await {
                Ok(Ok(began)) => renewed = began,
                Ok(Err(failed)) => return failed.to_string(),
                Err(_) => return format!("no renewal succeeded within {:?}", self.timing.renew_deadline),
            }
        }
    }

    /// Returns when the first good round began.
    async fn renew_after(&mut self, mut began: Instant) -> Result<Instant, FailedWrite> {
        loop {
            sleep_until(began + self.timing.retry_period).await;
            began = Instant::now();
            match self.renew().await {
                Err(failed @ FailedWrite::Failed(..)) => warn!("{failed}"),
                outcome => return outcome.map(|()| began),
            }
        }
    }

    async fn renew(&mut self) -> Result<(), FailedWrite> {
        for lock in [&mut self.leader].into_iter().chain(&mut self.fence) {
            let standing = lock.renew().await;
            judge(&lock.name, standing)?;
        }
        Ok(())
    }
}

fn judge(name: &LeaseName, standing: Result<Standing, LeaseError>) -> Result<(), FailedWrite> {
    match standing {
        Ok(Standing::Ours) => Ok(()),
        Ok(Standing::NotOurs(holder)) if holder.is_empty() => Err(FailedWrite::Held(name.clone(), "nobody".to_owned())),
        Ok(Standing::NotOurs(holder)) => Err(FailedWrite::Held(name.clone(), printable(&holder).into_owned())),
        Err(error) => Err(FailedWrite::Failed(name.clone(), error)),
    }
}
