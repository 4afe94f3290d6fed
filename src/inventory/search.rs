//! Finds the Services at fault when a shared resource refuses a write, and decides who goes into its next one.
//!
//! Services that were in a refused write are suspects. They are tried in halves, and take turns with the others, so that
//! however many there are, a Service that has nothing to do with them waits for at most one of their writes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::attempt::Attempt;
use super::backoff::Turns;
use super::failed_write::{FailedWrite, MEMORY};
use crate::model::{ArmError, Base};

/// Suspects that have yet to be tried alone may be innocent, so the search never rests for long.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// A write that is accepted and then fails takes its full time and a repair, so it is tried this much less often.
const COST_OF_A_FAILED_OPERATION: u32 = 5;

#[derive(Clone, Default)]
pub struct Search {
    /// The Services whose part was refused.
    refused: BTreeMap<Base, FailedWrite>,
    /// The suspects that have yet to be tried, the next group last.
    groups: Vec<BTreeSet<Base>>,
    /// Several Services have failed alone in the same way, so the fault may be the resource's own.
    echo: Option<FailedWrite>,
    /// The next try takes all that the echo may have held up, in case its cause is gone.
    goes_together: bool,
    is_suspects_turn: bool,
    turns: Turns,
    last_failure: Duration,
}

impl Search {
    pub fn refusal(&self, base: Base) -> Option<&FailedWrite> {
        self.refused.get(&base).or(self.echo.as_ref().filter(|_| self.is_untried(base)))
    }

    pub fn suspects(&self, base: Base) -> bool {
        self.refused.contains_key(&base) || self.is_untried(base)
    }

    fn is_untried(&self, base: Base) -> bool {
        self.groups.iter().any(|group| group.contains(&base))
    }

    pub fn failures(&self) -> impl Iterator<Item = &FailedWrite> {
        self.refused.values().chain(&self.echo)
    }

    /// Which of the waiting Services go into the next write.
    pub fn batch(&self, waiting: &BTreeSet<Base>, now: Duration) -> BTreeSet<Base> {
        let others: BTreeSet<Base> = waiting.iter().copied().filter(|base| !self.suspects(*base)).collect();
        let has_turn = self.is_suspects_turn || others.is_empty();
        has_turn.then(|| self.next_try(waiting, now)).flatten().unwrap_or(others)
    }

    fn next_try(&self, waiting: &BTreeSet<Base>, now: Duration) -> Option<BTreeSet<Base>> {
        if self.echo.as_ref().is_some_and(|echo| echo.until > now) {
            return None;
        }
        let refused = || waiting.iter().filter_map(|base| Some((*base, self.refused.get(base)?)));
        let like = |other: &FailedWrite| -> BTreeSet<Base> {
            refused().filter(|(_, failed)| failed.is_like(&other.error)).map(|(base, _)| base).collect()
        };
        let group = self.groups.iter().rev().map(|group| group & waiting).find(|group| !group.is_empty());
        let due = refused().filter(|(_, failed)| failed.until <= now).min_by_key(|(_, failed)| failed.until);
        match (&self.echo, group, due) {
            (Some(echo), group, due)
                if self.goes_together && (group.is_some() || due.is_some_and(|(_, it)| it.is_like(&echo.error))) =>
            {
                Some(waiting.iter().copied().filter(|base| self.is_untried(*base)).chain(like(echo)).collect())
            }
            (_, Some(group), _) => Some(group),
            // A part that is not stored does no harm to the others in its write.
            (_, None, Some((_, failed))) if failed.error.was_not_stored() => Some(like(failed)),
            (_, None, due) => due.map(|(base, _)| BTreeSet::from([base])),
        }
    }

    pub fn succeed(&mut self, attempt: &Attempt, now: Duration) {
        self.end_turn(attempt);
        let mended = attempt.causes.keys().find_map(|base| self.refused.get(base)).cloned();
        attempt.causes.keys().for_each(|base| self.forgive(*base));
        // What has ended for one has probably ended for all that were refused in the same way.
        if let Some(mended) = mended.filter(|it| !it.error.was_not_stored()) {
            let alike = self.refused.extract_if(.., |_, failed| failed.is_like(&mended.error));
            self.groups.push(alike.map(|(base, _)| base).collect());
            self.groups.retain(|group| !group.is_empty());
            self.echo.take_if(|echo| echo.is_like(&mended.error));
        }
        if let Some(echo) = &mut self.echo {
            (echo.until, echo.failures, self.goes_together) = (now, 1, true);
        }
    }

    /// The failure points at these Services. The rest of their write are tried again together.
    pub fn fail_for(&mut self, named: &BTreeSet<Base>, attempt: &Attempt, error: &ArmError, now: Duration) {
        self.end_turn(attempt);
        let rest = &attempt.services() - named;
        rest.iter().for_each(|base| self.forgive(*base));
        named.iter().for_each(|base| self.blame(*base, attempt, error, now));
        if !rest.is_empty() && !error.was_not_stored() {
            self.groups.push(rest);
        }
    }

    /// The failure points at none of the write's Services.
    pub fn fail(&mut self, attempt: &Attempt, error: &ArmError, now: Duration) {
        self.end_turn(attempt);
        self.last_failure = now;
        let causes: Vec<Base> = attempt.causes.keys().copied().collect();
        let was_together = !self.is_suspects_turn && std::mem::take(&mut self.goes_together);
        if let [base] = causes[..] {
            let is_echo = self.refused.iter().any(|(other, failed)| *other != base && failed.is_like(error));
            self.blame(base, attempt, error, now);
            if is_echo {
                let mut echo = FailedWrite::after(self.echo.as_ref(), attempt, error, now);
                echo.until = echo.until.min(now + LONGEST_REST);
                (self.echo, self.goes_together) = (Some(echo), true);
            }
        } else if !(was_together && self.echo.as_ref().is_some_and(|echo| echo.is_like(error))) {
            self.echo.take_if(|_| was_together);
            causes.iter().for_each(|base| self.forgive(*base));
            let halves = causes.chunks(causes.len().div_ceil(2).max(1)).rev();
            self.groups.extend(halves.map(|half| half.iter().copied().collect()));
        }
    }

    fn end_turn(&mut self, attempt: &Attempt) {
        self.is_suspects_turn = !attempt.causes.keys().any(|base| self.suspects(*base));
    }

    fn blame(&mut self, base: Base, attempt: &Attempt, error: &ArmError, now: Duration) {
        let mut failed = FailedWrite::after(self.refused.get(&base), attempt, error, now);
        if error.was_accepted() {
            failed.until = now + (failed.until - now) * COST_OF_A_FAILED_OPERATION;
        }
        if !error.was_not_stored() {
            failed.until = self.turns.take(failed.until, now);
        }
        self.forgive(base);
        self.refused.insert(base, failed);
        self.last_failure = now;
    }

    pub fn forgive(&mut self, base: Base) {
        self.refused.remove(&base);
        self.groups.retain_mut(|group| !(group.remove(&base) && group.is_empty()));
    }

    /// Returns whether anything is left to remember.
    pub fn forget_old(&mut self, now: Duration) -> bool {
        self.refused.retain(|_, failed| failed.until + MEMORY > now);
        if self.last_failure + MEMORY <= now {
            self.groups.clear();
        }
        !self.is_over()
    }

    pub fn is_over(&self) -> bool {
        self.refused.is_empty() && self.groups.is_empty()
    }
}
