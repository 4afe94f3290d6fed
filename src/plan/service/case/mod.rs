//! The types that all stages share.

mod course;
mod id;
pub mod ports;
mod state;
mod target;
#[cfg(test)]
mod tests;

pub use self::course::{Case, Course, HeldFrontend, Why};
pub use self::id::{CaseId, PerCase, each};
pub use self::state::{Answers, Blocks, CaseState, Step};
pub use self::target::{Front, Site, Target};
