//! The faults and policies that can be injected.

use http::Method;
use serde_json::Value;

use super::operation::Failure;
use super::reply::Refusal;
use super::request::Request;
use super::store::State;
use crate::model::Kind;

pub(super) type Policy = Box<dyn Fn(Kind, &mut Value) + Send>;

/// How far a write has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reads show it. The writer has not had the reply yet.
    Accepted,
    /// Its operation ended, well or badly.
    Ended,
}

/// Something that goes wrong with the next request that matches, or with more of them.
#[derive(Clone, Debug)]
pub struct Fault {
    pub(super) effect: Effect,
    pub(super) error: Refusal,
    pub(super) method: Option<Method>,
    pub(super) writes_only: bool,
    pub(super) kind: Option<Kind>,
    pub(super) path: String,
    pub(super) body: String,
    pub(super) remaining: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Refuse,
    LoseReply,
    Silence,
    Hang,
    Fail { reverts: bool },
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) planned: Vec<Fault>,
    pub(super) random_share: f64,
    pub(super) policies: Vec<Policy>,
}

impl Fault {
    pub(super) fn new(effect: Effect, status: u16, code: &str) -> Self {
        Self {
            effect,
            error: Refusal::new(status, code, "The simulator was told to fail."),
            method: None,
            writes_only: !matches!(effect, Effect::Refuse | Effect::Silence),
            kind: None,
            path: String::new(),
            body: String::new(),
            remaining: 1,
        }
    }

    /// A request is refused before it has any effect.
    pub fn refuse(status: u16, code: &str) -> Self {
        Self::new(Effect::Refuse, status, code)
    }

    /// A write goes ahead, and no reply comes.
    pub fn lose_reply() -> Self {
        Self::new(Effect::LoseReply, 500, "")
    }

    /// A request has no effect and is never answered.
    pub fn silence() -> Self {
        Self::new(Effect::Silence, 504, "GatewayTimeout")
    }

    /// A write that takes any time at all is accepted, and its operation does not end until the faults are cleared.
    pub fn hang() -> Self {
        Self::new(Effect::Hang, 500, "")
    }

    /// A write is accepted and ends as `Failed`. Reads show the edit, but traffic never sees it.
    pub fn fail_operation(code: &str) -> Self {
        Self::new(Effect::Fail { reverts: false }, 500, code)
    }

    /// A write is accepted and ends as `Failed`, and the edit is undone.
    pub fn fail_and_revert(code: &str) -> Self {
        Self::new(Effect::Fail { reverts: true }, 500, code)
    }

    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), writes_only: false, ..self }
    }

    pub fn writes(self) -> Self {
        Self { writes_only: true, ..self }
    }

    pub fn kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Only where the path holds this text, in any letter case.
    pub fn path(self, text: &str) -> Self {
        Self { path: text.to_lowercase(), ..self }
    }

    /// Only where the body holds this text.
    pub fn body(self, text: &str) -> Self {
        Self { body: text.to_owned(), ..self }
    }

    pub fn times(self, remaining: usize) -> Self {
        Self { remaining, ..self }
    }

    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    pub fn retry_after(mut self, seconds: u64) -> Self {
        self.error.retry_after = Some(seconds);
        self
    }

    pub(super) fn matches(&self, request: &Request) -> bool {
        self.remaining > 0
            && self.method.as_ref().is_none_or(|method| *method == request.method)
            && !(self.writes_only && request.method == Method::GET)
            && self.kind.is_none_or(|kind| kind == request.kind())
            && request.path.to_lowercase().contains(&self.path)
            && String::from_utf8_lossy(&request.body).contains(&self.body)
    }

    pub(super) fn random(random: &mut fastrand::Rng, writes: bool) -> Self {
        match random.u8(..if writes { 10 } else { 4 }) {
            0 => Self::refuse(500, "InternalServerError"),
            1 => Self::refuse(503, "ServiceUnavailable"),
            2 => Self::refuse(429, "TooManyRequests").retry_after(random.u64(1..20)),
            3..=5 => Self::lose_reply(),
            6 => Self::refuse(409, "AnotherOperationInProgress"),
            7 => Self::refuse(429, "RetryableErrorDueToAnotherOperation"),
            8 => Self::fail_operation("InternalServerError"),
            _ => Self::fail_and_revert("InternalServerError"),
        }
    }

    pub(super) fn strike(self) -> Result<Mishap, Refusal> {
        match self.effect {
            Effect::Refuse | Effect::Silence => Err(self.error),
            Effect::LoseReply => Ok(Mishap { lose_reply: true, ..Mishap::default() }),
            Effect::Hang => Ok(Mishap { hangs: true, ..Mishap::default() }),
            Effect::Fail { reverts } => Ok(Mishap {
                failure: Some(Failure { error: self.error, reverts, leaves: State::Failed }),
                ..Mishap::default()
            }),
        }
    }
}

impl Faults {
    pub(super) fn swallows(&mut self, request: &Request) -> bool {
        let mut silences = self.planned.iter_mut().filter(|fault| matches!(fault.effect, Effect::Silence));
        silences.find(|fault| fault.matches(request)).map(|fault| fault.remaining -= 1).is_some()
    }
}

/// What an injected fault does to a request that goes ahead.
#[derive(Default)]
pub(super) struct Mishap {
    pub(super) lose_reply: bool,
    pub(super) hangs: bool,
    pub(super) failure: Option<Failure>,
}
