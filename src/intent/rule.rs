//! A Service's load-balancing rules.

use super::annotations as known;
use super::names::Names;
use super::probe::Probes;
use super::reader::Reader;
use super::spec::{PORTS, SpecPort};
use super::{Rule, RuleProtocol};
use crate::model::{Family, Protocol};

/// What the rules of one Service in one family have in common.
pub struct Rules<'a> {
    pub family: Family,
    pub names: Names<'a>,
    pub ports: &'a [SpecPort<'a>],
    pub probes: &'a Probes<'a>,
    pub internal: bool,
    pub floating_ip: bool,
    pub source_ip_affinity: bool,
    pub denies_others: bool,
}

impl Rules<'_> {
    pub fn parse(&self, reader: &mut Reader<'_>) -> Vec<Rule> {
        let wants_all_ports = self.internal && reader.flag(&known::HA_PORTS);
        if wants_all_ports && (self.can_float() || !self.denies_others) {
            return Vec::from_iter(self.for_all_ports(reader));
        } else if wants_all_ports {
            // Denying every port of the nodes would cut them off from each other.
            let message = "over IPv6 it would lead to every port of the nodes, which cannot be denied to other \
                           sources; that family serves only the ports in spec.ports, so list all that you need";
            reader.warn("PortsLimited", known::HA_PORTS.key(), message);
        }
        let has_rule = |port: &&SpecPort| wants_all_ports || !reader.flag(&known::PORT_NO_RULE.of_port(port.port.port));
        let ports = Vec::from_iter(self.ports.iter().filter(has_rule));
        ports.into_iter().map(|port| self.for_port(port, reader)).collect()
    }

    /// An internal load balancer has no floating IP for IPv6.
    fn can_float(&self) -> bool {
        !(self.internal && self.family == Family::V6)
    }

    /// A rule for every port, without a probe.
    fn blank(&self, name: String, reader: &mut Reader<'_>) -> Rule {
        Rule {
            name,
            family: self.family,
            protocol: RuleProtocol::All,
            frontend_port: 0,
            backend_port: 0,
            floating_ip: self.can_float(),
            idle_timeout_minutes: reader.get_or_default(&known::IDLE_TIMEOUT),
            tcp_reset: false,
            source_ip_affinity: self.source_ip_affinity,
            probe: None,
        }
    }

    fn for_all_ports(&self, reader: &mut Reader<'_>) -> Option<Rule> {
        let first = &self.ports.first()?.port;
        let name = self.names.of(first.protocol, first.port);
        Some(Rule {
            tcp_reset: !reader.flag(&known::DISABLE_TCP_RESET),
            probe: self.probes.for_all_ports(&name, &self.names, reader),
            ..self.blank(name, reader)
        })
    }

    fn for_port(&self, port: &SpecPort<'_>, reader: &mut Reader<'_>) -> Rule {
        let (protocol, number) = (port.port.protocol, port.port.port);
        if protocol == Protocol::Sctp && !self.internal {
            let internal = known::INTERNAL.key();
            reader.refuse(PORTS, format!("SCTP port {number} needs an internal load balancer; set {internal} to true"));
        }
        let floating_ip = self.floating_ip && self.can_float();
        let backend_port = if floating_ip { Some(number) } else { port.target };
        if backend_port.is_none() {
            let message = format!(
                "{protocol} port {number} needs a node port, as its {} rule has no floating IP; \
                 give it a nodePort, or set spec.allocateLoadBalancerNodePorts to true",
                self.family
            );
            reader.refuse(PORTS, message);
        }
        let name = self.names.of(protocol, number);
        let probed = !reader.flag(&known::PORT_NO_PROBE.of_port(number));
        Rule {
            protocol: match protocol {
                Protocol::Tcp => RuleProtocol::Tcp,
                Protocol::Udp => RuleProtocol::Udp,
                Protocol::Sctp => RuleProtocol::All,
            },
            frontend_port: number,
            backend_port: backend_port.unwrap_or(number),
            floating_ip,
            tcp_reset: protocol == Protocol::Tcp && !reader.flag(&known::DISABLE_TCP_RESET),
            probe: if probed { self.probes.for_port(port, &name, &self.names, reader) } else { None },
            ..self.blank(name, reader)
        }
    }
}
