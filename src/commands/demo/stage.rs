//! A simulated Azure and cluster, with the real control loop between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::azure::HttpArmClient;
use crate::commands::page::{Page, STRONG};
use crate::commands::snapshot::Snapshot;
use crate::config::Settings;
use crate::controller::Controller;
use crate::model::{Owner, ServiceKey};
use crate::simulator::{Azure, FakeCluster};
use crate::telemetry::Telemetry;

const GLANCE: Duration = Duration::from_millis(100);
/// Longer than any simulated write, and shorter than a resync.
const QUIET: Duration = Duration::from_secs(20);
const LONGEST_RUN: Duration = Duration::from_secs(1800);

pub struct Stage {
    pub azure: Azure,
    pub cluster: FakeCluster,
    pub settings: Settings,
    pub arm: Arc<HttpArmClient>,
}

impl Stage {
    pub fn new(owner: Owner) -> Self {
        let azure = Azure::new(1);
        Self {
            settings: Settings::with_defaults(owner, &azure.group()),
            arm: Arc::new(HttpArmClient::with_transport(Arc::new(azure.clone()), Telemetry::default())),
            cluster: FakeCluster::new(1),
            azure,
        }
    }

    pub async fn snapshot(&self) -> Snapshot {
        Snapshot::of_simulated(&self.cluster).await
    }

    /// Runs a controller for as long as `scene` takes.
    pub async fn with_controller<T>(&self, scene: impl AsyncFnOnce(Duration) -> T) -> T {
        let controller = Controller::new(self.settings.clone(), self.arm.clone(), Arc::new(self.cluster.clone()));
        let scene = scene(controller.resync);
        let control = async {
            controller.run().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = scene => outcome,
            never = control => never,
        }
    }

    /// Waits until the writes have stopped. Returns how long each of these Services took to be ready.
    pub async fn settle(&self, services: &[ServiceKey]) -> BTreeMap<ServiceKey, Duration> {
        let (began, mut ready) = (Instant::now(), BTreeMap::new());
        let (mut writes, mut last_write) = (self.azure.writes(), began);
        while last_write.elapsed() < QUIET && began.elapsed() < LONGEST_RUN {
            sleep(GLANCE).await;
            for key in services.iter().filter(|key| self.cluster.condition(key).is_some_and(|it| it.ready)) {
                ready.entry(key.clone()).or_insert(began.elapsed());
            }
            if std::mem::replace(&mut writes, self.azure.writes()) != writes {
                last_write = Instant::now();
            }
        }
        ready
    }
}

pub fn heading(page: &mut Page, text: String) {
    page.margin = "";
    page.blank();
    page.wrapped("", "   ", STRONG, text);
    page.margin = "   ";
}
