//! The rule health call, and role assignments. Tests say what the answers are; no request is checked against a role.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Value;

pub(super) const AUTHORIZATION: &str = "/providers/Microsoft.Authorization/";
pub(super) const HEALTH_RESULT: &str = "/providers/Microsoft.Network/locations/eastus/operationResults/health";

#[derive(Default)]
pub struct Answers {
    pub(super) health: BTreeMap<IpAddr, String>,
    pub(super) roles: Vec<Role>,
    /// The result of a health call is not there at the first poll.
    pub(super) health_polls: usize,
}

pub(super) struct Role {
    /// `None` for the caller.
    pub(super) principal: Option<String>,
    pub(super) scope: String,
    pub(super) permission: Value,
}
