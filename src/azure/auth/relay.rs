//! Carries azure_identity's requests over our transport, and keeps what is needed to explain a failure.
//!
//! azure_identity cannot parse an error description with a line break, which Microsoft Entra ID's have.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, HttpClient, Request};
use bytes::Bytes;
use serde::Deserialize;
use url::form_urlencoded;

use crate::azure::lock;
use crate::azure::reply::Reply;
use crate::azure::transport::{Transport, send_in_time};
use crate::model::ArmError;

const SECRET_FIELDS: [&str; 2] = ["client_secret", "client_assertion"];

pub struct Relay {
    transport: Arc<dyn Transport>,
    failure: Mutex<Option<ArmError>>,
}

/// azure_identity panics on a lifetime that overflows a date. One that fits this type cannot.
#[derive(Deserialize)]
struct Lifetime {
    #[serde(rename = "expires_in")]
    _seconds: i32,
}

impl Relay {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, failure: Mutex::default() }
    }

    /// Why the last request gave no token, if there was a request.
    pub fn failure(&self) -> Option<ArmError> {
        lock(&self.failure).clone()
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, String> {
        let form = Bytes::from(request.body());
        let mut outgoing = http::Request::builder().method(request.method().as_str()).uri(request.url().as_str());
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        let outgoing = outgoing.body(form.clone()).map_err(|error| error.to_string())?;
        let mut reply = Reply(send_in_time(&*self.transport, outgoing).await?);
        for (_, secret) in form_urlencoded::parse(&form).filter(|(name, _)| SECRET_FIELDS.contains(&name.as_ref())) {
            reply.redact(&secret);
            reply.redact(&form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>());
        }
        if reply.status().is_success() && !form.is_empty() && reply.parse::<Lifetime>().is_err() {
            return Err(NO_TOKEN.to_owned());
        }
        Ok(reply)
    }
}

/// Says no more, because a parser's complaint could quote the token.
pub const NO_TOKEN: &str = "the reply holds no usable token";

pub fn unreachable(why: &str) -> ArmError {
    ArmError::no_reply(&format!("{}: {why}", ArmError::NO_SIGN_IN))
}

pub fn denied(code: &str, why: &str) -> ArmError {
    ArmError::new(401, code, &format!("{}: {why}", ArmError::NO_SIGN_IN))
}

/// The login service's status must not pass for ARM's: its 404 says nothing about any resource.
fn explain(reply: &Reply) -> ArmError {
    if reply.status().is_success() {
        return unreachable(NO_TOKEN);
    }
    let refusal = reply.refusal();
    let error = match reply.status().as_u16() {
        400 | 401 | 403 => denied(refusal.code(), refusal.message()),
        _ => unreachable(&refusal.to_string()),
    };
    reply.identified(match refusal.retry_after() {
        Some(wait) => error.with_retry_after(wait),
        None => error,
    })
}

#[async_trait]
impl HttpClient for Relay {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let result = self.exchange(request).await;
        *lock(&self.failure) = Some(result.as_ref().map_or_else(|why| unreachable(why), explain));
        let reply = result.map_err(|why| azure_core::Error::with_message(ErrorKind::Io, why))?;
        Ok(AsyncRawResponse::from_bytes(reply.status().as_u16().into(), Headers::new(), reply.body().to_vec()))
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").finish_non_exhaustive()
    }
}
