//! Which addresses an IP-based pool should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::eligibility::{self, Eligibility, Reason};
use super::pool::{Fill, Member, PoolPlan, UPDATE_FAILED};
use crate::config::PoolKind;
use crate::intent::{Intent, Service};
use crate::inventory::Lookup;
use crate::model::resource::VirtualNetwork;
use crate::model::{Base, Node, Problem, Selector};
use crate::plan::service::case::Case;
use crate::plan::service::decide::MOST_MEMBERS;
use crate::plan::service::survey::{Obstacle, Survey};

/// `assigned` gives each node's configuration where there are several load balancers.
pub fn choose<'a>(
    survey: &Survey<'a>,
    cases: &[Case<'a>],
    assigned: Option<&BTreeMap<&str, Option<usize>>>,
    pool: &mut PoolPlan<'a>,
) {
    let owner = pool.users.first().map(|index| cases[*index].service).filter(|_| !pool.is_cluster_pool);
    let choice = match (owner, owner.and_then(Service::intent)) {
        (None, _) => assigned.map_or(Choice::All, Choice::Assigned),
        (_, Some(Intent { node_selector: Some(selector), .. })) if Base::leading(&pool.name).is_some() => {
            Choice::Selected(selector)
        }
        (Some(service), intent) if intent.is_some_and(|it| it.local) || Base::leading(&pool.name).is_none() => {
            survey.cluster.endpoint_nodes(&service.key).map_or(Choice::All, Choice::Endpoints)
        }
        (Some(_), _) => Choice::Members,
    };
    gather(survey, &choice, pool);
    if let (Choice::Selected(selector), true) = (&choice, pool.addresses.is_empty() && !pool.is_growing) {
        let message = format!(
            "azlb/node-selector \"{selector}\" matches no eligible node, so the Service keeps its current nodes. \
             Correct the selector, or label some nodes"
        );
        pool.failure = Some(Problem::new("NoNodeSelected", message));
        pool.left_out.clear();
        gather(survey, &Choice::Members, pool);
    }
    let observed = pool.observed.into_iter().flat_map(|it| it.addresses.keys());
    // Only the pool of a Local Service has a reason to be empty.
    if pool.addresses.is_empty() && (pool.is_growing || !matches!(choice, Choice::Endpoints(_))) {
        pool.addresses = observed.clone().map(|address| (*address, Member { node: None, down: false })).collect();
    }
    for (old, address) in survey.cluster.departed.iter().filter_map(|node| Some((node, node.address(pool.family)?))) {
        let bears_its_name =
            pool.observed.and_then(|it| it.addresses.get(&address)).is_some_and(|entry| entry.name == old.name);
        let is_taken =
            pool.addresses.get(&address).and_then(|member| member.node).is_some_and(|new| new.name != old.name);
        pool.misnamed.extend((bears_its_name && is_taken).then_some(address));
    }
    pool.fill = match () {
        () if observed.clone().any(|address| pool.addresses.contains_key(address)) => Fill::Serving,
        () if !pool.addresses.is_empty() => Fill::Joining,
        () if pool.is_growing => Fill::Held(Obstacle::Unknown(None)),
        () => Fill::Empty,
    };
}

