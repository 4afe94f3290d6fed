//! What a leader publishes on its Lease, so that commands need no flags. None of it is secret.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::api::ClusterError;
use super::client::describe;
use super::throttle::REPLY_TIMEOUT;
use crate::model::SignIn;

const LABEL: &str = "azlb/controller";
const ANNOTATION: &str = "azlb/published";
/// Upstream leaves annotations as they are when it takes its Lease back.
const AUTHOR: &str = "azlb/published-by";
/// Kubernetes refuses a Lease whose annotations pass 256 KiB, and no cloud config may cost the leadership.
const LARGEST: usize = 64 << 10;
/// Allows for the clock of whoever looks.
const SKEW: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notice {
    /// Each as `--name=value`.
    pub flags: Vec<String>,
    pub cloud_config: Option<Value>,
    pub sign_in: SignIn,
    /// Why it does not work, though it holds its Lease.
    pub obstacle: Option<String>,
}

impl Notice {
    pub(super) fn post(mut self, lease: &mut Lease, author: &str) {
        lease.annotations_mut().insert(AUTHOR.to_owned(), author.to_owned());
        self.cloud_config.take_if(|config| config.to_string().len() > LARGEST);
        lease.labels_mut().insert(LABEL.to_owned(), "true".to_owned());
        lease.annotations_mut().insert(ANNOTATION.to_owned(), serde_json::to_string(&self).unwrap_or_default());
    }
}

/// A controller as its Lease shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub namespace: String,
    pub name: String,
    /// The pod that leads now.
    pub leader: Option<String>,
    pub renewed: Option<Timestamp>,
    pub is_paused: bool,
    pub notice: Notice,
}

impl Published {
    /// `None` if it bears no notice, or has passed to another program since.
    pub fn of(lease: &Lease) -> Option<Self> {
        let spec = lease.spec.clone().unwrap_or_default();
        let holder = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty());
        if holder.zip(lease.annotations().get(AUTHOR)).is_some_and(|(holder, author)| holder != author) {
            return None;
        }
        let renewed = spec.renew_time.map(|time| time.0);
        let lasts = f64::from(spec.lease_duration_seconds.unwrap_or_default()) + SKEW.as_secs_f64();
        let is_held = renewed.is_some_and(|at| Timestamp::now().duration_since(at).as_secs_f64() <= lasts);
        let holder = spec.holder_identity.filter(|holder| is_held && !holder.is_empty());
        Some(Self {
            namespace: lease.namespace().unwrap_or_default(),
            name: lease.name_any(),
            leader: holder.map(|holder| holder.split('_').next().unwrap_or_default().to_owned()),
            renewed,
            is_paused: is_paused(lease),
            notice: serde_json::from_str(lease.annotations().get(ANNOTATION)?).ok()?,
        })
    }

    /// Those of one namespace, or of all.
    pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<Self>, ClusterError> {
        let leases =
            namespace.map_or_else(|| Api::all(client.clone()), |it| Api::<Lease>::namespaced(client.clone(), it));
        let list = timeout(REPLY_TIMEOUT, leases.list(&ListParams::default().labels(LABEL))).await;
        let list = list.map_err(|_| ClusterError::Failed("the API server did not reply".to_owned()))?;
        Ok(list.map_err(|error| ClusterError::Failed(describe(&error)))?.iter().filter_map(Self::of).collect())
    }

    /// As `namespace/name`.
    pub fn lease(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn class(&self) -> Option<&str> {
        let class = self.notice.flags.iter().rev().find_map(|flag| flag.strip_prefix("--load-balancer-class="));
        class.filter(|class| !class.is_empty())
    }
}

pub(super) const PAUSED: &str = "azlb/paused";

/// Whoever wrote a value that is not plainly `false` meant to stop something.
pub(super) fn is_paused(lease: &Lease) -> bool {
    lease.annotations().get(PAUSED).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}
