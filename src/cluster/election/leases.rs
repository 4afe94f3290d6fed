//! The calls to the Lease API.

use std::fmt;

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{GetParams, PostParams, Request};
use kube::{Api, Client, Resource};
use serde_json::Value;

use crate::cluster::client::{describe, refusal};
use crate::cluster::lenient::timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LeaseName {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for LeaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LeaseError {
    #[error("another write came first")]
    Conflict,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Failed(String),
    #[error("the API server did not reply in time")]
    NoReply,
}

impl From<kube::Error> for LeaseError {
    fn from(error: kube::Error) -> Self {
        match refusal(&error) {
            Some(409) => Self::Conflict,
            Some(403) => Self::Forbidden(describe(&error)),
            _ => Self::Failed(describe(&error)),
        }
    }
}

#[async_trait]
pub trait Leases: Send + Sync {
    async fn get(&self, name: &LeaseName) -> Result<Option<Lease>, LeaseError>;

    /// Creates a Lease that has no `resourceVersion`, and replaces one that has.
    async fn put(&self, name: &LeaseName, lease: &Lease) -> Result<(), LeaseError>;
}

#[async_trait]
impl Leases for Client {
    async fn get(&self, name: &LeaseName) -> Result<Option<Lease>, LeaseError> {
        let request = Request::new(Lease::url_path(&(), Some(&name.namespace))).get(&name.name, &GetParams::default());
        match self.request(request.map_err(kube::Error::BuildRequest)?).await {
            Err(error) if refusal(&error) == Some(404) => Ok(None),
            read => decode(read?).map(Some).map_err(|error| LeaseError::Failed(describe(&error))),
        }
    }

    async fn put(&self, name: &LeaseName, lease: &Lease) -> Result<(), LeaseError> {
        let (leases, params) = (Api::<Lease>::namespaced(self.clone(), &name.namespace), PostParams::default());
        let written = match lease.metadata.resource_version {
            Some(_) => leases.replace(&name.name, &params, lease).await,
            None => leases.create(&params, lease).await,
        };
        written.map(drop).map_err(LeaseError::from)
    }
}

/// Takes any time that the API server does. An update without `managedFields` leaves them as they are.
fn decode(mut lease: Value) -> serde_json::Result<Lease> {
    if let Some(fields) = lease.pointer_mut("/metadata/managedFields") {
        fields.take();
    }
    for path in ["/spec/acquireTime", "/spec/renewTime"] {
        if let Some(Value::String(time)) = lease.pointer_mut(path) {
            *time = timestamp(time).to_string();
        }
    }
    serde_json::from_value(lease)
}
