//! Logs, metrics and health.

mod certificate;
mod error;
mod https;
mod logs;
mod metrics;
#[cfg(test)]
mod monitoring;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

pub use self::certificate::CertificateFiles;
pub use self::https::{Access, Authorizer, HttpsPort};
pub use self::logs::{LogStyle, init_logs, wants_colour};
use self::metrics::{Metrics, OperationLabels};
use crate::model::{ArmError, Kind, ServiceKey, SignIn, Usage};

/// A control loop that has been silent for this long is stuck.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// A handle on the process's metrics and health. Cloning is cheap, and the default one is served nowhere.
#[derive(Clone, Default)]
pub struct Telemetry {
    metrics: Arc<Metrics>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    group: String,
    subscription: String,
    heartbeat: Option<Instant>,
    is_ready: bool,
    sign_in: SignIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Ensure,
    UpdateNodes,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServiceCounts {
    pub ready: usize,
    pub pending: usize,
    pub failed: usize,
    pub paused: usize,
    pub deleting: usize,
}

impl Telemetry {
    /// One HTTP request to ARM ended. `status` is `None` when no reply came.
    pub fn arm_request(&self, method: &Method, kind: Kind, status: Option<u16>, took: Duration) {
        let (method, resource) = (("method", method_label(method)), ("resource", kind.type_name()));
        self.metrics.arm_requests.get_or_create(&[method, resource, ("outcome", outcome_label(status))]).inc();
        self.metrics.arm_request_duration.get_or_create(&[method, resource]).observe(took.as_secs_f64());
    }

    /// ARM reported what is left in its `reads`, `writes` or `deletes` bucket.
    pub fn arm_quota(&self, bucket: &'static str, remaining: u32) {
        self.metrics.arm_quota.get_or_create(&[("bucket", bucket)]).set(remaining.into());
    }

    /// The resource group and subscription that label upstream's metrics.
    pub fn set_scope(&self, group: &str, subscription: &str) {
        let (group, mut state) = (group.to_lowercase(), self.state());
        if state.group != group || state.subscription != subscription {
            // `forget` could no longer find the series of the old scope.
            self.metrics.operation_duration.clear();
            self.metrics.operation_failures.clear();
            (state.group, state.subscription) = (group, subscription.to_owned());
        }
    }

    /// An operation ended, well or badly. Node updates have no Service.
    pub fn operation(&self, operation: Operation, service: Option<&ServiceKey>, took: Duration, succeeded: bool) {
        let (metrics, labels, seconds) = (&self.metrics, self.labels(operation, service), took.as_secs_f64());
        metrics.operation_duration.get_or_create(&labels).observe(seconds);
        // Adding zero creates the series, so that `increase` sees the first failure.
        metrics.operation_failures.get_or_create(&labels).inc_by((!succeeded).into());
        if operation != Operation::Delete {
            metrics.balancer_syncs.inc();
        }
        if operation == Operation::UpdateNodes {
            metrics.node_sync_latency.observe(seconds);
            metrics.host_update_latency.observe(seconds);
            metrics.node_sync_errors.inc_by((!succeeded).into());
        }
    }

    /// A Service is gone, and so are the series that name it.
    pub fn forget(&self, service: &ServiceKey) {
        for operation in [Operation::Ensure, Operation::UpdateNodes, Operation::Delete] {
            let labels = self.labels(operation, Some(service));
            self.metrics.operation_duration.remove(&labels);
            self.metrics.operation_failures.remove(&labels);
        }
    }

    pub fn time_to_ready(&self, took: Duration) {
        self.metrics.time_to_ready.observe(took.as_secs_f64());
    }

    pub fn services(&self, counts: ServiceCounts) {
        let ServiceCounts { ready, pending, failed, paused, deleting } = counts;
        for (state, count) in
            [("ready", ready), ("pending", pending), ("failed", failed), ("paused", paused), ("deleting", deleting)]
        {
            self.metrics.services.get_or_create(&[("state", state)]).set(count as i64);
        }
    }

