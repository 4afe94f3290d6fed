//! Where a connection ends up: through a frontend, a rule, a pool and a security group, to a machine.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::Value;

use super::members::{ADDRESSES, Attachment, POOLS, attachments};
use super::rules::FRONTENDS;
use super::state::Azure;
use super::store::{Store, Stored};
use crate::model::{Kind, Protocol};
use crate::simulator::json::*;

/// Where Azure's probes come from, in each family.
const PROBERS: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0x1234, 0x5678, 0x9abc)),
];

#[derive(Clone, Copy)]
struct Packet {
    source: IpAddr,
    destination: IpAddr,
    protocol: Protocol,
    port: u16,
}

impl Azure {
    /// The Node names of the running machines that a new connection from `source` can reach.
    ///
    /// A probe passes unless a security group drops it. A source in the virtual network is `VirtualNetwork`, and any other is `Internet`.
    pub fn reach(&self, address: IpAddr, protocol: Protocol, port: u16, source: IpAddr) -> BTreeSet<String> {
        let store = &self.lock().store;
        let packet = Packet { source, destination: address, protocol, port };
        let mut reached = BTreeSet::new();
        for balancer in store.all(Kind::LoadBalancer).map(Stored::in_effect) {
            let Some(frontend) = children(balancer, FRONTENDS).iter().find(|frontend| store.receives(frontend, packet))
            else {
                continue;
            };
            for rule in children(balancer, "loadBalancingRules").iter().filter(|rule| forwards(rule, frontend, packet))
            {
                let pool =
                    reference(rule, "backendAddressPool").and_then(|id| child(balancer, "backendAddressPools", id));
                reached.extend(pool.into_iter().flat_map(|pool| store.deliver(balancer, rule, pool, packet)));
            }
        }
        reached
    }
}

/// A load-balancing rule that is in effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub balancer: String,
    pub rule: String,
    pub address: IpAddr,
    pub protocol: Protocol,
    pub port: u16,
    /// The port of the rule's probe.
    pub probe: Option<u16>,
}

impl Azure {
    /// Where connections can arrive. A rule for all protocols counts as TCP.
    pub fn listeners(&self) -> Vec<Listener> {
        let store = &self.lock().store;
        let port = |value: &Value| u16::try_from(value.as_u64()?).ok();
        let listener = |balancer: &Value, rule: &Value| {
            let probe = reference(rule, "probe").and_then(|id| child(balancer, "probes", id));
            Some(Listener {
                balancer: text(&balancer["name"]).to_owned(),
                rule: text(&rule["name"]).to_owned(),
                address: store.address_of(child(balancer, FRONTENDS, reference(rule, "frontendIPConfiguration")?)?)?,
                protocol: if is(property(rule, "protocol"), "Udp") { Protocol::Udp } else { Protocol::Tcp },
                port: port(property(rule, "frontendPort"))?,
                probe: probe.and_then(|probe| port(property(probe, "port"))),
            })
        };
        let balancers = store.all(Kind::LoadBalancer).map(Stored::in_effect);
        balancers
            .flat_map(|it| children(it, "loadBalancingRules").iter().filter_map(move |rule| listener(it, rule)))
            .collect()
    }
}

#[cfg(test)]
impl Azure {
    /// The addresses of all public IPs and internal frontends that are not on their way out.
    pub fn allocated(&self) -> BTreeSet<IpAddr> {
        let store = &self.lock().store;
        let staying =
            |kind| store.all(kind).filter(|it| it.state != super::store::State::Deleting).map(|it| &it.document);
        let frontends = staying(Kind::LoadBalancer).flat_map(|balancer| children(balancer, FRONTENDS));
        let private = frontends.map(|frontend| property(frontend, "privateIPAddress"));
        staying(Kind::PublicIp).map(|ip| property(ip, "ipAddress")).chain(private).filter_map(address).collect()
    }

    /// Whether a security group lets a TCP connection through, with no load balancer on its way.
    pub fn passes(&self, group: &crate::model::ResourceId, source: IpAddr, destination: IpAddr, port: u16) -> bool {
        let store = &self.lock().store;
        let packet = Packet { source, destination, protocol: Protocol::Tcp, port };
        store.all(Kind::SecurityGroup).any(|it| it.id == *group && store.allows(it.in_effect(), packet))
    }
}

fn forwards(rule: &Value, frontend: &Value, packet: Packet) -> bool {
    let (protocol, port) = (property(rule, "protocol"), property(rule, "frontendPort"));
    (*port == packet.port || *port == 0)
        && (is(protocol, "All") || is(protocol, &packet.protocol.to_string()))
        && reference(rule, "frontendIPConfiguration").is_some_and(|id| is(&frontend["id"], id))
}

impl Store {
    fn address_of(&self, frontend: &Value) -> Option<IpAddr> {
        match reference(frontend, "publicIPAddress") {
            Some(id) => address(property(self.find(Kind::PublicIp, id)?.in_effect(), "ipAddress")),
            None => address(property(frontend, "privateIPAddress")),
        }
    }

    fn receives(&self, frontend: &Value, packet: Packet) -> bool {
        self.address_of(frontend) == Some(packet.destination)
            && (reference(frontend, "subnet").is_none() || self.is_private(packet.source))
    }

