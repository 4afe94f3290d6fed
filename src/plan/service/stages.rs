//! Runs the stages in their order, and makes one plan of their answers.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::batch::{self, Batch, Before};
use super::case::{Answers, Case, CaseState, Course, Step, Why};
use super::decide::{self, leaving};
use super::machines::{self, Members};
use super::ownership::{Orphan, held, orphans};
use super::private_link::{make, remove};
use super::security::{self, Security};
use super::survey::{Obstacle, Survey};
use super::verdict::{self, Verdict};
use super::{balancer, pools, public_ip, remember};
use crate::config::Settings;
use crate::intent::Goal;
use crate::inventory::{ClusterState, Inventory, Read, Reader};
use crate::model::{Base, ServiceMemory};
use crate::plan::write::Write;

#[derive(Debug, Default)]
pub struct Plan {
    /// What the planner has to see before it can go further.
    pub reads: BTreeSet<Read>,
    /// Writes to pools of one load balancer go one after another, in this order.
    pub writes: Vec<Write>,
    /// Those among them that have to wait, once they are taken out of `writes`.
    pub queued: Vec<Write>,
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
    let held_by = |obstacle: &Obstacle| {
        let ours = cluster.services.values().filter(|service| service.goal != Goal::Foreign);
        Plan { verdicts: ours.map(|service| Verdict::unread(service, obstacle)).collect(), ..Plan::default() }
    };
    let plan = match Survey::of_the_readable(settings, cluster, &azure) {
        Ok(survey) => match &survey.unread {
            None => conclude(&survey, run(&survey, room)),
            Some(obstacle) => Plan { writes: close(&survey, obstacle), ..held_by(obstacle) },
        },
        Err(obstacle) => held_by(&obstacle),
    };
    Plan { reads: azure.take_wanted(), ..plan }
}

/// The reads that nearly every plan needs, which can start before the cluster is known.
pub fn first_reads(settings: &Settings, inventory: &Inventory) -> BTreeSet<Read> {
    let azure = Reader::new(inventory);
    drop(Survey::new(settings, &ClusterState::default(), &azure));
    azure.take_wanted()
}

/// What all stages have found.
pub struct Findings<'a> {
    pub cases: Vec<Case<'a>>,
    pub security: Security<'a>,
    pub members: Members<'a>,
    pub answers: Answers,
}

pub fn run<'a>(survey: &Survey<'a>, room: usize) -> Findings<'a> {
    let (cases, mut answers) = Answers::start(decide::cases(survey, held::find(survey)));
    let leaving = leaving::find(survey, &cases);
    let pools = answers.take(pools::plan(survey, &cases));
    let security = answers.take(security::plan(survey, &cases, &pools));
    let public_ips = answers.take(public_ip::plan(survey, &cases, &leaving, &security));
    let links = answers.take(remove::plan(survey, &cases, &leaving));
    let before =
        Before { leaving: &leaving, pools: &pools, security: &security, public_ips: &public_ips, links: &links };
    let batches = answers.take(batch::plan(survey, &cases, &before));
    let members = answers.take(machines::plan(survey, &cases, pools, &security, &batches, room));
    answers.take(balancer::plan(survey, &cases, &security, &batches, &members, &answers.writes));
    answers.take(make::plan(survey, &cases, &answers.writes));
    answers.take(verdict::await_confirmation(survey, &cases));
    Findings { cases, security, members, answers }
}

/// Any Service may have a part on a load balancer that cannot be read, so all are kept. What they forbid still closes.
fn close(survey: &Survey, obstacle: &Obstacle) -> Vec<Write> {
    let mut cases = held::find(survey);
    for case in cases.iter_mut().filter(|case| case.is_undecided()) {
        case.course = Course::Keep(Why::Obstacle(obstacle.clone()));
    }
    let pools = pools::plan(survey, &cases).value;
    let Step { value: security, mut writes, .. } = security::plan(survey, &cases, &pools);
    let batches = survey.balancers.iter().map(|it| Batch::of_closings(survey, it, &security));
    writes.extend(batches.filter_map(|batch| balancer::close(survey, &cases, &batch)));
    writes
}

fn conclude<'a>(survey: &Survey<'a>, Findings { cases, security, members, answers }: Findings<'a>) -> Plan {
    let stored = survey.cluster.memory.as_ref().map(|memory| &memory.services);
    let memory = stored.map(|stored| remember::plan(survey, &cases, &answers.states, stored));
    let verdict = |(case, state): (&Case, CaseState)| {
        let is_remembered = memory.as_ref().zip(stored).is_none_or(|(new, old)| remember::is_stored(case, new, old));
        Verdict::of(survey, case, state, is_remembered)
    };
    let live = cases.iter().zip(answers.states).filter(|(case, _)| survey.live.contains_key(&case.service.base));
    Plan {
        verdicts: live.map(verdict).collect(),
        writes: answers.writes,
        is_rationed: members.is_rationed,
        addresses: security.addresses,
        orphans: orphans::find(survey, &cases),
        memory,
        ..Plan::default()
    }
}
