//! What the controller and the commands share as a program.

use super::outcome::Failure;

pub const BINARY: &str = "cloud-controller-manager";

/// One thread is enough for work that mostly waits, and it keeps the process small.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait for a name lookup or a file read that hangs.
    runtime.shutdown_background();
    outcome
}
