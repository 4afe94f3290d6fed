//! The command line: upstream's flags in upstream's spellings, and azlb's own.

mod controllers;
mod inherited;
#[cfg(test)]
mod tests;
mod validate;
mod values;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use self::controllers::ControllerFlags;
use self::inherited::Inherited;
use self::values::{GoFlag, OrEmpty};
pub use self::values::{duration, normalize_arguments};
use super::controllers::Controllers;
use super::error::Findings;
use super::{ConfigError, Login, Policy, ReclaimPolicy};
use crate::model::{Owner, Selector};

// What the controller and the commands must agree on. These structs have no doc comments, which clap would show as the
// description of the command that holds them.
#[derive(Args, Clone, Debug)]
#[command(args_override_self = true)]
pub struct CommonFlags {
    /// The cloud config file, in JSON or YAML
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub cloud_config: OrEmpty<PathBuf>,
    /// The Secret that holds the cloud config, if there is no --cloud-config
    #[arg(long, may_be_empty = "NAME", value_parser = values::optional_object_name)]
    pub cloud_config_secret_name: OrEmpty<String>,
    /// The namespace of that Secret
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = values::object_name)]
    pub cloud_config_secret_namespace: String,
    /// The key within that Secret
    #[arg(long, value_name = "KEY", default_value = "cloud-config")]
    pub cloud_config_key: String,
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub kubeconfig: OrEmpty<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, may_be_empty = "NAME", value_parser = values::optional_text)]
    pub context: OrEmpty<String>,
    /// The API server's address, instead of the one in the kubeconfig
    #[arg(long, may_be_empty = "URL", value_parser = values::optional_text)]
    pub master: OrEmpty<String>,
    /// The cluster's name in the names and tags of Azure resources
    #[arg(long, value_name = "NAME", default_value = "kubernetes", value_parser = values::cluster_name)]
    pub cluster_name: String,
    /// Serve only Services of this spec.loadBalancerClass, beside another controller
    #[arg(long, may_be_empty = "CLASS", value_parser = values::class)]
    pub load_balancer_class: OrEmpty<String>,
    /// What happens to an address when its Service is deleted: Delete or Retain
    #[arg(long, value_name = "POLICY", default_value = "Delete", value_parser = values::reclaim_policy)]
    pub default_reclaim_policy: ReclaimPolicy,
    /// An annotation for every Service that lacks it; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::annotation)]
    default_annotation: Vec<(String, String)>,
    /// Give no public address to a Service that has none yet
    #[arg(long, boolean = false)]
    forbid_public_services: bool,
    /// Send no new connections to cordoned nodes (needs IP-based pools)
    #[arg(long, boolean = false)]
    pub drain_cordoned_nodes: bool,
    /// Use only the nodes that match this label selector
    #[arg(long, may_be_empty = "SELECTOR")]
    pub node_filter_requirements: Selector,
    /// How much to log; higher is more
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value_t = 0)]
    pub verbosity: u32,
    #[command(flatten)]
    controllers: ControllerFlags,
}

// The flags of a command that reads the cluster and Azure.
#[derive(Args, Clone, Debug)]
pub struct CommandFlags {
    #[command(flatten)]
    pub common: CommonFlags,
    /// Act as whoever ran `az login`, whatever credential the cloud config names
    #[arg(long, boolean = false)]
    pub azure_cli: bool,
}

// The controller's flags.
#[derive(Args, Clone, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub common: CommonFlags,
    /// Follow changes to the cloud config without a restart
    #[arg(long, boolean = false)]
    pub enable_dynamic_reloading: bool,
    /// Log every plan, write nothing anywhere, and take no Lease
    #[arg(long, boolean = false)]
    pub dry_run: bool,
    /// How often to read Azure again and repair drift
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::duration)]
    pub resync_period: Duration,
    /// Most requests per second to the API server [default: no limit]
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = values::rate)]
    pub kube_api_qps: Option<f32>,
    /// How many requests may exceed that rate at once
    #[arg(long, value_name = "COUNT")]
    pub kube_api_burst: Option<u32>,
    /// The format of the log
    #[arg(long, alias = "logging-format", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    #[command(flatten)]
    inherited: Inherited,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long = "leader-elect", boolean = true)]
    pub enabled: bool,
    /// How long others wait for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION", default_value = "15s")]
    #[arg(value_parser = values::duration)]
    pub lease_duration: Duration,
    /// How long the leader tries to renew before it stops
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = values::duration)]
    pub renew_deadline: Duration,
    /// The wait between attempts to take or renew the Lease
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION", default_value = "2s")]
    #[arg(value_parser = values::duration)]
    pub retry_period: Duration,
    /// The Lease's name [default: cloud-controller-manager; azlb with only the service controller; or from the class]
    #[arg(long = "leader-elect-resource-name", may_be_empty = "NAME", value_parser = values::optional_object_name)]
    name: OrEmpty<String>,
    /// The Lease's namespace
    #[arg(long = "leader-elect-resource-namespace", id = "lease_namespace", value_name = "NAME")]
    #[arg(default_value = "kube-system", value_parser = values::object_name)]
    pub namespace: String,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Health and metrics")]
