//! Keeps a cloud config together with the ARM client that it describes, at start-up and as it changes.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{error, info, warn};

use crate::azure::{ConnectError, HttpArmClient};
use crate::commands::outcome::Failure;
use crate::commands::setup::{LoadError, Setup};
use crate::config::{CloudConfig, Connection};
use crate::telemetry::Telemetry;

const POLL_PERIOD: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Wiring {
    pub config: CloudConfig,
    pub arm: Arc<HttpArmClient>,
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

/// Waits until a token has been had, perhaps with a config that is reloaded meanwhile.
pub async fn first_sign_in(wiring: &watch::Sender<Wiring>) {
    let attempt = async || {
        let Wiring { config, arm } = wiring.borrow().clone();
        if config.disabled { Ok(None) } else { arm.sign_in().await }
    };
    persist(attempt, |_| true).await.ok();
}

/// On a client of its own, so that a refusal is not taken for the running credential's.
pub async fn try_credential(connection: &Connection) -> Result<(), Failure> {
    HttpArmClient::connect(connection, Telemetry::default()).await?.sign_in().await?;
    Ok(())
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
    try_credential: impl AsyncFn(&Connection) -> Result<(), Failure>,
    running: &watch::Sender<Wiring>,
    telemetry: &Telemetry,
) -> Infallible {
    let mut reported = None;
    let mut refused: Option<(Connection, Instant, String)> = None;
    loop {
        sleep(POLL_PERIOD).await;
        let reloaded = async {
            let config = load().await?;
            let new = &config.connection;
            if *new != running.borrow().config.connection {
                // A new secret can take minutes to become valid. Each refusal has other words, so the first is kept.
                match refused.as_mut().filter(|(old, ..)| old == new) {
                    Some((_, at, why)) if at.elapsed() < LONGEST_PAUSE => return Err(why.as_str().into()),
                    Some((_, at, why)) => {
                        let outcome = try_credential(new).await;
                        *at = Instant::now();
                        outcome.map_err(|_| why.as_str())?;
                    }
                    None => {
                        let outcome = try_credential(new).await;
                        outcome.inspect_err(|why| refused = Some((new.clone(), Instant::now(), why.to_string())))?;
                    }
                }
            }
            adopt(config, running, telemetry).await
        };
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
    use crate::config::{Cloud, Credential, Settings};
    use crate::model::{Owner, ResourceGroup};
    use crate::simulator::Azure;

    fn config(disabled: bool) -> CloudConfig {
        let settings = Settings::with_defaults(Owner::new("kubernetes", None), &ResourceGroup::new("s", "rg"));
        let credential = Credential::AzureCli { tenant: None };
        let connection = Connection { cloud: Cloud::Public, credential, user_agent: None };
        CloudConfig { settings, connection, disabled, warnings: Vec::new(), public: serde_json::Value::Null }
    }

    fn client() -> Arc<HttpArmClient> {
        Arc::new(HttpArmClient::with_transport(Arc::new(Azure::new(0)), Telemetry::default()))
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_changed_config_that_loads_replaces_the_running_one() {
        let (telemetry, arm) = (Telemetry::default(), client());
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
            never = follow(async || Ok(file.borrow().clone()?), async |_: &Connection| Ok(()), &running, &telemetry) => match never {},
            () = edits => {}
        }
        assert!(running.borrow().config.disabled && Arc::ptr_eq(&running.borrow().arm, &arm));
    }

    #[tokio::test(start_paused = true)]
    async fn a_credential_replaces_the_running_one_only_once_it_works() {
        let (telemetry, running) =
            (Telemetry::default(), watch::Sender::new(Wiring { config: config(false), arm: client() }));
        let mut rotated = config(false);
        rotated.connection.credential = Credential::AzureCli { tenant: Some("other".to_owned()) };
        let (is_valid, tries) = (RefCell::new(false), RefCell::new(0));
        let try_credential = async |_: &Connection| {
            *tries.borrow_mut() += 1;
            if *is_valid.borrow() { Ok(()) } else { Err(format!("refusal {}", tries.borrow()).into()) }
        };
        let scene = async {
            sleep(Duration::from_secs(60)).await;
            assert_eq!((running.borrow().config == config(false), *tries.borrow()), (true, 4));
            assert!(telemetry.exposition().contains("azlb_config_reload_failures_total 1\n"));
            is_valid.replace(true);
            sleep(Duration::from_secs(20)).await;
        };
        tokio::select! {
            never = follow(async || Ok(rotated.clone()), try_credential, &running, &telemetry) => match never {},
            () = scene => assert_eq!(running.borrow().config, rotated),
        }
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
