//! Writes that succeed and store something else, as Azure Policy or another tool can make them.
//!
//! The read after a write is compared with what the write changed. A difference counts once a second write has asked for
//! the same in vain, as the first may be Azure's own spelling or somebody's edit in between. Then:
//!
//! - A tag or a setting that traffic can do without is *hidden*: for a while the planner sees the value that was sent, so
//!   nothing waits for it. It shows again as soon as Azure has any third value.
//! - Anything else makes the write a failed one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::attempt::Attempt;
use super::backoff::{self, Turns};
use super::difference::Difference;
use super::failed_write::MEMORY;
use crate::model::{ArmError, Base, Document, Owner, Problem, ResourceId};

const DISPENSABLE: [&str; 6] = [
    "idleTimeoutInMinutes",
    "enableTcpReset",
    "loadDistribution",
    "disableOutboundSnat",
    "intervalInSeconds",
    "probeThreshold",
];
/// The planner asks again at once for what it misses. A later write that asks for the same has another reason.
const SECOND_TRY_WITHIN: Duration = Duration::from_secs(60);
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(3600);
const MOST_NAMED: usize = 5;

#[derive(Clone, Default)]
pub struct Alterations {
    /// By the resource or part that was written.
    records: BTreeMap<ResourceId, Record>,
    turns: Turns,
}

#[derive(Clone, Default)]
struct Record {
    /// By the difference's key.
    all: BTreeMap<String, Alteration>,
    /// When what is hidden shows again, so that it is written once more.
    until: Option<Duration>,
    rests: u32,
    /// The Services for which what was hidden is being written once more.
    retried_for: BTreeSet<Base>,
}

#[derive(Clone)]
struct Alteration {
    difference: Difference,
    /// How many writes have asked for it.
    tries: u32,
    at: Duration,
    /// `None` if the write was for no Service in particular.
    causes: Option<BTreeSet<Base>>,
    /// The Warning, while it is hidden.
    hidden: Option<Problem>,
}

impl Alterations {
    /// Takes in what a write that began at `began` failed to store. If that makes it a failed write, returns the error,
    /// and the Services that it points at.
    pub fn note(
        &mut self,
        attempt: &Attempt,
        differences: Vec<Difference>,
        began: Duration,
        now: Duration,
    ) -> Option<(ArmError, BTreeSet<Base>)> {
        self.records.entry(attempt.id.clone()).and_modify(|record| record.retried_for.clear());
        if differences.is_empty() {
            return None;
        }
        let record = self.records.entry(attempt.id.clone()).or_default();
        let (mut lacking, mut blamed) = (Vec::new(), BTreeSet::new());
        for difference in differences {
            let (key, text) = (difference.key(), difference.to_string());
            let earlier = record.all.get(&key).filter(|it| it.tries > 1 || it.at + SECOND_TRY_WITHIN > began);
            let tries = earlier.map_or(0, |it| it.tries) + 1;
            // Those that come again have not got what they came for.
            let again = earlier.and_then(|it| it.causes.as_ref()).map(|causes| causes & &attempt.services());
            let causes = [attempt.named_in(&text), again.unwrap_or_default(), attempt.services()];
            let causes = causes.into_iter().find(|causes| !causes.is_empty());
            // Azure has no spelling of its own for tags, but azlb's own are too important to give up at the first try.
            let counts = tries > 1 || difference.tag().is_some_and(|key| !Owner::is_reserved_tag(key));
            let is_dispensable =
                difference.tag().is_some() || difference.field().is_some_and(|name| DISPENSABLE.contains(&name));
            let hidden = (counts && is_dispensable).then(|| warning(&attempt.id, &text));
            if hidden.is_some() && record.until.is_none() {
                let rest = FIRST_REST.saturating_mul(4u32.saturating_pow(record.rests)).min(LONGEST_REST);
                record.until = Some(self.turns.take(now + backoff::jittered(rest), now));
                record.rests += 1;
            } else if counts && !is_dispensable {
                lacking.push(text);
                blamed.extend(causes.iter().flatten());
            }
            record.all.insert(key, Alteration { difference, tries, at: now, causes, hidden });
        }
        if let Some(more) = lacking.len().checked_sub(MOST_NAMED).filter(|more| *more > 0) {
            lacking.splice(MOST_NAMED.., [format!("and {more} more")]);
        }
        let message = format!("{}. Look for an Azure Policy or another tool that changes it.", lacking.join("; "));
        (!lacking.is_empty()).then(|| (ArmError::not_stored(&message), blamed))
    }

    /// Whether a write to it has lately counted as failed, so that only a read can tell that another has worked.
    pub fn distrusts(&self, id: &ResourceId) -> bool {
        self.records.get(id).is_some_and(|record| record.all.values().any(|it| it.tries > 1 && it.hidden.is_none()))
    }

    /// The document as the planner is to see it, if anything in it is hidden.
    pub fn hide(&mut self, id: &ResourceId, document: impl FnOnce() -> Option<Document>) -> Option<Document> {
        let record = self.records.get_mut(id).filter(|record| record.until.is_some())?;
        Some(document()?.edited(|it| record.all.retain(|_, one| one.hidden.is_none() || one.difference.hide_in(it))))
    }

    /// Ends the rests that are over, and returns the resources that have to be read again to show that.
    pub fn reveal(&mut self, now: Duration) -> Vec<ResourceId> {
        let mut revealed = Vec::new();
        for (id, record) in &mut self.records {
            if record.until.take_if(|until| *until <= now).is_some() {
                let hidden = record.all.values().filter(|it| it.hidden.is_some());
                record.retried_for = hidden.flat_map(|it| it.causes.iter().flatten()).copied().collect();
                record
                    .all
                    .values_mut()
                    .filter(|it| it.hidden.is_some())
                    .for_each(|it| (it.hidden, it.at) = (None, now));
                revealed.push(id.clone());
            }
        }
        revealed
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Duration> {
        self.records.values().filter_map(|record| record.until)
    }

    /// Each with the Services that it is for, or `None` if it is for all.
    pub fn warnings(&self) -> impl Iterator<Item = (&Problem, Option<&BTreeSet<Base>>)> {
        let all = self.records.values().flat_map(|record| record.all.values());
        all.filter_map(|it| Some((it.hidden.as_ref()?, it.causes.as_ref())))
    }

    pub fn retries(&self) -> impl Iterator<Item = (&ResourceId, Base)> {
        self.records.iter().flat_map(|(id, record)| record.retried_for.iter().map(move |base| (id, *base)))
    }

    /// A Service asks for something else now. It hears again if the next write for it is not stored either.
    pub fn forgive(&mut self, base: Base) {
        for record in self.records.values_mut() {
            record.retried_for.remove(&base);
            record.all.retain(|_, it| {
                let was_its = it.causes.as_mut().is_some_and(|causes| causes.remove(&base));
                !was_its || it.hidden.is_some() || it.tries > 1
            });
        }
    }

    /// The resource is gone.
    pub fn forget(&mut self, id: &ResourceId) {
        self.records.remove(id);
    }

    pub fn forget_old(&mut self, now: Duration) {
        self.records.retain(|_, record| {
            record.all.retain(|_, it| it.hidden.is_some() || it.at + MEMORY > now);
            !record.all.is_empty()
        });
    }
}

fn warning(id: &ResourceId, difference: &str) -> Problem {
    let message = format!(
        "Azure accepted a write to {}, but {difference}. azlb goes on without that, and tries again now and then. Exempt \
         the resource from the Azure Policy that changes it, or make the annotations and the cloud config agree with it",
        id.label()
    );
    Problem::new("WriteAltered", message)
}
