//! The planners of `node-ipam` and `route`: each Node gets pod ranges of its own, and a route to each.
//!
//! ```text
//! ranges ─▶ hops ─▶ ownership ─▶ wants ─▶ batch ─▶ the table's write
//!                                  └─────▶ network: the condition NetworkUnavailable
//! ```

mod batch;
mod free;
mod hops;
mod network;
mod ownership;
pub mod ranges;
pub mod table;
#[cfg(test)]
mod tests;
mod wants;
