//! NICs, instances and scale set models join and leave pools.

mod empty;
mod follow;
#[cfg(test)]
mod tests;
mod writes;

pub use self::empty::Emptiness;
use self::writes::MemberWrites;
use crate::model::Problem;
use crate::plan::service::batch::Batch;
use crate::plan::service::case::{Blocks, Case, CaseState, PerCase, Step};
use crate::plan::service::pools::{self, Fill, Mode, PoolPlan, Pools, UPDATE_FAILED};
use crate::plan::service::security::Security;
use crate::plan::service::survey::{Obstacle, Survey, write_failure};

pub struct Members<'a> {
    /// With all that their machines have shown.
    pub pools: Pools<'a>,
    /// For each load balancer. It means something only where that is to be deleted.
    pub emptiness: Vec<Emptiness>,
    /// More machines are ready to be written than there was room for.
    pub is_rationed: bool,
}

pub fn plan<'a>(
    survey: &Survey<'a>,
    cases: &[Case<'a>],
    mut pools: Pools<'a>,
    security: &Security,
    batches: &[Batch],
    room: usize,
) -> Step<Members<'a>> {
    let is_going =
        |pool: &PoolPlan| batches.iter().any(|it| it.balancer == pool.balancer && (it.retires || it.retires_next));
    pools.all.retain(|pool| !is_going(pool));
    let (mut jobs, mut writes) = (MemberWrites::new(survey, batches), Vec::new());
    follow::follow_nodes(survey, &mut pools.all, security, &mut jobs);
    let emptiness = empty::plan(survey, &mut pools.all, batches, &mut jobs);
    let is_rationed = jobs.start(room, &mut writes);
    let mut states = CaseState::for_all(cases);
    pools.all.iter().for_each(|pool| tell(survey, cases, &pools, pool, &mut states));
    // Machines are the cluster's. Where they hold a Service's last frontend, its load balancer says so.
    Step::new(cases, Members { pools, emptiness, is_rationed }, writes, states, |_, _| true)
}

/// Tells a pool's Services how it stands.
fn tell(survey: &Survey, cases: &[Case], pools: &Pools, pool: &PoolPlan, states: &mut PerCase<CaseState>) {
    let failed = survey.azure.failed_write(&pool.id).filter(|failed| failed.is_worth_telling());
    let trouble = failed.map(|failed| write_failure(UPDATE_FAILED, failed));
    for id in &pool.users {
        states[*id].warnings.extend(pool.warnings.iter().chain(&trouble).cloned());
        states[*id].obstacles.extend(pool.failure.clone().map(Obstacle::Refused));
    }
    for (case, ..) in pools::fronts_on(cases, pool).filter(|(case, _, front)| pools.now(case.id, front) == pool.name) {
        let state = &mut states[case.id];
        match &pool.fill {
            _ if pool.mode == Mode::Migrating => {
                state.wait(Blocks::Finishing, format!("the migration of {}", pool.id.label()))
            }
            Fill::Serving => {}
            Fill::Joining => state.await_write(survey, Blocks::Serving, &pool.id),
            Fill::Held(obstacle) => state.obstacles.extend([Obstacle::Unknown(None), obstacle.clone()]),
            Fill::Empty if pool.is_cluster_pool => {
                let example = pool.left_out.first().map(|(node, why)| format!(" (node {}: {why})", node.name));
                let message = format!("no node is eligible for {}{}", pool.id.label(), example.unwrap_or_default());
                state.hold(Obstacle::Refused(Problem::new("UnAvailableLoadBalancer", message)));
            }
            Fill::Empty => {}
        }
    }
}
