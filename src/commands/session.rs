//! A command's connections to the cluster and to Azure.

use tracing::Level;

use super::outcome::Failure;
use super::output;
use super::setup::{Setup, log_level};
use super::snapshot::Snapshot;
use crate::azure::HttpArmClient;
use crate::cluster::{Extras, KubeCluster};
use crate::config::{CommandFlags, Settings};
use crate::controller::extras;
use crate::telemetry::{LogStyle, Telemetry, init_logs};

pub struct Session<'a> {
    setup: Setup<'a>,
    pub settings: Settings,
    pub arm: HttpArmClient,
}

impl<'a> Session<'a> {
    /// Reaches the cluster only if the cloud config is in a Secret.
    pub async fn open(flags: &'a CommandFlags) -> Result<Self, Failure> {
        if log_level(&flags.common) != Level::INFO {
            init_logs(log_level(&flags.common), LogStyle::Text);
        }
        let setup = Setup::new(&flags.common, flags.login());
        let config = setup.load_config().await?;
        config.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
        if config.disabled {
            output::note("warning: the cloud config sets disableCloudProvider, so the controller serves no Service");
        }
        let arm = HttpArmClient::connect(&config.connection, Telemetry::default()).await?;
        Ok(Self { setup, settings: config.settings, arm })
    }

    /// What the controller would watch.
    pub async fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.list(extras(&self.settings)).await
    }

    pub async fn snapshot_with_endpoints(&self) -> Result<Snapshot, Failure> {
        self.list(Extras { endpoint_slices: true, ..extras(&self.settings) }).await
    }

    async fn list(&self, extras: Extras) -> Result<Snapshot, Failure> {
        let _status = output::Status::show("Reading the cluster…");
        let lists = KubeCluster::new(self.setup.cluster().await?, None).list(extras).await;
        Ok(Snapshot::of(lists.map_err(|error| format!("cannot read the cluster: {error}"))?))
    }

    /// The value of `-n`, or else the namespace of the kubeconfig's context.
    pub async fn namespace(&self, given: Option<&str>) -> Result<String, Failure> {
        Ok(given.unwrap_or(self.setup.cluster().await?.default_namespace()).to_owned())
    }
}
