//! Load-balancing rules that go though their Service is kept, refused or has vanished: closing never waits.

use std::collections::BTreeMap;

use azure_mgmt_network::package_2024_03::models::TransportProtocol;
use hashbrown::{HashMap, HashSet};

use super::wants;
use crate::intent::{Goal, Port, Rule};
use crate::inventory::FailedWrite;
use crate::model::resource::BalancingRule;
use crate::model::{Base, Family, Protocol, ResourceId};
use crate::plan::service::case::{Case, Course, Why, ports};
use crate::plan::service::ownership::{Found, is_ours, settings_check};
use crate::plan::service::survey::{Balancer, BalancerId, Obstacle, Survey};
use crate::plan::write::{Change, Impact, Verb};

/// By load balancer and key.
pub type Closings<'a> = BTreeMap<(BalancerId, &'a str), Closing>;

pub struct Closing {
    pub change: Change,
    /// The rules that take over from one for all ports.
    pub remains: Vec<Remainder>,
}

/// A rule like the one that closes, but for one port.
pub struct Remainder {
    pub name: String,
    pub protocol: TransportProtocol,
    pub port: u16,
    pub backend_port: u16,
}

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
            let mut remains = Vec::new();
            let why = match case.filter(|case| !may_have(case, balancer, rule)) {
                Some(case) => case.reason_to_leave(),
                None if case.is_some_and(|case| cannot_be_restricted(case, rule)) => {
                    "it leads to every port of the nodes"
                }
                None if is_astray => "its node port belongs to another Service now",
                None => {
                    let Some(listed) = case.and_then(|case| remainders(survey, case, balancer, rule)) else { continue };
                    remains = listed;
                    "only the listed ports stay open"
                }
            };
            let change = Change::new(Verb::Remove, format!("rule {}", rule.name), why).with(Impact::InterruptsTraffic);
            let change = case.iter().map(|case| &case.service.key).fold(change, Change::of);
            closings.insert((index, rule.key.as_str()), Closing { change, remains });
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

/// Whether Azure will not remove a rule that its default security rule admits, so that it takes a denial.
pub fn is_locked_in(survey: &Survey, case: &Case, balancer: &Balancer, rule: &BalancingRule) -> bool {
    let is_refused = |id: &ResourceId| survey.azure.failed_write(id).is_some_and(FailedWrite::is_worth_telling);
    balancer.internal && is_managed(case) && (is_refused(&balancer.id) || is_refused(&balancer.rule_id(&rule.name)))
}

/// Whether azlb may write security rules for it.
pub fn is_managed(case: &Case) -> bool {
    let has_access = match &case.service.goal {
        Goal::Serve(intent) => intent.access.is_some(),
        Goal::Invalid(invalid) => invalid.limits.access.is_some(),
        Goal::Release | Goal::Foreign => true,
    };
    has_access && !case.service.paused
}

/// Whether a rule carries any traffic that its Service still allows.
pub fn may_have(case: &Case, balancer: &Balancer, old: &BalancingRule) -> bool {
    let has_port = |number: u16| [0, number.into()].contains(&old.spec.frontend_port);
    let is_listed =
        |port: &Port| has_port(port.port) && [transport(port), TransportProtocol::All].contains(&old.spec.protocol);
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

fn transport(port: &Port) -> TransportProtocol {
    match port.protocol {
        Protocol::Tcp => TransportProtocol::Tcp,
        Protocol::Udp => TransportProtocol::Udp,
        Protocol::Sctp => TransportProtocol::All,
    }
}

/// What is left of a rule for all ports whose Service no longer asks for HA ports.
pub fn remainders(survey: &Survey, case: &Case, balancer: &Balancer, old: &BalancingRule) -> Option<Vec<Remainder>> {
    let frontend = balancer.frontend(&old.frontend).filter(|_| old.spec.frontend_port == 0)?;
    let family = Family::of(frontend.private_address?);
    let (listed, own) = match &case.service.goal {
        Goal::Serve(intent) => {
            (&intent.ports, Some(Vec::from_iter(intent.rules.iter().filter(|it| it.family == family))))
        }
        Goal::Invalid(invalid) => (invalid.limits.ports.as_ref()?, None),
        Goal::Release | Goal::Foreign => return None,
    };
    if own.iter().flatten().any(|new| new.frontend_port == 0) {
        return None;
    }
    let mut remains = Vec::new();
    for it @ Port { port, node_port, .. } in listed {
        let is_its = |new: &&&Rule| new.frontend_port == *port && ports::transport(new.protocol) == transport(it);
        let name = match own.as_ref().map(|own| own.iter().find(is_its)) {
            // Under the names of its own rules, which prevail in a write that has both.
            Some(Some(new)) => new.name.clone(),
            Some(None) => continue,
            None => {
                let subnet = frontend.subnet.as_ref().map(ResourceId::name);
                survey.owner.rule(case.service.base, subnet, it.protocol, *port, family == Family::V6)
            }
        };
        let backend_port = if old.is_floating() { *port } else { (*node_port)? };
        remains.push(Remainder { name, protocol: transport(it), port: *port, backend_port });
    }
    remains.iter().all(|it| balancer.rule(&it.name).is_none_or(|rule| rule.key == old.key)).then_some(remains)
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
