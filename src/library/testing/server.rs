//! The simulated Azure on a loopback port.

use std::io;

use super::azure::Azure;
use crate::simulator as inner;

/// Serves a simulated Azure over HTTPS on loopback, for tests of the binary, until it is dropped.
pub struct Server(inner::Server);

impl Server {
    /// Starts on a free port.
    pub async fn start(azure: &Azure) -> io::Result<Self> {
        inner::serve(azure.0.clone()).await.map(Self)
    }

    /// The text of an `azure.json` with its address, and a client secret that it accepts.
    pub fn cloud_config(&self) -> String {
        format!("{:#}\n", self.0.cloud_config())
    }

    /// The certificate to trust, as PEM. The binary finds it through `SSL_CERT_FILE`.
    pub fn authority(&self) -> &str {
        &self.0.authority
    }

    /// A federated token that it accepts in place of the secret.
    pub fn federated_token(&self) -> &str {
        inner::Server::ASSERTION
    }
}
