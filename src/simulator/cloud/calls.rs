//! The log of requests.

use std::fmt;
use std::time::Duration;

use http::Method;

use super::request::Request;
use crate::model::{Kind, ResourceId};

#[derive(Clone, Debug)]
pub struct Call {
    /// Since the simulator was made.
    pub at: Duration,
    pub method: Method,
    pub path: String,
    /// `None` for lists and polls.
    pub id: Option<ResourceId>,
    /// What was read, listed or written; `Other` for polls.
    pub kind: Kind,
    /// `None` if the reply was lost.
    pub status: Option<u16>,
    /// The error code of a refusal.
    pub code: Option<String>,
    pub body: bytes::Bytes,
}

impl Call {
    pub(super) fn of(request: &Request, at: Duration, status: Option<u16>, code: Option<String>) -> Self {
        Self {
            at,
            method: request.method.clone(),
            path: request.path.clone(),
            id: request.id().cloned(),
            kind: request.kind(),
            status,
            code,
            body: request.body.clone(),
        }
    }

    /// Whether it tried to change something. It may have been refused.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8.3} {} ", self.at.as_secs_f64(), self.method)?;
        match &self.id {
            Some(id) => f.write_str(&id.label())?,
            None if self.kind == Kind::Other => {
                f.write_str(self.path.rsplit("/providers/").next().unwrap_or_default())?
            }
            None => write!(f, "every {}", self.kind.noun())?,
        }
        match self.status {
            Some(status) => write!(f, ": {status}")?,
            None => f.write_str(": reply lost")?,
        }
        self.code.iter().try_for_each(|code| write!(f, " {code}"))
    }
}