    fn deliver(&self, balancer: &Value, rule: &Value, pool: &Value, packet: Packet) -> Vec<String> {
        // The administrative state overrides a probe, so it needs one.
        let down = |entry: &&Value| reference(rule, "probe").is_some() && is(property(entry, "adminState"), "Down");
        let entries = children(pool, ADDRESSES).iter().filter(|entry| !down(entry));
        let listed: BTreeSet<IpAddr> = entries.filter_map(|entry| address(property(entry, "ipAddress"))).collect();
        let port = property(rule, "backendPort").as_u64().and_then(|port| u16::try_from(port).ok());
        let port = port.filter(|port| *port != 0).unwrap_or(packet.port);
        let floating = *property(rule, "enableFloatingIP") == true;
        let probe = reference(rule, "probe").and_then(|id| child(balancer, "probes", id));
        let probed = probe.and_then(|probe| u16::try_from(property(probe, "port").as_u64()?).ok());
        let arrives = |member: Attachment<'_>| {
            let own = member.address.filter(|own| own.is_ipv4() == packet.destination.is_ipv4())?;
            let names_it = references(member.configuration, POOLS).any(|id| is(&pool["id"], id));
            let joined = listed.contains(&own) || names_it && children(pool, ADDRESSES).is_empty();
            let packet = Packet { destination: if floating { packet.destination } else { own }, port, ..packet };
            let source = PROBERS[usize::from(own.is_ipv6())];
            let is_up = |port| self.admits(&member, Packet { source, destination: own, protocol: Protocol::Tcp, port });
            (joined && self.admits(&member, packet) && probed.is_none_or(is_up))
                .then(|| self.running_machine(member.owner))?
        };
        self.attachable().flat_map(|owner| attachments(owner, owner.in_effect())).filter_map(arrives).collect()
    }

    fn running_machine(&self, owner: &Stored) -> Option<String> {
        let machine = match owner.id.kind() {
            Kind::Nic => &self.find(Kind::Vm, reference(&owner.document, "virtualMachine")?)?.document,
            _ => &owner.document,
        };
        let running = items(&property(machine, "instanceView")["statuses"])
            .iter()
            .any(|status| is(&status["code"], "PowerState/running"));
        running.then(|| text(&property(machine, "osProfile")["computerName"]).to_owned())
    }

    /// A Standard load balancer is closed unless a security group opens it.
    fn admits(&self, member: &Attachment<'_>, packet: Packet) -> bool {
        let subnet = reference(member.configuration, "subnet").and_then(|id| self.find_part(Kind::Subnet, id));
        let guarded = subnet.map(|(_, subnet)| subnet).into_iter().chain([member.interface]);
        let groups = guarded.filter_map(|it| self.find(Kind::SecurityGroup, reference(it, "networkSecurityGroup")?));
        let verdict = groups.map(|group| self.allows(group.in_effect(), packet)).reduce(|one, other| one && other);
        verdict.unwrap_or_else(|| self.is_private(packet.source) || PROBERS.contains(&packet.source))
    }

    fn allows(&self, group: &Value, packet: Packet) -> bool {
        let applies = |rule: &&Value| {
            let covers =
                |one, many, address| one_or_many(rule, one, many).iter().any(|prefix| self.covers(prefix, address));
            let protocol = property(rule, "protocol");
            is(property(rule, "direction"), "Inbound")
                && (is(protocol, "*") || is(protocol, &packet.protocol.to_string()))
                && one_or_many(rule, "destinationPortRange", "destinationPortRanges")
                    .iter()
                    .any(|range| spans(range, packet.port))
                && covers("sourceAddressPrefix", "sourceAddressPrefixes", packet.source)
                && covers("destinationAddressPrefix", "destinationAddressPrefixes", packet.destination)
        };
        let first = children(group, "securityRules")
            .iter()
            .filter(applies)
            .min_by_key(|rule| property(rule, "priority").as_u64());
        let by_default = || {
            PROBERS.contains(&packet.source) || self.is_private(packet.source) && self.is_private(packet.destination)
        };
        first.map_or_else(by_default, |rule| is(property(rule, "access"), "Allow"))
    }

    fn covers(&self, prefix: &str, address: IpAddr) -> bool {
        match prefix {
            "*" => true,
            "AzureLoadBalancer" => PROBERS.contains(&address),
            "Internet" => !self.covers("VirtualNetwork", address),
            "VirtualNetwork" => self.is_private(address) || PROBERS.contains(&address),
            _ => prefix.parse() == Ok(address) || prefix.parse::<IpNet>().is_ok_and(|range| range.contains(&address)),
        }
    }

    pub(super) fn is_private(&self, address: IpAddr) -> bool {
        let spaces = self
            .all(Kind::VirtualNetwork)
            .flat_map(|network| items(&property(&network.document, "addressSpace")["addressPrefixes"]));
        spaces.filter_map(|space| text(space).parse::<IpNet>().ok()).any(|space| space.contains(&address))
    }
}

fn spans(range: &str, port: u16) -> bool {
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    range == "*" || low.parse().is_ok_and(|low: u16| low <= port) && high.parse().is_ok_and(|high: u16| port <= high)
}
