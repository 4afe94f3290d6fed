//! The planner for Services. Each stage answers for every Service, and uses only the stages before it.

mod survey;

mod case;

mod ownership;

mod decide;

mod pools;

mod security;

mod public_ip;

mod private_link;

mod batch;

mod machines;

mod balancer;

mod remember;

mod verdict;

mod stages;

pub mod explain;

#[cfg(test)]
mod fixture;

pub use ownership::Orphan;
pub use stages::{Plan, first_reads, plan};
pub use verdict::{Progress, Verdict};
