//! One run: its settings, the controller's many lives, and the checks after each write.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::subscriber::DefaultGuard;

use super::allowances::Allowances;
use super::fleet::Fleet;
use super::habits::{Choice, Habits};
use super::ledger::{Ledger, Verdict};
use crate::azure::HttpArmClient;
use crate::config::{BalancerConfig, PoolKind, Settings, SharedProbe};
use crate::controller::Controller;
use crate::model::{Owner, ServiceKey};
use crate::simulator::{Azure, FakeCluster, Stage};
use crate::telemetry::Telemetry;

pub const RESYNC: Duration = Duration::from_secs(60);
pub const DOWNTIME: Duration = Duration::from_secs(3);

pub struct World {
    pub azure: Azure,
    pub cluster: FakeCluster,
    pub settings: Settings,
    pub random: Rng,
    pub habits: Habits,
    pub fleet: Fleet,
    pub allowances: Allowances,
    pub disconnected: bool,
    pub lists_lag: bool,
    /// The Service whose public IP may not be used while the trouble lasts, so that nobody new can share it.
    pub forbidden: Option<ServiceKey>,
    pub had_tag_policy: bool,
    pub had_plain_link: bool,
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

/// Takes the controller's log.
impl std::io::Write for Story {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.tell(format!("    {}", String::from_utf8_lossy(line).trim()));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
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
            habits: Habits::new(seed),
            fleet: Fleet::default(),
            allowances: Allowances::default(),
            disconnected: false,
            lists_lag,
            forbidden: None,
            had_tag_policy: false,
            had_plain_link: false,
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

    /// Puts the controller's log in the transcript, for as long as the result lives.
    pub fn listen(&self) -> DefaultGuard {
        let story = self.story.clone();
        let log = tracing_subscriber::fmt().with_writer(move || story.clone()).without_time().with_target(false);
        tracing::subscriber::set_default(log.with_ansi(false).finish())
    }

    pub fn transcript(&self) -> String {
        let story = self.story.1.lock().unwrap().clone();
        let story = story.into_iter().map(|(at, line)| (at, format!("{:8.3} # {line}\n", at.as_secs_f64())));
        let mut lines: Vec<_> =
            self.azure.calls().iter().map(|call| (call.at, format!("{call}\n"))).chain(story).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.into_iter().map(|(_, line)| line).collect()
    }

    pub fn choose(&mut self, kind: Choice, count: u8) -> usize {
        self.habits.lean(kind, self.random.u8(..count).into())
    }

    pub fn choose_from<T: Copy>(&mut self, kind: Choice, all: &[T]) -> T {
        all[self.habits.lean(kind, self.random.usize(..all.len())) % all.len()]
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
        self.ledger().was_absent = true;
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

    fn check_every_write(&self) {
        let (ledger, cluster, kill, story) =
            (self.ledger.clone(), self.cluster.clone(), self.kill.clone(), self.story.clone());
        self.azure.after_write(move |azure, id, stage| {
            let mut ledger = ledger.lock().unwrap();
            let verdict =
                ledger.note_published(&cluster).and_then(|()| ledger.marks.check(azure, id)).and_then(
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
                    ledger.was_absent = true;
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
    if random.u8(..3) == 0 {
        settings.tags.set("team", "shop");
    }
    settings
}
