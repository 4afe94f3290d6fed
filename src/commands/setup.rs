//! From flags to the cluster's client and the cloud config, for the controller and the commands alike.

use kube::Client;
use tokio::sync::OnceCell;
use tokio::task::{JoinError, spawn_blocking};
use tracing::Level;

use crate::cluster::{ConnectError, SecretError, Target, fetch_secret};
use crate::config::{CloudConfig, CommonFlags, ConfigError, Login, Source, process_environment};
use crate::intent::check_defaults;

pub struct Setup<'a> {
    flags: &'a CommonFlags,
    login: Login,
    client: OnceCell<Client>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Cluster(#[from] ConnectError),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("cannot read the cloud config: {0}")]
    Interrupted(#[from] JoinError),
}

impl LoadError {
    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Secret(SecretError::Unreachable(_)))
    }
}

impl<'a> Setup<'a> {
    pub fn new(flags: &'a CommonFlags, login: Login) -> Self {
        Self { flags, login, client: OnceCell::new() }
    }

    /// The client is made on first use, so that a cloud config file can be judged without a cluster.
    pub async fn cluster(&self) -> Result<Client, ConnectError> {
        let CommonFlags { kubeconfig, context, master, .. } = self.flags;
        let target = Target { kubeconfig: kubeconfig.clone(), context: context.clone(), master: master.clone() };
        self.client.get_or_try_init(|| target.connect()).await.cloned()
    }

    /// Reads the file or the Secret afresh.
    pub async fn load_config(&self) -> Result<CloudConfig, LoadError> {
        let config = self.read_config().await?;
        check_defaults(&config.settings.policy, Some(&config.settings))?;
        Ok(config)
    }

    async fn read_config(&self) -> Result<CloudConfig, LoadError> {
        let source = self.flags.source()?;
        match &source {
            Source::File(path) => {
                // A volume that hangs must not hold up the renewal of a Lease.
                let (path, flags, login) = (path.clone(), self.flags.clone(), self.login);
                Ok(spawn_blocking(move || CloudConfig::load(&path, &flags, login)).await??)
            }
            Source::Secret { namespace, name, key } => {
                let bytes = fetch_secret(&self.cluster().await?, namespace, name, key).await?;
                Ok(CloudConfig::parse(&bytes, &source.to_string(), self.flags, self.login, &process_environment)?)
            }
        }
    }
}

/// Upstream's chart passes `--v=2`, which therefore still means `info`.
pub fn log_level(flags: &CommonFlags) -> Level {
    match flags.verbosity {
        0..=2 => Level::INFO,
        3..=5 => Level::DEBUG,
        _ => Level::TRACE,
    }
}
