//! What each Service asks for, or the problem that keeps azlb from knowing.

mod access;
mod address;
mod annotations;
mod defaults;
mod finding;
mod form;
mod limits;
mod names;
mod parse;
mod policy;
mod private_link;
mod probe;
mod reader;
mod rule;
mod service;
mod spec;
mod unread;

pub use defaults::check_defaults;
pub use finding::Finding;
pub use parse::{advice, applied_defaults, key_of, parse, review};
pub use service::*;

/// Every annotation that azlb reads. Those of a port have `<N>` for its number.
#[cfg(test)]
pub fn annotation_keys() -> impl Iterator<Item = String> {
    annotations::all().map(annotations::Entry::key)
}

#[cfg(test)]
mod tests;
