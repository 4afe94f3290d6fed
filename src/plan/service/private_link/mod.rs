//! Private link services. Each belongs to a frontend, and goes with it.

pub mod make;
pub mod remove;
#[cfg(test)]
mod tests;

pub use self::remove::Links;
