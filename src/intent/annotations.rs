//! Every annotation that azlb knows. This table drives parsing, the messages and `docs/annotations.md`.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::ProbeProtocol;
use super::form::{self, Entries, Form, Pairs, PortReference, number};
use crate::config::ReclaimPolicy;
use crate::model::{ResourceId, Selector};

pub const UPSTREAM_PREFIX: &str = "service.beta.kubernetes.io";
pub const OWN_PREFIX: &str = "azlb";
/// Stands for a Service port's number in a name.
pub const ANY_PORT: &str = "<N>";

/// The part of an annotation that does not depend on the type of its value.
#[derive(Debug)]
pub struct Entry {
    /// Without `service.beta.kubernetes.io/`, but with any other prefix.
    pub name: &'static str,
    pub allowed: &'static str,
    /// The value that holds when it is absent. Empty where there is none.
    pub default: &'static str,
    /// What it takes for it to have an effect. Empty where it always has one.
    pub needs: &'static str,
    #[cfg(test)]
    pub meaning: &'static str,
}

pub struct Annotation<T> {
    pub entry: Entry,
    pub form: Form<T>,
    port: Option<u16>,
}

impl Entry {
    /// The full key. That of a per-port annotation holds [`ANY_PORT`].
    pub fn key(&self) -> String {
        if self.name.contains('/') { self.name.to_owned() } else { format!("{UPSTREAM_PREFIX}/{}", self.name) }
    }
}

impl<T> Annotation<T> {
    /// A per-port annotation, for this port.
    pub fn of_port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    pub fn key(&self) -> String {
        let key = self.entry.key();
        match self.port {
            Some(port) => key.replace(ANY_PORT, &port.to_string()),
            None => key,
        }
    }

    /// The table's default as a value.
    pub fn default_value(&self) -> T
    where
        T: Default,
    {
        (self.form.parse)(self.entry.default).unwrap_or_default()
    }
}

macro_rules! annotations {
    ($($section:literal {
        $($constant:ident: $value:ty = $name:literal, $form:expr, $(default $default:literal,)? $(needs $needs:expr,)?
            => $meaning:literal;)*
    })*) => {
        $($(pub const $constant: Annotation<$value> = Annotation {
            entry: Entry {
                name: $name,
                allowed: $form.allowed,
                default: concat!($($default)?),
                needs: [$($needs,)? ""][0],
                #[cfg(test)]
                meaning: $meaning,
            },
            form: $form,
            port: None,
        };)*)*

        /// Each heading of the reference page, with its annotations.
        pub const SECTIONS: &[(&str, &[Entry])] = &[$(($section, &[$($constant.entry),*])),*];
    };
}

pub fn all() -> impl Iterator<Item = &'static Entry> {
    SECTIONS.iter().flat_map(|(_, entries)| *entries)
}

const PUBLIC: &str = "a public Service";
const MANAGED_NSG: &str = "security rules that azlb manages";
const LINK: &str = "a private link service from `azure-pls-create`";
const TUNABLE_PROBE: &str = "a probe other than the shared one";
const PORT_PROBE: &str = "a TCP port with a probe of its own";

