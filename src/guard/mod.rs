//! The last look at a plan, before any of it is carried out.
//!
//! It compares what each write would leave with what was read, and objects to every loss that no Service, Node or
//! setting accounts for. It shares no reasoning with the planner, and ignores what a write says of its own causes.
//! Where it cannot tell, it lets the write pass, so that it never blocks a right one.

mod address;
mod balancer;
mod check;
mod content;
mod facts;
mod members;
mod nodes;
mod release;
mod security;
#[cfg(test)]
mod tests;

pub use check::enforce;
pub use nodes::NodeGuard;
