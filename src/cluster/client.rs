//! Finds the API server and the credentials for it, in kubectl's order.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io, iter};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::model::printable;

/// The API server ends each watch after this long, which bounds how long a dead connection goes unnoticed.
pub(super) const WATCH_SECONDS: u32 = 60;
/// Longer than a watch lasts, so that only a dead connection reaches it.
const READ_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which cluster to reach. With nothing set: `KUBECONFIG`, then `~/.kube/config`, then the pod's own account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Replaces the address of the API server.
    pub master: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {file}: {reason}")]
    Kubeconfig { file: String, reason: String },
    #[error("--master={0} is not a URL such as https://10.0.0.1:6443")]
    Master(String),
    #[error("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account ({0})")]
    NoCluster(String),
    #[error("cannot set up the Kubernetes client: {0}")]
    Client(String),
}

impl Target {
    /// Sends no request yet.
    pub async fn connect(&self) -> Result<Client, ConnectError> {
        // It fails only if a provider is installed already.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let mut config = self.config().await?;
        config.proxy_url = config.proxy_url.map(usable_proxy).transpose()?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(READ_TIMEOUT);
        config.reset_reader_on_write = true;
        Client::try_from(config).map_err(|error| ConnectError::Client(describe(&error)))
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let master = self.master.as_deref().map(parse_master).transpose()?;
        let mut config = match self.kubeconfig().await? {
            Some(config) => config,
            None => Config::incluster().or_else(|error| {
                master.clone().map(Config::new).ok_or_else(|| ConnectError::NoCluster(describe(&error)))
            })?,
        };
        if let Some(master) = master {
            config.cluster_url = master;
        }
        Ok(config)
    }

    /// `None` only if nothing asks for a kubeconfig and there is none. A broken one never leads to another cluster.
    async fn kubeconfig(&self) -> Result<Option<Config>, ConnectError> {
        let named = self.kubeconfig.clone().or_else(|| env::var_os("KUBECONFIG").map(PathBuf::from));
        let named = named.filter(|path| !path.as_os_str().is_empty());
        let unusable = |error: KubeconfigError| ConnectError::Kubeconfig {
            file: named.as_ref().map_or("~/.kube/config".to_owned(), |path| path.display().to_string()),
            reason: describe(&error),
        };
        let file = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(error) if named.is_none() && self.context.is_none() && is_absent(&error) => return Ok(None),
            read => read.map_err(unusable)?,
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.map(Some).map_err(unusable)
    }
}

fn is_absent(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::FindPath => true,
        KubeconfigError::ReadConfig(cause, _) => {
            matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
        }
        _ => false,
    }
}

/// An address without a scheme means HTTP, as it does to kubectl. The error leaves it out, as it may hold a password.
fn usable_proxy(proxy: http::Uri) -> Result<http::Uri, ConnectError> {
    let proxy = if proxy.scheme().is_some() { Some(proxy) } else { format!("http://{proxy}").parse().ok() };
    proxy.filter(|proxy| matches!(proxy.scheme_str(), Some("http" | "https"))).ok_or_else(|| {
        ConnectError::Client(
            "HTTPS_PROXY, or the kubeconfig's proxy-url, must be an http:// or https:// URL".to_owned(),
        )
    })
}

fn parse_master(text: &str) -> Result<http::Uri, ConnectError> {
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let parsed = url.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    parsed.ok_or_else(|| ConnectError::Master(printable(text).into_owned()))
}

/// An error and its causes in one line. Later lines are left out, as there a parser quotes the file, tokens and all.
pub(super) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in iter::successors(Some(error), |&error| error.source()) {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            return printable(&status.message).into_owned();
        }
        let message = cause.to_string();
        let line = message.lines().next().unwrap_or_default();
        if !text.contains(line) {
            text.push_str(if text.is_empty() { "" } else { ": " });
            text.push_str(line);
        }
    }
    printable(&text).into_owned()
}

/// The HTTP status with which the API server refused a request.
pub(super) fn refusal(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}
