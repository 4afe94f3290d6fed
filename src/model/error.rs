//! Failures of ARM calls, classified once by what the caller should do next.

use std::fmt;
use std::time::Duration;

use super::printable;

const LONGEST_MESSAGE: usize = 2000;

/// A failed ARM call: a refusal, an operation that ended badly, or no reply at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArmError {
    outcome: Outcome,
    /// The error's code, then those of its details.
    codes: Vec<String>,
    message: String,
    retry_after: Option<Duration>,
    request_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Status(u16),
    OperationFailed,
    NoReply,
    NotStored,
}

/// What a failure asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Try again later. A write may or may not have happened.
    Transient,
    /// Try again after `Retry-After`.
    Throttled,
    /// Somebody else wrote first, or is writing: read again.
    Conflict,
    /// Another resource's state is in the way.
    Dependency,
    /// The machine is being deleted.
    GoingAway,
    /// The resource, its parent or its group does not exist.
    Missing,
    /// The identity may not do this.
    Denied,
    /// ARM refuses the content of the request.
    Invalid,
}

const CONFLICTS: [&str; 7] = [
    "PreconditionFailed",
    "AnotherOperationInProgress",
    "RetryableErrorDueToAnotherOperation",
    "Canceled",
    "CanceledAndSupersededDueToAnotherOperation",
    "OperationPreempted",
    "ConflictingConcurrentWriteNotAllowed",
];
const DEPENDENCIES: [&str; 5] = [
    "ReferencedResourceNotProvisioned",
    "LoadBalancerInUseByVirtualMachineScaleSet",
    "PublicIPAddressCannotBeDeleted",
    "CannotDeleteLoadBalancerWithPrivateLinkService",
    "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted",
];
const THROTTLES: [&str; 3] = ["SubscriptionRequestsThrottled", "TooManyRequests", "RetryableErrorDueToTooManyCalls"];
const DENIALS: [&str; 4] =
    ["AuthorizationFailed", "LinkedAuthorizationFailed", "RequestDisallowedByPolicy", "ScopeLocked"];
/// Any other 404, such as a proxy's or one about the subscription, proves nothing about the resource.
const ABSENCES: [&str; 4] = ["ResourceNotFound", "NotFound", "ParentResourceNotFound", "ResourceGroupNotFound"];
const TRANSIENTS: [&str; 10] = [
    "",
    "ProvisioningFailed",
    "InternalServerError",
    "InternalError",
    "InternalExecutionError",
    "InternalOperationError",
    "NetworkingInternalOperationError",
    "ServiceUnavailable",
    "GatewayTimeout",
    "RetryableError",
];

impl ArmError {
    /// The code of a write that azlb itself refused to send.
    pub(crate) const STOPPED_BY_GUARD: &str = "StoppedByGuard";

    pub(crate) const NO_SIGN_IN: &str = "cannot sign in to Azure";

    fn with(outcome: Outcome, code: &str, message: &str) -> Self {
        Self { outcome, codes: vec![tidy(code)], message: tidy(message), retry_after: None, request_id: None }
    }

    /// ARM answered with this HTTP status and error code.
    pub fn new(status: u16, code: &str, message: &str) -> Self {
        Self::with(Outcome::Status(status), code, message)
    }

    /// ARM accepted a write, and its long-running operation ended as `Failed` or `Canceled`.
    pub fn operation_failed(code: &str, message: &str) -> Self {
        Self::with(Outcome::OperationFailed, code, message)
    }

    /// No usable answer came, so a write may or may not have happened.
    pub fn no_reply(message: &str) -> Self {
        Self::with(Outcome::NoReply, "NoReply", message)
    }

    /// A write succeeded, and Azure stored something else.
    pub(crate) fn not_stored(message: &str) -> Self {
        Self::with(Outcome::NotStored, "NotStored", message)
    }

    /// Adds the wait that ARM asked for.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Adds an entry of the error's `details`, where the telling code often is.
    #[must_use]
    pub fn with_detail(mut self, code: &str, message: &str) -> Self {
        self.codes.push(tidy(code));
        self.message = tidy(&format!("{} {code}: {message}", self.message));
        self
    }

    /// Adds ARM's `x-ms-request-id`.
    #[must_use]
    pub fn with_request_id(mut self, id: &str) -> Self {
        self.request_id = Some(tidy(id));
        self
    }

    /// The HTTP status, if ARM refused the request itself.
    pub fn status(&self) -> Option<u16> {
        match self.outcome {
            Outcome::Status(status) => Some(status),
            Outcome::OperationFailed | Outcome::NoReply | Outcome::NotStored => None,
        }
    }

