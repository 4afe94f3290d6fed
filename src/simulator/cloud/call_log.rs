//! What a test can ask about the calls so far.

use super::calls::Call;
use super::state::Azure;
use crate::model::Kind;

impl Azure {
    /// Every request since the log was last cleared.
    pub fn calls(&self) -> Vec<Call> {
        self.lock().calls.clone()
    }

    /// How many requests tried to change something.
    pub fn writes(&self) -> usize {
        self.count(Call::is_write)
    }

    pub fn count(&self, matches: impl Fn(&Call) -> bool) -> usize {
        self.lock().calls.iter().filter(|call| matches(call)).count()
    }
}

impl Azure {
    pub fn clear_calls(&self) {
        self.lock().calls.clear();
    }

    /// Lists and polls count too.
    pub fn reads(&self) -> usize {
        self.count(|call| !call.is_write())
    }

    pub fn writes_to(&self, kind: Kind) -> usize {
        self.count(|call| call.is_write() && call.kind == kind)
    }

    /// How many requests were refused for their rate, rather than for a lock or a dependency.
    pub fn throttled(&self) -> usize {
        let locked = |code: &str| matches!(code, "RetryableError" | "RetryableErrorDueToAnotherOperation");
        self.count(|call| call.status == Some(429) && !call.code.as_deref().is_some_and(locked))
    }
}
