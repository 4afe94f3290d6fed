//! The table of metrics. Dashboards and alerts depend on these names and labels.

use std::fmt;

use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// Upstream's labels for an operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct OperationLabels {
    pub request: &'static str,
    pub resource_group: String,
    pub subscription_id: String,
    pub source: String,
}

/// Upstream's bounds, so that queries that name one keep working.
const OPERATION_BUCKETS: [f64; 17] =
    [0.1, 0.2, 0.5, 1., 5., 10., 15., 20., 30., 40., 50., 60., 100., 200., 300., 600., 1200.];

pub struct Metrics {
    pub operation_duration: Family<OperationLabels, Histogram>,
    /// A gauge that only rises, because a counter's name would gain `_total`.
    pub operation_failures: Family<OperationLabels, Gauge>,
    pub balancer_syncs: Counter,
    pub node_sync_errors: Counter,
    pub node_sync_latency: Histogram,
    pub host_update_latency: Histogram,
    pub time_to_ready: Histogram,
    pub services: Family<Labels<1>, Gauge>,
    pub arm_requests: Family<Labels<3>, Counter>,
    pub arm_request_duration: Family<Labels<2>, Histogram>,
    pub arm_quota: Family<Labels<1>, Gauge>,
    pub nodes: Family<Labels<1>, Gauge>,
    pub node_writes: Family<Labels<2>, Counter>,
    pub orphans: Gauge,
    pub objections: Counter,
    pub blocked: Gauge,
    pub limit_used: Family<Labels<1>, Gauge>,
    pub limit_most: Family<Labels<1>, Gauge>,
    pub signed_in: Gauge,
    pub sign_in_failures: Counter,
    pub plan_duration: Histogram,
    pub leader: Gauge,
    pub reload_failures: Counter,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let table = &mut registry;
        let build: Family<Labels<1>, Gauge> =
            add(table, "azlb_build_info", "Always 1, with the version as a label", Family::default());
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Self {
            operation_duration: add(
                table,
                "cloudprovider_azure_op_duration_seconds",
                "Time taken to ensure, update or delete a Service's load balancing",
                Family::new_with_constructor(|| Histogram::new(OPERATION_BUCKETS)),
            ),
            operation_failures: add(
                table,
                "cloudprovider_azure_op_failure_count",
                "Attempts to ensure, update or delete a Service's load balancing that failed",
                Family::default(),
            ),
            balancer_syncs: add(
                table,
                "service_controller_loadbalancer_sync_total",
                "Times that load balancing was configured after a Service or Node changed",
                Counter::default(),
            ),
            node_sync_errors: add(
                table,
                "service_controller_nodesync_error_total",
                "Updates of pool members that failed",
                Counter::default(),
            ),
            node_sync_latency: add(
                table,
                "service_controller_nodesync_latency_seconds",
                "Time taken to bring pools in line with the Nodes",
                doubling(1., 15),
            ),
            host_update_latency: add(
                table,
                "service_controller_update_loadbalancer_host_latency_seconds",
                "Time taken to update the members of a load balancer",
                doubling(1., 15),
            ),
            time_to_ready: add(
                table,
                "azlb_time_to_ready_seconds",
                "Time from seeing a new or changed Service until Azure matches it",
                doubling(0.5, 13),
            ),
            services: add(
                table,
                "azlb_services",
                "Services by state: ready, pending, failed, paused or deleting",
                Family::default(),
            ),
            arm_requests: add(
                table,
                "azlb_arm_requests_total",
                "Requests to ARM by method, resource and outcome: success, not_found, conflict, throttled, \
                 denied, client_error, server_error or no_reply",
                Family::default(),
            ),
            arm_request_duration: add(
                table,
                "azlb_arm_request_duration_seconds",
                "Time until ARM replied, by method and resource",
                Family::new_with_constructor(|| doubling(0.025, 12)),
            ),
            arm_quota: add(
                table,
                "azlb_arm_quota_remaining",
                "Requests that ARM last reported left, by bucket: reads, writes or deletes",
                Family::default(),
            ),
            nodes: add(
                table,
                "azlb_nodes",
                "Nodes that take no pods, by state: uninitialised, without_range, without_route or shut_down",
                Family::default(),
            ),
            node_writes: add(
                table,
                "azlb_node_writes_total",
                "Writes to Nodes by action and outcome: success, conflict or error",
                Family::default(),
            ),
            orphans: add(
                table,
                "azlb_orphans",
                "Leftovers of Services that vanished without cleanup",
                Gauge::default(),
            ),
            objections: add(
                table,
                "azlb_guard_objections_total",
                "Writes and releases that the guard stopped. Each is a fault of azlb",
                Counter::default(),
            ),
            blocked: add(table, "azlb_services_blocked", "Services that traffic cannot reach", Gauge::default()),
            limit_used: add(table, "azlb_limit_used", "How much of each of Azure's limits is used", Family::default()),
            limit_most: add(table, "azlb_limit_maximum", "What each of Azure's limits allows", Family::default()),
            signed_in: add(table, "azlb_signed_in", "1 if the last attempt to get a token worked", Gauge::default()),
            sign_in_failures: add(
                table,
                "azlb_sign_in_failures_total",
                "Attempts to get a token that failed",
                Counter::default(),
            ),
            plan_duration: add(table, "azlb_plan_duration_seconds", "Time taken to plan once", doubling(0.0005, 14)),
            leader: add(table, "azlb_leader", "1 on the replica that leads, 0 on a standby", Gauge::default()),
            reload_failures: add(
                table,
                "azlb_config_reload_failures_total",
                "Reloads of the cloud config that failed and left the running one in place",
                Counter::default(),
            ),
            registry,
        }
    }
}

impl Metrics {
    pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

    pub fn exposition(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

/// `name` is spelled as it is scraped. The encoder appends `_total` to counters by itself.
fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name.strip_suffix("_total").unwrap_or(name), help, metric.clone());
    metric
}

fn doubling(first_bound: f64, buckets: u16) -> Histogram {
    Histogram::new(exponential_buckets(first_bound, 2., buckets))
}
