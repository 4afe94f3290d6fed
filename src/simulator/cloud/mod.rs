//! Azure Resource Manager as an HTTP service that runs in-process.
//!
//! A write shows in reads as soon as it is accepted, but reaches traffic only when its operation succeeds.

mod behaviour;
mod call_log;
mod calls;
mod direct;
mod faults;
mod fleet;
mod injection;
mod inquire;
mod inquiry;
mod members;
mod migration;
mod operation;
mod progress;
mod provide;
mod read;
mod reply;
mod request;
mod rules;
mod scale_sets;
mod state;
mod store;
mod throttle;
mod traffic;
mod transport;
mod view;
mod write;

pub use calls::*;
pub use faults::{Fault, Stage};
pub use fleet::*;
pub use scale_sets::*;
pub use state::Azure;
pub use traffic::Listener;
