//! Flags and the cloud config, validated once.

mod cloud;
mod connection;
mod controllers;
mod error;
mod flags;
pub mod names;
mod policy;
mod settings;
pub mod text;
pub mod tree;

pub use cloud::*;
pub use connection::*;
pub use controllers::*;
pub use error::ConfigError;
pub use flags::*;
pub use policy::Policy;
pub use settings::*;
