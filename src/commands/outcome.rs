//! How a command ends.

use std::error::Error;

/// As with `kubectl diff`, the exit status tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Clean = 0,
    /// There are changes or findings.
    Findings = 1,
    /// All or a part of the job could not be done. Usage errors have the same status.
    Failed = 2,
}

impl Outcome {
    pub fn of(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Clean }
    }
}

/// Why a command or the controller stopped. Its text is shown as it is.
pub type Failure = Box<dyn Error>;
