//! The control loop. It starts what the planner allows, feeds back what happened, and decides nothing itself.
//!
//! ```text
//! watches ─▶ observer ─▶ plan ─▶ pacing ─▶ requests ─▶ ARM
//!               ▲          └───▶ reporter ─▶ status, conditions, Events, finalizers
//!               └──────────────── answers and results
//! ```

mod altered;
mod labels;
mod memory;
mod nodes;
mod observer;
mod pacing;
mod reporter;
mod requests;
mod run;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

pub use self::observer::{Observer, extras};
pub use self::requests::{perform_read, perform_write};
use crate::azure::ArmClient;
use crate::cluster::Cluster;
use crate::config::Settings;
use crate::telemetry::Telemetry;

pub struct Controller {
    pub settings: Settings,
    pub arm: Arc<dyn ArmClient>,
    pub cluster: Arc<dyn Cluster>,
    pub telemetry: Telemetry,
    pub resync: Duration,
    /// Log every plan and write nothing anywhere.
    pub dry_run: bool,
    /// True while the Lease bears `azlb/paused`.
    pub paused: watch::Receiver<bool>,
}

impl Controller {
    /// A controller with the default resync period, which is never paused and reports its metrics nowhere.
    pub fn new(settings: Settings, arm: Arc<dyn ArmClient>, cluster: Arc<dyn Cluster>) -> Self {
        let (resync, paused) = (Duration::from_secs(60), watch::channel(false).1);
        Self { settings, arm, cluster, telemetry: Telemetry::default(), resync, dry_run: false, paused }
    }

    /// Runs until it is dropped. Dropping it abandons every request at once, as a crash would.
    pub async fn run(self) {
        run::Loop::new(&self).run(None).await;
    }

    /// Runs until nothing is left to do. It waits for retries for no longer than `patience` in all.
    pub async fn run_to_rest(self, patience: Duration) {
        run::Loop::new(&self).run(Some(patience)).await;
    }
}
