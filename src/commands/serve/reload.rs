//! Keeps a cloud config together with the ARM client that it describes, at start-up and as it changes.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::azure::{ArmClient, ConnectError, HttpArmClient};
use crate::commands::outcome::Failure;
use crate::commands::setup::{LoadError, Setup};
use crate::config::CloudConfig;
use crate::telemetry::Telemetry;

const POLL_PERIOD: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Wiring {
    pub config: CloudConfig,
    pub arm: Arc<dyn ArmClient>,
}

/// Waits out an outage of the API server or of the cloud's metadata. Any other failure ends the start.
pub async fn first_wiring(
    loaded: Option<CloudConfig>,
    setup: &Setup<'_>,
    telemetry: &Telemetry,
) -> Result<Wiring, Failure> {
    let config = match loaded {
        Some(config) => config,
        None => persist(async || setup.load_config().await, LoadError::is_transient).await?,
    };
    log_warnings(&config);
    let connect = async || HttpArmClient::connect(&config.connection, telemetry.clone()).await;
    let arm = Arc::new(persist(connect, ConnectError::is_transient).await?);
    Ok(Wiring { config, arm })
}

async fn persist<T, E: Display>(attempt: impl AsyncFn() -> Result<T, E>, is_transient: fn(&E) -> bool) -> Result<T, E> {
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt().await {
            Err(error) if is_transient(&error) => warn!(%error, "cannot start yet; trying again in {pause:?}"),
            outcome => return outcome,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Publishes each changed config that works. One that does not is reported once, and the running one stays.
pub async fn follow(
    load: impl AsyncFn() -> Result<CloudConfig, Failure>,
    running: &watch::Sender<Wiring>,
    telemetry: &Telemetry,
) -> Infallible {
    let mut reported = None;
    loop {
        sleep(POLL_PERIOD).await;
        let reloaded = async { adopt(load().await?, running, telemetry).await };
        let failure = reloaded.await.err().map(|failure| failure.to_string());
        if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
            error!(%error, "cannot reload the cloud config; keeping the running one");
            telemetry.reload_failed();
        }
        reported = failure;
    }
}

async fn adopt(config: CloudConfig, running: &watch::Sender<Wiring>, telemetry: &Telemetry) -> Result<(), Failure> {
    if running.borrow().config == config {
        return Ok(());
    }
    let Wiring { config: previous, mut arm } = running.borrow().clone();
    // A client that stays keeps its token, and what it knows of ARM's quota.
    if config.connection != previous.connection {
        arm = Arc::new(HttpArmClient::connect(&config.connection, telemetry.clone()).await?);
    }
    info!("the cloud config changed");
    log_warnings(&config);
    running.send_replace(Wiring { config, arm });
    Ok(())
}

fn log_warnings(config: &CloudConfig) {
    for warning in &config.warnings {
        warn!("{warning}");
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::azure::MockArmClient;
    use crate::config::{Cloud, Connection, Credential, Settings};
    use crate::model::{Owner, ResourceGroup};

    fn config(disabled: bool) -> CloudConfig {
        let settings = Settings::with_defaults(Owner::new("kubernetes", None), &ResourceGroup::new("s", "rg"));
        let credential = Credential::AzureCli { tenant: None };
        let connection = Connection { cloud: Cloud::Public, credential, user_agent: None };
        CloudConfig { settings, connection, disabled, warnings: Vec::new() }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_changed_config_that_loads_replaces_the_running_one() {
        let (telemetry, arm) = (Telemetry::default(), Arc::new(MockArmClient::new()) as Arc<dyn ArmClient>);
        let (running, mut seen) = watch::channel(Wiring { config: config(false), arm: arm.clone() });
        let file = RefCell::new(Ok(config(false)));
        let edits = async {
            for (content, restarts, failures) in [
                (Ok(config(false)), false, 0),
                (Err("broken"), false, 1),
                (Ok(config(false)), false, 1),
                (Err("broken"), false, 2),
                (Ok(config(true)), true, 2),
            ] {
                *file.borrow_mut() = content;
                sleep(POLL_PERIOD * 5).await;
                assert_eq!(seen.borrow_and_update().has_changed(), restarts);
                assert!(telemetry.exposition().contains(&format!("azlb_config_reload_failures_total {failures}\n")));
            }
        };
        tokio::select! {
            never = follow(async || Ok(file.borrow().clone()?), &running, &telemetry) => match never {},
            () = edits => {}
        }
        assert!(running.borrow().config.disabled && Arc::ptr_eq(&running.borrow().arm, &arm));
    }

    #[tokio::test(start_paused = true)]
    async fn a_start_waits_out_an_outage_but_not_a_mistake() {
        let outage = || ConnectError::Unreachable("outage".to_owned());
        let mistake = ConnectError::Misconfigured("mistake".to_owned());
        let replies = RefCell::new([Err(outage()), Err(outage()), Err(mistake.clone()), Ok(())].into_iter());
        let outcome = persist(async || replies.borrow_mut().next().unwrap(), ConnectError::is_transient).await;
        assert_eq!(outcome, Err(mistake));
    }
}
