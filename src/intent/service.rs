//! A Service as the planner sees it. All text in here is validated, and may enter an ARM URL.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use crate::model::{
    Base, Condition, Family, Labels, Problem, Protocol, Record, ResourceId, Selector, ServiceKey, Tags,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub key: ServiceKey,
    pub uid: String,
    pub base: Base,
    pub resource_version: String,
    /// Seconds since the epoch.
    pub created: i64,
    pub labels: Labels,
    /// Whether it bears this owner's finalizer.
    pub has_finalizer: bool,
    /// It is to be released, and is another controller's by now. Its status is that controller's.
    pub handed_over: bool,
    /// The addresses in its status, in order. Empty once it is handed over.
    pub published: Vec<IpAddr>,
    pub condition: Option<Condition>,
    pub record: Recorded,
    pub goal: Goal,
    /// `azlb/paused` is true, or unreadable.
    pub paused: bool,
    /// Its address outlives it.
    pub retain: bool,
    /// It is public or names sources, so the security group has rules for it, or may still have.
    pub needs_security_group: bool,
    /// It is internal, and has no annotation that says so.
    pub is_internal_by_default: bool,
    pub selection: Selection,
    /// Findings that do not keep it from being served.
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recorded {
    Absent,
    Present(Record),
    Unreadable(Problem),
}

impl Recorded {
    pub fn present(&self) -> Option<&Record> {
        if let Self::Present(record) = self { Some(record) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    Serve(Box<Intent>),
    /// It does not parse, so it gets nothing new, and keeps what it has within its limits.
    Invalid(Box<Invalid>),
    /// It is being deleted, or has this owner's finalizer and is no longer this owner's to serve.
    Release,
    /// A `LoadBalancer` Service of another class. Its addresses are not ours to delete.
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invalid {
    pub problem: Problem,
    pub limits: Limits,
}

/// The most that a Service can mean to allow. Limits only ever close, and the default closes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// No other port may have a rule. `None` if any may: it asks for HA ports, or its ports cannot be read.
    pub ports: Option<Vec<Port>>,
    /// Nobody else may connect. `None` if that is unknown, or left to the user.
    pub access: Option<Access>,
    /// It clearly asks for a private address.
    pub internal: bool,
}

/// The existing things that a Service names. Known for every goal: what does not parse is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// `azure-load-balancer-ipv4` and `-ipv6`, or else `spec.loadBalancerIP`.
    pub addresses: BTreeMap<Family, IpAddr>,
    /// `azure-pip-name`, by the family that it serves.
    pub public_ip_names: BTreeMap<Family, String>,
    /// `azure-load-balancer-resource-group`
    pub public_ip_group: Option<String>,
    /// `azure-additional-public-ips`, without repeats.
    pub additional: Vec<IpAddr>,
    /// `azure-pls-resource-group`
    pub private_link_group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    pub exposure: Exposure,
    /// One or both, in the order of `spec.ipFamilies`.
    pub families: Vec<Family>,
    /// Every port of the Service, those without a rule included.
    pub ports: Vec<Port>,
    /// The load-balancing rules, for all families.
    pub rules: Vec<Rule>,
    /// False where the annotation disables floating IP, so that traffic arrives on the nodes' addresses and node ports.
    pub floating_ip: bool,
    /// `None` where the annotation keeps azlb out of the security group.
    pub access: Option<Access>,
    /// `externalTrafficPolicy: Local`
    pub local: bool,
    pub node_selector: Option<Selector>,
    /// `azure-load-balancer-configurations` in lower case. Empty if absent, or with a single load balancer.
    pub balancers: Vec<String>,
    pub private_link: Option<PrivateLink>,
    /// An unknown annotation that looks meant to choose the address.
    pub misspelt_address_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Exposure {
    Public(PublicOptions),
    /// `subnet` is the annotation's value, if any.
    Internal {
        subnet: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PublicOptions {
    pub prefixes: BTreeMap<Family, ResourceId>,
    /// `None` leaves the label alone, and an empty one removes it.
    pub dns_label: Option<String>,
    pub tags: Tags,
    /// Type and tag, sorted. `None` leaves them alone.
    pub ip_tags: Option<Vec<(String, String)>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub protocol: Protocol,
    pub port: u16,
    pub node_port: Option<u16>,
}

/// A load-balancing rule, complete but for the frontend and pool that the planner gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// Its name in Azure.
    pub name: String,
    pub family: Family,
    pub protocol: RuleProtocol,
    /// Both ports are 0 for HA ports.
    pub frontend_port: u16,
    pub backend_port: u16,
    pub floating_ip: bool,
    pub idle_timeout_minutes: u8,
    pub tcp_reset: bool,
    /// `sessionAffinity: ClientIP`
    pub source_ip_affinity: bool,
    /// Rules that share a probe each hold an equal copy.
    pub probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuleProtocol {
    Tcp,
    Udp,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Its name in Azure.
    pub name: String,
    pub protocol: ProbeProtocol,
    pub port: u16,
    /// Set exactly for HTTP and HTTPS.
    pub path: Option<String>,
    pub interval_seconds: u16,
    pub threshold: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeProtocol {
    Tcp,
    Http,
    Https,
}

/// Who may connect. With no ranges, no tags and no denial, everyone who can reach the address.
///
/// A restricted Service may have no source, in one family or at all. It then admits nobody there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Both families, with contained ranges dropped and siblings merged.
    pub ranges: Vec<IpNet>,
    pub service_tags: Vec<String>,
    /// Everything else is denied, the virtual network included. A bad entry in any list of sources sets this too.
    pub deny_others: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrivateLink {
    pub name: Option<String>,
    /// The annotation's subnet, or else the internal subnet annotation.
    pub subnet: Option<String>,
    pub address_count: u8,
    /// At most `address_count`; the first is primary.
    pub addresses: Vec<Ipv4Addr>,
    pub fqdns: Vec<String>,
    pub visibility: Vec<String>,
    pub auto_approval: Vec<String>,
    pub proxy_protocol: bool,
}

impl Service {
    /// Stands for a Service that is gone, so that what it left is released like any other's. `namespace` must be one
    /// that no real Service can have.
    pub fn stand_in(namespace: &str, base: Base, record: Recorded) -> Self {
        Self {
            key: ServiceKey::new(namespace, base.as_str()),
            uid: base.to_string(),
            base,
            resource_version: String::new(),
            created: 0,
            labels: Labels::new(),
            has_finalizer: true,
            handed_over: false,
            published: Vec::new(),
            condition: None,
            needs_security_group: true,
            is_internal_by_default: false,
            record,
            goal: Goal::Release,
            paused: false,
            retain: false,
            selection: Selection::default(),
            warnings: Vec::new(),
        }
    }

    pub fn intent(&self) -> Option<&Intent> {
        match &self.goal {
            Goal::Serve(intent) => Some(intent),
            Goal::Invalid(_) | Goal::Release | Goal::Foreign => None,
        }
    }
}

impl Selection {
    pub fn is_pinned(&self) -> bool {
        !self.addresses.is_empty() || !self.public_ip_names.is_empty()
    }
}

impl Access {
    pub fn is_restricted(&self) -> bool {
        self.deny_others || !self.ranges.is_empty() || !self.service_tags.is_empty()
    }
}

impl Intent {
    pub fn is_internal(&self) -> bool {
        matches!(self.exposure, Exposure::Internal { .. })
    }

    /// Whether names of this family end in `-IPv6`.
    pub fn is_second(&self, family: Family) -> bool {
        family == Family::V6 && self.families.len() > 1
    }
}
