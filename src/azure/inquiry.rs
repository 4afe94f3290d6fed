//! What only the commands ask of ARM: the health of a rule's members, and what an identity may do.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::channel::{Call, Link};
use super::http_client::HttpArmClient;
use super::target::{Access, Target};
use crate::model::{ArmError, Document, Kind, ResourceGroup, ResourceId};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(30);
/// ARM asks for ten seconds, which is long for somebody who waits at a terminal.
const HEALTH_PAUSE: Duration = Duration::from_secs(1);
const AUTHORIZATION: &str = "providers/Microsoft.Authorization";
const AUTHORIZATION_VERSION: &str = "api-version=2022-04-01";

/// Azure's verdict on one member of a rule's pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberHealth {
    pub address: IpAddr,
    pub is_up: bool,
    /// Such as `Down_Probe_TcpProbeTimeout`.
    pub reason: String,
}

/// What one role allows. Both lists may hold wildcards.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    pub actions: Vec<String>,
    pub not_actions: Vec<String>,
}

#[derive(Deserialize)]
struct Wrapped<P> {
    properties: P,
}

impl HttpArmClient {
    /// Changes nothing, although it is a POST. Members on which Azure has no verdict yet are left out.
    pub async fn rule_health(&self, rule: &ResourceId) -> Result<Vec<MemberHealth>, ArmError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Member {
            ip_address: Option<String>,
            state: Option<String>,
            reason: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Health {
            load_balancer_backend_addresses: Option<Vec<Member>>,
        }

        let answer = async {
            let body = Document::from(json!({}));
            let ask = Call { action: Some("health"), body: Some(&body), ..Call::new(Access::Post, rule) };
            let mut reply = self.channel.send(ask).await?;
            if reply.status() == StatusCode::ACCEPTED {
                let link = self.link(reply.header("location"))?;
                while reply.status() == StatusCode::ACCEPTED {
                    sleep(HEALTH_PAUSE).await;
                    reply = self.read(Call { link: Some(&link), ..Call::new(Access::Poll, rule) }).await?;
                }
            }
            reply.parse::<Health>()
        };
        let late = || ArmError::no_reply(&format!("Azure gave no verdict within {HEALTH_TIMEOUT:?}"));
        let health = timeout(HEALTH_TIMEOUT, answer).await.map_err(|_| late())??;
        let members = health.load_balancer_backend_addresses.into_iter().flatten().filter_map(|member| {
            let state = member.state?.to_lowercase();
            let is_up = ["up", "down"].contains(&state.as_str()).then_some(state == "up")?;
            Some(MemberHealth {
                address: member.ip_address?.parse().ok()?,
                is_up,
                reason: member.reason.unwrap_or_default(),
            })
        });
        Ok(members.collect())
    }

    /// What the caller may do at a scope, which is the ID of a group or a resource.
    pub async fn own_permissions(&self, scope: &str) -> Result<Vec<Permission>, ArmError> {
        self.list_as(scope, &format!("permissions?{AUTHORIZATION_VERSION}")).await
    }

    /// What the roles of another identity allow there, those of its groups and of outer scopes included.
    pub async fn permissions_of(&self, principal: uuid::Uuid, scope: &str) -> Result<Vec<Permission>, ArmError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Assignment {
            role_definition_id: String,
        }
        #[derive(Deserialize)]
        struct Role {
            permissions: Vec<Permission>,
        }

        let list = format!("roleAssignments?{AUTHORIZATION_VERSION}&$filter=atScope() and assignedTo('{principal}')");
        let assignments: Vec<Wrapped<Assignment>> = self.list_as(scope, &list).await?;
        let mut permissions = Vec::new();
        for role in assignments.into_iter().map(|it| it.properties.role_definition_id).collect::<BTreeSet<_>>() {
            let role: Wrapped<Role> = self.get_as(&role, AUTHORIZATION_VERSION).await?;
            permissions.extend(role.properties.permissions);
        }
        Ok(permissions)
    }

    /// The identity of the AKS cluster whose nodes are in this group, if AKS manages it.
    pub async fn aks_principal(&self, group: &ResourceGroup) -> Result<Option<uuid::Uuid>, ArmError> {
        let group: Value = self.get_as(group.as_str(), "api-version=2021-04-01").await?;
        let Some(cluster) = group["managedBy"].as_str().and_then(|id| id.parse::<ResourceId>().ok()) else {
            return Ok(None);
        };
        let cluster: Value = self.get_as(cluster.as_str(), "api-version=2024-05-01").await?;
        let assigned =
            cluster["identity"]["userAssignedIdentities"].as_object().into_iter().flat_map(|all| all.values());
        Ok(assigned.chain([&cluster["identity"]]).find_map(|it| it["principalId"].as_str()?.parse().ok()))
    }

    async fn get_as<T: DeserializeOwned>(&self, path: &str, query: &str) -> Result<T, ArmError> {
        let link = self.link(Some(&format!("{path}?{query}")))?;
        self.read(Call { link: Some(&link), ..Call::new(Access::Get, Target { path, kind: Kind::Other }) })
            .await?
            .parse()
    }

    async fn list_as<T: DeserializeOwned>(&self, scope: &str, list: &str) -> Result<Vec<T>, ArmError> {
        let first = self.link(Some(&format!("{scope}/{AUTHORIZATION}/{list}")))?;
        let documents =
            self.pages(Call::new(Access::List, Target { path: scope, kind: Kind::Other }), Some(first)).await?;
        let unusable = |error| ArmError::no_reply(&format!("the roles at {scope} are unreadable: {error}"));
        documents.iter().map(|document| document.parse().map_err(unusable)).collect()
    }

    fn link(&self, url: Option<&str>) -> Result<Link, ArmError> {
        let link = url.and_then(|url| self.channel.link(url));
        link.ok_or_else(|| ArmError::no_reply("the answer is not at the ARM endpoint"))
    }
}
