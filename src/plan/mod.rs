//! The planners: intents and inventory in, the writes that can start now and a verdict per Service out.
//!
//! They perform no I/O and keep no state. A Service's way from nothing to ready takes several plans, each made from
//! what the last one's writes left.

mod json;
pub mod node;
pub mod nodes;
mod route;
mod service;
mod tags;
mod write;

pub use service::{Orphan, Plan, Progress, Verdict, explain, first_reads, plan};
pub use write::{Action, Change, Impact, Verb, Write};