pub struct ServingFlags {
    /// The address to serve HTTPS on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0")]
    pub bind_address: IpAddr,
    /// The HTTPS port; 0 serves nothing
    #[arg(long, value_name = "PORT", default_value_t = 10258)]
    pub secure_port: u16,
    /// The server's certificate chain, in PEM [default: self-signed]
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub tls_cert_file: OrEmpty<PathBuf>,
    /// The key of that certificate, in PEM
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub tls_private_key_file: OrEmpty<PathBuf>,
    /// Where to find cloud-controller-manager.crt and .key, if there is no --tls-cert-file
    #[arg(long, may_be_empty = "DIR", value_parser = values::optional_path)]
    pub cert_dir: OrEmpty<PathBuf>,
    /// The cluster that checks the tokens of /metrics requests [default: the one served]
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub authentication_kubeconfig: OrEmpty<PathBuf>,
    /// The cluster that decides who may read /metrics [default: the one served]
    #[arg(long, may_be_empty = "FILE", value_parser = values::optional_path)]
    pub authorization_kubeconfig: OrEmpty<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Where the cloud config is. A file and a Secret are never merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File(PathBuf),
    Secret { namespace: String, name: String, key: String },
}

impl CommonFlags {
    pub fn owner(&self) -> Owner {
        Owner::new(&self.cluster_name, self.load_balancer_class.as_deref())
    }

    pub fn policy(&self) -> Policy {
        let defaults = self.default_annotation.iter().cloned().collect();
        Policy { defaults, forbids_public: self.forbid_public_services }
    }

    pub fn source(&self) -> Result<Source, ConfigError> {
        match (&self.cloud_config, &self.cloud_config_secret_name) {
            (Some(path), _) => Ok(Source::File(path.clone())),
            (None, Some(name)) => Ok(Source::Secret {
                namespace: self.cloud_config_secret_namespace.clone(),
                name: name.clone(),
                key: self.cloud_config_key.clone(),
            }),
            (None, None) => Err(ConfigError::new(
                "there is no cloud config; pass --cloud-config=FILE or --cloud-config-secret-name=NAME",
            )),
        }
    }
}

impl CommandFlags {
    pub fn login(&self) -> Login {
        if self.azure_cli { Login::AzureCli } else { Login::ConfiguredOrAzureCli }
    }
}

impl Flags {
    /// The name of the leader's Lease.
    pub fn lease_name(&self) -> String {
        self.election
            .name
            .clone()
            .unwrap_or_else(|| self.common.chosen_controllers().lease(&self.common.owner()).to_owned())
    }
}

/// The name that messages use.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Secret { namespace, name, key } => write!(f, "Secret {namespace}/{name}, key {key}"),
        }
    }
}

impl CommonFlags {
    /// Without what the cloud config adds. It means nothing if the flags are refused.
    pub fn chosen_controllers(&self) -> Controllers {
        self.choose_controllers(&mut Findings::default())
    }

    /// The warnings, unless the choice of controllers cannot be honoured.
    pub fn check_controllers(&self) -> Result<Vec<String>, ConfigError> {
        let mut findings = Findings::default();
        self.choose_controllers(&mut findings);
        findings.finish()
    }

    /// Whether the command line says anything of which controllers run.
    pub fn names_controllers(&self) -> bool {
        self.controllers.are_named()
    }

    fn choose_controllers(&self, findings: &mut Findings) -> Controllers {
        self.controllers.read(self.load_balancer_class.is_some(), findings)
    }
}
