//! Which controllers a command line starts, and their flags.

use std::time::Duration;

use clap::Args;
use ipnet::IpNet;

use super::values::{self, GoFlag};
use crate::config::error::Findings;
use crate::config::{Controllers, Lifecycle, Ranges, Routes};
use crate::model::Family;

/// A controller's name and its alias.
type Controller = [&'static str; 2];

const SERVICE: Controller = ["service-lb-controller", "service"];
const ROUTE: Controller = ["node-route-controller", "route"];
const NODE: Controller = ["cloud-node-controller", "cloud-node"];
const LIFECYCLE: Controller = ["cloud-node-lifecycle-controller", "cloud-node-lifecycle"];
const IPAM: Controller = ["node-ipam", "node-ipam"];
const ALL: [Controller; 5] = [SERVICE, ROUTE, NODE, LIFECYCLE, IPAM];

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

// Values stay text until a controller needs them, since those of a controller that runs elsewhere are not azlb's to judge.
#[derive(Args, Clone, Debug)]
pub struct ControllerFlags {
    /// The controllers to run: service, cloud-node-lifecycle, node-ipam, route, cloud-node, or * for all but the last.
    /// -NAME leaves one out [default: *]
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    controllers: Vec<String>,
    /// Give each Node a range of --cluster-cidr for its pods
    #[arg(long, boolean = false)]
    allocate_node_cidrs: bool,
    /// Give each Node's pod range a route in the cloud config's route table
    #[arg(long, boolean = true)]
    configure_cloud_routes: bool,
    /// The pods' range, or one per family
    #[arg(long, may_be_empty = "RANGES")]
    cluster_cidr: String,
    /// The Services' ranges, which no Node gets
    #[arg(long, may_be_empty = "RANGES")]
    service_cluster_ip_range: String,
    /// RangeAllocator, or CloudAllocator to size pod ranges by the tags of each Node's set
    #[arg(long, value_name = "TYPE", default_value = "RangeAllocator")]
    cidr_allocator_type: String,
    /// The prefix length of a Node's IPv4 range
    #[arg(long, value_name = "BITS", default_value_t = 24, allow_negative_numbers = true)]
    node_cidr_mask_size_ipv4: i64,
    /// The prefix length of a Node's IPv6 range
    #[arg(long, value_name = "BITS", default_value_t = 64, allow_negative_numbers = true)]
    node_cidr_mask_size_ipv6: i64,
    #[arg(long, hide = true, allow_negative_numbers = true)]
    node_cidr_mask_size: Option<i64>,
    /// The time between the checks that precede a Node's deletion
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    node_monitor_period: Duration,
    /// How often to read the route table
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    route_reconciliation_period: Duration,
    /// How often cloud-node refreshes the Nodes' addresses
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    node_status_update_frequency: Duration,
}

impl ControllerFlags {
    pub(super) fn are_named(&self) -> bool {
        !self.controllers.is_empty() || !self.cluster_cidr.is_empty()
    }

    pub(super) fn read(&self, has_class: bool, findings: &mut Findings) -> Controllers {
        for entry in self.entries().filter(|entry| *entry != "*") {
            if !ALL.as_flattened().contains(&entry.strip_prefix('-').unwrap_or(entry)) {
                let known = ALL.map(|[_, alias]| alias).join(", ");
                findings.refuse(format!("--controllers names the unknown controller \"{entry}\"; known are {known}"));
            }
        }
        let chosen = if has_class { self.beside_another(findings) } else { self.choose(findings) };
        if !chosen.services && !chosen.write_nodes() {
            findings.refuse("--controllers leaves nothing to run; use --controllers=* or --controllers=service");
        }
        chosen
    }

    fn beside_another(&self, findings: &mut Findings) -> Controllers {
        for [_, alias] in [ROUTE, NODE, LIFECYCLE, IPAM].into_iter().filter(|it| self.choice(*it) == Some(true)) {
            findings.warn(format!(
                "--controllers names {alias}, which does not run: with --load-balancer-class, Nodes and routes are \
                 left to the cluster's own controller"
            ));
        }
        Controllers { services: self.enables(SERVICE), ..Controllers::default() }
    }

    fn choose(&self, findings: &mut Findings) -> Controllers {
        let mut period = |flag: &str, period: Duration| {
            if period < SHORTEST_PERIOD {
                findings.refuse(format!("--{flag} is {period:?}; use {SHORTEST_PERIOD:?} or more"));
            }
            period
        };
        let routes = self.enables(ROUTE) && self.configure_cloud_routes;
        let routes = routes.then(|| period("route-reconciliation-period", self.route_reconciliation_period));
        Controllers {
            services: self.enables(SERVICE),
            // Under * it would race cloud-node-manager, which upstream's own cloud-node never does.
            initialise: (self.choice(NODE) == Some(true))
                .then(|| period("node-status-update-frequency", self.node_status_update_frequency)),
            lifecycle: self
                .enables(LIFECYCLE)
                .then(|| Lifecycle::every(period("node-monitor-period", self.node_monitor_period))),
            ranges: (self.enables(IPAM) && self.allocate_node_cidrs).then(|| self.ranges(findings)),
            routes: routes.and_then(|period| self.routes(period, findings)),
        }
    }

    fn routes(&self, period: Duration, findings: &mut Findings) -> Option<Routes> {
        const REMEDY: &str = "pass the pods' range, such as 10.244.0.0/16, or --configure-cloud-routes=false";
        if !self.cluster_cidr.trim().is_empty() {
            let cluster_ranges = ranges("cluster-cidr", &self.cluster_cidr, findings);
            return Some(Routes { table: None, cluster_ranges, period, wait: Routes::WAIT });
        }
        // Routes are on by default, so a command line that never mentions them or pod ranges does not mean them.
        if self.choice(ROUTE).is_some() || self.allocate_node_cidrs {
            findings.refuse(format!("the route controller needs --cluster-cidr; {REMEDY}"));
        } else {
            findings.warn(format!("the route controller does not run without --cluster-cidr; {REMEDY}"));
        }
        None
    }

    fn ranges(&self, findings: &mut Findings) -> Ranges {
        if self.cluster_cidr.trim().is_empty() {
            findings.refuse("--allocate-node-cidrs needs --cluster-cidr; pass the pods' range, such as 10.244.0.0/16");
        }
        let allocator = self.cidr_allocator_type.trim();
        let sized_by_tags = allocator.eq_ignore_ascii_case("CloudAllocator");
        if !sized_by_tags && !allocator.eq_ignore_ascii_case("RangeAllocator") {
            findings.refuse(format!("--cidr-allocator-type is \"{allocator}\"; use RangeAllocator or CloudAllocator"));
        }
        if let Some(size) = self.node_cidr_mask_size.filter(|size| *size != 0) {
            findings.warn(format!(
                "--node-cidr-mask-size={size} has no effect, as in cloud-provider-azure; use \
                 --node-cidr-mask-size-ipv4 or --node-cidr-mask-size-ipv6"
            ));
        }
        let pools = ranges("cluster-cidr", &self.cluster_cidr, findings).into_iter().map(|pool| {
            let (family, given, default) = match pool {
                IpNet::V4(_) => ("ipv4", self.node_cidr_mask_size_ipv4, 24),
                IpNet::V6(_) => ("ipv6", self.node_cidr_mask_size_ipv6, 64),
            };
            let length = if given == 0 || sized_by_tags { default } else { given };
            let (least, most) = (pool.prefix_len(), pool.max_prefix_len());
            if !sized_by_tags && !(least.into()..=most.into()).contains(&length) {
                findings.refuse(format!(
                    "--node-cidr-mask-size-{family} is {length}, which is no part of --cluster-cidr's {pool}; use \
                     {least} to {most}"
                ));
            }
            (pool, length.try_into().unwrap_or(most))
        });
        let pools = pools.collect();
        let service_ranges = ranges("service-cluster-ip-range", &self.service_cluster_ip_range, findings);
        Ranges { pools, service_ranges, sized_by_tags }
    }

    fn entries(&self) -> impl Iterator<Item = &str> {
        let given = self.controllers.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty());
        given.chain(self.controllers.is_empty().then_some("*"))
    }

    /// The first entry that names a controller decides.
    fn choice(&self, controller: Controller) -> Option<bool> {
        self.entries().find_map(|entry| {
            let (name, enabled) = entry.strip_prefix('-').map_or((entry, true), |name| (name, false));
            controller.contains(&name).then_some(enabled)
        })
    }

    fn enables(&self, controller: Controller) -> bool {
        self.choice(controller).unwrap_or_else(|| self.entries().any(|entry| entry == "*"))
    }
}

/// At most one range of each family.
fn ranges(flag: &str, text: &str, findings: &mut Findings) -> Vec<IpNet> {
    let mut ranges = Vec::<IpNet>::new();
    for entry in text.split(',').map(str::trim).filter(|_| !text.trim().is_empty()) {
        match entry.parse::<IpNet>() {
            Ok(range) if ranges.iter().any(|other| Family::of(other.addr()) == Family::of(range.addr())) => {
                findings.refuse(format!("--{flag} is \"{text}\"; use at most one IPv4 and one IPv6 range"));
            }
            Ok(range) => ranges.push(range.trunc()),
            Err(_) => findings.refuse(format!("--{flag} holds \"{entry}\"; use a range such as 10.244.0.0/16")),
        }
    }
    ranges
}
