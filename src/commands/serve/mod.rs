//! The controller's process: start-up, the election, the control loop's terms, and shutdown.

mod port;
mod reload;

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;

use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::{error, info, warn};

use self::reload::Wiring;
use super::outcome::Failure;
use super::process::block_on;
use super::setup::{Setup, log_level};
use crate::cluster::{Election, KubeCluster, LeaseName, Notice, Pause, Rate, Timing};
use crate::config::{ElectionFlags, Flags, LogFormat, Login, Source};
use crate::controller::Controller;
use crate::telemetry::{LogStyle, Telemetry, init_logs};

/// Upstream's default for `--kube-api-burst`.
const DEFAULT_BURST: u32 = 30;

/// `published` are the flags that the leader puts on its Lease.
pub fn run(flags: &Flags, published: Vec<String>) -> ExitCode {
    let style = match flags.log_format {
        LogFormat::Text => LogStyle::Text,
        LogFormat::Json => LogStyle::Json,
    };
    init_logs(log_level(&flags.common), style);
    match block_on(serve_until_signal(flags, published)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            error!("{failure}");
            ExitCode::FAILURE
        }
    }
}

async fn serve_until_signal(flags: &Flags, published: Vec<String>) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // It outlives `serve`, so that the Leases are released only after the control loop is gone.
    let mut election = None;
    let outcome = tokio::select! {
        biased;
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Err(failure) = serve(flags, published, &mut election) => Err(failure),
    };
    if let Some(election) = &mut election {
        election.release().await;
    }
    outcome.inspect(|()| info!("stopped on a signal"))
}

async fn serve(flags: &Flags, published: Vec<String>, election: &mut Option<Election>) -> Result<Infallible, Failure> {
    for warning in flags.validate()? {
        warn!("{warning}");
    }
    let (setup, telemetry) = (Setup::new(&flags.common, Login::Configured), Telemetry::default());
    // A bad file is named before anything else can fail. A Secret may have to be waited for, with the port open.
    let from_file = match flags.common.source()? {
        Source::File(_) => Some(setup.load_config().await?),
        Source::Secret { .. } => None,
    };
    info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster = flags.common.cluster_name,
        dry_run = flags.dry_run,
        "starting"
    );
    let (wiring, ()) = tokio::try_join!(
        reload::first_wiring(from_file, &setup, &telemetry),
        port::open(&flags.serving, &setup, &telemetry),
    )?;

    let process = Process {
        flags,
        published,
        client: setup.cluster().await?,
        telemetry,
        wiring: watch::Sender::new(wiring),
        pause: Pause::default(),
    };
    let load = async || Ok(setup.load_config().await?);
    let reloads = reload::follow(load, reload::try_credential, &process.wiring, &process.telemetry);
    tokio::select! {
        biased;
        failure = process.take_turns(election) => Err(failure),
        never = reloads, if flags.enable_dynamic_reloading => match never {},
    }
}

struct Process<'a> {
    flags: &'a Flags,
    published: Vec<String>,
    client: Client,
    telemetry: Telemetry,
    wiring: watch::Sender<Wiring>,
    pause: Pause,
}

impl Process<'_> {
    fn lease(&self) -> LeaseName {
        LeaseName { namespace: self.flags.election.namespace.clone(), name: self.flags.lease_name() }
    }

    /// Works whenever this replica may.
    async fn take_turns(&self, election: &mut Option<Election>) -> Failure {
        let ElectionFlags { enabled, lease_duration, renew_deadline, retry_period, .. } = self.flags.election;
        let lease = self.lease();
        if !enabled || self.flags.dry_run {
            return self.pause.follow(&self.client, &lease, self.work()).await;
        }
        // A replica with a wrong credential must neither lead nor count as a standby.
        reload::first_sign_in(&self.wiring).await;
        let timing = Timing { lease_duration, renew_deadline, retry_period };
        // With a class, upstream is meant to keep serving its own Services.
        let fenced = self.flags.common.load_balancer_class.is_none() && self.flags.common.chosen_controllers().services;
        let leases = Arc::new(self.client.clone());
        let (new, telemetry) = (
            Election::new(leases, lease, timing, fenced, self.pause.clone()).publishing(self.notice()),
            self.telemetry.clone(),
        );
        // A standby lists nothing, and a rollout waits for it all the same.
        let election = election.insert(new.on_standby(move || telemetry.set_ready(true)));
        loop {
            if let Some(failure) = election.lead(self.work()).await {
                return failure;
            }
            self.telemetry.leading(false);
            self.telemetry.loop_stopped();
        }
    }

    fn notice(&self) -> impl Fn() -> Notice + use<> {
        let (flags, wiring, telemetry) = (self.published.clone(), self.wiring.subscribe(), self.telemetry.clone());
        move || {
            let cloud_config = Some(wiring.borrow().config.public.clone());
            Notice { flags: flags.clone(), cloud_config, sign_in: telemetry.sign_in(), obstacle: None }
        }
    }

    /// Runs the control loop, and starts it again with each new cloud config.
    async fn work(&self) -> Failure {
        self.telemetry.leading(!self.flags.dry_run);
        let mut wirings = self.wiring.subscribe();
        loop {
            let wiring = wirings.borrow_and_update().clone();
            tokio::select! {
                biased;
                _ = wirings.changed() => self.telemetry.loop_stopped(),
                () = self.control(wiring) => return "the control loop ended".into(),
            }
        }
    }

    async fn control(&self, Wiring { config, arm }: Wiring) {
        self.telemetry.set_ready(config.disabled);
        if config.disabled {
            warn!("the cloud config sets disableCloudProvider, so no Service is served");
            return std::future::pending().await;
        }
        let group = &config.settings.public_ip_group;
        self.telemetry.set_scope(group.name(), group.subscription());
        // A loop that never reaches its first heartbeat is stuck too.
        self.telemetry.heartbeat();
        let burst = self.flags.kube_api_burst.unwrap_or(DEFAULT_BURST);
        let rate = self.flags.kube_api_qps.map(|qps| Rate { per_second: qps.into(), burst });
        let controller = Controller {
            settings: config.settings,
            arm,
            cluster: Arc::new(KubeCluster::new(self.client.clone(), rate).remembering(&self.lease())),
            telemetry: self.telemetry.clone(),
            resync: self.flags.resync_period,
            dry_run: self.flags.dry_run,
            paused: self.pause.subscribe(),
        };
        controller.run().await;
    }
}
