//! What was observed in Azure and in the cluster, what is in flight, and what has gone wrong.
//!
//! Nothing here performs I/O. Time arrives as an argument, counted from the start of the control loop.

mod alterations;
mod attempt;
pub mod backoff;
mod cluster;
mod difference;
mod entry;
mod failed_write;
mod failed_writes;
mod machines;
mod members;
mod reader;
mod reads;
mod recent;
mod rollback;
mod search;
mod shown;
mod state;
mod statuses;
mod writes;

pub use attempt::Attempt;
pub use cluster::ClusterState;
pub use failed_write::FailedWrite;
pub use machines::{Lookup, Machine};
pub use reader::{Observed, Reader};
pub use reads::{Answer, Fetch, Read};
pub use state::Inventory;
pub use statuses::StatusRead;
