//! The way to Kubernetes.

mod api;
mod authorizer;
mod client;
mod editor;
mod election;
mod events;
mod eviction;
mod lenient;
mod live;
mod memory;
mod nodes;
mod notice;
mod patch;
pub mod reduced;
mod secret;
mod slim;
#[cfg(test)]
mod tests;
mod throttle;
mod watch;

pub use api::*;
pub use authorizer::KubeAuthorizer;
pub use client::{ConnectError, Target};
pub use editor::Editor;
pub use election::{Election, LeaseName, Pause, Timing};
pub use live::KubeCluster;
pub use notice::{Notice, Published};
pub use secret::{SecretError, fetch_secret};
pub use throttle::Rate;
