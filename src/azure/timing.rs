//! How long writes have been taking, so that the first look at one comes when it has probably ended.
//!
//! A look that comes too soon is costly: Azure answers it with `Retry-After: 10`, however little is left to do.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;
use crate::model::Kind;

/// After this long, a time that has not been put to the test says nothing.
const MEMORY: Duration = Duration::from_secs(1800);
/// What a write is given that was still running when it was looked at at once.
pub const QUICK_WRITE: Duration = Duration::from_secs(1);

/// By the kind of resource, and by whether the write deletes it.
#[derive(Default)]
pub struct Timings(Mutex<BTreeMap<(Kind, bool), Timing>>);

#[derive(Clone, Copy)]
struct Timing {
    usual: Duration,
    /// A write was still running after this long.
    too_soon: Duration,
    learned_at: Instant,
}

/// What was seen of a write that succeeded, counted from its first reply.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub last_running: Option<Duration>,
    pub ended: Duration,
    /// Whether azlb chose the time of the last look, rather than Azure.
    pub was_own_choice: bool,
}

impl Timings {
    pub fn usual(&self, kind: Kind, deletes: bool) -> Option<Duration> {
        lock(&self.0).get(&(kind, deletes)).filter(|it| it.learned_at.elapsed() < MEMORY).map(|it| it.usual)
    }

    pub fn learn(&self, kind: Kind, deletes: bool, Sighting { last_running, ended, was_own_choice }: Sighting) {
        let mut timings = lock(&self.0);
        let known = timings.get(&(kind, deletes)).copied().filter(|it| it.learned_at.elapsed() < MEMORY);
        let (usual, too_soon) = match (last_running, known) {
            (Some(running), _) => (ended.min((2 * running).max(QUICK_WRITE)), running),
            // It may have ended long before, so the next look comes sooner, but clear of a time that was too soon.
            (None, Some(known)) if was_own_choice => {
                let too_soon = if known.too_soon < ended { known.too_soon } else { Duration::ZERO };
                (ended.mul_f64(0.7).max(too_soon.mul_f64(1.5)).min(ended), too_soon)
            }
            (None, Some(known)) if known.usual <= ended => return,
            (None, _) => (ended, Duration::ZERO),
        };
        timings.insert((kind, deletes), Timing { usual, too_soon, learned_at: Instant::now() });
    }
}
