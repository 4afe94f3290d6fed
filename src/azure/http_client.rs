//! The ARM client that speaks HTTP.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderValue;
use serde::Deserialize;
use url::Url;

use super::ArmClient;
use super::auth::{FixedToken, Identity, TokenCache};
use super::channel::{Call, Channel, Link};
use super::cloud::{ConnectError, Endpoints};
use super::operation;
use super::reply::Reply;
use super::target::{Access, Target};
use super::transport::{NetworkTransport, Transport};
use super::{writable, zones};
use crate::config::{Connection, Credential};
use crate::model::{ArmError, Collection, Document, ErrorClass, Kind, Precondition, ResourceId};
use crate::telemetry::Telemetry;

const USER_AGENT: &str = concat!("azlb/", env!("CARGO_PKG_VERSION"));
const SIMULATED_ENDPOINT: &str = "https://management.example";
const READ_RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A read that is told to wait longer fails, so that its caller can say why nothing happens.
const LONGEST_READ_PAUSE: Duration = Duration::from_secs(10);
const MOST_PAGES: usize = 10_000;

/// Reaches ARM over HTTP. It starts no task: dropping a call abandons it.
pub struct HttpArmClient {
    pub(super) channel: Channel,
}

#[derive(Deserialize)]
struct Page {
    value: Vec<Document>,
    #[serde(rename = "nextLink")]
    next_link: Option<String>,
}

impl HttpArmClient {
    /// Checks the credential's files and, for a custom cloud, reads its metadata. Fetches no token.
    pub async fn connect(connection: &Connection, telemetry: Telemetry) -> Result<Self, ConnectError> {
        let no_client = |why: String| ConnectError::Misconfigured(format!("cannot set up the HTTP client: {why}"));
        let arm: Arc<dyn Transport> =
            Arc::new(NetworkTransport::secure(reqwest::Client::builder()).map_err(no_client)?);
        let login = match connection.credential {
            Credential::Managed(_) => Arc::new(NetworkTransport::local(reqwest::Client::builder()).map_err(no_client)?),
            _ => arm.clone(),
        };
        Self::connect_through(arm, login, connection, telemetry).await
    }

    pub(super) async fn connect_through(
        arm: Arc<dyn Transport>,
        login: Arc<dyn Transport>,
        connection: &Connection,
        telemetry: Telemetry,
    ) -> Result<Self, ConnectError> {
        let user_agent = user_agent(connection.user_agent.as_deref())?;
        let endpoints = Endpoints::fetch(&connection.cloud, &*arm).await?;
        let identity = Identity::new(connection.credential.clone(), &endpoints, login);
        identity.check().await.map_err(ConnectError::Misconfigured)?;
        Ok(Self { channel: Channel::new(arm, endpoints.arm, TokenCache::new(identity), user_agent, telemetry) })
    }

    /// A client for a simulated ARM at `https://management.example`, which takes any token.
    pub fn with_transport(transport: Arc<dyn Transport>, telemetry: Telemetry) -> Self {
        let endpoint = Url::parse(SIMULATED_ENDPOINT).expect("the URL is valid");
        let user_agent = HeaderValue::from_static(USER_AGENT);
        Self { channel: Channel::new(transport, endpoint, TokenCache::new(FixedToken), user_agent, telemetry) }
    }

