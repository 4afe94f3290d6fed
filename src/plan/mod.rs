//! The planner: intents and inventory in, the writes that can start now and a verdict per Service out.
//!
//! It performs no I/O and keeps no state. A Service's way from nothing to ready takes several plans, each made from
//! what the last one's writes left.

mod address;
mod admission;
mod assembly;
mod assignment;
mod balancer;
mod case;
mod closing;
mod conversion;
mod delta;
mod departure;
mod draft;
mod drain;
mod format_1;
mod frontend;
mod last_frontend;
mod member_writes;
mod members;
mod orphans;
mod ownership;
pub mod path;
mod placement;
mod pool;
mod pool_addresses;
mod pool_write;
mod private_link;
mod provenance;
mod public_ip;
mod remember;
mod roster;
mod rule;
mod security;
mod survey;
mod tags;
mod vacate;
mod verdict;
mod write;

use std::collections::BTreeSet;
use std::net::IpAddr;

use case::{Case, Course, Halt};
pub use orphans::Orphan;
use survey::Survey;
pub use verdict::{Progress, Verdict};
pub use write::{Action, Change, Impact, Verb, Write};

use crate::config::Settings;
use crate::intent::Goal;
use crate::inventory::{ClusterState, Inventory, Read, Reader};
use crate::model::{Base, ServiceMemory};

#[derive(Debug, Default)]
pub struct Plan {
    /// What the planner has to see before it can go further.
    pub reads: BTreeSet<Read>,
    pub writes: Vec<Write>,
    /// One for each Service that is azlb's to serve or release.
    pub verdicts: Vec<Verdict>,
    /// More machines are ready to be written than there was room for.
    pub is_rationed: bool,
    /// Addresses for the inventory to remember, where they differ from what it has.
    pub addresses: Vec<(Base, BTreeSet<IpAddr>)>,
    /// What is to be remembered of Services. `None` while that cannot be told, or cannot be stored.
    pub memory: Option<ServiceMemory>,
    /// What the guard has stopped, once it has seen the plan. Each is a fault of the planner.
    pub refusals: Vec<String>,
    /// `None` until everything that could tell has been read.
    pub orphans: Option<Vec<Orphan>>,
}

/// `room` is the number of writes to machines that may start.
pub fn plan(settings: &Settings, cluster: &ClusterState, inventory: &Inventory, room: usize) -> Plan {
    let azure = Reader::new(inventory);
    let ours = cluster.services.values().filter(|service| service.goal != Goal::Foreign);
    let gone = cluster.leftovers.iter().filter(|it| cluster.services.values().all(|live| live.base != it.base));
    let mut cases: Vec<Case> = ours.chain(gone).map(Case::new).collect();
    let mut plan = Plan::default();
    match Survey::new(settings, cluster, &azure) {
        Ok(survey) => {
            decide(&survey, &mut cases);
            act(&survey, &mut cases, room, &mut plan);
            plan.orphans = orphans::find(&survey, &cases);
            if let Some(stored) = cluster.memory.as_ref().map(|memory| &memory.services) {
                let memory = remember::plan(&survey, &cases, stored);
                for case in cases.iter_mut().filter(|case| case.is_released()) {
                    case.in_doubt |= !remember::is_stored(case, &memory, stored);
                }
                plan.memory = Some(memory);
            }
        }
        Err(halt) => cases.iter_mut().for_each(|case| case.halt(halt.clone())),
    }
    cases.retain(|case| cluster.services.contains_key(&case.service.key));
    plan.verdicts = cases.into_iter().map(Verdict::of).collect();
    plan.reads = azure.take_wanted();
    plan
}

/// The reads that nearly every plan needs, which can start before the cluster is known.
pub fn first_reads(settings: &Settings, inventory: &Inventory) -> BTreeSet<Read> {
    let azure = Reader::new(inventory);
    drop(Survey::new(settings, &ClusterState::default(), &azure));
    azure.take_wanted()
}

