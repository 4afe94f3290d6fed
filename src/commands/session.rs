//! A command's connections to the cluster and to Azure.

use kube::Client;

use super::directory::{Directory, SessionFlags};
use super::outcome::Failure;
use super::output;
use super::roles::Identity;
use super::snapshot::Snapshot;
use crate::azure::HttpArmClient;
use crate::cluster::{Extras, LeaseName, Published};
use crate::config::{CloudConfig, Credential, Settings};
use crate::controller::extras;
use crate::model::printable;
use crate::telemetry::Telemetry;

pub struct Session {
    client: Option<Client>,
    pub settings: Settings,
    pub arm: HttpArmClient,
    /// Whose settings these are, unless flags gave them all.
    pub controller: Option<Published>,
    /// Whether it signs in as whoever ran `az login`.
    is_personal: bool,
}

impl Session {
    pub async fn open(directory: &Directory<'_>, controller: Option<&Published>) -> Result<Self, Failure> {
        if let Some(controller) = controller {
            let class = controller.class().map_or("no class".to_owned(), |class| format!("class {class}"));
            output::note(printable(&format!("Using the settings of {} ({class}).", controller.lease())));
        }
        Self::connect(directory.flags.config(controller).await?, Some(directory.client.clone()), controller).await
    }

    pub async fn without_cluster(flags: &SessionFlags) -> Result<Self, Failure> {
        flags.start_logs();
        Self::connect(flags.config(None).await?, None, None).await
    }

    pub async fn connect(
        config: CloudConfig,
        client: Option<Client>,
        controller: Option<&Published>,
    ) -> Result<Self, Failure> {
        config.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
        if config.disabled {
            output::note("warning: the cloud config sets disableCloudProvider, so the controller serves no Service");
        }
        let arm = HttpArmClient::connect(&config.connection, Telemetry::default()).await?;
        let is_personal = matches!(config.connection.credential, Credential::AzureCli { .. });
        Ok(Self { client, settings: config.settings, arm, controller: controller.cloned(), is_personal })
    }

    /// What the controller would watch.
    pub async fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.list(extras(&self.settings)).await
    }

    pub async fn snapshot_with_endpoints(&self) -> Result<Snapshot, Failure> {
        self.list(Extras { endpoint_slices: true, ..extras(&self.settings) }).await
    }

    async fn list(&self, extras: Extras) -> Result<Snapshot, Failure> {
        let lease = match &self.controller {
            Some(Published { namespace, name, .. }) => LeaseName { namespace: namespace.clone(), name: name.clone() },
            None => LeaseName {
                namespace: "kube-system".to_owned(),
                name: self.settings.controllers.lease(&self.settings.owner).to_owned(),
            },
        };
        Snapshot::read(self.client.as_ref().ok_or("there is no cluster to read")?, extras, Some(&lease)).await
    }

    pub async fn controller_identity(&self) -> Result<Identity, String> {
        let caller = self.arm.sign_in().await.map_err(|error| error.to_string())?;
        let published = self.controller.as_ref().and_then(|it| it.notice.sign_in.principal.as_ref()?.parse().ok());
        match published {
            Some(principal) if caller != Some(principal) => Ok(Identity::Other(principal)),
            None if self.is_personal => Err("the controller has not published its identity".to_owned()),
            _ => Ok(Identity::Caller(caller)),
        }
    }
}
