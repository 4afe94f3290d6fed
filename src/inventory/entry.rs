//! What is known of one resource or list.

use std::collections::BTreeSet;
use std::time::Duration;

use super::backoff;
use crate::model::{ArmError, Base};

/// From this many resources of one collection, a list is cheaper than reading each.
pub const WORTH_A_LIST: usize = 8;
/// Past this many, a list that may work next time is not made up for by reading each.
pub const MOST_AFTER_A_FAILED_LIST: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// A write may rest on it.
    Fresh,
    /// It is read again when a write needs it.
    Stale,
    /// It is read again when the planner looks at it.
    #[default]
    Due,
}

#[derive(Clone, Debug)]
pub struct Entry<T> {
    /// The last successful read. A failed one leaves it in place.
    pub last: Option<T>,
    pub freshness: Freshness,
    pub failure: Option<ArmError>,
    /// Reads in a row that failed or found the resource changing.
    pub retries: u32,
    pub not_before: Duration,
    pub reading: bool,
    /// When work that can do without it stops waiting: for a list, or for the first read of a resource.
    pub overdue_at: Option<Duration>,
    /// A list cannot be trusted with the next read.
    pub by_name: bool,
    /// An ETag that a write has replaced. A list that still shows it is lagging.
    pub superseded: Option<String>,
    /// The tick at which the read behind `last` began.
    pub read_at: u64,
    /// The tick at which the last write to it ended. Earlier reads are discarded.
    pub written_at: u64,
    /// The tick at which a write to another resource last changed its ETag.
    pub touched_at: u64,
    /// The resync during which it was last read.
    pub generation: u64,
    /// Services with a write whose result has not been seen.
    pub unconfirmed: BTreeSet<Base>,
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self {
            last: None,
            freshness: Freshness::Due,
            failure: None,
            retries: 0,
            not_before: Duration::ZERO,
            reading: false,
            overdue_at: None,
            by_name: false,
            superseded: None,
            read_at: 0,
            written_at: 0,
            touched_at: 0,
            generation: 0,
            unconfirmed: BTreeSet::new(),
        }
    }
}

impl<T> Entry<T> {
    pub fn deadlines(&self) -> impl Iterator<Item = Duration> {
        self.overdue_at.into_iter().chain([self.not_before])
    }

    pub fn age(&mut self, freshness: Freshness) {
        self.freshness = self.freshness.max(freshness);
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        self.overdue_at.is_some_and(|at| at <= now)
    }

    pub fn can_be_read(&self, now: Duration) -> bool {
        !self.reading && self.not_before <= now
    }

    pub fn succeed(&mut self, value: T, began: u64, generation: u64) {
        *self = Self {
            last: Some(value),
            freshness: if self.touched_at > began { self.freshness.max(Freshness::Stale) } else { Freshness::Fresh },
            reading: self.reading,
            read_at: began,
            written_at: self.written_at,
            touched_at: self.touched_at,
            generation,
            ..Self::default()
        };
    }

    pub fn fail(&mut self, error: ArmError, now: Duration, generation: u64) {
        self.retries += 1;
        self.not_before = now + backoff::after(&error, self.retries).max(Duration::from_millis(250));
        self.failure = Some(error);
        self.freshness = Freshness::Due;
        self.generation = generation;
    }

    /// The failure of the last read, once a user should hear of it.
    pub fn lasting_failure(&self) -> Option<&ArmError> {
        self.failure.as_ref().filter(|error| backoff::is_worth_telling(error, self.retries))
    }
}

/// No read that begins at this time or later has an earlier tick.
pub fn tick_at(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