    pub fn nodes(&self, counts: [(&'static str, usize); 4]) {
        for (state, count) in counts {
            self.metrics.nodes.get_or_create(&[("state", state)]).set(count as i64);
        }
    }

    pub fn node_write(&self, action: &'static str, outcome: &'static str) {
        self.metrics.node_writes.get_or_create(&[("action", action), ("outcome", outcome)]).inc();
    }

    pub fn orphans(&self, count: usize) {
        self.metrics.orphans.set(count as i64);
    }

    /// The guard stopped these writes and releases.
    pub fn objected(&self, objections: &[String]) {
        self.metrics.objections.inc_by(objections.len() as u64);
        // Tests have no log.
        #[cfg(test)]
        objections.iter().for_each(|objection| println!("{objection}"));
    }

    #[cfg(test)]
    pub fn objections(&self) -> u64 {
        self.metrics.objections.get()
    }

    pub fn blocked(&self, count: usize) {
        self.metrics.blocked.set(count as i64);
    }

    pub fn usage(&self, Usage { limit, used, most }: Usage) {
        self.metrics.limit_used.get_or_create(&[("limit", limit.name())]).set(used as i64);
        self.metrics.limit_most.get_or_create(&[("limit", limit.name())]).set(most as i64);
    }

    pub fn signed_in(&self, principal: Option<String>) {
        self.metrics.signed_in.set(1);
        self.state().sign_in = SignIn { at: Some(Time(Timestamp::now())), principal, error: None };
    }

    pub fn sign_in_failed(&self, error: &ArmError) {
        self.metrics.signed_in.set(0);
        self.metrics.sign_in_failures.inc();
        self.state().sign_in.error = Some(error.message().to_owned());
    }

    pub fn sign_in(&self) -> SignIn {
        self.state().sign_in.clone()
    }

    pub fn has_ever_signed_in(&self) -> bool {
        self.state().sign_in.at.is_some()
    }

    /// The planner ran once.
    pub fn planned(&self, took: Duration) {
        self.metrics.plan_duration.observe(took.as_secs_f64());
    }

    pub fn leading(&self, leading: bool) {
        self.metrics.leader.set(leading.into());
    }

    pub fn reload_failed(&self) {
        self.metrics.reload_failures.inc();
    }

    /// The control loop is alive. It says so at least every five seconds while it runs.
    pub fn heartbeat(&self) {
        self.state().heartbeat = Some(Instant::now());
    }

    /// Whether this replica has listed the cluster, or knows that it need not.
    pub fn set_ready(&self, is_ready: bool) {
        self.state().is_ready = is_ready;
    }

    /// The control loop ended or has not started, as on a standby, so no heartbeat is due.
    pub fn loop_stopped(&self) {
        self.state().heartbeat = None;
        // A sum over replicas would otherwise count what a former leader last saw.
        self.metrics.services.clear();
        self.metrics.nodes.clear();
        self.metrics.arm_quota.clear();
        self.metrics.limit_used.clear();
        self.orphans(0);
        self.blocked(0);
    }

    /// All metrics in Prometheus's text format.
    pub fn exposition(&self) -> String {
        self.metrics.exposition().unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.state().is_ready
    }

    fn is_healthy(&self) -> bool {
        self.state().heartbeat.is_none_or(|last| last.elapsed() <= LONGEST_SILENCE)
    }

    fn labels(&self, operation: Operation, service: Option<&ServiceKey>) -> OperationLabels {
        let state = self.state();
        OperationLabels {
            request: match operation {
                Operation::Ensure => "services_ensure_loadbalancer",
                Operation::UpdateNodes => "services_update_loadbalancer",
                Operation::Delete => "services_ensure_loadbalancer_deleted",
            },
            resource_group: state.group.clone(),
            subscription_id: state.subscription.clone(),
            source: service.map(ToString::to_string).unwrap_or_default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn method_label(method: &Method) -> &'static str {
    ["GET", "PUT", "DELETE", "POST", "PATCH"].into_iter().find(|name| method == name).unwrap_or("OTHER")
}

fn outcome_label(status: Option<u16>) -> &'static str {
    match status {
        None => "no_reply",
        Some(200..=299) => "success",
        Some(401 | 403) => "denied",
        Some(404) => "not_found",
        Some(409 | 412) => "conflict",
        Some(429) => "throttled",
        Some(500..) => "server_error",
        Some(_) => "client_error",
    }
}
