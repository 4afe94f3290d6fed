//! The HTTP client, on a scripted transport with a paused clock and on loopback servers.

mod budget;
mod clouds;
mod credentials;
mod errors;
mod loopback;
mod network;
mod operations;
mod reads;
mod script;
mod timing;
mod tokens;
