//! Sends single requests to ARM: within the budget, with a token, and to no other origin.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use tokio::time::Instant;
use url::Url;

use super::auth::{Token, TokenCache};
use super::budget::Budget;
use super::lock;
use super::reply::Reply;
use super::target::{Access, Provider, Target};
use super::timing::Timings;
use super::transport::{Transport, send_in_time};
use crate::model::{ArmError, Document, ErrorClass, Kind, Precondition, printable};
use crate::telemetry::Telemetry;

const VERSION_REFUSALS: [&str; 4] =
    ["InvalidApiVersionParameter", "NoRegisteredProviderFound", "InvalidResourceType", "UnsupportedApiVersion"];

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub target: Target<'a>,
    pub access: Access,
    /// A URL that ARM gave out and [`Channel::link`] accepted, to use instead of the target's own.
    pub link: Option<&'a Link>,
    /// The last path segment of a POST.
    pub action: Option<&'a str>,
    pub body: Option<&'a Document>,
    pub precondition: &'a Precondition,
    /// A read of VMs asks for their instance views.
    pub with_status: bool,
}

impl<'a> Call<'a> {
    pub fn new(access: Access, target: impl Into<Target<'a>>) -> Self {
        Self {
            target: target.into(),
            access,
            link: None,
            action: None,
            body: None,
            precondition: &Precondition::None,
            with_status: false,
        }
    }
}

/// A URL on ARM's own origin.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(Url);

pub struct Channel {
    transport: Arc<dyn Transport>,
    endpoint: Url,
    pub tokens: TokenCache,
    user_agent: HeaderValue,
    telemetry: Telemetry,
    /// The providers that refused the newer API version and took the older.
    outdated: Mutex<BTreeSet<Provider>>,
    pub budget: Budget,
    pub timings: Timings,
}

impl Channel {
    pub fn new(
        transport: Arc<dyn Transport>,
        endpoint: Url,
        mut tokens: TokenCache,
        user_agent: HeaderValue,
        telemetry: Telemetry,
    ) -> Self {
        tokens.telemetry = telemetry.clone();
        let budget = Budget::new(telemetry.clone());
        Self {
            transport,
            endpoint,
            tokens,
            user_agent,
            telemetry,
            outdated: Mutex::default(),
            budget,
            timings: Timings::default(),
        }
    }

    /// Accepts a `nextLink` or an operation URL, unless following it would hand the token to somebody else.
    pub fn link(&self, text: &str) -> Option<Link> {
        let url = self.endpoint.join(text).ok()?;
        let ours = url.scheme() == self.endpoint.scheme() && url.origin() == self.endpoint.origin();
        (ours && url.username().is_empty() && url.password().is_none()).then_some(Link(url))
    }

    /// Returns only successful replies. Repeats a request only where ARM refused its token or its API version.
    pub async fn send(&self, call: Call<'_>) -> Result<Reply, ArmError> {
        if let Some(Link(url)) = call.link {
            return self.send_to(url, call).await;
        }
        let provider = call.target.provider();
        let (newer, older) = call.target.api_versions();
        let Some(older) = older else {
            return self.send_to(&self.url(call, newer), call).await;
        };
        if !lock(&self.outdated).contains(&provider) {
            match self.send_to(&self.url(call, newer), call).await {
                Err(error) if error.has_code(&VERSION_REFUSALS) => {}
                result => return result,
            }
        }
        let result = self.send_to(&self.url(call, older), call).await;
        let understood = result.as_ref().err().is_none_or(|error| error.class() == ErrorClass::Missing);
        if understood && lock(&self.outdated).insert(provider) {
            tracing::info!("this cloud refuses {provider:?} API version {newer}; using {older}");
        }
        result
    }

    fn url(&self, call: Call<'_>, api_version: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(call.target.path.split('/').skip(1)).extend(call.action);
        }
        // Only the instance view tells whether an instance is running.
        let expand = match (call.target.kind, call.access, call.with_status) {
            (Kind::Instance, Access::Get | Access::List, _) | (Kind::Vm, Access::Get, true) => "&$expand=instanceView",
            (Kind::Vm, Access::List, true) => "&statusOnly=true",
            _ => "",
        };
        url.set_query(Some(&format!("api-version={api_version}{expand}")));
        url
    }

    async fn send_to(&self, url: &Url, call: Call<'_>) -> Result<Reply, ArmError> {
        let (mut reply, token) = self.exchange(url, call).await?;
        if reply.status() == StatusCode::UNAUTHORIZED && self.tokens.discard(&token) {
            (reply, _) = self.exchange(url, call).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                self.tokens.renewal_did_not_help();
            }
        }
        if reply.status().is_success() { Ok(reply) } else { Err(reply.refusal()) }
    }

    async fn exchange(&self, url: &Url, call: Call<'_>) -> Result<(Reply, Token), ArmError> {
        let mut admission = self.budget.admit(call.target, call.access).await?;
        // The wait for admission could outlast a token taken before it.
        let token = self.tokens.token().await?;
        let request = self.request(url, call, &token)?;
        let (method, path, started) = (call.access.method(), printable(url.path()), Instant::now());
        let result = admission.wait_for(send_in_time(&*self.transport, request)).await;
        let (status, took) = (result.as_ref().ok().map(|reply| reply.status().as_u16()), started.elapsed());
        self.telemetry.arm_request(&method, call.target.kind, status, took);
        let mut reply = result.map(Reply).map_err(|why| {
            tracing::debug!(%method, %path, ?took, why = %printable(&why), "ARM request got no reply");
            ArmError::no_reply(&why)
        })?;
        tracing::debug!(%method, %path, status, ?took, request_id = reply.request_id(), "ARM request");
        reply.redact(token.reveal());
        admission.settle(&reply);
        Ok((reply, token))
    }

    fn request(&self, url: &Url, call: Call<'_>, token: &Token) -> Result<http::Request<Bytes>, ArmError> {
        let unsendable = |error: http::Error| ArmError::no_reply(&format!("the request cannot be sent: {error}"));
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {}", token.reveal())).map_err(|error| unsendable(error.into()))?;
        authorization.set_sensitive(true);
        let request = http::Request::builder()
            .method(call.access.method())
            .uri(url.as_str())
            .header(header::AUTHORIZATION, authorization)
            .header(header::USER_AGENT, &self.user_agent)
            .header(header::ACCEPT, "application/json");
        let request = match call.precondition {
            Precondition::Absent => request.header(header::IF_NONE_MATCH, "*"),
            Precondition::Unchanged(etag) => request.header(header::IF_MATCH, etag),
            Precondition::None => request,
        };
        match call.body {
            Some(body) => {
                request.header(header::CONTENT_TYPE, "application/json").body(Bytes::from_owner(Shared(body.clone())))
            }
            None => request.body(Bytes::new()),
        }
        .map_err(unsendable)
    }
}

/// Lends a document's text to a request, which spares a copy of a load balancer's megabytes.
struct Shared(Document);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_str().as_bytes()
    }
}
