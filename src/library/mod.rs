//! What programs call: the controller's own code, on Kubernetes objects that the caller holds.

mod cluster;
mod connect;
mod error;
mod forecast;
#[cfg(feature = "simulator")]
mod reconcile;
mod settings;
#[cfg(feature = "simulator")]
pub mod testing;

pub use self::cluster::Cluster;
pub use self::connect::connect;
pub use self::error::Error;
pub use self::forecast::plan;
#[cfg(feature = "simulator")]
pub use self::reconcile::{Outcome, Warning, reconcile};
pub use self::settings::Settings;
