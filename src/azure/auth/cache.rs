//! Keeps one token, and renews it early. Whichever call first finds it due renews it, and no other waits for that.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::{Grant, TokenSource};
use crate::azure::lock;
use crate::config::Secret;
use crate::model::ArmError;
use crate::telemetry::Telemetry;

const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// Allows for the time that a request takes to arrive.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// A wrong clock can make a good token look expired. ARM's 401 tells when it really is.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(5);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A managed identity's endpoint may need 70 seconds of retries.
const FETCH_TIMEOUT: Duration = Duration::from_secs(90);
/// The call that renews early has a token that it could be using.
const EARLY_FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// When ARM refuses a fresh token too, the fault is not the token's, and renewing pauses for this long.
const FUTILE_RENEWAL_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Token {
    secret: Arc<Secret>,
    renew_at: Instant,
    expires_at: Instant,
}

impl Token {
    fn new(grant: Grant, now: Instant) -> Self {
        let lifetime = grant.lifetime.clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        Self {
            secret: Arc::new(grant.secret),
            renew_at: now + lifetime - RENEW_AHEAD.min(lifetime / 2),
            expires_at: now + lifetime - EXPIRY_MARGIN.min(lifetime / 10),
        }
    }

    pub fn reveal(&self) -> &str {
        self.secret.reveal()
    }

    /// The object ID of the identity, where the token shows it.
    pub fn principal(&self) -> Option<Uuid> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.reveal().split('.').nth(1)?).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?["oid"].as_str()?.parse().ok()
    }
}

pub struct TokenCache {
    source: Box<dyn TokenSource>,
    pub telemetry: Telemetry,
    state: Mutex<State>,
    /// Held during a renewal.
    last_failure: tokio::sync::Mutex<Option<Failure>>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    keep_until: Option<Instant>,
}

struct Failure {
    error: ArmError,
    at: Instant,
    backoff: Duration,
}

impl TokenCache {
    pub fn new(source: impl TokenSource + 'static) -> Self {
        let (source, telemetry) = (Box::new(source), Telemetry::default());
        Self { source, telemetry, state: Mutex::default(), last_failure: tokio::sync::Mutex::default() }
    }

    pub async fn token(&self) -> Result<Token, ArmError> {
        let Some(token) = self.valid() else {
            let mut last_failure = self.last_failure.lock().await;
            return match self.valid() {
                Some(token) => Ok(token),
                None => self.renew(&mut last_failure, FETCH_TIMEOUT).await,
            };
        };
        if token.renew_at <= Instant::now()
            && let Ok(mut last_failure) = self.last_failure.try_lock()
        {
            return self.renew(&mut last_failure, EARLY_FETCH_TIMEOUT).await.or_else(|error| self.valid().ok_or(error));
        }
        Ok(token)
    }

    /// ARM refused this token. Tells whether another is worth trying.
    pub fn discard(&self, refused: &Token) -> bool {
        let mut state = lock(&self.state);
        if state.token.as_ref().is_some_and(|token| Arc::ptr_eq(&token.secret, &refused.secret)) {
            if state.keep_until.is_some_and(|until| Instant::now() < until) {
                return false;
            }
            state.token = None;
        }
        true
    }

    pub fn renewal_did_not_help(&self) {
        lock(&self.state).keep_until = Some(Instant::now() + FUTILE_RENEWAL_PAUSE);
    }

    fn valid(&self) -> Option<Token> {
        lock(&self.state).token.clone().filter(|token| Instant::now() < token.expires_at)
    }

    async fn renew(&self, last_failure: &mut Option<Failure>, limit: Duration) -> Result<Token, ArmError> {
        if let Some(failure) = last_failure.as_ref().filter(|failure| failure.at.elapsed() < failure.backoff) {
            return Err(failure.error.clone());
        }
        let timed_out =
            || ArmError::no_reply(&format!("{}: no token after {} s", ArmError::NO_SIGN_IN, limit.as_secs()));
        match timeout(limit, self.source.fetch()).await.unwrap_or_else(|_| Err(timed_out())) {
            Ok(grant) => {
                let token = Token::new(grant, Instant::now());
                lock(&self.state).token = Some(token.clone());
                self.telemetry.signed_in(token.principal().map(|id| id.to_string()));
                *last_failure = None;
                Ok(token)
            }
            Err(error) => {
                self.telemetry.sign_in_failed(&error);
                if self.valid().is_some() {
                    tracing::warn!(%error, "the Azure token could not be renewed; the current one is still valid");
                }
                let backoff = last_failure.as_ref().map_or(FIRST_BACKOFF, |failure| failure.backoff * 2);
                let backoff = backoff.max(error.retry_after().unwrap_or_default()).min(LONGEST_BACKOFF);
                *last_failure = Some(Failure { error: error.clone(), at: Instant::now(), backoff });
                Err(error)
            }
        }
    }
}
