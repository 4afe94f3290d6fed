//! Why the HTTPS port cannot open.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum HttpsError {
    #[error("cannot listen on {address}: {reason}; change --bind-address or --secure-port")]
    Bind { address: SocketAddr, reason: io::Error },
    #[error("cannot serve HTTPS with {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("cannot make a self-signed certificate: {0}")]
    SelfSigned(String),
}
