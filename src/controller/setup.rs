//! What a control loop works with.

use std::sync::Arc;
use std::time::Duration;

use crate::azure::ArmClient;
use crate::cluster::Cluster;
use crate::config::Settings;
use crate::telemetry::Telemetry;
use tokio::sync::watch;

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
}
