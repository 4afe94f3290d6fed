//! The controllers of a cluster, found by their Leases, and the settings that a command takes from one.

use clap::Args;
use kube::Client;
use tracing::Level;

use super::given::Given;
use super::outcome::Failure;
use super::page::joined;
use super::setup::{Setup, log_level};
use crate::cluster::Published;
use crate::config::{Cloud, CloudConfig, CommandFlags, Controllers, Login, process_environment};
use crate::intent::check_defaults;
use crate::model::{is_dns_name, printable};
use crate::telemetry::{LogStyle, init_logs};

// The flags of a command that works on a cluster.
#[derive(Args, Clone, Debug)]
pub struct SessionFlags {
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    pub own: CommandFlags,
    /// Take the settings of the controller with this Lease [default: look in all namespaces]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    controller: Option<(String, String)>,
}

fn lease(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, _)| is_dns_name(namespace));
    parts
        .map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))
        .ok_or("use NAMESPACE/NAME, such as azlb/azlb")
}

impl SessionFlags {
    pub fn start_logs(&self) {
        if log_level(&self.own.common) != Level::INFO {
            init_logs(log_level(&self.own.common), LogStyle::Text);
        }
    }

    pub fn names_class(&self) -> bool {
        self.given.has("load-balancer-class")
    }

    /// Whether they rule some controllers out.
    pub fn is_selective(&self) -> bool {
        self.names_class() || self.controller.is_some()
    }

    pub fn names_cloud_config(&self) -> bool {
        self.own.common.source().is_ok()
    }

    /// The cloud config and the flags, from the command line as far as it gives them, and else from the controller.
    pub async fn config(&self, controller: Option<&Published>) -> Result<CloudConfig, Failure> {
        let Some(controller) = controller else {
            let flags = &self.own.common;
            let mut config = Setup::new(flags, self.own.login()).load_config().await?;
            // Nodes and routes may be another controller's, unless the flags say otherwise.
            if flags.names_controllers() {
                config.warnings.extend(flags.check_controllers()?);
            } else {
                config.settings.controllers = Controllers::default();
            }
            return Ok(config);
        };
        let origin = format!("on the Lease {}", controller.lease());
        let flags = self.given.over(&controller.notice.flags).map_err(|error| {
            let error = error.to_string();
            printable(&format!("the flags {origin} are unusable: {}", error.lines().next().unwrap_or_default()))
                .into_owned()
        })?;
        flags.check_controllers()?;
        if self.names_cloud_config() {
            return Ok(Setup::new(&flags, self.own.login()).load_config().await?);
        }
        let published = controller.notice.cloud_config.as_ref();
        let published = published.ok_or(format!("there is no cloud config {origin}; pass --cloud-config"))?.to_string();
        let parse =
            |text: String, login| CloudConfig::parse(text.as_bytes(), &origin, &flags, login, &process_environment);
        // Credential keys, had somebody put any there, could name a file of this machine.
        let config = parse(parse(published, Login::AzureCli)?.public.to_string(), self.own.login())?;
        check_defaults(&config.settings.policy, Some(&config.settings))?;
        if let Cloud::Custom { endpoint, .. } = &config.connection.cloud
            && self.controller.is_none()
            && controller.namespace != "kube-system"
        {
            // Anybody may have a Lease in a namespace of their own.
            let lease = controller.lease();
            return Err(format!("the cloud config {origin} would send your token to {endpoint}; if you trust it, pass --controller={lease}").into());
        }
        Ok(config)
    }
}

pub struct Directory<'a> {
    pub flags: &'a SessionFlags,
    pub client: Client,
    /// Those that the flags do not rule out.
    pub controllers: Vec<Published>,
}

impl<'a> Directory<'a> {
    pub async fn read(flags: &'a SessionFlags) -> Result<Self, Failure> {
        flags.start_logs();
        let client = Setup::new(&flags.own.common, flags.own.login()).cluster().await?;
        let (namespace, name) = flags.controller.as_ref().map(|(namespace, name)| (namespace.as_str(), name)).unzip();
        let mut controllers = match Published::list(&client, namespace).await {
            Ok(controllers) => controllers,
            // The flags are complete, and a pipeline's account need not see Leases.
            Err(_) if flags.names_cloud_config() && name.is_none() => Vec::new(),
            Err(error) => {
                return Err(format!("cannot look for azlb's Lease: {error}; pass --controller, or --cloud-config and the controller's other flags").into());
            }
        };
        let class = flags.own.common.load_balancer_class.as_deref();
        controllers.retain(|it| name.map_or(!flags.names_class() || it.class() == class, |name| it.name == *name));
        match namespace.zip(name) {
            _ if !controllers.is_empty() => {}
            Some((namespace, name)) => {
                return Err(printable(&format!(
                    "no controller has published its settings on a Lease {namespace}/{name}"
                ))
                .into());
            }
            None if flags.names_cloud_config() => {}
            None => {
                return Err(
                    "no controller has published its settings in this cluster. If azlb is installed, its pods' \
                            logs say why none leads. Otherwise pass --cloud-config and --cluster-name"
                        .into(),
                );
            }
        }
        Ok(Self { flags, client, controllers })
    }

    pub fn pick(&self, is_meant: impl Fn(Option<&str>) -> bool) -> Result<Option<&Published>, Failure> {
        pick(&self.controllers, is_meant)
    }
}

/// The only controller. Of several, the one whose class is meant, and of those the one that has a leader.
pub fn pick(all: &[Published], is_meant: impl Fn(Option<&str>) -> bool) -> Result<Option<&Published>, Failure> {
    let rank = |it: &Published| (is_meant(it.class()), it.leader.is_some());
    let best = all.iter().map(rank).max();
    match all.iter().filter(|it| Some(rank(it)) == best).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        ref several => {
            let leases = joined(several.iter().map(|it| it.lease()));
            Err(format!("the cluster has several controllers: {leases}. Choose one with --controller").into())
        }
    }
}

/// What keeps a controller from doing its work.
pub fn troubles(controller: &Published) -> Vec<String> {
    let Published { namespace, name, notice, .. } = controller;
    let leaderless = || {
        let since = controller.renewed.map(|at| format!(" since {at:.0}")).unwrap_or_default();
        format!(
            "No replica has led{since}; read the pods' logs. If azlb was uninstalled, run: kubectl -n {namespace} \
             delete lease {name}"
        )
    };
    let paused = || format!("It is paused. To resume, run: kubectl -n {namespace} annotate lease {name} azlb/paused-");
    let troubles = match controller.leader {
        None => [Some(leaderless()), None],
        Some(_) => [notice.obstacle.clone(), notice.sign_in.error.clone()],
    };
    let troubles = troubles.into_iter().chain([controller.is_paused.then(paused)]).flatten();
    troubles.map(|text| printable(&text).into_owned()).collect()
}
