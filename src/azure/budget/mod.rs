//! Decides when a request may go, so that Azure never has to throttle it and other clients keep a share.
//!
//! A request waits for its own resource's bucket, then in its lane's queue for the shared limits and a connection
//! slot. It takes all its tokens at the moment it leaves, and holds no slot while it waits for them.

mod bucket;
mod charge;
mod ledger;
mod window;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use self::bucket::Receipt;
use self::charge::{Charge, Lane, Verb};
use self::ledger::Ledger;
use super::lock;
use super::reply::Reply;
use super::target::{Access, Priority, Target};
use crate::model::{ArmError, ErrorClass};
use crate::telemetry::Telemetry;

/// Requests of one class in flight at once. Over HTTP/1.1 each is a connection, with its buffers.
pub const SLOTS: usize = 16;
const MACHINE_SLOTS: usize = 12;
/// A request that has had no reply for this long gives its slot to the next, and goes on waiting without.
const LONGEST_SLOT: Duration = Duration::from_secs(5);
/// A request that a throttle would hold for longer fails instead: its caller can say why, and plan afresh later.
const LONGEST_BLOCKED_WAIT: Duration = Duration::from_secs(30);
/// A reply may raise an estimate at any time, so the head of a queue looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const POLL_SPACING: Duration = Duration::from_millis(15);
const NOTABLE_WAIT: Duration = Duration::from_secs(10);
const SUBSCRIPTION_THROTTLES: [&str; 2] = ["SubscriptionRequestsThrottled", "TenantRequestsThrottled"];

type Queue = Arc<tokio::sync::Mutex<()>>;

pub struct Budget {
    ledgers: Mutex<BTreeMap<String, Ledger>>,
    queues: Mutex<BTreeMap<(String, Lane), Queue>>,
    /// By `Priority`.
    slots: [Semaphore; 3],
    telemetry: Telemetry,
}

/// Leave to send one request. It holds a connection slot.
pub struct Admission<'a> {
    budget: &'a Budget,
    charge: Charge,
    receipt: Receipt,
    slot: Option<SemaphorePermit<'a>>,
}

/// Counts in one of a ledger's tallies until dropped.
pub struct Tally<'a> {
    budget: &'a Budget,
    subscription: String,
    counter: fn(&mut Ledger) -> &mut usize,
}

impl Budget {
    pub fn new(telemetry: Telemetry) -> Self {
        Self {
            ledgers: Mutex::default(),
            queues: Mutex::default(),
            slots: [SLOTS, SLOTS, MACHINE_SLOTS].map(Semaphore::new),
            telemetry,
        }
    }

    pub async fn admit(&self, target: Target<'_>, access: Access) -> Result<Admission<'_>, ArmError> {
        let charge = Charge::of(target, access);
        let (subscription, lane) = (charge.subscription.as_str(), charge.lane);
        let _waiting =
            (lane.verb == Verb::Write).then(|| self.tally(subscription, |ledger| &mut ledger.waiting_writes));
        let queue = lock(&self.queues).entry((subscription.to_owned(), lane)).or_default().clone();
        loop {
            let (blocked, own_wait) = self.with_ledger(subscription, |ledger, now| {
                (ledger.resource_blocked_for(&charge, now), ledger.resource_wait(&charge, now))
            });
            fail_if_long(blocked, || format!("Azure is throttling {} of this resource.", lane.verb.name()))?;
            if !own_wait.is_zero() {
                sleep(own_wait).await;
            }
            let _turn = queue.lock().await;
            self.wait_for_lane(subscription, lane).await?;
            // Acquiring fails only on a closed semaphore, and these never close.
            let slot = self.slots[lane.priority as usize].acquire().await.ok();
            // The tokens may have gone while the slots were busy.
            let receipt = self.with_ledger(subscription, |ledger, now| {
                let wait = ledger.lane_wait(lane, now).max(ledger.resource_wait(&charge, now));
                wait.is_zero().then(|| ledger.take(&charge, now))
            });
            if let Some(receipt) = receipt {
                return Ok(Admission { budget: self, charge, receipt, slot });
            }
        }
    }

    /// Sets a read aside, in [`Self::spare_writes`], for a write that is under way.
    pub fn owe_poll(&self, target: Target<'_>) -> Tally<'_> {
        self.tally(&target.subscription().to_lowercase(), |ledger| &mut ledger.operations)
    }

    /// The least pause before a poll for which ARM has named none, so that many operations do not empty the bucket.
    pub fn poll_pause(&self, target: Target<'_>) -> Duration {
        let others =
            self.with_ledger(&target.subscription().to_lowercase(), |ledger, _| ledger.operations.saturating_sub(1));
        POLL_SPACING.saturating_mul(others.try_into().unwrap_or(u32::MAX))
    }

    /// How many more writes to machines could start now, and each be polled once, without waiting.
    pub fn spare_writes(&self) -> usize {
        let now = Instant::now();
        let tightest = lock(&self.ledgers).values().map(|ledger| ledger.spare_writes(now)).min();
        tightest.unwrap_or_else(|| Ledger::new(now).spare_writes(now))
    }

    /// Whether a read that azlb can do without would leave enough for all others.
    pub fn has_spare_reads(&self, target: Target<'_>) -> bool {
        let Charge { subscription, lane, .. } = Charge::of(target, Access::Get);
        let last_in_line = Lane { priority: Priority::Machines, ..lane };
        self.with_ledger(&subscription, |ledger, now| ledger.lane_wait(last_in_line, now).is_zero())
    }

    async fn wait_for_lane(&self, subscription: &str, lane: Lane) -> Result<(), ArmError> {
        let mut announced = false;
        loop {
            let (blocked, wait) = self.with_ledger(subscription, |ledger, now| {
                (ledger.blocked_for(lane.provider, lane.verb, now), ledger.lane_wait(lane, now))
            });
            fail_if_long(blocked, || {
                format!("Azure is throttling {} in subscription {subscription}.", lane.verb.name())
            })?;
            if wait.is_zero() {
                return Ok(());
            }
            if wait > NOTABLE_WAIT && !std::mem::replace(&mut announced, true) {
                let (provider, requests, seconds) = (lane.provider, lane.verb.name(), wait.as_secs());
                tracing::info!(subscription, "{provider:?} {requests} wait {seconds} s for Azure's request limits");
            }
            sleep(wait.min(LOOK_AGAIN)).await;
        }
    }

    fn tally(&self, subscription: &str, counter: fn(&mut Ledger) -> &mut usize) -> Tally<'_> {
        self.with_ledger(subscription, |ledger, _| *counter(ledger) += 1);
        Tally { budget: self, subscription: subscription.to_owned(), counter }
    }

    fn with_ledger<T>(&self, subscription: &str, act: impl FnOnce(&mut Ledger, Instant) -> T) -> T {
        let mut ledgers = lock(&self.ledgers);
        let now = Instant::now();
        act(ledgers.entry(subscription.to_owned()).or_insert_with(|| Ledger::new(now)), now)
    }
}

fn fail_if_long(blocked: Duration, message: impl FnOnce() -> String) -> Result<(), ArmError> {
    if blocked > LONGEST_BLOCKED_WAIT {
        return Err(ArmError::new(429, "TooManyRequests", &message()).with_retry_after(blocked));
    }
    Ok(())
}

impl Admission<'_> {
    /// Waits for the reply, so that requests which never get one cannot take all slots.
    pub async fn wait_for<T>(&mut self, reply: impl Future<Output = T>) -> T {
        let mut reply = pin!(reply);
        if let Ok(reply) = timeout(LONGEST_SLOT, &mut reply).await {
            return reply;
        }
        self.slot = None;
        reply.await
    }

