//! Creates, tags, labels and deletes public IPs, each for all the Services that have to do with it.

mod job;
mod release;
#[cfg(test)]
mod tests;
mod upkeep;
mod wanted;

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use self::job::Job;
use crate::model::resource::{PublicIp, State};
use crate::model::{Family, Kind, ResourceId};
use crate::plan::service::case::{Case, CaseId, CaseState, Step};
use crate::plan::service::decide::LeavingFrontends;
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::security::Security;
use crate::plan::service::survey::{Balancer, Obstacle, Survey};
use crate::plan::write::{Action, Change, Write};

const LONGEST_USUAL_WRITE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct PublicIps {
    pub to_delete: HashSet<ResourceId>,
    /// The families of Services whose public IP no frontend can take yet.
    pub unready: HashSet<(CaseId, Family)>,
    /// The Services that will not get theirs soon.
    pub troubled: HashSet<CaseId>,
}

pub fn plan<'a>(
    survey: &Survey<'a>,
    cases: &[Case<'a>],
    leaving: &LeavingFrontends,
    security: &Security,
) -> Step<PublicIps> {
    let (mut ips, mut writes, mut states) = (PublicIps::default(), Vec::new(), CaseState::for_all(cases));
    let by_key: HashMap<&str, CaseId> = cases.iter().map(|case| (case.service.key.as_str(), case.id)).collect();
    for (id, interest) in job::interests(survey, cases) {
        let mut job = Job { survey, cases, states: &mut states, by_key: &by_key, id: &id, interest: &interest };
        let write = match interest.ip {
            None => job.create(),
            Some(ip) if job.is_to_delete(ip, leaving) => {
                ips.to_delete.insert(id.clone());
                job.delete(ip, security)
            }
            Some(ip) => {
                let write = job.update(ip);
                job.dismiss_leavers(ip, security);
                write
            }
        };
        let unready = job.tell_users(write.is_some());
        let may_hang = survey.azure.write_time(&id) > LONGEST_USUAL_WRITE;
        ips.troubled.extend(unready.iter().map(|(case, _)| *case).filter(|it| may_hang || states[*it].is_troubled()));
        ips.unready.extend(unready);
        writes.extend(write.filter(|_| !survey.azure.is_resting(&id)));
    }
    cases.iter().filter(|case| case.is_active()).for_each(|case| note_absences(survey, case, &mut states[case.id]));
    unblock_balancers(survey, &mut writes);
    // One that is still on a frontend is for the load balancer to let go of.
    Step::new(cases, ips, writes, states, |case, state| {
        case.record
            .of_kind(Kind::PublicIp)
            .all(|id| state.left.contains(id) || survey.frontend_by_public_ip.contains_key(id))
    })
}

/// Goes through the public IPs that a Service has in its record, no longer wants, and that were not found.
fn note_absences(survey: &Survey, case: &Case, state: &mut CaseState) {
    let is_found = |id: &ResourceId| case.wanted.has(id) || case.public_ips.iter().any(|ip| ip.meta.id == *id);
    for id in case.record.of_kind(Kind::PublicIp).filter(|id| !is_found(id)) {
        if survey.azure.cannot_exist(id, case.service.base) || survey.azure.is_settled(id, case.service.base) {
            state.left.push(id.clone());
        } else if case.is_released() {
            state.rely_on(survey, id);
        } else if let Obstacle::Unknown(problem) = Obstacle::unread(survey.azure, id) {
            state.warnings.extend(problem);
        }
    }
}

/// One public IP in the state `Failed` blocks every write to its load balancer. Where its own Service is kept or
/// has vanished, it is written as it is.
fn unblock_balancers(survey: &Survey, writes: &mut Vec<Write>) {
    let azure = survey.azure;
    let frontends = survey.balancers.iter().filter(|it| azure.is_blocked(&it.id)).flat_map(Balancer::frontends);
    let ips = frontends.filter_map(|frontend| azure.glimpse::<PublicIp>(frontend.public_ip.as_ref()?).present());
    for ip in ips.filter(|ip| {
        ip.meta.state == State::Failed
            && is_ours(survey, Found::PublicIp(ip))
            && survey.owner.is_cluster_of(&ip.meta.tags)
    }) {
        let id = &ip.meta.id;
        if azure.fresh::<PublicIp>(id).present().is_some()
            && !azure.is_resting(id)
            && writes.iter().all(|it| it.attempt.id != *id)
        {
            writes.push(Write::new(id, Action::Put(ip.raw.clone()), Some(&ip.meta), vec![Change::repair()]));
        }
    }
}
