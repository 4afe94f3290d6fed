//! Checks that span several flags.

use std::time::Duration;

use super::{ElectionFlags, Flags};
use crate::config::error::Findings;
use crate::config::{ConfigError, UPSTREAM_LEASE};

/// The Lease that keeps two service controllers from writing at once.
const RESOURCE_LOCK: &str = "aks-managed-resource-locker";
const SECOND: Duration = Duration::from_secs(1);

impl Flags {
    /// Refuses a command line that azlb cannot honour. Returns the warnings to log.
    pub fn validate(&self) -> Result<Vec<String>, ConfigError> {
        let mut findings = Findings::default();
        self.common.choose_controllers(&mut findings);
        self.inherited.check(&mut findings);
        if let Err(error) = self.common.source() {
            findings.refuse(error.to_string());
        }
        if self.common.cloud_config.is_some() && self.common.cloud_config_secret_name.is_some() {
            findings.warn("--cloud-config-secret-name has no effect beside --cloud-config");
        }
        if self.kube_api_burst.is_some() && self.kube_api_qps.is_none() {
            findings.warn("--kube-api-burst has no effect without --kube-api-qps");
        }
        if self.resync_period < SECOND {
            findings.refuse(format!("--resync-period is {:?}; use 1s or more", self.resync_period));
        }
        if self.serving.tls_cert_file.is_some() != self.serving.tls_private_key_file.is_some() {
            findings.refuse("--tls-cert-file and --tls-private-key-file go together; pass both or neither");
        }
        if self.election.enabled {
            self.election.check_timings(&mut findings);
            self.check_lease(&mut findings);
        } else if self.common.chosen_controllers().write_nodes() {
            findings.warn(
                "azlb writes Nodes without a Lease, as --leader-elect is false; if cloud-provider-azure still runs, \
                 pass --controllers=service",
            );
        }
        findings.finish()
    }

    fn check_lease(&self, findings: &mut Findings) {
        let name = self.lease_name();
        let flag = format!("--leader-elect-resource-name={name}");
        let writes_nodes = self.common.chosen_controllers().write_nodes();
        match (self.election.namespace.as_str(), name.as_str()) {
            ("kube-system", RESOURCE_LOCK) => {
                findings.refuse(format!("{flag} names the Lease that guards writes to Azure; remove the flag"));
            }
            ("kube-system", UPSTREAM_LEASE) if self.common.load_balancer_class.is_some() => findings.refuse(format!(
                "{flag} names the Lease of the controller that --load-balancer-class runs beside, so one of the two \
                 would never work; remove the flag"
            )),
            ("kube-system", UPSTREAM_LEASE) if writes_nodes => {}
            (namespace, _) if writes_nodes => findings.warn(format!(
                "azlb writes Nodes under the Lease {namespace}/{name}, which is not cloud-provider-azure's default; if \
                 that still runs under another, pass --controllers=service"
            )),
            // Right when upstream ran nothing else: the rollout then hands over through the Lease.
            ("kube-system", UPSTREAM_LEASE) => findings.warn(format!(
                "{flag} names cloud-provider-azure's Lease, so the two never work at the same time; remove the flag \
                 if cloud-provider-azure still runs routes or node lifecycle"
            )),
            _ => {}
        }
    }
}

impl ElectionFlags {
    fn check_timings(&self, findings: &mut Findings) {
        let Self { lease_duration, renew_deadline, retry_period, .. } = *self;
        if retry_period.is_zero() {
            findings.refuse("--leader-elect-retry-period is 0; use a duration such as 2s");
        }
        // A retry may be a fifth late, and must still come before the deadline.
        if renew_deadline <= retry_period + retry_period / 5 {
            findings.refuse(format!(
                "--leader-elect-renew-deadline is {renew_deadline:?}; use more than 1.2 times \
                 --leader-elect-retry-period ({retry_period:?})"
            ));
        }
        if lease_duration <= renew_deadline || lease_duration < SECOND {
            findings.refuse(format!(
                "--leader-elect-lease-duration is {lease_duration:?}; use at least 1s, and more than \
                 --leader-elect-renew-deadline ({renew_deadline:?})"
            ));
        }
    }
}
