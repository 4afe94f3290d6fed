//! azlb makes Azure load balancers match a Kubernetes cluster's `LoadBalancer` Services.
//!
//! Most people run it as the `cloud-controller-manager` binary. The library runs the same code on objects that you
//! hold, mainly for tests:
//!
//! - [`plan()`] says what the controller would change for a [`Cluster`] under some [`Settings`].
//! - `reconcile` runs the controller to rest, and returns each Service's status, warnings and finalizer.
//! - [`resolve_member`] finds the Node behind a backend pool's member, and [`resolve_node`] goes the other way.
//!
//! They reach Azure through an [`ArmClient`]: the real one from [`connect`], the stateful one of `testing::Azure`, or
//! `MockArmClient`.
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `simulator` | yes | `reconcile` and the module `testing` |
//! | `mock` | no | `MockArmClient`, and `simulator` |
//! | `k8s-earliest` | yes | The feature `earliest` of [`k8s_openapi`]. Leave it out if your program chooses another |
//! | `demo` | yes | The binary's `demo` command |

#![warn(missing_docs)]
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

// Much of it serves only azlb's own tests, whose build finds what serves nobody.
#[cfg(feature = "simulator")]
#[cfg_attr(not(test), allow(dead_code, unused_imports))]
mod simulator;

mod controller;

mod commands;

mod library;

#[cfg(any(test, feature = "mock"))]
pub use azure::MockArmClient;
pub use azure::{ArmClient, Resolution, resolve_member, resolve_node};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use commands::fuzz;
pub use commands::run;
/// The version of the Kubernetes types that this library takes and returns.
pub use k8s_openapi;
pub use library::{Cluster, Error, Settings, connect, plan};
#[cfg(feature = "simulator")]
pub use library::{Outcome, Warning, reconcile, testing};
pub use model::resource::Skip;
pub use model::{ArmError, Collection, Document, InvalidId, Precondition, ResourceId};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
struct Manual;