    /// Learns from the reply what is left, and whether Azure is throttling.
    pub fn settle(self, reply: &Reply) {
        let lane = self.charge.lane;
        let header = format!("x-ms-ratelimit-remaining-subscription-{}", lane.verb.name());
        let remaining = reply.header(&header).and_then(|count| count.parse::<u32>().ok());
        if let Some(remaining) = remaining {
            self.budget.telemetry.arm_quota(lane.verb.name(), remaining);
        }
        // Network also answers 429 when a resource is merely busy.
        let throttle = (reply.status() == StatusCode::TOO_MANY_REQUESTS)
            .then(|| reply.refusal())
            .filter(|error| error.class() == ErrorClass::Throttled);
        self.budget.with_ledger(&self.charge.subscription, |ledger, now| {
            if let Some(remaining) = remaining {
                ledger.arm(lane.verb).correct(self.receipt, remaining.into(), now);
            }
            for (policy, remaining) in compute_counts(reply) {
                let bucket = match policy {
                    _ if policy.ends_with("Resource") => ledger.resource(&self.charge, now),
                    _ if policy.contains("Subscription") => ledger.compute(lane, now),
                    // Others, such as `VmssQueuedVMOperations`, count something else.
                    _ => None,
                };
                if let Some(bucket) = bucket {
                    bucket.lower_to(remaining.into(), now);
                }
            }
            let Some(error) = throttle else { return };
            let until = now + error.retry_after().unwrap_or_default();
            if error.has_code(&SUBSCRIPTION_THROTTLES) {
                ledger.block(None, lane.verb, until);
                ledger.arm(lane.verb).lower_to(0.0, now);
            } else if is_about_one_resource(reply) {
                ledger.block_resource(&self.charge, until);
            } else {
                ledger.block(Some(lane.provider), lane.verb, until);
            }
        });
    }
}

/// Whether the only buckets of Compute's that are empty are those of the resource itself.
fn is_about_one_resource(reply: &Reply) -> bool {
    let empty = || compute_counts(reply).filter(|(_, remaining)| *remaining == 0).map(|(policy, _)| policy);
    empty().any(|policy| policy.ends_with("Resource")) && !empty().any(|policy| policy.contains("Subscription"))
}

/// From entries such as `Microsoft.Compute/UpdateVMResource;11`.
fn compute_counts(reply: &Reply) -> impl Iterator<Item = (&str, u32)> {
    reply.headers("x-ms-ratelimit-remaining-resource").flat_map(|value| value.split(',')).filter_map(|entry| {
        let (policy, count) = entry.split_once(';')?;
        Some((policy.trim(), count.trim().parse().ok()?))
    })
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.budget.with_ledger(&self.charge.subscription, |ledger, _| ledger.arm(self.charge.lane.verb).release());
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.budget.with_ledger(&self.subscription, |ledger, _| *(self.counter)(ledger) -= 1);
    }
}