    /// ARM's error code, such as `AuthorizationFailed`.
    pub fn code(&self) -> &str {
        self.codes.first().map_or("", String::as_str)
    }

    /// The codes of the error's `details`.
    pub fn detail_codes(&self) -> &[String] {
        self.codes.get(1..).unwrap_or_default()
    }

    /// The wait that ARM asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether ARM accepted the write, and its operation failed.
    pub fn was_accepted(&self) -> bool {
        self.outcome == Outcome::OperationFailed
    }

    pub(crate) fn was_not_stored(&self) -> bool {
        self.outcome == Outcome::NotStored
    }

    /// ARM's message, followed by those of the details.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// ARM's `x-ms-request-id`, which Azure's support asks for.
    pub fn request_id(&self) -> Option<&str> {
        self.request_id.as_deref()
    }

    /// Whether there was no token, so that ARM was never asked.
    pub(crate) fn is_sign_in(&self) -> bool {
        self.message.starts_with(Self::NO_SIGN_IN)
    }

    pub(crate) fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.iter().any(|known| known.eq_ignore_ascii_case(code)))
    }

    /// Whether a write was refused for what it held.
    pub(crate) fn is_about_content(&self) -> bool {
        self.class() == ErrorClass::Invalid
            || self.has_code(&["LinkedAuthorizationFailed", "RequestDisallowedByPolicy"])
    }

    pub(crate) fn class(&self) -> ErrorClass {
        let text = self.message.to_lowercase();
        let raced = text.contains("preempted by a more recent operation") || text.contains("concurrent request");
        match self.outcome {
            Outcome::NoReply => ErrorClass::Transient,
            Outcome::NotStored => ErrorClass::Invalid,
            _ if text.contains("marked for deletion") => ErrorClass::GoingAway,
            _ if self.has_code(&DEPENDENCIES) => ErrorClass::Dependency,
            _ if self.has_code(&CONFLICTS) || raced => ErrorClass::Conflict,
            _ if self.has_code(&THROTTLES) => ErrorClass::Throttled,
            _ if self.has_code(&DENIALS) => ErrorClass::Denied,
            Outcome::Status(429) => ErrorClass::Throttled,
            Outcome::Status(409 | 412) => ErrorClass::Conflict,
            Outcome::Status(404) if self.has_code(&ABSENCES) => ErrorClass::Missing,
            Outcome::Status(401 | 403) => ErrorClass::Denied,
            Outcome::Status(300..=399 | 404 | 408 | 500..) => ErrorClass::Transient,
            Outcome::OperationFailed if self.has_code(&TRANSIENTS) => ErrorClass::Transient,
            Outcome::Status(_) | Outcome::OperationFailed => ErrorClass::Invalid,
        }
    }
}

fn tidy(text: &str) -> String {
    printable(&text.trim().chars().take(LONGEST_MESSAGE).collect::<String>()).into_owned()
}

impl fmt::Display for ArmError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.outcome {
            Outcome::Status(status) => write!(f, "{} ({status}): {}", self.code(), self.message),
            Outcome::OperationFailed => write!(f, "{}: {}", self.code(), self.message),
            Outcome::NoReply => write!(f, "no reply: {}", self.message),
            Outcome::NotStored => write!(f, "Azure accepts the write, but {}", self.message),
        }
    }
}

impl std::error::Error for ArmError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_code_decides_the_class() {
        let cases = [
            (
                ArmError::new(429, "RetryableError", "").with_detail("ReferencedResourceNotProvisioned", ""),
                ErrorClass::Dependency,
            ),
            (ArmError::new(429, "RetryableErrorDueToAnotherOperation", ""), ErrorClass::Conflict),
            (ArmError::new(429, "OperationNotAllowed", "too many requests"), ErrorClass::Throttled),
            (ArmError::new(409, "OperationNotAllowed", "The VM is Marked for deletion."), ErrorClass::GoingAway),
            (ArmError::new(409, "ScopeLocked", ""), ErrorClass::Denied),
            (ArmError::new(400, "PrivateIPAddressIsAllocated", ""), ErrorClass::Invalid),
            (ArmError::new(504, "GatewayTimeout", ""), ErrorClass::Transient),
            (ArmError::operation_failed("InternalServerError", ""), ErrorClass::Transient),
            (ArmError::operation_failed("canceled", ""), ErrorClass::Conflict),
            (ArmError::no_reply("marked for deletion"), ErrorClass::Transient),
        ];
        for (error, class) in cases {
            assert_eq!(error.class(), class, "{error}");
        }
    }
}
