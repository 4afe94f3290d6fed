//! What the security group does with the sources that a Service asks for. The first rule by priority decides.
//!
//! Only Azure knows what a service tag holds, so `Internet` stands for the public ranges, `VirtualNetwork` for the
//! private ones, and any other tag only for itself.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::intent::{Access, Service};
use crate::model::resource::{BalancingRule, SecurityGroup, SecurityRule};
use crate::model::{Family, is_private};
use crate::plan::service::case::HeldFrontend;
use crate::plan::service::security::protocol_of;
use crate::plan::service::survey::Survey;

const INTERNET: &str = "Internet";
const NETWORK: &str = "VirtualNetwork";

pub struct Gate {
    pub sources: Vec<String>,
    pub passage: Passage,
}

/// Rules are given as their name and priority.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Passage {
    Allowed(String),
    /// No rule matches, and Azure admits the virtual network.
    AllowedByDefault,
    /// `shadows` is azlb's rule that would have allowed it.
    Denied {
        rule: String,
        is_foreign: bool,
        shadows: Option<String>,
    },
    DeniedByDefault,
    /// Somebody else's rule keeps a part of the source out.
    Narrowed(String),
    /// Somebody else's rule admits everybody to a restricted Service.
    Widened(String),
}

pub fn gates(
    survey: &Survey,
    service: &Service,
    held: &HeldFrontend,
    rule: &BalancingRule,
    destinations: &[IpAddr],
) -> Vec<Gate> {
    let Some(group) = survey.azure.known::<SecurityGroup>(&survey.settings.security_group).present() else {
        return Vec::new();
    };
    let protocol = protocol_of(rule);
    let port = rule.spec.backend_port.unwrap_or(rule.spec.frontend_port).try_into().unwrap_or(0);
    let mut rules: Vec<&SecurityRule> =
        group.rules.iter().filter(|it| it.inbound && it.concerns(protocol, port)).collect();
    rules.sort_by_key(|rule| rule.priority);
    let is_ours = |rule: &SecurityRule| survey.owner.may_edit_security_rule(&rule.name);
    let access = service.intent().and_then(|intent| intent.access.clone()).unwrap_or_default();
    let everybody = if held.public_ip.is_some() { INTERNET } else { NETWORK };
    let mut gates = BTreeMap::<Passage, Vec<String>>::new();
    let mut note = |passage, source: &str| {
        let sources = gates.entry(passage).or_default();
        if sources.iter().all(|known| known != source) {
            sources.push(source.to_owned());
        }
    };
    for destination in destinations {
        let rules: Vec<&SecurityRule> = rules.iter().copied().filter(|rule| reaches(rule, *destination)).collect();
        for source in sources(&access, held.family, everybody) {
            passages(&rules, &source, is_private(*destination), is_ours).into_iter().for_each(|it| note(it, &source));
        }
        let widens = |rule: &&&SecurityRule| rule.allow && !is_ours(rule) && access.is_restricted();
        if let Some(rule) = rules.iter().find(|rule| decides(rule, everybody)).filter(widens) {
            note(Passage::Widened(named(rule)), everybody);
        }
    }
    gates.into_iter().map(|(passage, sources)| Gate { sources, passage }).collect()
}

fn sources(access: &Access, family: Family, everybody: &str) -> Vec<String> {
    let ranges = access.ranges.iter().filter(|range| Family::of(range.addr()) == family).map(ToString::to_string);
    let open = (!access.is_restricted()).then(|| everybody.to_owned());
    ranges.chain(access.service_tags.iter().cloned()).chain(open).collect()
}

fn passages(
    rules: &[&SecurityRule],
    source: &str,
    to_network: bool,
    is_ours: impl Fn(&SecurityRule) -> bool,
) -> Vec<Passage> {
    let (earlier, rest) = rules.split_at(rules.iter().position(|rule| decides(rule, source)).unwrap_or(rules.len()));
    let verdict = match rest.first() {
        Some(rule) if rule.allow => Passage::Allowed(named(rule)),
        Some(rule) => {
            let shadowed = rest.iter().find(|later| later.allow && is_ours(later) && decides(later, source));
            let shadows = shadowed.map(|rule| named(rule));
            return vec![Passage::Denied { rule: named(rule), is_foreign: !is_ours(rule), shadows }];
        }
        None if to_network && covers(NETWORK, source) => Passage::AllowedByDefault,
        None => return vec![Passage::DeniedByDefault],
    };
    let narrows = |rule: &&&SecurityRule| {
        !rule.allow && !is_ours(rule) && rule.sources.iter().any(|its| covers(source, its) || covers(its, source))
    };
    [verdict].into_iter().chain(earlier.iter().filter(narrows).map(|rule| Passage::Narrowed(named(rule)))).collect()
}

fn named(rule: &SecurityRule) -> String {
    format!("{} (priority {})", rule.name, rule.priority)
}

/// Whether a rule speaks for the whole of a source.
fn decides(rule: &SecurityRule, source: &str) -> bool {
    rule.source_ports.iter().any(|span| span == "*" || span == "0-65535")
        && rule.sources.iter().any(|its| covers(its, source))
}

fn reaches(rule: &SecurityRule, destination: IpAddr) -> bool {
    rule.lists(&destination.into()) || rule.named_destinations.iter().any(|tag| covers(tag, &destination.to_string()))
}

fn covers(outer: &str, inner: &str) -> bool {
    let range = |text: &str| text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    match (range(outer), range(inner)) {
        _ if outer == "*" || outer.eq_ignore_ascii_case(inner) => true,
        (Some(outer), Some(inner)) => outer.contains(&inner),
        (Some(outer), None) => outer.prefix_len() == 0,
        (None, Some(inner)) => outer.eq_ignore_ascii_case(if is_private(inner.addr()) { NETWORK } else { INTERNET }),
        (None, None) => false,
    }
}
