//! Dense stories. A rare fault needs several things to happen to one Service at one time, which even choices seldom
//! bring about. In a dense story each choice tends to repeat an earlier one of its kind, so that a few Services, edits
//! and troubles keep meeting.
//!
//! A long story has orphans, which hide leaks. A busy story is short, consists mostly of edits, and often has none.
//! A themed story is a busy one that keeps to the choices of one subject.

use std::collections::BTreeMap;

use fastrand::Rng;

/// Seeds from this one on tell dense stories.
const FIRST_DENSE_SEED: u64 = 1_000_000_000;
/// And from this one on, busy ones.
const FIRST_BUSY_SEED: u64 = 2_000_000_000;
/// And from this one on, themed ones.
const FIRST_THEMED_SEED: u64 = 3_000_000_000;

/// The choices that a story keeps to, by their numbers where they are made. A repeated one is likelier.
type Theme = &'static [(Choice, &'static [usize])];

/// Addresses change hands, among Services that are often paused or invalid.
const SHARING: Theme = &[
    (Choice::Service, &[1, 2, 2, 3, 3]),
    (Choice::Step, &[0, 0, 0, 14, 14, 18, 18]),
    (Choice::Change, &[0, 2, 3, 3, 4, 5, 5, 5]),
    (Choice::Variation, &[3, 7, 9, 9, 9, 9]),
];
/// Load balancers and pools come and go, and so do machines.
const COMING_AND_GOING: Theme = &[
    (Choice::Service, &[0, 2, 4, 4]),
    (Choice::Step, &[0, 9, 9, 12, 14, 14, 17, 18]),
    (Choice::Change, &[0, 0, 2, 3, 4, 5, 5, 5]),
    (Choice::Variation, &[3, 3, 6, 6, 7, 8, 11, 12]),
];
/// Services that share security rules change who may reach them, and where.
const RESTRICTING: Theme = &[
    (Choice::Service, &[0, 1, 2, 3]),
    (Choice::Step, &[0, 9, 14, 14, 17, 18, 18]),
    (Choice::Change, &[0, 2, 3, 5, 5, 5, 5, 5, 5]),
    (Choice::Variation, &[0, 2, 2, 3, 5, 5, 8, 9, 15]),
];
const THEMES: [Theme; 4] = [SHARING, COMING_AND_GOING, SHARING, RESTRICTING];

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
    theme: Theme,
    pub is_busy: bool,
    pub has_restores: bool,
}

impl Habits {
    pub fn new(seed: u64) -> Self {
        let (random, is_busy) = ((seed >= FIRST_DENSE_SEED).then(|| Rng::with_seed(!seed)), seed >= FIRST_BUSY_SEED);
        let theme = seed.checked_sub(FIRST_THEMED_SEED).map_or(&[][..], |it| THEMES[(it / 2) as usize % THEMES.len()]);
        Self { random, past: BTreeMap::new(), theme, is_busy, has_restores: !is_busy || seed.is_multiple_of(2) }
    }

    pub fn is_dense(&self) -> bool {
        self.random.is_some() && !self.is_busy
    }

    /// What was drawn, or an earlier choice of its kind.
    pub fn lean(&mut self, kind: Choice, drawn: usize) -> usize {
        let Some(random) = &mut self.random else { return drawn };
        if let Some((_, choices)) = self.theme.iter().find(|(its, _)| *its == kind) {
            return random.choice(choices.iter().copied()).unwrap_or(drawn);
        }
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
