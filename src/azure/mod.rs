//! The way to Azure Resource Manager (ARM).
//!
//! ```text
//! http_client ─▶ operation ─▶ channel ─▶ budget, auth ─▶ transport
//! (paging)       (polling)    (one request)
//! ```

mod auth;
mod budget;
mod channel;
mod client;
mod cloud;
mod glance;
mod http_client;
mod inquiry;
mod operation;
mod reply;
mod resolve;
mod target;
#[cfg(test)]
mod tests;
mod timing;
mod transport;
mod writable;
mod zones;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::*;
pub use cloud::ConnectError;
pub use http_client::HttpArmClient;
pub use inquiry::{MemberHealth, Permission};
pub use resolve::{Resolution, resolve_member, resolve_node};
pub use transport::Transport;

/// These locks guard estimates and caches, which stay usable after a panic elsewhere.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
