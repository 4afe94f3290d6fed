//! The control loop. It starts what the planner allows, feeds back what happened, and decides nothing itself.
//!
//! ```text
//! watches ─▶ observer ─▶ plan ─▶ pacing ─▶ requests ─▶ ARM
//!               ▲          └───▶ reporter ─▶ status, conditions, Events, finalizers
//!               └──────────────── answers and results
//! ```

mod altered;
mod gathering;
mod labels;
mod log;
mod memory;
mod nodes;
mod observer;
mod pacing;
mod reporter;
mod requests;
mod run;
mod setup;
mod status;
#[cfg(test)]
mod tests;

pub use self::observer::{Observer, extras};
pub use self::requests::{perform_read, perform_write};
pub use self::setup::Controller;
