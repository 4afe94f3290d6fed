//! Reads and edits single Services on an operator's behalf. The controller never writes a Service's spec.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;
use tokio::time::timeout;

use super::api::ClusterError;
use super::client::{describe, refusal};
use super::slim::{Slim, SlimService};
use super::throttle::REPLY_TIMEOUT;
use crate::model::ServiceKey;

#[async_trait]
pub trait Editor: Send + Sync {
    async fn service(&self, key: &ServiceKey) -> Result<Option<Service>, ClusterError>;

    /// Applies a JSON merge patch, or with `dry_run` only has the API server judge it.
    async fn merge(&self, key: &ServiceKey, patch: &Value, dry_run: bool) -> Result<(), ClusterError>;
}

#[async_trait]
impl Editor for Client {
    async fn service(&self, key: &ServiceKey) -> Result<Option<Service>, ClusterError> {
        let found = in_time(Api::<SlimService>::namespaced(self.clone(), key.namespace()).get_opt(key.name())).await?;
        Ok(found.and_then(Slim::reduce).map(|service| *service))
    }

    async fn merge(&self, key: &ServiceKey, patch: &Value, dry_run: bool) -> Result<(), ClusterError> {
        let params = PatchParams { dry_run, field_manager: Some("azlb-move".to_owned()), ..PatchParams::default() };
        let services = Api::<SlimService>::namespaced(self.clone(), key.namespace());
        in_time(services.patch(key.name(), &params, &Patch::Merge(patch))).await.map(drop)
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    match timeout(REPLY_TIMEOUT, request).await {
        Ok(Err(error)) if refusal(&error) == Some(409) => Err(ClusterError::Outdated),
        Ok(reply) => reply.map_err(|error| ClusterError::Failed(describe(&error))),
        Err(_) => Err(ClusterError::Failed("the API server did not reply".to_owned())),
    }
}
