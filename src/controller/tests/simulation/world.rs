//! One run: its settings, the controller's many lives, and the order of the story.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Verdict;
use super::leaks::Allowances;
use super::ledger::Ledger;
use super::machines::Fleet;
use crate::azure::HttpArmClient;
use crate::config::{BalancerConfig, PoolKind, Settings, SharedProbe};
use crate::controller::Controller;
use crate::model::Owner;
use crate::simulator::{Azure, FakeCluster, Stage};
use crate::telemetry::Telemetry;

pub const RESYNC: Duration = Duration::from_secs(60);
pub const DOWNTIME: Duration = Duration::from_secs(3);
const STEPS: usize = 14;

pub struct World {
    pub azure: Azure,
    pub cluster: FakeCluster,
    pub settings: Settings,
    pub random: Rng,
    pub fleet: Fleet,
    pub allowances: Allowances,
    pub disconnected: bool,
    pub lists_lag: bool,
    ledger: Arc<Mutex<Ledger>>,
    telemetry: Telemetry,
    kill: Arc<Notify>,
    story: Story,
}

#[derive(Clone)]
struct Story(Instant, Arc<Mutex<Vec<(Duration, String)>>>);

impl Story {
    fn tell(&self, line: String) {
        self.1.lock().unwrap().push((self.0.elapsed(), line));
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (azure, cluster) = (Azure::new(random.u64(..)), FakeCluster::new(random.u64(..)));
        let millis = Duration::from_millis;
        let mut lists_lag = false;
        azure.configure(|it| {
            it.write_time = millis(100)..=millis([300, 2_000, 20_000][random.usize(..3)]);
            it.latency = millis(1)..=millis(80);
            it.page_size = [2, 100][random.usize(..2)];
            it.list_lag = millis([0, 0, 200_000][random.usize(..3)]);
            lists_lag = !it.list_lag.is_zero();
            it.subscription_limits = true;
            it.provider_limits = true;
        });
        cluster.set_patch_time(millis(random.u64(1..50)));
        let mut world = Self {
            settings: settings(&azure, &mut random),
            azure,
            cluster,
            random,
            fleet: Fleet::default(),
            allowances: Allowances::default(),
            disconnected: false,
            lists_lag,
            ledger: Arc::default(),
            telemetry: Telemetry::default(),
            kill: Arc::default(),
            story: Story(Instant::now(), Arc::default()),
        };
        let Settings { owner, pool_kind, balancers, shared_probe, .. } = &world.settings;
        world.tell(format!(
            "class {:?}, {pool_kind:?}, {} balancers, {shared_probe:?}",
            owner.class(),
            balancers.len()
        ));
        world.build_fleet();
        world.add_foreign_addresses();
        world.check_every_write();
        world
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub fn tell(&self, line: impl Into<String>) {
        self.story.tell(line.into());
    }

    pub fn transcript(&self) -> String {
        let story = self.story.1.lock().unwrap().clone();
        let story = story.into_iter().map(|(at, line)| (at, format!("{:8.3} # {line}\n", at.as_secs_f64())));
        let mut lines: Vec<_> =
            self.azure.calls().iter().map(|call| (call.at, format!("{call}\n"))).chain(story).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.into_iter().map(|(_, line)| line).collect()
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    /// Lets time pass, and reports any promise that was broken meanwhile.
    pub async fn wait(&self, time: Duration) -> Verdict {
        sleep(time).await;
        if self.telemetry.objections() > 0 {
            return Err("the guard objected".to_owned());
        }
        let mut ledger = self.ledger();
        ledger.broken_promise.clone().map_or_else(|| ledger.note_published(&self.cluster), Err)
    }

    pub fn crash(&self) {
        self.ledger().note_crash();
        self.kill.notify_waiters();
    }

    /// Runs `script` beside a controller that is started again whenever it is killed.
    pub async fn run(&mut self, script: impl AsyncFnOnce(&mut Self) -> Verdict) -> Verdict {
        let (azure, cluster, settings) = (self.azure.clone(), self.cluster.clone(), self.settings.clone());
        let (kill, story, telemetry) = (self.kill.clone(), self.story.clone(), self.telemetry.clone());
        let lives = async {
            loop {
                let arm = HttpArmClient::with_transport(Arc::new(azure.clone()), Telemetry::default());
                let controller = Controller::new(settings.clone(), Arc::new(arm), Arc::new(cluster.clone()));
                let controller = Controller { resync: RESYNC, telemetry: telemetry.clone(), ..controller };
                tokio::select! {
                    biased;
                    () = kill.notified() => story.tell("the controller dies".to_owned()),
                    () = Box::pin(controller.run()) => return Err("the controller stopped by itself".to_owned()),
                }
                sleep(DOWNTIME).await;
            }
        };
        tokio::select! {
            biased;
            verdict = lives => verdict,
            verdict = script(self) => verdict,
        }
    }

    pub async fn play(&mut self) -> Verdict {
        self.change_service();
        for _ in 0..STEPS {
            let longest = [0, 500, 5_000, 40_000][self.random.usize(..4)];
            let pause = Duration::from_millis(self.random.u64(..=longest));
            self.wait(pause).await?;
            match self.random.u8(..20) {
                0..9 => self.change_service(),
                9..12 => self.change_machine(),
                12..14 => self.act_as_neighbour(),
                14..17 => self.make_trouble(),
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
        let line = match self.random.u8(..10) {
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
        self.cluster.fail_patches(0);
        self.cluster.lose_patch_replies(0);
        self.cluster.delay_watches(Duration::ZERO);
        self.reconnect();
        self.ledger().crash_in = None;
    }

    fn check_every_write(&self) {
        let (ledger, cluster, kill, story) =
            (self.ledger.clone(), self.cluster.clone(), self.kill.clone(), self.story.clone());
        self.azure.after_write(move |azure, id, stage| {
            let mut ledger = ledger.lock().unwrap();
            let verdict =
                ledger.note_published(&cluster).and_then(|()| ledger.check_marks(azure, id)).and_then(
                    |()| match stage {
                        Stage::Accepted if id.kind().is_machine() => Ok(()),
                        Stage::Accepted => ledger.check_addresses(azure),
                        Stage::Ended => ledger.check_traffic(azure).and_then(|()| ledger.check_restrictions(azure)),
                    },
                );
            if let (Err(why), None) = (verdict, &ledger.broken_promise) {
                story.tell(format!("BROKEN: {why}"));
                ledger.broken_promise = Some(format!("{why}, after a write to {}", id.label()));
            }
            if stage == Stage::Accepted {
                ledger.crash_in = ledger.crash_in.map(|writes| writes - 1);
                if ledger.crash_in.take_if(|writes| *writes == 0).is_some() {
                    ledger.note_crash();
                    kill.notify_waiters();
                }
            }
        });
    }
}

fn settings(azure: &Azure, random: &mut Rng) -> Settings {
    let mode = random.u8(..8);
    let mut settings =
        Settings::with_defaults(Owner::new("kubernetes", (mode == 0).then_some("azlb/standard")), &azure.group());
    if mode < 4 {
        settings.pool_kind = PoolKind::Addresses;
    }
    if mode == 1 {
        let balancer = |(name, set): (&str, &str)| BalancerConfig {
            primary_vm_set: Some(set.to_owned()),
            ..BalancerConfig::open(name)
        };
        settings.balancers = [("kubernetes", "main"), ("second", "other")].map(balancer).into();
        settings.several_balancers = true;
    }
    if random.u8(..8) == 0 {
        settings.shared_probe = Some(SharedProbe { port: 10256, path: "/healthz".to_owned() });
    }
    settings
}
