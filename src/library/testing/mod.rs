//! A stateful Azure for tests, which [`reconcile`](crate::reconcile) reaches through the real ARM client.
//!
//! It allocates addresses, enforces ETags, refuses what Azure is known to refuse, and follows a connection to its
//! machines. Its behaviour comes from Azure's specifications and from field reports, not from a live account.

mod azure;
mod builders;
mod server;

pub use self::azure::Azure;
pub use self::builders::{Fault, ScaleSet, Vm};
pub use self::server::Server;
