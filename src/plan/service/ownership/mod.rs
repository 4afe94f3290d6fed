//! What is azlb's, what each Service holds, and what nobody does.

pub mod format_1;
pub mod held;
pub mod orphans;
mod ours;
pub mod owed;
pub mod settings_check;
#[cfg(test)]
mod tests;

pub use self::orphans::Orphan;
pub use self::ours::{Found, is_ours};
