//! A rule's protocol and port, as Azure and as people spell them.

use azure_mgmt_network::package_2024_03::models::TransportProtocol;

use crate::intent::{Rule, RuleProtocol};
use crate::model::resource::BalancingRule;

pub fn transport(protocol: RuleProtocol) -> TransportProtocol {
    match protocol {
        RuleProtocol::Tcp => TransportProtocol::Tcp,
        RuleProtocol::Udp => TransportProtocol::Udp,
        RuleProtocol::All => TransportProtocol::All,
    }
}

/// Whether both take the same traffic.
pub fn carries(rule: &Rule, observed: &BalancingRule) -> bool {
    transport(rule.protocol) == observed.spec.protocol && i32::from(rule.frontend_port) == observed.spec.frontend_port
}

pub fn describe_port(rule: &Rule) -> String {
    match (rule.protocol, rule.frontend_port) {
        (_, 0) => "all (HA ports)".to_owned(),
        (RuleProtocol::Tcp, port) => format!("{port}/TCP"),
        (RuleProtocol::Udp, port) => format!("{port}/UDP"),
        (RuleProtocol::All, port) => format!("{port}/SCTP"),
    }
}
