//! The control loop, against the simulator and against the mock.

mod addresses;
mod altered;
mod backends;
mod clock;
mod closed;
mod conversion;
mod crashes;
mod inspection;
mod last_frontend;
mod limits;
mod membership;
mod memory;
mod mistakes;
mod mocked;
mod neighbours;
mod nodes;
mod properties;
mod record;
mod reporting;
mod requests;
mod rig;
mod security;
mod simulation;
mod troubles;
mod upgrade;
