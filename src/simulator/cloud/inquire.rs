//! Answers the calls that ask for Azure's judgement.

use std::net::IpAddr;

use http::Method;
use serde_json::{Value, json};

use super::inquiry::{AUTHORIZATION, HEALTH_RESULT, Role};
use super::reply::{Refusal, Reply};
use super::request::Request;
use super::state::{Azure, Cloud};

impl Azure {
    /// `reason` starts with the state, as `Down_Probe_TcpProbeTimeout` does.
    pub fn set_health(&self, member: IpAddr, reason: &str) {
        self.lock().answers.health.insert(member, reason.to_owned());
    }

    /// Without a principal, the role is the caller's.
    pub fn assign_role(&self, principal: Option<&str>, scope: &str, actions: &[&str], not_actions: &[&str]) {
        let permission = json!({ "actions": actions, "notActions": not_actions });
        let role = Role { principal: principal.map(str::to_owned), scope: scope.to_lowercase(), permission };
        self.lock().answers.roles.push(role);
    }
}

impl Cloud {
    /// `None` for every other request.
    pub(super) fn inquire(&mut self, request: &Request) -> Option<Result<Reply, Refusal>> {
        let answers = &mut self.answers;
        if request.method == Method::POST && request.path.ends_with("/health") {
            if answers.health.is_empty() {
                return Some(Err(Refusal::new(403, "AuthorizationFailed", "The caller may not ask for health.")));
            }
            let mut reply = Reply::new(202, Value::Null);
            let result = format!("{}/subscriptions/{}{HEALTH_RESULT}", request.origin, request.subscription());
            reply.headers.push(("location", result));
            answers.health_polls = 0;
            return Some(Ok(reply));
        }
        if request.path.ends_with(HEALTH_RESULT) {
            answers.health_polls += 1;
            let member = |(address, reason): (&IpAddr, &String)| json!({ "ipAddress": address, "state": reason.split('_').next(), "reason": reason });
            let body = json!({ "loadBalancerBackendAddresses": answers.health.iter().map(member).collect::<Value>() });
            return Some(Ok(if answers.health_polls > 1 {
                Reply::new(200, body)
            } else {
                Reply::new(202, Value::Null)
            }));
        }
        let (scope, asked) = request.path.split_once(AUTHORIZATION)?;
        if answers.roles.is_empty() {
            return Some(Err(Refusal::new(403, "AuthorizationFailed", "The caller may not read roles.")));
        }
        let scope = format!("{}/", scope.to_lowercase());
        let principal = request.parameter("$filter").and_then(|filter| filter.split('\'').nth(1));
        let holds =
            |role: &Role| role.principal.as_deref() == principal && scope.starts_with(&format!("{}/", role.scope));
        let held = answers.roles.iter().enumerate().filter(|(_, role)| holds(role));
        let definition =
            |number| format!("/subscriptions/{}{AUTHORIZATION}roleDefinitions/{number}", request.subscription());
        let body = match asked {
            "permissions" => json!({ "value": held.map(|(_, role)| role.permission.clone()).collect::<Value>() }),
            "roleAssignments" => {
                let all = held.map(|(number, _)| json!({ "properties": { "roleDefinitionId": definition(number) } }));
                json!({ "value": all.collect::<Value>() })
            }
            _ => {
                let role = answers.roles.get(asked.strip_prefix("roleDefinitions/")?.parse::<usize>().ok()?)?;
                json!({ "properties": { "permissions": [role.permission] } })
            }
        };
        Some(Ok(Reply::new(200, body)))
    }
}
