//! A stateful Azure and a fake cluster, for the demo and for tests.
//!
//! Both use only tokio's clock and a seed, so a run on a paused clock repeats exactly. They share no code with the
//! planner, whose work they judge. Azure's behaviour follows its specifications and field reports, not a live account.

mod cloud;
mod cluster;
pub(crate) mod json;
mod serve;
#[cfg(test)]
mod tests;

pub use cloud::*;
pub use cluster::*;
pub use serve::*;
