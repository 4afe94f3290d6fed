//! The command `plan`, as a function.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Cluster, Error, Settings};
use crate::azure::ArmClient;
use crate::commands::{DriveError, make_plan};

/// What the service controller would change in Azure, and why: the document that `plan -o json` prints.
///
/// It calls only the client's `get`, `list` and `zones`. Fields may be added to the document; its `version` changes
/// when one goes or changes its meaning.
pub async fn plan(settings: &Settings, arm: Arc<dyn ArmClient>, cluster: &Cluster) -> Result<Value, Error> {
    let mut snapshot = cluster.snapshot()?;
    let unapplied = snapshot.services.extract_if(.., |service| service.metadata.uid.is_none()).collect();
    match make_plan(&settings.inner, &*arm, snapshot, unapplied).await {
        Ok(report) => Ok(json!(report)),
        Err(DriveError::Read(read, source)) => Err(Error::Read { what: read.to_string(), source }),
        Err(error) => Err(Error::Planner(error.to_string())),
    }
}
