//! The order of a story, and the trouble that passes by itself.

use std::time::Duration;

use super::habits::Choice;
use super::ledger::Verdict;
use super::world::World;

const STEPS: usize = 14;
const DENSE_STEPS: usize = 30;

impl World {
    /// The whole of a seed's run.
    pub async fn live(&mut self) -> Verdict {
        let has_inherited = self.perhaps_inherit();
        // Otherwise the story begins while azlb is still finding its feet.
        let watches_takeover = has_inherited && self.random.bool();
        self.run(async |world| {
            if watches_takeover {
                world.check_takeover().await?;
            }
            world.play().await
        })
        .await
    }

    async fn play(&mut self) -> Verdict {
        self.change_service();
        let is_dense = self.habits.is_dense();
        for _ in 0..if is_dense { DENSE_STEPS } else { STEPS } {
            if is_dense && self.random.f64() < 0.15 {
                self.make_trouble();
            }
            let longest = self.choose_from(Choice::Pause, &[0, 500, 5_000, 40_000]);
            let pause = Duration::from_millis(self.random.u64(..=longest));
            self.wait(pause).await?;
            if self.habits.is_busy {
                self.change_service();
                let pause = self.choose_from(Choice::Pause, &[0, 50, 2_000, 10_000]);
                self.wait(Duration::from_millis(pause)).await?;
            }
            match self.choose(Choice::Step, 21) {
                0..9 => self.change_service(),
                9..12 => self.change_machine(),
                12..14 => self.act_as_neighbour(),
                14..17 => self.make_trouble(),
                17 => self.pass_an_ordeal().await?,
                _ => self.settle().await?,
            }
        }
        self.thaw_services();
        self.settle().await?;
        self.check_quiet().await?;
        self.delete_services();
        self.settle().await?;
        self.check_nothing_leaked().await
    }

    fn make_trouble(&mut self) {
        let count = self.random.usize(1..5);
        let line = match self.choose(Choice::Trouble, 10) {
            0..3 => {
                self.azure.fail_at_random(count as f64 / 10.0);
                format!("{count} in 10 ARM writes fail")
            }
            3..6 => {
                self.ledger().crash_in = Some(count);
                format!("the controller will die after {count} writes")
            }
            6 => {
                self.crash();
                return;
            }
            7 => {
                self.cluster.fail_patches(count / 2);
                self.cluster.lose_patch_replies(count.div_ceil(2));
                format!("{count} patches fail")
            }
            8 => {
                self.cluster.delay_watches(Duration::from_secs(count as u64));
                format!("watches lag by {count} s")
            }
            _ if self.disconnected => return self.reconnect(),
            _ => {
                self.disconnected = true;
                self.ledger().was_absent = true;
                self.cluster.disconnect();
                "watches are cut".to_owned()
            }
        };
        self.tell(line);
    }

    fn reconnect(&mut self) {
        if std::mem::take(&mut self.disconnected) {
            self.tell("watches list again");
            self.cluster.reconnect();
        }
    }

    pub fn end_trouble(&mut self) {
        self.azure.clear_faults();
        self.forbidden = None;
        self.cluster.fail_patches(0);
        self.cluster.lose_patch_replies(0);
        self.cluster.delay_watches(Duration::ZERO);
        self.reconnect();
        self.ledger().crash_in = None;
    }
}
