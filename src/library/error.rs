//! Why a call of the library had no result.

use crate::model::ArmError;

/// Why a call had no result. One Service's trouble is never an error: it is in the result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cloud config or a flag is not valid. The text names the key, the value and the remedy.
    #[error("{0}")]
    Settings(String),
    /// The cluster holds what no API server would: an object without a name, or two Services of one name.
    #[error("{0}")]
    Cluster(String),
    /// A plan needs something that could not be read.
    #[error("cannot read {what}: {source}")]
    #[non_exhaustive]
    Read {
        /// The resource or the list, in words.
        what: String,
        /// What the client returned.
        source: ArmError,
    },
    /// The planner came to no end, or its guard objected. That is a fault in azlb.
    #[error("{0}")]
    Planner(String),
}
