//! Decides how long news waits for more, since a plan costs as much for one event as for a thousand.
//!
//! A lone event is planned at once. The wait grows with a burst of changes, and with the number of like requests that
//! have yet to end, so that the number of plans grows far more slowly than the job.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Kind;

const SHORTEST: Duration = Duration::from_millis(5);
/// Changes that come within this time of each other are one burst.
pub const BURST_GAP: Duration = Duration::from_millis(60);
const LONGEST_IN_A_BURST: Duration = Duration::from_millis(250);
/// Up to this many like requests are no backlog.
const FEW: usize = 8;
/// Reads that began together end nearly together, and the next step tends to need them all.
const FOR_OTHER_READS: Duration = Duration::from_millis(100);
const PER_REQUEST: Duration = Duration::from_millis(50);
const LONGEST_FOR_A_BACKLOG: Duration = Duration::from_secs(5);
/// Requests that end within this time of each other are one streak.
const STREAK_GAP: Duration = Duration::from_secs(2);

/// Requests that are alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Read(Option<Kind>),
    Write(Kind),
    Patch,
    NodeEdit,
    Memory,
}

/// The first and the last of some events that came close together.
#[derive(Default)]
struct Streak(Option<(Duration, Duration)>);

impl Streak {
    /// `None` if it is over.
    fn began(&self, gap: Duration, now: Duration) -> Option<Duration> {
        self.0.filter(|(_, last)| now - *last <= gap).map(|(first, _)| first)
    }

    /// Returns when it began.
    fn extend(&mut self, gap: Duration, now: Duration) -> Duration {
        self.0.insert((self.began(gap, now).unwrap_or(now), now)).0
    }
}

#[derive(Default)]
pub struct Gathering {
    /// How many are under way, and how the last ones ended.
    requests: BTreeMap<Sort, (usize, Streak)>,
    burst: Streak,
    /// The first change since the last plan.
    first_change: Option<Duration>,
    for_changes: Option<Duration>,
    for_the_rest: Option<Duration>,
    plan_time: Duration,
}

impl Gathering {
    /// When the news so far is to be planned.
    pub fn deadline(&self) -> Option<Duration> {
        self.for_changes.into_iter().chain(self.for_the_rest).min()
    }

    /// No wait is shorter than the last plan took.
    pub fn least(&self) -> Duration {
        SHORTEST.max(self.plan_time)
    }

    pub fn planned(&mut self, took: Duration) {
        (self.first_change, self.for_changes, self.for_the_rest, self.plan_time) = (None, None, None, took);
    }

    pub fn plan_within(&mut self, wait: Duration, now: Duration) {
        let due = now + wait.max(self.least());
        self.for_the_rest = Some(self.for_the_rest.map_or(due, |earlier| earlier.min(due)));
    }

    /// Something in the cluster has changed.
    pub fn change(&mut self, now: Duration) {
        let began = self.burst.extend(BURST_GAP, now);
        let first = *self.first_change.get_or_insert(now);
        let latest = first + (first.saturating_sub(began) / 2).min(LONGEST_IN_A_BURST);
        self.for_changes = Some(latest.min(now + BURST_GAP).max(first + self.least()));
    }

    /// A Service has changed, but asks for nothing new. Mostly that is a patch's result.
    pub fn echo(&mut self, least: Duration, now: Duration) {
        match self.wait_for(Sort::Patch, now).max(least) {
            Duration::ZERO => self.change(now),
            wait => self.plan_within(wait, now),
        }
    }

    pub fn begin(&mut self, sort: Sort) {
        self.requests.entry(sort).or_default().0 += 1;
    }

    /// Returns how long its result can wait.
    pub fn end(&mut self, sort: Sort, now: Duration) -> Duration {
        self.requests.entry(sort).and_modify(|(count, _)| *count = count.saturating_sub(1));
        // Each plan has the newest results read, and those reads must not call for the next plan at once.
        let writes = if let Sort::Read(Some(kind)) = sort { Sort::Write(kind) } else { sort };
        let wait = self.wait_for(sort, now).max(self.wait_for(writes, now));
        self.requests.entry(sort).or_default().1.extend(STREAK_GAP, now);
        let is_read = |sort: &Sort| matches!(sort, Sort::Read(_));
        let others_read = self.requests.iter().any(|(other, (count, _))| is_read(other) && *count > 0);
        if is_read(&sort) && others_read { wait.max(FOR_OTHER_READS) } else { wait }
    }

    /// Requests are waited for only in so far as others have been ending, since they may hang.
    fn wait_for(&self, sort: Sort, now: Duration) -> Duration {
        let Some((count, streak)) = self.requests.get(&sort) else { return Duration::ZERO };
        let longest = streak.began(STREAK_GAP, now).map(|began| FOR_OTHER_READS + 4 * (now - began));
        for_backlog(*count).min(longest.unwrap_or_default())
    }
}

/// How long news can wait while so many like requests have yet to end.
pub fn for_backlog(count: usize) -> Duration {
    PER_REQUEST.mul_f64(count.saturating_sub(FEW) as f64).min(LONGEST_FOR_A_BACKLOG)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many plans follow from events that come `gap` milliseconds apart, and how long the last event waits.
    fn plans(mut gathering: Gathering, count: u32, gap: u64, event: fn(&mut Gathering, Duration)) -> (u32, Duration) {
        let (mut plans, mut now) = (1, Duration::ZERO);
        for _ in 0..count {
            now += Duration::from_millis(gap);
            if gathering.deadline().is_some_and(|deadline| deadline <= now) {
                gathering.planned(Duration::ZERO);
                plans += 1;
            }
            event(&mut gathering, now);
        }
        (plans, gathering.deadline().unwrap() - now)
    }

    fn end_a_patch(gathering: &mut Gathering, now: Duration) {
        let wait = gathering.end(Sort::Patch, now);
        gathering.plan_within(wait, now);
    }

    fn with_patches(count: usize) -> Gathering {
        let mut gathering = Gathering::default();
        (0..count).for_each(|_| gathering.begin(Sort::Patch));
        gathering
    }

    #[test]
    fn lone_changes_are_planned_at_once_and_a_burst_in_few_plans() {
        assert_eq!(plans(Gathering::default(), 10, 100, Gathering::change), (10, SHORTEST));
        let (count, last) = plans(Gathering::default(), 1000, 2, Gathering::change);
        assert!(count < 25 && last <= BURST_GAP, "{count} {last:?}");
    }

    #[test]
    fn a_backlog_takes_few_plans_and_its_last_request_does_not_wait() {
        let (count, last) = plans(with_patches(500), 500, 10, end_a_patch);
        assert!(count < 20 && last <= SHORTEST, "{count} {last:?}");
    }

    #[test]
    fn requests_that_hang_delay_no_other() {
        assert_eq!(plans(with_patches(500), 3, 5000, end_a_patch), (3, SHORTEST));
    }
}
