//! The certificate of the HTTPS port.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::error::HttpsError;
use crate::config::text;

const LARGEST_FILE: usize = 1 << 20;

/// A certificate chain and its private key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl CertificateFiles {
    pub(super) fn load(&self) -> Result<TlsAcceptor, HttpsError> {
        let unusable = |path: &Path, reason: String| HttpsError::File { path: path.to_owned(), reason };
        let read = |path: &Path| {
            text::read_file(path, LARGEST_FILE)
                .and_then(|bytes| text::decode(&bytes, LARGEST_FILE))
                .map_err(|error| unusable(path, format!("it {error}")))
        };
        let chain = CertificateDer::pem_slice_iter(read(&self.certificate)?.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| unusable(&self.certificate, "it is not valid PEM".to_owned()))?;
        // The parser's message may quote the line that it stopped at, which would be part of a key.
        let key = PrivateKeyDer::from_pem_slice(read(&self.key)?.as_bytes())
            .map_err(|_| unusable(&self.key, "it holds no unencrypted private key in PEM".to_owned()))?;
        acceptor(chain, key)
            .map_err(|error| unusable(&self.certificate, format!("it is no certificate for the given key ({error})")))
    }
}

/// A certificate that lives only in memory, as the root file system may be read-only.
pub(super) fn self_signed() -> Result<TlsAcceptor, HttpsError> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])
        .map_err(|error| HttpsError::SelfSigned(error.to_string()))?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    acceptor(vec![made.cert.der().clone()], key).map_err(|error| HttpsError::SelfSigned(error.to_string()))
}

fn acceptor(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<TlsAcceptor, rustls::Error> {
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
