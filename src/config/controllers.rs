//! Which controllers run, and what those for Nodes, pod ranges and routes need to know.

use std::time::Duration;

use ipnet::IpNet;

use crate::model::{Owner, ResourceId};

/// The Lease of all of upstream's controllers.
pub const UPSTREAM_LEASE: &str = "cloud-controller-manager";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controllers {
    pub services: bool,
    /// `cloud-node`, and how often it refreshes a Node's addresses.
    pub initialise: Option<Duration>,
    pub lifecycle: Option<Lifecycle>,
    pub ranges: Option<Ranges>,
    pub routes: Option<Routes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lifecycle {
    pub period: Duration,
    /// No Node is deleted for this long after its creation.
    pub grace: Duration,
    /// How many checks in a row must find a machine gone.
    pub checks: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges {
    /// Each range of `--cluster-cidr`, with the prefix length of a Node's part of it.
    pub pools: Vec<(IpNet, u8)>,
    pub service_ranges: Vec<IpNet>,
    /// `CloudAllocator`: a tag on the machine's set overrides the length.
    pub sized_by_tags: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    /// `None` if the cloud config names none.
    pub table: Option<ResourceId>,
    pub cluster_ranges: Vec<IpNet>,
    pub period: Duration,
    /// How long a route takes to carry traffic after Azure reports it.
    pub wait: Duration,
}

impl Default for Controllers {
    fn default() -> Self {
        Self { services: true, initialise: None, lifecycle: None, ranges: None, routes: None }
    }
}

impl Controllers {
    /// The default name of the leader's Lease. Nodes and routes have one writer only under upstream's.
    pub fn lease<'o>(&self, owner: &'o Owner) -> &'o str {
        if self.write_nodes() { UPSTREAM_LEASE } else { owner.lease() }
    }

    pub fn write_nodes(&self) -> bool {
        self.initialise.is_some() || self.lifecycle.is_some() || self.ranges.is_some() || self.routes.is_some()
    }
}

impl Lifecycle {
    pub fn every(period: Duration) -> Self {
        Self { period, grace: Duration::from_secs(300), checks: 3 }
    }
}

impl Routes {
    pub const WAIT: Duration = Duration::from_secs(30);
}
