//! What one security group does with one source. The first rule by priority decides.
//!
//! Only Azure knows what a service tag holds, so `Internet` stands for the public ranges, `VirtualNetwork` for the
//! private ones, and any other tag only for itself.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::is_private;
use crate::model::resource::SecurityRule;

pub const INTERNET: &str = "Internet";
pub const NETWORK: &str = "VirtualNetwork";
pub const PROBES: &str = "AzureLoadBalancer";
const PROBE_ADDRESS: &str = "168.63.129.16";

/// Rules are given as their name and priority.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Passage {
    Allowed(String),
    /// No rule matches, and Azure admits the virtual network and its own probes.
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
    /// Somebody else's rule admits a part of the source, and the rest stays out.
    Partial(String),
    /// Somebody else's rule admits everybody to a restricted Service.
    Widened(String),
}

/// `rules` are those that concern the traffic, by priority.
pub fn passages(
    rules: &[&SecurityRule],
    source: &str,
    destination: IpAddr,
    is_ours: impl Fn(&SecurityRule) -> bool,
) -> Vec<Passage> {
    let (earlier, rest) = rules.split_at(rules.iter().position(|rule| decides(rule, source)).unwrap_or(rules.len()));
    let is_part = |its: &String| {
        let is_tag = range(its).is_none() && ![NETWORK, PROBES].iter().any(|tag| its.eq_ignore_ascii_case(tag));
        covers(source, its) || covers(its, source) || is_tag && source == INTERNET
    };
    let partial = |allow| {
        let foreign = earlier.iter().filter(move |rule| rule.allow == allow).filter(|rule| !is_ours(rule));
        foreign.filter(|rule| rule.sources.iter().any(is_part)).map(|rule| named(rule))
    };
    let verdict = match rest.first() {
        Some(rule) if rule.allow => Passage::Allowed(named(rule)),
        None if source == PROBES || is_private(destination) && covers(NETWORK, source) => Passage::AllowedByDefault,
        denial => {
            let shadows = rest.iter().find(|later| later.allow && is_ours(later) && decides(later, source));
            // Where azlb has a rule for the whole source, the Service asks for more than a part.
            return vec![match (partial(true).next().filter(|_| shadows.is_none()), denial) {
                (Some(rule), _) => Passage::Partial(rule),
                (None, None) => Passage::DeniedByDefault,
                (None, Some(rule)) => Passage::Denied {
                    rule: named(rule),
                    is_foreign: !is_ours(rule),
                    shadows: shadows.map(|it| named(it)),
                },
            }];
        }
    };
    [verdict].into_iter().chain(partial(false).map(Passage::Narrowed)).collect()
}

pub fn named(rule: &SecurityRule) -> String {
    format!("{} (priority {})", rule.name, rule.priority)
}

/// Whether a rule speaks for the whole of a source.
pub fn decides(rule: &SecurityRule, source: &str) -> bool {
    // azlb's own rule may list thousands, and is asked about each.
    let is_listed = rule.sources.binary_search_by(|its| its.as_str().cmp(source)).is_ok();
    let is_prober = |its: &str| source == PROBES && range(its).is_some() && covers(its, PROBE_ADDRESS);
    rule.source_ports.iter().any(|span| span == "*" || span == "0-65535")
        && (is_listed || rule.sources.iter().any(|its| covers(its, source) || is_prober(its)))
}

pub fn reaches(rule: &SecurityRule, destination: IpAddr) -> bool {
    // One without a destination names application security groups, which may well hold the nodes.
    let may_hold = rule.allow && is_private(destination) && rule.destinations.is_empty();
    rule.lists(&destination.into())
        || rule.named_destinations.iter().any(|tag| covers(tag, &destination.to_string()))
        || may_hold && rule.named_destinations.is_empty()
}

fn range(text: &str) -> Option<IpNet> {
    text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn covers(outer: &str, inner: &str) -> bool {
    match (range(outer), range(inner)) {
        _ if outer == "*" || outer.eq_ignore_ascii_case(inner) => true,
        (Some(outer), Some(inner)) => outer.contains(&inner),
        (Some(outer), None) => outer.prefix_len() == 0,
        (None, Some(inner)) => outer.eq_ignore_ascii_case(if is_private(inner.addr()) { NETWORK } else { INTERNET }),
        (None, None) => false,
    }
}
