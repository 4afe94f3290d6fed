//! How a process fares at Azure's login service.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SignIn {
    /// When it last got a token.
    pub at: Option<Time>,
    /// The object ID of its identity, to which roles are assigned.
    pub principal: Option<String>,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
}
