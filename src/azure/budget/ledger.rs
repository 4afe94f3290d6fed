//! What is left of one subscription's limits.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::bucket::{Bucket, Receipt};
use super::charge::{Charge, Lane, NETWORK_READS, NETWORK_WRITES, Policy, Verb};
use super::window::Window;
use crate::azure::target::{Priority, Provider};

const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// The tokens that a class leaves to those before it, above the reserve.
fn headroom(priority: Priority) -> f64 {
    match priority {
        Priority::Shared => 0.0,
        Priority::Addresses => 5.0,
        Priority::Machines => 15.0,
    }
}

pub struct Ledger {
    /// By `Verb`.
    arm: [Bucket; 3],
    network_reads: Window,
    network_writes: Window,
    compute: BTreeMap<Policy, Bucket>,
    /// Only those that are not full.
    resources: BTreeMap<(Policy, String), Bucket>,
    swept: Instant,
    /// When each throttle ends. One without a provider covers the subscription.
    blocks: BTreeMap<(Option<Provider>, Verb), Instant>,
    /// The same for throttles that cover one resource.
    resource_blocks: BTreeMap<(String, Verb), Instant>,
    /// Writes that wait for admission.
    pub waiting_writes: usize,
    /// Writes that have not ended, each of which will need a poll.
    pub operations: usize,
}

impl Ledger {
    pub fn new(now: Instant) -> Self {
        Self {
            arm: Verb::ALL.map(|verb| Bucket::new(verb.size(), now)),
            network_reads: Window::new(NETWORK_READS),
            network_writes: Window::new(NETWORK_WRITES),
            compute: BTreeMap::new(),
            resources: BTreeMap::new(),
            swept: now,
            blocks: BTreeMap::new(),
            resource_blocks: BTreeMap::new(),
            waiting_writes: 0,
            operations: 0,
        }
    }

    pub fn arm(&mut self, verb: Verb) -> &mut Bucket {
        &mut self.arm[verb as usize]
    }

    fn network(&mut self, lane: Lane) -> Option<&mut Window> {
        let window = if lane.verb == Verb::Read { &mut self.network_reads } else { &mut self.network_writes };
        (lane.provider == Provider::Network).then_some(window)
    }

    pub fn compute(&mut self, lane: Lane, now: Instant) -> Option<&mut Bucket> {
        let policy = lane.policy?;
        Some(self.compute.entry(policy).or_insert_with(|| Bucket::new(policy.per_subscription(), now)))
    }

    pub fn resource(&mut self, charge: &Charge, now: Instant) -> Option<&mut Bucket> {
        let policy = charge.lane.policy?;
        let size = policy.per_resource()?;
        Some(self.resources.entry((policy, charge.path.clone())).or_insert_with(|| Bucket::new(size, now)))
    }

    pub fn block(&mut self, provider: Option<Provider>, verb: Verb, until: Instant) {
        let end = self.blocks.entry((provider, verb)).or_insert(until);
        *end = until.max(*end);
    }

    pub fn block_resource(&mut self, charge: &Charge, until: Instant) {
        self.resource_blocks.insert((charge.path.clone(), charge.lane.verb), until);
    }

    pub fn resource_blocked_for(&self, charge: &Charge, now: Instant) -> Duration {
        let end = self.resource_blocks.get(&(charge.path.clone(), charge.lane.verb));
        end.map_or(Duration::ZERO, |end| end.saturating_duration_since(now))
    }

    /// How much longer Azure's last `Retry-After` holds.
    pub fn blocked_for(&self, provider: Provider, verb: Verb, now: Instant) -> Duration {
        let end = [None, Some(provider)].into_iter().filter_map(|scope| self.blocks.get(&(scope, verb))).max();
        end.map_or(Duration::ZERO, |end| end.saturating_duration_since(now))
    }

    /// How long until the limits that the whole lane shares admit a request.
    pub fn lane_wait(&mut self, lane: Lane, now: Instant) -> Duration {
        (self.blocked_for(lane.provider, lane.verb, now))
            .max(self.arm(lane.verb).wait(headroom(lane.priority), now))
            .max(self.network(lane).map_or(Duration::ZERO, |window| window.wait(lane.priority, now)))
            .max(self.compute(lane, now).map_or(Duration::ZERO, |bucket| bucket.wait(0.0, now)))
    }

    pub fn resource_wait(&self, charge: &Charge, now: Instant) -> Duration {
        let bucket = charge.lane.policy.and_then(|policy| self.resources.get(&(policy, charge.path.clone())));
        bucket.map_or(Duration::ZERO, |bucket| bucket.wait(0.0, now)).max(self.resource_blocked_for(charge, now))
    }

    pub fn take(&mut self, charge: &Charge, now: Instant) -> Receipt {
        if now - self.swept >= SWEEP_EVERY {
            self.resources.retain(|_, bucket| !bucket.is_full(now));
            self.resource_blocks.retain(|_, until| *until > now);
            self.swept = now;
        }
        if let Some(window) = self.network(charge.lane) {
            window.take(now);
        }
        if let Some(bucket) = self.compute(charge.lane, now) {
            bucket.take(now);
        }
        if let Some(bucket) = self.resource(charge, now) {
            bucket.take(now);
        }
        self.arm(charge.lane.verb).send(now)
    }

    /// A machine's write goes to Network or to Compute, so both must have room.
    pub fn spare_writes(&self, now: Instant) -> usize {
        let spare = |verb: Verb, network: &Window, policy: Policy| {
            let mut providers = [Provider::Network, Provider::Compute].into_iter();
            if providers.any(|provider| !self.blocked_for(provider, verb, now).is_zero()) {
                return 0;
            }
            let compute = self.compute.get(&policy).map_or(f64::MAX, |bucket| bucket.spare(0.0, now));
            let buckets = self.arm[verb as usize].spare(headroom(Priority::Machines), now).min(compute);
            network.spare(Priority::Machines, now).min(buckets as usize)
        };
        let writes = spare(Verb::Write, &self.network_writes, Policy::Update).saturating_sub(self.waiting_writes);
        writes.min(spare(Verb::Read, &self.network_reads, Policy::Poll).saturating_sub(self.operations))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::azure::target::Access;
    use crate::model::{Kind, ResourceGroup};

    #[test]
    fn a_machine_is_forgotten_once_its_bucket_is_full() {
        let start = Instant::now();
        let mut ledger = Ledger::new(start);
        for second in 0..1000 {
            let vm = ResourceGroup::new("s", "rg").resource(Kind::Vm, &second.to_string());
            ledger.take(&Charge::of((&vm).into(), Access::Put), start + Duration::from_secs(second));
        }
        assert!((15..=45).contains(&ledger.resources.len()), "{}", ledger.resources.len());
    }
}
