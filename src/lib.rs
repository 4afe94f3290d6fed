//! azlb makes Azure load balancers match a Kubernetes cluster's `LoadBalancer` Services.
//!
//! Most people run it as the `cloud-controller-manager` binary. As a library it offers the step that trips other
//! controllers: [`resolve_member`] finds the Node behind a backend pool's member, and [`resolve_node`] goes the other
//! way. Both follow references, never names, and skip machines that are being deleted.
//!
//! They reach Azure through an [`ArmClient`]: the real one from [`connect`], or in tests `MockArmClient`, which the
//! `mock` feature exports.

// A few helpers serve only the demo. The default build finds those that serve nobody.
#![cfg_attr(not(feature = "demo"), allow(dead_code, unused_imports))]

// Each module uses only those above it.
mod model;

mod config;

mod intent;

mod inventory;

mod plan;

mod guard;

mod telemetry;

mod azure;

mod cluster;

#[cfg(feature = "demo")]
mod simulator;

mod controller;

mod commands;

#[cfg(any(test, feature = "mock"))]
pub use azure::MockArmClient;
pub use azure::{ArmClient, Resolution, resolve_member, resolve_node};
pub use commands::{connect, run};
pub use model::resource::Skip;
pub use model::{ArmError, Collection, Document, InvalidId, Precondition, ResourceId};

/// Internals for this repository's tests, examples and benchmarks. Nothing here is promised.
#[cfg(feature = "unstable")]
#[doc(hidden)]
pub mod unstable {
    pub use crate::commands::fuzz;

    pub mod control {
        pub use crate::azure::HttpArmClient;
        pub use crate::cluster::Cluster;
        pub use crate::config::{PoolKind, Settings};
        pub use crate::controller::{Controller, Observer, extras, perform_read};
        pub use crate::model::Owner;
    }

    pub mod simulator {
        pub use crate::simulator::*;
    }

    pub mod telemetry {
        pub use crate::model::{Kind, Limit, Usage};
        pub use crate::telemetry::{Operation, ServiceCounts, Telemetry};
    }
}
