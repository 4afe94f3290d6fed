//! What stands in a Service's way, in the words that its owner reads.

use crate::inventory::{FailedWrite, Reader};
use crate::model::{ArmError, Collection, ErrorClass, Problem, ResourceId};

pub const SYNC_FAILED: &str = "SyncLoadBalancerFailed";

/// What keeps a Service from going on for now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// A read is outstanding. The problem is there once it has been failing for a while.
    Unknown(Option<Problem>),
    Refused(Problem),
}

impl Obstacle {
    pub fn refused(message: impl AsRef<str>) -> Self {
        Self::Refused(Problem::new(SYNC_FAILED, message))
    }

    pub fn no_subnet(annotation: &str) -> Self {
        Self::refused(format!("it needs a subnet. Set subnetName in the cloud config, or the annotation {annotation}"))
    }

    pub fn unread(azure: &Reader, id: &ResourceId) -> Self {
        Self::cannot(&format!("read {}", id.label()), azure.read_failure(id))
    }

    pub fn unlisted(collection: &Collection, error: Option<&ArmError>) -> Self {
        Self::cannot(&format!("list {collection}"), error)
    }

    pub fn cannot(what: &str, error: Option<&ArmError>) -> Self {
        Self::Unknown(error.map(|error| Problem::new(SYNC_FAILED, format!("cannot {what}: {error}{}", remedy(error)))))
    }
}

fn remedy(error: &ArmError) -> &'static str {
    match error.class() {
        ErrorClass::Denied if error.is_sign_in() => " Renew or correct azlb's credential.",
        ErrorClass::Denied => " Give azlb's identity this permission, or lift the lock or policy.",
        ErrorClass::Missing => " Check the resource groups and names in the cloud config and the annotations.",
        ErrorClass::Invalid if error.code() != ArmError::STOPPED_BY_GUARD => {
            " Correct what Azure names; azlb tries again by itself."
        }
        _ => " azlb tries again by itself.",
    }
}

pub fn write_failure(reason: &'static str, failed: &FailedWrite) -> Problem {
    let verb = if failed.was_deletion { "delete" } else { "write" };
    Problem::new(reason, format!("cannot {verb} {}: {}{}", failed.id.label(), failed.error, remedy(&failed.error)))
}