annotations! {
    "Addresses" {
        INTERNAL: bool = "azure-load-balancer-internal", form::BOOLEAN, default "false",
            => "Gives the Service a private address on the internal load balancer.";
        INTERNAL_SUBNET: String = "azure-load-balancer-internal-subnet", form::NAME, needs "an internal Service",
            => "The subnet of the private address, instead of the cloud config's `subnetName`.";
        IPV4: IpAddr = "azure-load-balancer-ipv4", form::IPV4, needs "a Service with IPv4",
            => "Pins a private address, or selects an existing public IP. Services that name one address share it. \
                Overrides `spec.loadBalancerIP`.";
        IPV6: IpAddr = "azure-load-balancer-ipv6", form::IPV6, needs "a Service with IPv6",
            => "The same for IPv6.";
        PIP_NAME: String = "azure-pip-name", form::NAME, needs PUBLIC,
            => "Selects an existing public IP. Takes precedence over a prefix and an address.";
        PIP_NAME_IPV6: String = "azure-pip-name-ipv6", form::NAME, needs "a public Service with IPv6",
            => "The same for IPv6. A Service with IPv6 alone falls back to `azure-pip-name`.";
        PIP_PREFIX: ResourceId = "azure-pip-prefix-id", form::PREFIX_ID,
            needs "a public Service that names no public IP",
            => "The prefix that a new public IP comes from. Takes precedence over an address.";
        PIP_PREFIX_IPV6: ResourceId = "azure-pip-prefix-id-ipv6", form::PREFIX_ID,
            needs "a public Service with IPv6 that names no public IP",
            => "The same for IPv6. A Service with IPv6 alone falls back to `azure-pip-prefix-id`.";
        PIP_GROUP: String = "azure-load-balancer-resource-group", form::GROUP, needs PUBLIC,
            => "The resource group of the public IP, instead of the cloud config's `resourceGroup`.";
        DNS_LABEL: String = "azure-dns-label-name", form::DNS_LABEL, needs PUBLIC,
            => "The public IP's DNS label. An empty value removes the label; removing the annotation leaves it.";
        PIP_TAGS: Pairs = "azure-pip-tags", form::TAGS, needs PUBLIC,
            => "Tags for a public IP that azlb manages. They override the cloud config's.";
        PIP_IP_TAGS: Pairs = "azure-pip-ip-tags", form::IP_TAGS, needs PUBLIC,
            => "IP tags for a new public IP, such as `RoutingPreference=Internet`. An edit never replaces the address.";
        ADDITIONAL_IPS: Vec<IpAddr> = "azure-additional-public-ips", form::ADDRESSES,
            => "More addresses for the Service's status and security rules, such as a global load balancer's.";
        RECLAIM_POLICY: ReclaimPolicy = "azlb/reclaim-policy", form::RECLAIM_POLICY,
            => "`Retain` keeps the address when the Service is deleted, for the next Service of that name. So does \
                an unreadable value. Overrides `--default-reclaim-policy`.";
    }
    "Rules" {
        IDLE_TIMEOUT: u8 = "azure-load-balancer-tcp-idle-timeout", number!(u8, 4, 100), default "4",
            needs "a load-balancing rule",
            => "Minutes for which an idle connection stays open.";
        DISABLE_TCP_RESET: bool = "azure-load-balancer-disable-tcp-reset", form::BOOLEAN, default "false",
            needs "a TCP or HA-ports rule",
            => "Drops idle connections silently, without a reset.";
        HA_PORTS: bool = "azure-load-balancer-enable-high-availability-ports", form::BOOLEAN, default "false",
            needs "an internal Service",
            => "Forwards every port and protocol with one rule.";
        DISABLE_FLOATING_IP: bool = "azure-disable-load-balancer-floating-ip", form::BOOLEAN, default "false",
            => "Sends traffic to the nodes' own addresses and node ports.";
        PORT_NO_RULE: bool = "port_<N>_no_lb_rule", form::BOOLEAN, default "false",
            needs "a Service without HA ports",
            => "Gives the port neither a rule nor a probe.";
    }
    "Health probes" {
        PROBE_PROTOCOL: ProbeProtocol = "azure-load-balancer-health-probe-protocol", form::PROBE_PROTOCOL,
            default "tcp", needs "a TCP port with a probe of its own and no `appProtocol`",
            => "How node ports are probed. An unknown value means `tcp`.";
        PROBE_PATH: String = "azure-load-balancer-health-probe-request-path", form::PATH, default "/",
            needs "a port with an HTTP or HTTPS probe of its own",
            => "The path that must answer with 200.";
        PROBE_INTERVAL: u16 = "azure-load-balancer-health-probe-interval", number!(u16, 5, 59), default "5",
            needs TUNABLE_PROBE,
            => "Seconds between probes.";
        PROBE_COUNT: u16 = "azure-load-balancer-health-probe-num-of-probe", number!(u16, 2, 23), default "2",
            needs TUNABLE_PROBE,
            => "Failed probes after which a node gets no new connections. Times the interval, it must be under 120.";
        PORT_PROBE_PROTOCOL: ProbeProtocol = "port_<N>_health-probe_protocol", form::PROBE_PROTOCOL, needs PORT_PROBE,
            => "Overrides the port's `appProtocol`, which in turn overrides the Service's probe protocol.";
        PORT_PROBE_PATH: String = "port_<N>_health-probe_request-path", form::PATH,
            needs "a port with an HTTP or HTTPS probe of its own",
            => "Overrides the Service's path.";
        PORT_PROBE_INTERVAL: u16 = "port_<N>_health-probe_interval", number!(u16, 5, 59), needs PORT_PROBE,
            => "Overrides the Service's interval.";
        PORT_PROBE_COUNT: u16 = "port_<N>_health-probe_num-of-probe", number!(u16, 2, 23), needs PORT_PROBE,
            => "Overrides the Service's number of probes.";
        PORT_PROBE_PORT: PortReference = "port_<N>_health-probe_port", form::PORT,
            needs "a TCP port with a probe other than the shared one",
            => "What to probe: a Service port stands for its node port, and any other number is a port on the node. \
                Gives a port of a `Local` Service a probe of its own.";
        PORT_NO_PROBE: bool = "port_<N>_no_probe_rule", form::BOOLEAN, default "false",
            needs "a port with a rule of its own",
            => "Leaves the port's rule without a probe.";
    }
    "Access" {
        ALLOWED_RANGES: Entries<IpNet> = "azure-allowed-ip-ranges", form::RANGES, needs MANAGED_NSG,
            => "The sources that may connect. An error together with `spec.loadBalancerSourceRanges`.";
        SOURCE_RANGES: Entries<IpNet> = "load-balancer-source-ranges", form::RANGES, needs MANAGED_NSG,
            => "Adds to `azure-allowed-ip-ranges`.";
        SERVICE_TAGS: Entries<String> = "azure-allowed-service-tags", form::SERVICE_TAGS, needs MANAGED_NSG,
            => "Sources that may connect, besides any ranges.";
        DENY_OTHERS: bool = "azure-deny-all-except-load-balancer-source-ranges", form::BOOLEAN, default "false",
            needs "source ranges, and security rules that azlb manages",
            => "Also shuts out the rest of the virtual network, which Azure admits by default.";
        DISABLE_NSG: bool = "azure-disable-load-balancer-nsg-rule", form::BOOLEAN, default "false",
            => "Removes the Service's security rules, and leaves access to you.";
    }
    "Private link" {
        LINK_CREATE: bool = "azure-pls-create", form::BOOLEAN, default "false",
            needs "NIC-based pools, IPv4, and an internal Service or one without floating IP",
            => "Creates a private link service on the frontend. It stays until the frontend goes.";
        LINK_NAME: String = "azure-pls-name", form::NAME, needs LINK,
            => "Its name, instead of `pls-` and the frontend's. It cannot change.";
        LINK_GROUP: String = "azure-pls-resource-group", form::GROUP,
            => "Its resource group, instead of the cloud config's `privateLinkServiceResourceGroup`.";
        LINK_SUBNET: String = "azure-pls-ip-configuration-subnet", form::NAME, needs LINK,
            => "The subnet of its NAT addresses, instead of the frontend's.";
        LINK_ADDRESS_COUNT: u8 = "azure-pls-ip-configuration-ip-address-count", number!(u8, 1, 8), default "1",
            needs LINK,
            => "How many NAT addresses it has.";
        LINK_ADDRESSES: Vec<Ipv4Addr> = "azure-pls-ip-configuration-ip-address", form::LINK_ADDRESSES, needs LINK,
            => "Static NAT addresses, no more than the count. The first is primary.";
        LINK_FQDNS: Vec<String> = "azure-pls-fqdns", form::HOST_NAMES, needs LINK,
            => "Its domain names.";
        LINK_VISIBILITY: Vec<String> = "azure-pls-visibility", form::SUBSCRIPTIONS, needs LINK,
            => "Who can find it.";
        LINK_AUTO_APPROVAL: Vec<String> = "azure-pls-auto-approval", form::SUBSCRIPTIONS, needs LINK,
            => "Whose connections need no approval.";
        LINK_PROXY_PROTOCOL: bool = "azure-pls-proxy-protocol", form::BOOLEAN, default "false", needs LINK,
            => "Starts each connection with a PROXY v2 header. A `Local` Service is then probed port by port.";
    }
    "Placement and operation" {
        CONFIGURATIONS: Vec<String> = "azure-load-balancer-configurations", form::NAMES,
            needs "`multipleStandardLoadBalancerConfigurations` in the cloud config",
            => "The load balancers that may take the Service.";
        NODE_SELECTOR: Selector = "azlb/node-selector", form::SELECTOR,
            needs "IP-based pools",
            => "Only these nodes take the Service's traffic.";
        PAUSED: bool = "azlb/paused", form::BOOLEAN, default "false",
            => "Nothing of the Service changes in Azure, even if it is deleted. An unreadable value pauses too.";
    }
}

/// Names under upstream's prefix that azlb never acts on, and why.
pub const RETIRED: [(&str, &str); 3] = [
    ("azure-load-balancer-mode", "it chooses among Basic load balancers, which azlb does not serve"),
    ("azure-load-balancer-mixed-protocols", "any Service may mix TCP and UDP"),
    ("azure-shared-securityrule", "Services with the same sources and ports always share a security rule"),
];
