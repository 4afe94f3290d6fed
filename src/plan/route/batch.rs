//! Which new routes go into the next write, once Azure has refused some.
//!
//! A table's limit differs by cloud, and a refusal need not name its cause. So a refused batch is halved until one
//! route is refused alone. What fits gets through in a few writes, and a full table then costs one write a minute.

use std::collections::BTreeMap;
use std::time::Duration;

use ipnet::IpNet;

use crate::inventory::backoff;
use crate::model::{ArmError, ErrorClass};

#[derive(Clone, Debug, Default)]
pub struct Batches {
    /// The most new routes to try at once.
    limit: Option<usize>,
    /// The ranges that wait for a route, and how often each was refused alone.
    waiting: BTreeMap<IpNet, u32>,
    /// Single routes refused in a row, and the last such refusal.
    refusals: Option<(u32, ArmError)>,
    rests_until: Duration,
    /// The last write was refused for its new routes, which says nothing against one without them.
    pub was_refused: bool,
}

impl Batches {
    /// Notes the ranges that wait, the most urgent first, and returns those to try now.
    pub fn choose(&mut self, waiting: &[IpNet], now: Duration) -> Vec<IpNet> {
        if waiting.iter().any(|range| !self.waiting.contains_key(range)) {
            self.rests_until = Duration::ZERO;
        }
        self.waiting = waiting.iter().map(|range| (*range, self.waiting.get(range).copied().unwrap_or(0))).collect();
        let fewest = self.waiting.values().min().copied().filter(|_| self.rests_until <= now);
        let limit = if fewest > Some(0) { 1 } else { self.limit.unwrap_or(usize::MAX) };
        waiting.iter().copied().filter(|range| self.waiting.get(range).copied() == fewest).take(limit).collect()
    }

    pub fn finish(&mut self, tried: &[IpNet], result: &Result<(), ArmError>, now: Duration) {
        self.was_refused = !tried.is_empty() && result.as_ref().is_err_and(is_about_content);
        match (result, tried) {
            (Ok(()), []) => self.rests_until = Duration::ZERO,
            (Ok(()), _) => {
                if self.refusals.take().is_some() || tried.len() == self.waiting.len() {
                    self.limit = None;
                }
            }
            (Err(_), _) if !self.was_refused => {}
            (Err(error), [range]) => {
                let own = self.waiting.entry(*range).or_default();
                let in_a_row = self.refusals.as_ref().map_or(0, |(count, _)| *count) + 1;
                *own += 1;
                self.rests_until = now + backoff::after(error, in_a_row.max(*own));
                (self.limit, self.refusals) = (Some(1), Some((in_a_row, error.clone())));
            }
            (Err(_), _) => self.limit = Some(tried.len() / 2),
        }
    }

    /// Why the routes that wait are not in the table, once that is more than a step of the search.
    pub fn refusal(&self) -> Option<&ArmError> {
        self.refusals.as_ref().map(|(_, error)| error)
    }

    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        (self.rests_until > now && !self.waiting.is_empty()).then_some(self.rests_until)
    }
}

fn is_about_content(error: &ArmError) -> bool {
    error.class() == ErrorClass::Invalid || error.has_code(&["RequestDisallowedByPolicy"])
}
