//! What a user asks of a Service, in terms that owe nothing to azlb's parser.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use crate::model::{Family, Protocol};

/// The public IP that the user made. Its IPv6 twin ends in `-IPv6`, and so does that of [`PREFIX`].
pub const USER_IP: &str = "users-own";
pub const PREFIX: &str = "block";
/// A second resource group.
pub const FAR: &str = "far";
/// A global load balancer's address.
pub const ADDITIONAL: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(198, 18, 9, 9));
/// A label of every node that nothing happens to, and of some others.
pub const CHOSEN: &str = "chosen";
/// What a port with a tuned probe has probed.
pub const PROBED_PORT: u16 = 8080;

/// Every list of source ranges has these. They hold each [`insider`], and no [`outsider`].
const RANGES: [&str; 4] = ["198.51.100.0/24", "10.200.0.0/16", "2001:db8:aa::/48", "fd00:0:0:aa::/64"];
/// These hold each [`guest`].
const MORE_RANGES: [&str; 4] = ["100.64.0.0/24", "10.210.0.0/16", "2001:db8:cc::/48", "fd00:0:0:cc::/64"];

pub type Port = (Protocol, u16);

#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    /// Of type `LoadBalancer`.
    pub balanced: bool,
    pub internal: bool,
    pub address: Address,
    pub families: Vec<Family>,
    pub ports: BTreeSet<Port>,
    pub sources: Sources,
    pub deny_all: bool,
    pub floating_ip: bool,
    pub local: bool,
    pub retain: bool,
    pub invalid: bool,
    pub paused: bool,
    pub extras: BTreeSet<Extra>,
    /// Makes its DNS label unique, as Azure demands.
    pub serial: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Address {
    Generated,
    /// Generated, from [`PREFIX`].
    Prefixed,
    /// Generated, in the group [`FAR`].
    Far,
    /// Generated, in the subnet `services`.
    Subnet,
    UsersOwn,
    /// Another Service's.
    Shared(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sources {
    Ranges,
    MoreRanges,
    Anyone,
}

/// What fewer Services ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extra {
    /// Its ranges are in annotations, along with a service tag.
    AnnotatedRanges,
    /// An idle timeout, no TCP reset, and HTTP probes.
    Tuned,
    /// Its first TCP port has a probe like no other.
    TunedPort,
    /// Its first port has no probe.
    UnprobedPort,
    /// Its last port has no rule.
    IdlePort,
    /// A DNS label and tags.
    Labelled,
    IpTagged,
    SelectsNodes,
    /// It asks for the second load balancer.
    Placed,
    Additional,
    HaPorts,
    /// The user writes its security rules.
    OwnSecurity,
    Link,
    /// With [`Self::Link`]: nothing about that is left to the defaults.
    TunedLink,
}

impl Wish {
    pub fn plain(port: Port) -> Self {
        Self {
            balanced: true,
            internal: false,
            address: Address::Generated,
            families: vec![Family::V4],
            ports: [port].into(),
            sources: Sources::Anyone,
            deny_all: false,
            floating_ip: true,
            local: false,
            retain: false,
            invalid: false,
            paused: false,
            extras: BTreeSet::new(),
            serial: 0,
        }
    }

    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    /// azlb must give it nothing new.
    pub fn is_frozen(&self) -> bool {
        self.invalid || self.paused
    }

    pub fn is_restricted(&self) -> bool {
        self.sources != Sources::Anyone && (self.deny_all || !self.internal) && !self.has(Extra::OwnSecurity)
    }

    pub fn has_generated_address(&self) -> bool {
        self.balanced && !matches!(self.address, Address::UsersOwn | Address::Shared(_))
    }

    /// Whether both ask for the same addresses. A private one belongs to its load balancer.
    pub fn is_placed_like(&self, other: &Self) -> bool {
        let place = |it: &Self| (it.balanced, it.internal, it.address, it.internal && it.has(Extra::Placed));
        place(self) == place(other)
    }

    pub fn ranges(&self) -> Vec<&'static str> {
        match self.sources {
            Sources::Anyone => Vec::new(),
            Sources::Ranges => RANGES.into(),
            Sources::MoreRanges => [RANGES, MORE_RANGES].concat(),
        }
    }

    /// Whether one rule leads every port of this address to the nodes.
    pub fn has_all_ports(&self, address: IpAddr) -> bool {
        self.has(Extra::HaPorts) && !(address.is_ipv6() && self.is_restricted())
    }

    /// The number whose ports have no rule.
    pub fn idle_port(&self) -> Option<u16> {
        let numbers: BTreeSet<u16> = self.ports.iter().map(|(_, number)| *number).collect();
        numbers.last().copied().filter(|_| numbers.len() > 1 && self.has(Extra::IdlePort) && !self.has(Extra::HaPorts))
    }

    pub fn open_ports(&self) -> impl Iterator<Item = Port> {
        self.ports.iter().copied().filter(|(_, number)| Some(*number) != self.idle_port())
    }

    pub fn tuned_port(&self) -> Option<u16> {
        let first = self.open_ports().find(|(protocol, _)| *protocol == Protocol::Tcp);
        first.map(|(_, number)| number).filter(|it| self.has(Extra::TunedPort) && Some(*it) != self.unprobed_port())
    }

    pub fn unprobed_port(&self) -> Option<u16> {
        self.open_ports().next().map(|(_, number)| number).filter(|_| self.has(Extra::UnprobedPort))
    }

    pub fn dns_label(&self) -> Option<String> {
        (self.has(Extra::Labelled) && self.has_generated_address() && !self.internal)
            .then(|| format!("label-{}", self.serial))
    }

    /// Whether the ports that both have lead to the same nodes at the same addresses.
    pub fn leads_like(&self, other: &Self) -> bool {
        let reroutes = [Extra::SelectsNodes, Extra::Placed, Extra::HaPorts, Extra::OwnSecurity];
        self.is_placed_like(other) && reroutes.into_iter().all(|extra| self.has(extra) == other.has(extra))
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?} {:?} from {:?}", self.address, self.families, self.ports, self.sources)?;
        let traits = [
            (!self.balanced, "ClusterIP"),
            (self.internal, "internal"),
            (self.deny_all, "deny-all"),
            (!self.floating_ip, "no floating IP"),
            (self.local, "Local"),
            (self.retain, "Retain"),
            (self.invalid, "invalid"),
            (self.paused, "paused"),
        ];
        traits.iter().filter(|(applies, _)| *applies).try_for_each(|(_, name)| write!(f, ", {name}"))?;
        self.extras.iter().try_for_each(|extra| write!(f, ", {extra:?}"))
    }
}

/// The name of an IPv4 thing, or of its IPv6 twin.
pub fn twin(name: &str, family: Family) -> String {
    if family == Family::V6 { format!("{name}-IPv6") } else { name.to_owned() }
}

pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

/// A client of `address` that any source ranges let in.
pub fn insider(address: IpAddr) -> IpAddr {
    client(address, ["198.51.100.1", "10.200.0.1", "2001:db8:aa::1", "fd00:0:0:aa::1"])
}

/// A client of `address` that only [`Sources::MoreRanges`] lets in.
pub fn guest(address: IpAddr) -> IpAddr {
    client(address, ["100.64.0.1", "10.210.0.1", "2001:db8:cc::1", "fd00:0:0:cc::1"])
}

/// A client of `address` that the source ranges keep out.
pub fn outsider(address: IpAddr) -> IpAddr {
    client(address, ["192.0.2.1", "10.255.0.1", "2001:db8:ff::1", "fd00:0:0:ff::1"])
}

fn client(address: IpAddr, clients: [&str; 4]) -> IpAddr {
    clients[2 * usize::from(address.is_ipv6()) + usize::from(is_private(address))].parse().unwrap()
}
