//! A limit on the requests within any five minutes, which is how Network counts.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::bucket::RESERVE;
use crate::azure::target::Priority;

const PERIOD: Duration = Duration::from_secs(300);

pub struct Window {
    limit: f64,
    sent: VecDeque<Instant>,
}

impl Window {
    pub fn new(limit: f64) -> Self {
        Self { limit, sent: VecDeque::new() }
    }

    fn allowance(&self, priority: Priority) -> usize {
        // The share that is left to the classes before this one is large, because a full window stays shut for minutes.
        let headroom = match priority {
            Priority::Shared => 0.0,
            Priority::Addresses => 0.05,
            Priority::Machines => 0.1,
        };
        (self.limit * (1.0 - RESERVE - headroom)).round() as usize
    }

    fn expired(&self, now: Instant) -> usize {
        self.sent.partition_point(|&at| at + PERIOD <= now)
    }

    pub fn spare(&self, priority: Priority, now: Instant) -> usize {
        self.allowance(priority).saturating_sub(self.sent.len() - self.expired(now))
    }

    /// How long until a request may go.
    pub fn wait(&self, priority: Priority, now: Instant) -> Duration {
        let in_the_way = self.sent.len().checked_sub(self.allowance(priority)).and_then(|index| self.sent.get(index));
        in_the_way.map_or(Duration::ZERO, |&at| (at + PERIOD).saturating_duration_since(now))
    }

    pub fn take(&mut self, now: Instant) {
        self.sent.drain(..self.expired(now));
        self.sent.push_back(now);
    }
}
