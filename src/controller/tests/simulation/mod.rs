//! Deterministic simulation: the real control loop and ARM client, against the simulator, on a paused clock.
//!
//! A seed picks the settings, what a predecessor left, and a story of churn, faults, other owners' edits and crashes.
//! [`ledger`] checks the promises after every write, [`ordeal`] what holds while trouble lasts, and [`settled`] where it
//! all ends. An excuse is allowed only where no controller could pass, and says why.
//!
//! ```text
//! AZLB_SEEDS=0..100000 cargo test --profile simulation --lib simulation::many_seeds -- --ignored --nocapture
//! AZLB_SEED=42 cargo test --lib simulation::one_seed -- --ignored --nocapture
//! ```

mod allowances;
mod details;
mod fleet;
mod habits;
mod leaks;
mod ledger;
mod legacy;
mod machines;
mod manifest;
mod marks;
mod neighbours;
mod ordeal;
mod sabotage;
mod services;
mod settled;
mod story;
mod wish;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;

use self::ledger::Verdict;
pub use self::wish::{insider, is_private, outsider};
use self::world::World;
use super::clock::on_paused_clock;

const QUICK_SEEDS: Range<u64> = 0..24;
/// One for each kind. A seed's story shifts with the controller's timing, so it tends to reach its fault but need not.
const TELLING_SEEDS: [u64; 65] = [
    234, 834, 1801, 2048, 2211, 2254, 4997, 6172, 6771, 7062, 7983, 8373, 9055, 9518, 11521, 13125, 26323, 28239,
    38496, 40633, 53365, 58300, 61386, 64321, 72567, 74301, 80186, 88903, 90960, 100775, 112015, 115457, 135988,
    156612, 162391, 166952, 168996, 169083, 172365, 184778, 205961, 254845, 265637, 282721, 1000032238, 1000032273,
    1000034094, 1000035622, 1000039248, 1000041075, 1000044618, 1000048229, 1000050653, 1000053054, 1000059854,
    1000060952, 1000080643, 2000004155, 2000005370, 2000016868, 2000020005, 3000000924, 3000005425, 3000009555,
    3000020320,
];

fn run(seed: u64) -> Verdict {
    let play = || on_paused_clock(seed, async { World::new(seed).live().await });
    catch_unwind(play).unwrap_or_else(|_| Err("something panicked".to_owned()))
}

/// The verdict, and the story with every call in between.
fn replay(seed: u64, with_log: bool) -> (Verdict, String) {
    on_paused_clock(seed, async {
        let mut world = World::new(seed);
        let _log = with_log.then(|| world.listen());
        (world.live().await, world.transcript())
    })
}

/// Runs seeds on all cores, and prints each one that fails.
fn assert_all_pass(seeds: impl Iterator<Item = u64> + Clone + Send) {
    let (waiting, failed) = (Mutex::new(seeds.clone()), Mutex::new(0));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Err(why) = run(seed) {
                        println!("seed {seed}: {why}");
                        *failed.lock().unwrap() += 1;
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    println!("{failed} of {} seeds failed", seeds.count());
    assert_eq!(failed, 0);
}

#[test]
fn quick_seeds() {
    assert_all_pass(QUICK_SEEDS);
}

#[test]
fn seeds_that_have_found_a_fault() {
    assert_all_pass(TELLING_SEEDS.into_iter());
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..2 {
        assert!(replay(seed, false) == replay(seed, false), "seed {seed} took two different courses");
    }
}

#[test]
#[ignore = "runs the range in AZLB_SEEDS"]
fn many_seeds() {
    let range = std::env::var("AZLB_SEEDS").unwrap_or_else(|_| "0..1000".to_owned());
    let (start, end) = range.split_once("..").expect("AZLB_SEEDS is a range, such as 0..1000");
    assert_all_pass(start.parse().unwrap()..end.parse().unwrap());
}

#[test]
#[ignore = "prints the story of AZLB_SEED"]
fn one_seed() {
    let (verdict, transcript) = replay(std::env::var("AZLB_SEED").map_or(0, |seed| seed.parse().unwrap()), true);
    println!("{transcript}");
    verdict.unwrap();
}
