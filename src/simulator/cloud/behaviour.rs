//! The knobs of the simulated Azure.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::model::Kind;

/// By default everything is immediate and nothing is throttled.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// How long an operation takes. Each draws its own time from the range.
    pub write_time: RangeInclusive<Duration>,
    /// Overrides `write_time`.
    pub write_time_by_kind: BTreeMap<Kind, RangeInclusive<Duration>>,
    /// How long after its reply `migrateToIpBased` converts a pool.
    pub migration_time: Duration,
    /// How long a reply travels. It tells of the moment at which the request arrived.
    pub latency: RangeInclusive<Duration>,
    /// The `Retry-After` of a running operation, in seconds.
    pub poll_after: Option<u64>,
    pub page_size: usize,
    /// How long a resource that was created through a request is missing from lists.
    pub list_lag: Duration,
    /// ARM's buckets for a subscription's reads, writes and deletes.
    pub subscription_limits: bool,
    /// Network's and Compute's own limits.
    pub provider_limits: bool,
    pub zones: Vec<String>,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            write_time: Duration::ZERO..=Duration::ZERO,
            write_time_by_kind: BTreeMap::new(),
            migration_time: Duration::ZERO,
            latency: Duration::ZERO..=Duration::ZERO,
            poll_after: None,
            page_size: 100,
            list_lag: Duration::ZERO,
            subscription_limits: false,
            provider_limits: false,
            zones: ["1", "2", "3"].map(String::from).into(),
        }
    }
}

pub(super) fn draw(range: &RangeInclusive<Duration>, random: &mut fastrand::Rng) -> Duration {
    let spread = range.end().saturating_sub(*range.start()).as_millis() as u64;
    *range.start() + Duration::from_millis(random.u64(..=spread))
}