/// Gives each Service its course: where it is to be served, or that it is released, or that it keeps what it has.
fn decide<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>]) {
    let found: Vec<Result<(), Halt>> = cases.iter_mut().map(|case| ownership::find(survey, case)).collect();
    let named: Vec<Result<(), Halt>> = cases.iter().map(|case| provenance::check_cluster_name(survey, case)).collect();
    let neighbours = provenance::check_neighbours(survey, cases, &named);
    let mut places = placement::Places::new(survey);
    let mut ledger = admission::Ledger::new(survey);
    let mut names = frontend::Names::new(cases);
    let mut order: Vec<usize> = (0..cases.len()).collect();
    // Those already served keep their place when something runs out.
    order.sort_by_cached_key(|index| {
        let Case { service, holdings, .. } = &cases[*index];
        (holdings.is_empty() && !survey.is_being_placed(service.base), service.created, &service.uid)
    });
    for index in order {
        let case = &mut cases[index];
        let service = case.service;
        if service.paused {
            continue;
        }
        let recognised = provenance::check_sku(survey, case).and(named[index].clone());
        let course = found[index].clone().and_then(|()| match service.intent() {
            Some(intent) => {
                recognised?;
                provenance::check_settings(survey, case)?;
                neighbours.clone().or_else(|halt| if case.holdings.is_empty() { Err(halt) } else { Ok(()) })?;
                let fronts = frontend::resolve(survey, case, intent)?;
                let mut target = places.choose(survey, case, intent, fronts)?;
                names.assign(survey, case, &mut target);
                case.want(ownership::wanted(survey, case, &target))?;
                if !service.has_finalizer || !ownership::is_recorded(survey, case) {
                    // Patches land in any order, which must not decide who gets which load balancer.
                    places.take(&target);
                    return Ok(Course::Keep);
                }
                ledger.admit(survey, case, &mut target)?;
                case.left = ownership::check_elsewhere(survey, case).unwrap_or_default();
                places.take(&target);
                Ok(Course::Serve(target))
            }
            None if service.goal == Goal::Release => {
                recognised?;
                if !ownership::is_recorded(survey, case) {
                    return Ok(Course::Keep);
                }
                provenance::check_release(survey, case)?;
                case.left = ownership::check_elsewhere(survey, case)?;
                Ok(Course::Release)
            }
            None => Ok(Course::Keep),
        });
        match course {
            Ok(course) => case.course = course,
            Err(halt) => case.halt(halt),
        }
    }
}

/// Plans each kind of resource for all Services at once. The order is that in which each needs the others' results.
fn act<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>], room: usize, plan: &mut Plan) -> Vec<pool::PoolPlan<'a>> {
    let mut pools = pool::plan(survey, cases);
    let closings = closing::find(survey, cases);
    let clearance = security::plan(survey, cases, &pools, &closings, plan);
    let mut departures = departure::find(survey, cases);
    let doomed = public_ip::plan(survey, cases, &departures, &clearance, &mut plan.writes);
    departure::clear(survey, cases, &mut departures, &clearance, &doomed);
    private_link::remove(survey, cases, &mut departures, &mut plan.writes);
    let mut drafts = draft::draft_all(survey, cases, &departure::Exits { departures, clearance: &clearance });
    for ((index, key), change) in closings {
        drafts[index].closings.push(delta::Edit { part: delta::Part::Rule, name: key.into(), document: None, change });
    }
    pools.retain(|pool| !drafts[pool.balancer].retires && !drafts[pool.balancer].retires_next);
    let mut machines = member_writes::MemberWrites::new(survey, &drafts);
    members::follow_nodes(survey, &mut pools, &clearance, &mut machines);
    let vacancies = vacate::plan(survey, &mut pools, &drafts, &mut machines);
    plan.is_rationed = machines.start(room, &mut plan.writes);
    for (draft, vacancy) in drafts.into_iter().zip(vacancies) {
        balancer::write(survey, cases, draft, vacancy, &pools, &clearance, &mut plan.writes);
    }
    pool::report(survey, &pools, cases);
    private_link::ensure(survey, cases, &mut plan.writes);
    case::await_confirmation(survey, cases);
    pools
}
