//! Holds work back for a moment while more of it keeps arriving.

use std::time::Duration;

/// Nodes that arrive within this time of each other are one burst.
const GAP: Duration = Duration::from_millis(150);

pub struct Burst {
    longest: Duration,
    size: usize,
    began: Option<Duration>,
    /// When the work that is held goes at the latest.
    pub deadline: Option<Duration>,
}

impl Burst {
    pub fn new(longest: Duration) -> Self {
        Self { longest, size: 0, began: None, deadline: None }
    }

    /// `size` is how much work waits.
    pub fn holds(&mut self, size: usize, now: Duration) -> bool {
        if size > self.size {
            self.deadline = Some((now + GAP).min(*self.began.get_or_insert(now) + self.longest));
        }
        self.size = size;
        if size == 0 || self.deadline.is_some_and(|deadline| deadline <= now) {
            (self.began, self.deadline) = (None, None);
        }
        self.deadline.is_some()
    }
}
