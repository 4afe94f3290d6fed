//! Azure's documented limits, and which of them a request counts against.
//!
//! See "Understand how Azure Resource Manager throttles requests" and "Compute throttling limits" on Microsoft Learn.

use super::bucket::Size;
use crate::azure::target::{Access, Priority, Provider, Target};
use crate::model::Kind;

/// Per five minutes. Deletes count as writes.
pub const NETWORK_WRITES: f64 = 1_000.0;
pub const NETWORK_READS: f64 = 10_000.0;

/// ARM's own buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Read,
    Write,
    Delete,
}

impl Verb {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Delete];

    pub fn size(self) -> Size {
        match self {
            Self::Read => Size { capacity: 250.0, per_second: 25.0 },
            Self::Write | Self::Delete => Size { capacity: 200.0, per_second: 10.0 },
        }
    }

    /// As in `x-ms-ratelimit-remaining-subscription-reads`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Delete => "deletes",
        }
    }
}

/// Compute's buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Policy {
    Update,
    GetVm,
    GetScaleSet,
    GetInstance,
    ListVms,
    ListScaleSets,
    Poll,
}

impl Policy {
    fn of(kind: Kind, access: Access) -> Self {
        match (access, kind) {
            (Access::Put | Access::Post | Access::Delete, _) => Self::Update,
            (Access::Poll, _) => Self::Poll,
            (Access::Get, Kind::ScaleSet) => Self::GetScaleSet,
            (Access::Get, Kind::Instance) => Self::GetInstance,
            (Access::Get, _) => Self::GetVm,
            (Access::List, Kind::ScaleSet | Kind::Instance) => Self::ListScaleSets,
            (Access::List, _) => Self::ListVms,
        }
    }

    pub fn per_subscription(self) -> Size {
        compute_size(match self {
            Self::Update => 1_500.0,
            Self::GetVm => 24_000.0,
            Self::GetScaleSet => 2_400.0,
            Self::GetInstance => 6_000.0,
            Self::ListVms => 900.0,
            Self::ListScaleSets => 1_080.0,
            Self::Poll => 15_000.0,
        })
    }

    pub fn per_resource(self) -> Option<Size> {
        match self {
            Self::Update => Some(compute_size(12.0)),
            Self::GetVm | Self::GetScaleSet | Self::GetInstance => Some(compute_size(36.0)),
            Self::Poll => Some(compute_size(45.0)),
            Self::ListVms | Self::ListScaleSets => None,
        }
    }
}

/// Each of Compute's buckets fills in three minutes.
fn compute_size(capacity: f64) -> Size {
    Size { capacity, per_second: capacity / 180.0 }
}

/// Requests of one lane draw on the same shared limits, so they can wait in one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub verb: Verb,
    pub provider: Provider,
    pub policy: Option<Policy>,
    pub priority: Priority,
}

pub struct Charge {
    /// In lower case.
    pub subscription: String,
    pub lane: Lane,
    /// The resource or list, in lower case.
    pub path: String,
}

impl Charge {
    pub fn of(target: Target<'_>, access: Access) -> Self {
        let verb = match access {
            Access::Get | Access::List | Access::Poll => Verb::Read,
            Access::Put | Access::Post => Verb::Write,
            Access::Delete => Verb::Delete,
        };
        let provider = target.provider();
        let policy = (provider == Provider::Compute).then(|| Policy::of(target.kind, access));
        Self {
            subscription: target.subscription().to_lowercase(),
            lane: Lane { verb, provider, policy, priority: target.priority(access) },
            path: target.path.to_lowercase(),
        }
    }
}