/// Which of the eligible nodes a pool is for.
enum Choice<'c> {
    All,
    Assigned(&'c BTreeMap<&'c str, Option<usize>>),
    Selected(&'c Selector),
    Endpoints(BTreeMap<&'c str, bool>),
    /// Those that it has, where nothing better is known.
    Members,
}

fn gather<'a>(survey: &Survey<'a>, choice: &Choice, pool: &mut PoolPlan<'a>) {
    let observed = pool.observed.map(|it| &it.addresses);
    let holds = |address: &IpAddr| observed.is_some_and(|it| it.contains_key(address));
    let (config, family) = (pool.balancer.config(), pool.family);
    let network = &survey.settings.virtual_network;
    let is_settling = matches!(choice, Choice::Assigned(all) if all.values().any(Option::is_none));
    let unwanted = |node: &Node| match choice {
        Choice::All | Choice::Endpoints(_) => None,
        // Until every node has its place, this pool cannot know whether it would be left empty.
        Choice::Assigned(_) if is_settling && node.address(family).is_some_and(|address| holds(&address)) => None,
        Choice::Assigned(all) => all
            .get(node.name.as_str())
            .is_none_or(|its| its.is_some_and(|its| its != config))
            .then_some(Reason::OtherBalancer),
        Choice::Selected(selector) => (!selector.matches(&node.labels)).then_some(Reason::NotSelected),
        Choice::Members => {
            (!node.address(family).is_some_and(|address| holds(&address))).then_some(Reason::NotSelected)
        }
    };
    let is_unassigned =
        |node: &Node| matches!(choice, Choice::Assigned(all) if all.get(node.name.as_str()) == Some(&None));
    let mut joining = Vec::new();
    // A Service's own pool is small, so only its own nodes are looked at.
    let nodes: Box<dyn Iterator<Item = &'a Node>> = match choice {
        Choice::Endpoints(endpoints) => Box::new(endpoints.keys().filter_map(|name| survey.cluster.nodes.get(*name))),
        _ => Box::new(survey.cluster.nodes.values()),
    };
    for node in nodes {
        let address = node.address(pool.family);
        let eligibility = match eligibility::of(survey.settings, node, PoolKind::Addresses, pool.foreign_rule.is_some())
        {
            Eligibility::In => unwanted(node).map_or(Eligibility::In, Eligibility::Out),
            other => other,
        };
        let reason = match (eligibility, address) {
            (Eligibility::Idle(_), Some(address)) if holds(&address) => {
                pool.addresses.insert(address, Member { node: Some(node), down: false });
                continue;
            }
            (Eligibility::Idle(reason) | Eligibility::Out(reason), _) => reason,
            (Eligibility::In, None) => Reason::NoAddress,
            (Eligibility::In, Some(address)) => match node.vm().map(|id| survey.azure.vm(id)) {
                Some(Lookup::Skipped(skip)) => Reason::Machine(skip),
                _ if holds(&address) => {
                    pool.addresses.insert(address, Member { node: Some(node), down: false });
                    continue;
                }
                // One such address would have the whole write refused.
                _ if survey.azure.known::<VirtualNetwork>(network).present().is_some_and(|it| it.excludes(address)) => {
                    Reason::OutsideNetwork
                }
                _ if is_unassigned(node)
                    || node.vm().into_iter().chain([network]).any(|id| survey.azure.is_awaited(id)) =>
                {
                    pool.is_undecided = true;
                    continue;
                }
                _ => {
                    joining.push((address, node));
                    continue;
                }
            },
        };
        pool.left_out.push((node, reason));
    }
    keep_strangers(survey, pool);
    pool.is_growing = pool.is_undecided || !joining.is_empty();
    admit(pool, joining);
}

/// Keeps the entries that no Node's address accounts for, where they may be somebody else's or only seem stale.
fn keep_strangers<'a>(survey: &Survey<'a>, pool: &mut PoolPlan<'a>) {
    let Some(observed) = pool.observed.filter(|it| it.addresses.len() > pool.addresses.len()) else { return };
    let nodes =
        survey.cluster.nodes.values().chain(survey.cluster.departed.iter().filter(|node| !node.is_control_plane()));
    let known: BTreeSet<IpAddr> = nodes.filter_map(|node| node.address(pool.family)).collect();
    let has_lost_its_address =
        |name: &str| pool.left_out.iter().any(|(node, reason)| *reason == Reason::NoAddress && node.name == name);
    let strangers = observed.addresses.iter().filter(|(address, entry)| {
        pool.foreign_rule.is_some() && !known.contains(address) || has_lost_its_address(&entry.name)
    });
    let strangers: Vec<IpAddr> = strangers.map(|(address, _)| *address).collect();
    for address in strangers {
        pool.addresses.entry(address).or_insert(Member { node: None, down: false });
    }
}

fn admit<'a>(pool: &mut PoolPlan<'a>, mut joining: Vec<(IpAddr, &'a Node)>) {
    let surplus = joining.split_off(joining.len().min(MOST_MEMBERS.saturating_sub(pool.addresses.len())));
    if !surplus.is_empty() {
        let message = format!(
            "{} is full: Azure's limit is {MOST_MEMBERS} members. Exclude some nodes, or spread them with \
             multipleStandardLoadBalancerConfigurations",
            pool.id.label()
        );
        pool.warnings.push(Problem::new(UPDATE_FAILED, message));
    }
    pool.left_out.extend(surplus.into_iter().map(|(_, node)| (node, Reason::PoolFull)));
    for (address, node) in joining {
        pool.addresses.entry(address).or_insert(Member { node: Some(node), down: false });
    }
}
