//! Dense stories. A rare fault needs several things to happen to one Service at one time, which even choices seldom
//! bring about. In a dense story each choice tends to repeat an earlier one of its kind, so that a few Services, edits
//! and troubles keep meeting.
//!
//! A long story has orphans, which hide leaks. A busy story is short, consists mostly of edits, and often has none.

use std::collections::BTreeMap;

use fastrand::Rng;

/// Seeds from this one on tell dense stories.
const FIRST_DENSE_SEED: u64 = 1_000_000_000;
/// And from this one on, busy ones.
const FIRST_BUSY_SEED: u64 = 2_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Pause,
    Step,
    Trouble,
    Service,
    Change,
    Variation,
    Extra,
    MachineChange,
}

pub struct Habits {
    /// `None` in an even story.
    random: Option<Rng>,
    past: BTreeMap<Choice, Vec<usize>>,
    pub is_busy: bool,
    pub has_restores: bool,
}

impl Habits {
    pub fn new(seed: u64) -> Self {
        let (random, is_busy) = ((seed >= FIRST_DENSE_SEED).then(|| Rng::with_seed(!seed)), seed >= FIRST_BUSY_SEED);
        Self { random, past: BTreeMap::new(), is_busy, has_restores: !is_busy || seed.is_multiple_of(2) }
    }

    pub fn is_dense(&self) -> bool {
        self.random.is_some() && !self.is_busy
    }

    /// What was drawn, or an earlier choice of its kind.
    pub fn lean(&mut self, kind: Choice, drawn: usize) -> usize {
        let Some(random) = &mut self.random else { return drawn };
        let share = match kind {
            Choice::Step => 0.3,
            Choice::Change | Choice::Variation if self.is_busy => 0.3,
            Choice::Service => 0.5,
            _ => 0.6,
        };
        let past = self.past.entry(kind).or_default();
        let chosen = random.choice(past.iter().copied()).filter(|_| random.f64() < share).unwrap_or(drawn);
        past.push(chosen);
        chosen
    }
}
