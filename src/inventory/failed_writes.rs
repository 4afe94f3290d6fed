//! Refused writes: whose fault each is, and how long that party waits while the rest go on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::attempt::Attempt;
use super::backoff::Turns;
use super::failed_write::{FailedWrite, MEMORY};
use super::search::Search;
use crate::model::{ArmError, Base, ErrorClass, Kind, ResourceId};

/// When a refused write succeeds, this many that were refused alike go at once. If those succeed, each does the same.
const FOLLOWERS: usize = 4;
/// After this many failures in a row, even an internal error of an accepted write may be caused by its content.
const MOST_PASSING_FAILURES: u32 = 2;

#[derive(Clone, Default)]
pub struct FailedWrites {
    resources: BTreeMap<ResourceId, FailedWrite>,
    /// By shared resource.
    searches: BTreeMap<ResourceId, Search>,
    /// Resources of one kind that are refused with one code, as for a quota or a missing role, are tried in turn.
    turns: BTreeMap<(Kind, String), Turns>,
}

impl FailedWrites {
    pub fn of_resource(&self, id: &ResourceId) -> Option<&FailedWrite> {
        self.resources.get(id)
    }

    pub fn of_service(&self, id: &ResourceId, base: Base) -> Option<&FailedWrite> {
        self.searches.get(id)?.refusal(base)
    }

    pub fn is_resting(&self, id: &ResourceId, now: Duration) -> bool {
        self.resources.get(id).is_some_and(|failed| failed.until > now)
    }

    /// Whether ARM refused a write to a resource or a part of it, for the state of something that it refers to.
    pub fn is_blocked(&self, id: &ResourceId) -> bool {
        self.all().any(|failed| failed.error.class() == ErrorClass::Dependency && failed.id.root() == *id)
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Duration> {
        self.all().map(|failed| failed.until)
    }

    fn all(&self) -> impl Iterator<Item = &FailedWrite> {
        self.resources.values().chain(self.searches.values().flat_map(Search::failures))
    }

    /// Which of the Services that wait for a shared resource go into its next write.
    pub fn batch(&self, id: &ResourceId, waiting: &BTreeSet<Base>, now: Duration) -> BTreeSet<Base> {
        self.searches.get(id).map_or_else(|| waiting.clone(), |search| search.batch(waiting, now))
    }

    pub fn succeed(&mut self, attempt: &Attempt, now: Duration) {
        if let Some(ended) = self.resources.remove(&attempt.id).filter(|it| is_refusal(&it.error)) {
            self.turns.remove(&(ended.id.kind(), ended.error.code().to_owned()));
            let alike = (self.resources.values_mut())
                .filter(|it| it.id.kind() == ended.id.kind() && it.is_like(&ended.error) && it.until > now);
            let mut alike: Vec<_> = alike.filter(|it| it.error.retry_after().is_none()).collect();
            alike.sort_by_key(|failed| failed.until);
            alike.into_iter().take(FOLLOWERS).for_each(|failed| failed.until = now);
        }
        if let Some(search) = self.searches.get_mut(&attempt.id) {
            search.succeed(attempt, now);
        }
        self.searches.retain(|_, search| !search.is_over());
        if !attempt.causes.is_empty() {
            self.reopen_shared(now);
        }
    }

    /// Whether a write failed for what it held, rather than for the state of Azure.
    pub fn is_about_content(&self, attempt: &Attempt, error: &ArmError) -> bool {
        let keeps_failing = || {
            let search = self.searches.get(&attempt.id);
            self.resources.get(&attempt.id).is_some_and(|failed| failed.failures >= MOST_PASSING_FAILURES)
                || attempt.narrowings.iter().any(|rule| self.resources.contains_key(rule))
                || search.is_some_and(|search| attempt.causes.keys().any(|base| search.suspects(*base)))
        };
        error.is_about_content()
            || error.class() == ErrorClass::Transient
                && error.was_accepted()
                && attempt.id.kind() == Kind::LoadBalancer
                && keeps_failing()
    }

    pub fn fail(&mut self, attempt: &Attempt, error: &ArmError, now: Duration) {
        let (is_about_content, causes) = (self.is_about_content(attempt, error), attempt.causes.len());
        let named = attempt.named_in(error.message());
        let can_be_traced = is_about_content || error.class() == ErrorClass::Dependency;
        let rules = attempt.closing_in(error.message()).map_or(&attempt.narrowings[..], std::slice::from_ref);
        if is_about_content && !rules.is_empty() {
            rules
                .iter()
                .for_each(|rule| self.rest(&Attempt { deletes: true, ..Attempt::new(rule.clone()) }, error, now));
        } else if can_be_traced && (named.len() == 1 || (1..causes).contains(&named.len())) {
            self.fail_for(&named, attempt, error, now);
        } else if attempt.is_shared() && is_about_content && causes > 0 {
            self.searches.entry(attempt.id.clone()).or_default().fail(attempt, error, now);
        } else {
            self.rest(attempt, error, now);
        }
    }

    /// A failure that points at these Services. Only they wait, unless the resource is theirs alone.
    pub fn fail_for(&mut self, named: &BTreeSet<Base>, attempt: &Attempt, error: &ArmError, now: Duration) {
        if attempt.is_shared() && !named.is_empty() {
            self.searches.entry(attempt.id.clone()).or_default().fail_for(named, attempt, error, now);
        } else {
            self.rest(attempt, error, now);
        }
    }

    fn rest(&mut self, attempt: &Attempt, error: &ArmError, now: Duration) {
        let mut failed = FailedWrite::after(self.resources.get(&attempt.id), attempt, error, now);
        if is_refusal(error) && !attempt.is_shared() {
            let turns = self.turns.entry((attempt.id.kind(), error.code().to_owned())).or_default();
            failed.until = turns.take(failed.until, now);
        }
        self.resources.insert(attempt.id.clone(), failed);
    }

    /// A shared resource that rests because its own upkeep is not stored still takes the Services' writes.
    fn reopen_shared(&mut self, now: Duration) {
        let resting = self.resources.values_mut().filter(|it| it.id.kind().is_shared() && it.error.was_not_stored());
        resting.for_each(|failed| failed.until = now);
    }

    pub fn forgive(&mut self, base: Base, now: Duration) {
        self.searches.retain(|_, search| {
            search.forgive(base);
            !search.is_over()
        });
        self.resources.retain(|_, failed| {
            let was_its_own = failed.causes.len() == 1 && failed.causes.contains(&base);
            !(was_its_own && is_refusal(&failed.error) && failed.error.retry_after().is_none())
        });
        self.reopen_shared(now);
    }

    pub fn forget_old(&mut self, now: Duration) {
        self.resources.retain(|_, failed| failed.until + MEMORY > now);
        self.searches.retain(|_, search| search.forget_old(now));
        if self.resources.is_empty() {
            self.turns.clear();
        }
    }
}

/// Whether it lasts until somebody changes something.
fn is_refusal(error: &ArmError) -> bool {
    matches!(error.class(), ErrorClass::Invalid | ErrorClass::Denied)
}
