//! The control loop, against the simulator and against the mock.

mod addresses;
mod backends;
mod crashes;
mod limits;
mod mocked;
mod properties;
mod reporting;
mod requests;
mod rig;
mod security;
mod simulation;
