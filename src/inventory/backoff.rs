//! How long to wait after a failure, and when to tell the user of it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{ArmError, ErrorClass};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Network takes 1,000 writes in five minutes. A queue of retries uses at most 150 of them.
const TURN: Duration = Duration::from_secs(2);

/// `first`, doubled for each further failure in a row.
pub fn doubling(first: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(10)).min(LONGEST_WAIT)
}

/// Up to a quarter less, so that what failed together does not come back together.
pub fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(1.0 - fastrand::f64() / 4.0)
}

pub fn after(error: &ArmError, failures: u32) -> Duration {
    let wait = match error.class() {
        // Somebody else's write is over by the time that ARM says 412.
        ErrorClass::Conflict if error.status() == Some(412) && failures <= 3 => Duration::ZERO,
        ErrorClass::Conflict => doubling(Duration::from_millis(250), failures),
        _ => doubling(Duration::from_secs(1), failures),
    };
    // Never sooner than ARM asks, and not all in the same instant either.
    let asked = error.retry_after().map(|asked| asked + Duration::from_millis(fastrand::u64(..250)));
    jittered(wait).max(asked.unwrap_or_default())
}

/// Spaces out the retries of many writes, so that their number does not decide their rate.
#[derive(Clone, Default)]
pub struct Turns(BTreeSet<Duration>);

impl Turns {
    /// The first free time from `earliest` on.
    pub fn take(&mut self, earliest: Duration, now: Duration) -> Duration {
        self.0 = self.0.split_off(&(now + Duration::from_nanos(1)));
        let mut turn = earliest;
        for taken in self.0.range(earliest.saturating_sub(TURN)..) {
            if *taken >= turn + TURN {
                break;
            }
            turn = turn.max(*taken + TURN);
        }
        self.0.insert(turn);
        turn
    }
}

/// What passes by itself is worth a Warning only once it has lasted.
pub fn is_worth_telling(error: &ArmError, failures: u32) -> bool {
    match error.class() {
        ErrorClass::Invalid | ErrorClass::Denied => true,
        ErrorClass::Missing | ErrorClass::Dependency => failures >= 2,
        ErrorClass::Transient | ErrorClass::Throttled => failures >= 3,
        ErrorClass::Conflict => failures >= 6,
        ErrorClass::GoingAway => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_are_spread_but_never_sooner_than_asked() {
        let waits = |error: ArmError| (0..100).map(|_| after(&error, 3)).collect::<BTreeSet<_>>();
        let failed = ArmError::new(500, "InternalServerError", "");
        for (waits, least, most) in [(waits(failed.clone()), 3, 4), (waits(failed.with_retry_after(5 * TURN)), 10, 11)]
        {
            let range = Duration::from_secs(least)..=Duration::from_secs(most);
            assert!(waits.len() > 20 && waits.iter().all(|wait| range.contains(wait)), "{waits:?}");
        }
    }
}
