//! Each objection meets a bad write, and lets the same write pass once something accounts for it.

mod addresses;
mod balancers;
mod members;
mod plans;
mod scene;
mod security;
