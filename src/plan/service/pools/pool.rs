//! One backend pool: how it gets its members, and which it should have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use hashbrown::HashMap;

use super::eligibility::Reason;
use crate::model::resource::Pool;
use crate::model::{Family, Node, Problem, ResourceId};
use crate::plan::service::case::{CaseId, Front};
use crate::plan::service::survey::{BalancerId, Obstacle, Survey};

pub const UPDATE_FAILED: &str = "UpdateLoadBalancerFailed";

pub struct PoolPlan<'a> {
    pub balancer: BalancerId,
    pub name: String,
    pub id: ResourceId,
    pub family: Family,
    pub observed: Option<&'a Pool>,
    pub is_cluster_pool: bool,
    /// Somebody else's rule that uses it.
    pub foreign_rule: Option<&'a str>,
    /// The cases whose rules use it, or are to.
    pub users: Vec<CaseId>,
    pub mode: Mode,
    /// What an IP-based pool should hold.
    pub addresses: BTreeMap<IpAddr, Member<'a>>,
    /// Entries that bear the name of a deleted node, whose address a new one has taken.
    pub misnamed: BTreeSet<IpAddr>,
    /// A read has yet to decide whether some node joins.
    pub is_undecided: bool,
    /// The nodes that are not put in it.
    pub left_out: Vec<(&'a Node, Reason)>,
    pub fill: Fill,
    /// Some node is still to join.
    pub is_growing: bool,
    pub warnings: Vec<Problem>,
    /// Why it is not what its Service asks for.
    pub failure: Option<Problem>,
    /// Its addresses wait until it is known that no scale set's model refers to it.
    pub awaits_models: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Nics,
    Addresses,
    /// The operator manages its members.
    Untouched,
    /// Azure's migration API turns its NICs into addresses.
    Migrating,
    /// Its NICs leave, so that addresses can join.
    Emptying,
    /// Its addresses leave, so that NICs can join.
    Clearing,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// `None` for an address that stays though no Node has it.
    pub node: Option<&'a Node>,
    pub down: bool,
}

/// Whether a pool can take traffic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    Serving,
    Joining,
    /// It is empty, and the machines that could join cannot be read or written.
    Held(Obstacle),
    /// No node is eligible.
    Empty,
}

impl<'a> PoolPlan<'a> {
    pub fn new(survey: &Survey<'a>, index: BalancerId, family: Family, name: &str, users: Vec<CaseId>) -> Self {
        let balancer = &survey.balancers[index];
        let observed = balancer.pool(name);
        Self {
            balancer: index,
            name: name.to_owned(),
            id: balancer.pool_id(name),
            family,
            observed,
            is_cluster_pool: survey.is_cluster_pool(name),
            foreign_rule: observed.and_then(|pool| balancer.foreign_rule_on(pool)),
            users,
            mode: Mode::Untouched,
            addresses: BTreeMap::new(),
            misnamed: BTreeSet::new(),
            is_undecided: false,
            left_out: Vec::new(),
            fill: Fill::Serving,
            is_growing: false,
            warnings: Vec::new(),
            failure: None,
            awaits_models: false,
        }
    }
}

pub struct Pools<'a> {
    pub all: Vec<PoolPlan<'a>>,
    /// For each family of a Service that cannot use its own pool yet: the pool for now, and the one that comes next.
    pub detours: HashMap<(CaseId, Family), (String, Option<String>)>,
}

impl Pools<'_> {
    /// The pool that a front's rules use now.
    pub fn now<'p>(&'p self, case: CaseId, front: &'p Front) -> &'p str {
        self.detours.get(&(case, front.family)).map_or(&front.pool, |(now, _)| now)
    }

    /// The pool that they move to once it has members, and then the one that they use now.
    pub fn needed<'p>(&'p self, case: CaseId, front: &'p Front) -> impl Iterator<Item = &'p str> + use<'p> {
        let next = self.detours.get(&(case, front.family)).and_then(|(_, next)| next.as_deref());
        next.into_iter().chain([self.now(case, front)])
    }
}
