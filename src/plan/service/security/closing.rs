//! Load-balancing rules that go though their Service is kept, refused or has vanished: closing never waits.

use std::collections::BTreeMap;

use azure_mgmt_network::package_2024_03::models::TransportProtocol;
use hashbrown::{HashMap, HashSet};

use super::wants;
use crate::intent::{Goal, Port, Rule};
use crate::model::resource::BalancingRule;
use crate::model::{Base, Protocol};
use crate::plan::service::case::{Case, Course, Why, ports};
use crate::plan::service::ownership::{Found, is_ours, settings_check};
use crate::plan::service::survey::{Balancer, BalancerId, Obstacle, Survey};
use crate::plan::write::{Change, Impact, Verb};

/// By load balancer and key.
pub type Closings<'a> = BTreeMap<(BalancerId, &'a str), Change>;

pub fn find<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> Closings<'a> {
    let by_base: HashMap<Base, &Case> = cases.iter().map(|case| (case.service.base, case)).collect();
    let inherited: HashSet<&Base> = cases.iter().filter_map(Case::target).flat_map(|it| &it.predecessors).collect();
    let mut closings = Closings::new();
    for (index, balancer) in survey.each_balancer().filter(|(_, it)| it.doc.is_some_and(|it| !it.basic)) {
        for (rule, base) in balancer.rules().iter().filter_map(|rule| Some((rule, rule.base?))) {
            let case = by_base.get(&base).copied();
            let is_left = match case {
                Some(case) => is_stuck(survey, case, balancer),
                None => {
                    !survey.live.contains_key(&base) && !inherited.contains(&base) && is_ours(survey, Found::Rule(rule))
                }
            };
            if !is_left {
                continue;
            }
            let holder = rule.node_port().and_then(|port| survey.cluster.node_ports.get(&port));
            let is_astray = holder.is_some_and(|holder| {
                *holder != base && !by_base.get(holder).is_some_and(|case| may_inherit(survey, case, balancer, rule))
            });
            let why = match case.filter(|case| !may_have(case, balancer, rule)) {
                Some(case) => case.reason_to_leave(),
                None if case.is_some_and(|case| cannot_be_restricted(case, rule)) => {
                    "it leads to every port of the nodes"
                }
                None if is_astray => "its node port belongs to another Service now",
                None => continue,
            };
            let change = Change::new(Verb::Remove, format!("rule {}", rule.name), why).with(Impact::InterruptsTraffic);
            closings
                .insert((index, rule.key.as_str()), case.iter().map(|case| &case.service.key).fold(change, Change::of));
        }
    }
    closings
}

/// Whether a Service's own edits will not reach this load balancer soon. Under a wrong cluster name, nothing is touched.
fn is_stuck<'a>(survey: &Survey<'a>, case: &Case, balancer: &Balancer<'a>) -> bool {
    if case.is_active() {
        // It leaves a load balancer only once its target has taken it.
        let target = case.target().map(|target| &survey.balancers[target.balancer]);
        return target
            .into_iter()
            .chain([balancer])
            .any(|it| survey.azure.refusal(&it.id, case.service.base).is_some());
    }
    let is_invalid = matches!(case.service.goal, Goal::Invalid(_));
    !case.service.paused
        && (is_invalid || !case.is_undecided())
        && settings_check::check_cluster_name(survey, case).is_ok()
}

/// A rule for all ports carries those that are still wanted, so it waits for the rules that replace it.
fn may_have(case: &Case, balancer: &Balancer, old: &BalancingRule) -> bool {
    let has_port = |number: u16| [0, number.into()].contains(&old.spec.frontend_port);
    let is_listed = |port: &Port| {
        let protocol = match port.protocol {
            Protocol::Tcp => TransportProtocol::Tcp,
            Protocol::Udp => TransportProtocol::Udp,
            Protocol::Sctp => TransportProtocol::All,
        };
        has_port(port.port) && [protocol, TransportProtocol::All].contains(&old.spec.protocol)
    };
    let (is_internal, has_it) = match &case.service.goal {
        Goal::Serve(intent) => {
            let carries = |new: &Rule| {
                new.frontend_port == 0
                    || has_port(new.frontend_port)
                        && [ports::transport(new.protocol), TransportProtocol::All].contains(&old.spec.protocol)
            };
            (intent.is_internal(), intent.rules.iter().any(carries))
        }
        Goal::Invalid(it) => (it.limits.internal, it.limits.ports.as_ref().is_none_or(|it| it.iter().any(is_listed))),
        Goal::Release | Goal::Foreign => return false,
    };
    has_it && (balancer.internal || !is_internal)
}

/// HA ports without floating IP have no node port that a denial could name.
fn cannot_be_restricted(case: &Case, rule: &BalancingRule) -> bool {
    rule.spec.frontend_port == 0 && !rule.is_floating() && wants::restriction(case).is_some_and(|it| it.deny_others)
}

/// Whether a Service that is not served yet may be the rule's own, restored from a backup.
fn may_inherit(survey: &Survey, case: &Case, balancer: &Balancer, rule: &BalancingRule) -> bool {
    let service = case.service;
    let address = balancer.frontend(&rule.frontend).and_then(|frontend| survey.address_of(frontend));
    let is_undecided = service.intent().is_some_and(|intent| intent.is_internal() == balancer.internal)
        && !service.paused
        && (matches!(case.course, Course::Keep(Why::Unrecorded | Why::Obstacle(Obstacle::Unknown(_))))
            || !service.has_finalizer);
    let is_tagged = survey.public_ips_listing(service).iter().any(|ip| ip.address == address);
    !case.is_active() && (is_undecided || is_tagged || case.publishes(address))
}
