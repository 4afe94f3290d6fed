//! Opens the HTTPS port as the flags describe it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cluster::{KubeAuthorizer, Target};
use crate::commands::outcome::Failure;
use crate::commands::process::BINARY;
use crate::commands::setup::Setup;
use crate::config::ServingFlags;
use crate::telemetry::{CertificateFiles, HttpsPort, Telemetry};

/// Serves in the background for the rest of the process's life.
pub async fn open(flags: &ServingFlags, setup: &Setup<'_>, telemetry: &Telemetry) -> Result<(), Failure> {
    let served = setup.cluster().await?;
    if flags.secure_port == 0 {
        return Ok(());
    }
    let reviewer = async |kubeconfig: &Option<PathBuf>| match kubeconfig {
        Some(_) => Target { kubeconfig: kubeconfig.clone(), ..Target::default() }.connect().await,
        None => Ok(served.clone()),
    };
    let authentication = reviewer(&flags.authentication_kubeconfig).await?;
    let authorization = reviewer(&flags.authorization_kubeconfig).await?;
    let port = HttpsPort::bind((flags.bind_address, flags.secure_port).into(), certificate_files(flags)).await?;
    tokio::spawn(port.serve(telemetry.clone(), Arc::new(KubeAuthorizer::new(authentication, authorization))));
    Ok(())
}

fn certificate_files(flags: &ServingFlags) -> Option<CertificateFiles> {
    if let (Some(certificate), Some(key)) = (&flags.tls_cert_file, &flags.tls_private_key_file) {
        return Some(CertificateFiles { certificate: certificate.clone(), key: key.clone() });
    }
    // Upstream fills an empty folder with a self-signed pair, so an empty one is no error. Half a pair is.
    let stem = flags.cert_dir.as_ref()?.join(BINARY);
    let files = CertificateFiles { certificate: stem.with_extension("crt"), key: stem.with_extension("key") };
    (files.certificate.exists() || files.key.exists()).then_some(files)
}