    async fn read_one(&self, call: Call<'_>) -> Result<Option<Document>, ArmError> {
        match self.read(call).await {
            Ok(reply) => reply.document().map(Some),
            Err(error) if error.class() == ErrorClass::Missing => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gets a token, unless it has one. Returns the identity's object ID, where the token shows it.
    pub async fn sign_in(&self) -> Result<Option<uuid::Uuid>, ArmError> {
        Ok(self.channel.tokens.token().await?.principal())
    }

    /// Starts at `next`, or else at the list's own URL.
    pub(super) async fn pages(&self, list: Call<'_>, mut next: Option<Link>) -> Result<Vec<Document>, ArmError> {
        let broken = |why: &str| ArmError::no_reply(&format!("the list of {} {why}", list.target.path));
        let (mut documents, mut followed) = (Vec::new(), BTreeSet::new());
        loop {
            let page: Page = match self.read(Call { link: next.as_ref(), ..list }).await {
                // A page that vanished says nothing about the collection.
                Err(error) if !followed.is_empty() && error.class() == ErrorClass::Missing => {
                    return Err(broken(&format!("broke off: {error}")));
                }
                result => result?.parse()?,
            };
            if !page.value.iter().all(|item| item.as_str().starts_with('{')) {
                return Err(broken("holds something that is not a JSON object"));
            }
            documents.extend(page.value);
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(documents) };
            let link = self.channel.link(&link).ok_or_else(|| broken("continues outside the ARM endpoint"))?;
            if !followed.insert(link.clone()) || followed.len() >= MOST_PAGES {
                return Err(broken("never ends"));
            }
            next = Some(link);
        }
    }

    pub(super) async fn read(&self, call: Call<'_>) -> Result<Reply, ArmError> {
        for pause in READ_RETRIES {
            match self.channel.send(call).await {
                Err(error) if is_worth_retrying(&error) => {
                    let pause = pause.mul_f64(1.0 - fastrand::f64() / 4.0);
                    tokio::time::sleep(pause.max(error.retry_after().unwrap_or_default())).await;
                }
                result => return result,
            }
        }
        self.channel.send(call).await
    }
}

fn is_worth_retrying(error: &ArmError) -> bool {
    matches!(error.class(), ErrorClass::Transient | ErrorClass::Throttled)
        && error.retry_after().is_none_or(|wait| wait <= LONGEST_READ_PAUSE)
}

fn user_agent(configured: Option<&str>) -> Result<HeaderValue, ConnectError> {
    let Some(configured) = configured else { return Ok(HeaderValue::from_static(USER_AGENT)) };
    HeaderValue::try_from(format!("{configured} {USER_AGENT}")).map_err(|_| {
        ConnectError::Misconfigured(format!("userAgent {configured:?} holds a control character; remove it"))
    })
}

#[async_trait]
impl ArmClient for HttpArmClient {
    async fn get(&self, id: &ResourceId) -> Result<Option<Document>, ArmError> {
        self.read_one(Call::new(Access::Get, id)).await
    }

    async fn list(&self, collection: &Collection) -> Result<Vec<Document>, ArmError> {
        self.pages(Call::new(Access::List, collection), None).await
    }

    async fn get_with_status(&self, machine: &ResourceId) -> Result<Option<Document>, ArmError> {
        self.read_one(Call { with_status: true, ..Call::new(Access::Get, machine) }).await
    }

    async fn list_statuses(&self, machines: &Collection) -> Result<Vec<Document>, ArmError> {
        self.pages(Call { with_status: true, ..Call::new(Access::List, machines) }, None).await
    }

    async fn put(&self, id: &ResourceId, body: &Document, precondition: &Precondition) -> Result<(), ArmError> {
        let body = writable::body(id.kind(), body);
        operation::run(&self.channel, Call { body: Some(&body), precondition, ..Call::new(Access::Put, id) }).await
    }

    async fn delete(&self, id: &ResourceId, precondition: &Precondition) -> Result<(), ArmError> {
        match operation::run(&self.channel, Call { precondition, ..Call::new(Access::Delete, id) }).await {
            Err(error) if error.class() == ErrorClass::Missing => Ok(()),
            result => result,
        }
    }

    async fn post(&self, id: &ResourceId, action: &str, body: &Document) -> Result<(), ArmError> {
        let call = Call { action: Some(action), body: Some(body), ..Call::new(Access::Post, id) };
        operation::run(&self.channel, call).await
    }

    async fn zones(&self, subscription: &str, location: &str) -> Result<Vec<String>, ArmError> {
        let path = format!("/subscriptions/{subscription}/providers/Microsoft.Compute");
        let reply = self.read(Call::new(Access::Get, Target { path: &path, kind: Kind::Other })).await?;
        zones::parse_zones(&reply, location)
    }

    fn spare_writes(&self) -> usize {
        self.channel.budget.spare_writes()
    }
}
