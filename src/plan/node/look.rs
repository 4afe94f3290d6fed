//! How recent the reads of a Node's machine must be, and when to look again for one that was not as it should be.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Node;

/// Reads this young serve a whole burst of new Nodes. No machine is replaced and booted in that time.
const RECENT: Duration = Duration::from_secs(2);
const LONGEST_WAIT_SECONDS: u64 = 32;

/// By the Node's UID.
pub type Looks = BTreeMap<String, Look>;

#[derive(Clone, Copy, Debug)]
pub struct Look {
    first: Duration,
    /// Only reads that began then or later count.
    pub since: Duration,
    /// `None` while reads are missing, so that a slow ARM is never outrun.
    pub again: Option<Duration>,
}

impl Look {
    /// Goes on with the Node's look, or begins one.
    pub fn resume(looks: &Looks, node: &Node, now: Duration) -> Self {
        match looks.get(&node.detail.uid) {
            Some(&Self { first, again: Some(again), .. }) if again <= now => Self { first, since: again, again: None },
            Some(look) => *look,
            None => Self { first: now, since: now.saturating_sub(RECENT), again: None },
        }
    }

    /// All was read. The longer the Node has needed looking at, the longer the wait.
    pub fn end(&mut self, now: Duration) {
        let wait = ((now - self.first) / 4).max(RECENT).as_secs().next_power_of_two().min(LONGEST_WAIT_SECONDS);
        self.again.get_or_insert(next_beat(now, Duration::from_secs(wait)));
    }
}

/// The last whole multiple of `period`. Nodes that keep to one beat share their lists.
pub fn last_beat(now: Duration, period: Duration) -> Duration {
    now - Duration::from_nanos_u128(now.as_nanos().checked_rem(period.as_nanos()).unwrap_or(0))
}

pub fn next_beat(now: Duration, period: Duration) -> Duration {
    last_beat(now, period) + period
}
