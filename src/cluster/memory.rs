//! The ConfigMap beside the Lease. It needs only `get`, `create` and `patch`, and RBAC can name it for all three.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::api::MemoryError;
use super::client::{describe, refusal};
use super::election::LeaseName;
use super::throttle::REPLY_TIMEOUT;
use crate::model::Memory;

const KEY: &str = "memory.json";
const RETRY_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct MemoryStore {
    maps: Api<ConfigMap>,
    namespace: String,
    name: String,
}

impl MemoryStore {
    pub fn beside(client: Client, LeaseName { namespace, name }: &LeaseName) -> Self {
        Self { maps: Api::namespaced(client, namespace), namespace: namespace.clone(), name: format!("{name}-memory") }
    }

    pub async fn load(&self) -> Result<Memory, MemoryError> {
        let map = self.call(self.maps.get_opt(&self.name)).await?;
        let Some(text) = map.and_then(|map| map.data?.remove(KEY)) else { return Ok(Memory::default()) };
        Memory::read(&text).map_err(|why| self.unusable(&why, "Run the release that wrote it, or delete it"))
    }

    /// Waits for an answer, since a failed read could hide a Service's address.
    pub async fn recall(self) -> Result<Memory, String> {
        loop {
            match self.load().await {
                Ok(memory) => return Ok(memory),
                Err(MemoryError::Unusable(why)) => return Err(why),
                Err(MemoryError::Failed(error)) => warn!(%error, "cannot read azlb's ConfigMap; trying again"),
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    pub async fn save(&self, memory: &Memory) -> Result<(), MemoryError> {
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.name},
            "data": {KEY: memory.text()},
        });
        self.call(self.maps.patch(&self.name, &PatchParams::apply("azlb").force(), &Patch::Apply(map))).await.map(drop)
    }

    async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, MemoryError> {
        let reply = timeout(REPLY_TIMEOUT, request).await;
        reply.map_err(|_| MemoryError::Failed("the API server did not reply".to_owned()))?.map_err(
            |error| match refusal(&error) {
                Some(403 | 404) => self.unusable(&describe(&error), "Let azlb get, create and patch it"),
                Some(400 | 422) => self.unusable(&describe(&error), "Have the API server accept it"),
                _ => MemoryError::Failed(describe(&error)),
            },
        )
    }

    fn unusable(&self, why: &str, remedy: &str) -> MemoryError {
        let Self { namespace, name, .. } = self;
        MemoryError::Unusable(format!("cannot use the ConfigMap {namespace}/{name}: {why}. {remedy}, and restart azlb"))
    }
}
