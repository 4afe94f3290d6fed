//! The chart's pre-delete hook. Nobody else removes a class's finalizer, so its controller must outlive its Services.

use kube::ResourceExt;

use super::outcome::{Failure, Outcome};
use super::output;
use super::setup::Setup;
use crate::cluster::{Change, Delta, Extras, KubeCluster};
use crate::config::{CommonFlags, Login};

const STEPS: &str = "\
Without azlb, deleting them would hang, and their load balancers would stop following the nodes.
  1. Delete each Service, or hand it to the default controller with its address:
     cloud-controller-manager move NAMESPACE/NAME --out-of-class
  2. Run helm uninstall again.
To keep azlb instead, run helm rollback to the current revision; Helm refuses upgrades until then.
To uninstall regardless, add --no-hooks. docs/uninstall.md has every command.
";

pub async fn run(flags: &CommonFlags) -> Result<Outcome, Failure> {
    let client = Setup::new(flags, Login::Configured).cluster().await?;
    let finalizer = flags.owner().finalizer();
    let mut holders = String::new();
    for change in KubeCluster::new(client, None).list(Extras::default()).await? {
        let Change::Services(Delta::Listed(services)) = change else { continue };
        for service in services.iter().filter(|service| service.finalizers().contains(&finalizer)) {
            holders += &format!("  {}/{}\n", service.namespace().unwrap_or_default(), service.name_any());
        }
    }
    if holders.is_empty() {
        output::print(format_args!("No Service holds the finalizer {finalizer}.\n"))?;
        return Ok(Outcome::Clean);
    }
    output::print(format_args!(
        "azlb cannot be uninstalled while these Services hold the finalizer {finalizer}:\n{holders}{STEPS}"
    ))?;
    Ok(Outcome::Findings)
}
