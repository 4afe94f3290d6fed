//! The real ARM client.

use std::error::Error;
use std::path::Path;

use super::settings::parse_flags;
use crate::azure::{ArmClient, HttpArmClient};
use crate::config::{CloudConfig, Login};
use crate::telemetry::Telemetry;

/// Makes a client for the cloud and the credential that a cloud config file names. It needs a tokio runtime.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
/// let arm = azlb::connect("/etc/kubernetes/azure.json").await?;
/// # Ok(())
/// # }
/// ```
pub async fn connect(cloud_config: impl AsRef<Path>) -> Result<Box<dyn ArmClient>, Box<dyn Error + Send + Sync>> {
    let config = CloudConfig::load(cloud_config.as_ref(), &parse_flags([""; 0])?, Login::Configured)?;
    Ok(Box::new(HttpArmClient::connect(&config.connection, Telemetry::default()).await?))
}

#[tokio::test]
async fn a_library_client_needs_only_the_file() {
    assert!(connect("testdata/config/azure.json").await.is_ok());
    assert!(connect("absent.json").await.err().unwrap().to_string().contains("absent.json"));
}
