//! Whether traffic can reach each Service, judged for all at once from what Azure holds. It plans nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use hashbrown::HashMap;

use super::limits;
use super::nodes::holders;
use super::security::{Flow, Gate, Gatekeeper};
use crate::config::Settings;
use crate::intent::{Goal, Service};
use crate::inventory::{ClusterState, Inventory, Read, Reader};
use crate::model::resource::{BalancingRule, Pool};
use crate::model::{Node, Problem, ResourceId, ServiceKey, Usage};
use crate::plan::service::survey::{Balancer, Survey};

pub const BLOCKED: &str = "TrafficBlocked";
const WIDENED: &str = "SourceRangesUndone";
/// When this many nodes of a pool are shut out, the rest are taken to be.
const NODES_TRIED: usize = 50;

pub struct Inspection {
    /// Those that have a rule in Azure.
    pub services: BTreeMap<ServiceKey, Reach>,
    pub limits: Vec<Usage>,
}

#[derive(Default)]
pub struct Reach {
    /// Of its pool that fares worst: the members that are Ready, not drained and, with `Local`, hold a ready pod.
    pub serving: usize,
    pub members: usize,
    /// The first thing that shuts it out, in a few words.
    pub blocked_by: Option<String>,
    pub warnings: BTreeSet<Problem>,
}

/// `None` until the load balancers have been read. Also returns what has to be read before the answer is complete.
pub fn inspect(
    settings: &Settings,
    cluster: &ClusterState,
    inventory: &Inventory,
) -> (BTreeSet<Read>, Option<Inspection>) {
    let azure = Reader::new(inventory);
    let inspection = Survey::new(settings, cluster, &azure).ok().map(|survey| {
        let mut inspector = Inspector::new(&survey);
        let ours = cluster.services.values().filter(|service| !matches!(service.goal, Goal::Foreign | Goal::Release));
        let services = ours.filter_map(|service| Some((service.key.clone(), inspector.reach(service)?))).collect();
        Inspection { services, limits: limits::measure(&survey) }
    });
    (azure.take_wanted(), inspection)
}

struct Inspector<'s, 'a> {
    survey: &'s Survey<'a>,
    keeper: Gatekeeper<'a>,
    by_holder: HashMap<ResourceId, &'a Node>,
    by_address: HashMap<IpAddr, &'a Node>,
    /// The Ready nodes that take connections, by load balancer and pool.
    takers: HashMap<(&'s ResourceId, &'a str), BTreeMap<&'a str, &'a Node>>,
}

impl<'s, 'a> Inspector<'s, 'a> {
    fn new(survey: &'s Survey<'a>) -> Self {
        let nodes = || survey.cluster.nodes.values();
        let has_machines = survey.balancers.iter().flat_map(|it| it.pools.values()).any(|it| !it.machines.is_empty());
        let held = |node| holders(survey.azure, node).into_iter().map(move |holder| (holder, node));
        Self {
            survey,
            keeper: Gatekeeper::new(survey),
            by_holder: nodes().filter(|_| has_machines).flat_map(held).collect(),
            by_address: nodes().flat_map(|node| node.addresses.iter().map(move |address| (*address, node))).collect(),
            takers: HashMap::new(),
        }
    }

    fn reach(&mut self, service: &Service) -> Option<Reach> {
        let mut reach: Option<Reach> = None;
        for balancer in &self.survey.balancers {
            for rule in balancer.rules_of(service.base) {
                let reach = reach.get_or_insert_with(|| Reach { serving: usize::MAX, ..Reach::default() });
                match rule.pools.first().and_then(|key| balancer.pool(key)) {
                    Some(pool) => self.follow(service, balancer, rule, pool, reach),
                    None => (reach.serving, reach.members) = (0, 0),
                }
            }
        }
        reach
    }

    fn follow(
        &mut self,
        service: &Service,
        balancer: &'s Balancer<'a>,
        rule: &BalancingRule,
        pool: &'a Pool,
        reach: &mut Reach,
    ) {
        let Self { survey, keeper, by_holder, by_address, takers } = self;
        let open = || pool.addresses.iter().filter(|(_, entry)| !entry.down).map(|(address, _)| address);
        let takers = takers.entry((&balancer.id, &pool.key)).or_insert_with(|| {
            let machines = pool.machines.iter().filter_map(|holder| by_holder.get(holder));
            let nodes = machines.chain(open().filter_map(|address| by_address.get(address)));
            nodes.filter(|node| node.ready).map(|node| (node.name.as_str(), *node)).collect()
        });
        let is_local = service.intent().is_some_and(|intent| intent.local);
        let serving = match is_local.then(|| survey.cluster.endpoint_nodes(&service.key)) {
            Some(pods) => {
                pods.into_iter().flatten().filter(|(node, ready)| *ready && takers.contains_key(node)).count()
            }
            None => takers.len(),
        };
        if serving < reach.serving {
            (reach.serving, reach.members) = (serving, pool.size());
        }
        // A pool of its own is empty whenever the Service is scaled to zero.
        if survey.is_cluster_pool(&pool.key) && pool.machines.is_empty() && open().next().is_none() {
            let message = format!("no node in pool {} takes connections. The command explain says why", pool.name);
            reach.warnings.insert(Problem::new(BLOCKED, message));
        }

        let Some(flow) = Flow::of(survey, service, balancer, rule) else { return };
        let nodes = takers.values().filter_map(|node| node.address(flow.family)).take(NODES_TRIED);
        let mut nodes: Vec<Option<IpAddr>> = nodes.map(Some).collect();
        nodes.extend(nodes.is_empty().then_some(None));
        let gates = keeper.gates(&flow, &nodes[..1]);
        let is_shut = |gates: &[Gate]| gates.iter().any(Gate::blocks);
        let shuts_all = is_shut(&gates) && nodes[1..].iter().all(|node| is_shut(&keeper.gates(&flow, &[*node])));
        for gate in gates.iter().filter(|gate| shuts_all || !gate.blocks()) {
            if gate.blocks() {
                reach.blocked_by.get_or_insert_with(|| gate.cause());
            }
            let reason = if gate.blocks() { BLOCKED } else { WIDENED };
            reach.warnings.extend(gate.remedy().map(|message| Problem::new(reason, message)));
        }
    }
}
