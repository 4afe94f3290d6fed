//! What a cluster's operators lay down for all of its Services.

use crate::model::Labels;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Annotations for the Services that lack them. `intent::check_defaults` judges them.
    pub defaults: Labels,
    /// A Service without a public address gets none.
    pub forbids_public: bool,
}
