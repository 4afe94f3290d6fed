//! What one stage says of one Service, and what all of them say together.

use super::course::Case;
use super::id::PerCase;
use crate::model::{Base, Problem, Record, ResourceId};
use crate::plan::service::survey::{Obstacle, SYNC_FAILED, Survey, write_failure};
use crate::plan::write::Write;

/// What a piece of outstanding work holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocks {
    /// Publishing the address.
    Serving,
    /// Only the condition, or the release of the finalizer.
    Finishing,
}

#[derive(Debug)]
pub struct CaseState {
    base: Base,
    /// Only [`Step::new`] sets it, from what its stage has seen.
    is_rid: bool,
    pub waits: Vec<(Blocks, String)>,
    pub obstacles: Vec<Obstacle>,
    pub warnings: Vec<Problem>,
    /// The entries of its record that a read has shown it to have left.
    pub left: Vec<ResourceId>,
    /// Those that stay for as long as their load balancer has no other frontend.
    pub stranded: Vec<ResourceId>,
}

impl CaseState {
    pub fn new(base: Base) -> Self {
        let (left, stranded) = (Vec::new(), Vec::new());
        Self { base, is_rid: false, waits: Vec::new(), obstacles: Vec::new(), warnings: Vec::new(), left, stranded }
    }

    pub fn for_all(cases: &[Case]) -> PerCase<Self> {
        cases.iter().map(|case| Self::new(case.service.base)).collect()
    }

    pub fn hold(&mut self, obstacle: Obstacle) {
        self.obstacles.push(obstacle);
    }

    pub fn wait(&mut self, blocks: Blocks, what: impl Into<String>) {
        self.waits.push((blocks, what.into()));
    }

    /// It needs a write to this resource, and shares the fate of that write.
    pub fn await_write(&mut self, survey: &Survey, blocks: Blocks, id: &ResourceId) {
        self.wait(blocks, id.label());
        let failed = survey.azure.failure_for(id, self.base);
        match failed.filter(|failed| failed.is_worth_telling()) {
            Some(failed) => self.hold(Obstacle::Refused(write_failure(SYNC_FAILED, failed))),
            None if survey.azure.read_failure(id).is_some() => self.hold(Obstacle::unread(survey.azure, id)),
            None => {}
        }
    }

    /// Its verdict rests on this resource being as it was last seen.
    pub fn rely_on(&mut self, survey: &Survey, id: &ResourceId) {
        if !survey.azure.is_settled(id, self.base) {
            self.hold(Obstacle::unread(survey.azure, id));
        }
    }

    /// Something that it depends on is not known for certain.
    pub fn is_in_doubt(&self) -> bool {
        self.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Unknown(_)))
    }

    /// Something is in its way that will not pass in a moment.
    pub fn is_troubled(&self) -> bool {
        self.obstacles.iter().any(|obstacle| *obstacle != Obstacle::Unknown(None))
    }

    /// Whether nothing remains of a released Service that could be removed.
    pub fn is_done(&self, case: &Case) -> bool {
        self.is_rid
            && self.waits.is_empty()
            && self.obstacles.is_empty()
            && case.record.ids().all(|id| self.left.contains(id) || self.stranded.contains(id))
    }

    /// The case's record without what it has left.
    pub fn record_of(&self, case: &Case) -> Record {
        let mut record = case.record.clone();
        self.left.iter().for_each(|id| _ = record.held.remove(id));
        record
    }

    fn add(&mut self, mut other: Self) {
        self.is_rid &= other.is_rid;
        self.waits.append(&mut other.waits);
        self.obstacles.append(&mut other.obstacles);
        self.warnings.append(&mut other.warnings);
        self.left.append(&mut other.left);
        self.stranded.append(&mut other.stranded);
    }
}

/// One stage's result.
pub struct Step<T> {
    pub value: T,
    pub writes: Vec<Write>,
    pub states: PerCase<CaseState>,
}

impl<T> Step<T> {
    /// `is_rid` says whether this stage has seen that nothing of a released Service is left for it to remove.
    pub fn new(
        cases: &[Case],
        value: T,
        writes: Vec<Write>,
        mut states: PerCase<CaseState>,
        is_rid: impl Fn(&Case, &CaseState) -> bool,
    ) -> Self {
        cases
            .iter()
            .zip(&mut states)
            .for_each(|(case, state)| state.is_rid = case.is_released() && is_rid(case, state));
        Self { value, writes, states }
    }
}

/// The writes and states of the stages so far.
pub struct Answers {
    pub writes: Vec<Write>,
    pub states: PerCase<CaseState>,
}

impl Answers {
    pub fn start<T>(Step { value, writes, states }: Step<T>) -> (T, Self) {
        (value, Self { writes, states })
    }

    pub fn take<T>(&mut self, Step { value, writes, states }: Step<T>) -> T {
        self.writes.extend(writes);
        self.states.iter_mut().zip(states).for_each(|(all, state)| all.add(state));
        value
    }
}
