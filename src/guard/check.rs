//! Finds the objections to a plan, and takes what they concern out of it.

use super::content::{Outcome, after, require};
use super::facts::Facts;
use super::{address, balancer, members, release, security};
use crate::config::Settings;
use crate::inventory::{ClusterState, Inventory, Reader};
use crate::model::resource::{LoadBalancer, PrivateLinkService, PublicIp, SecurityGroup, Subnet, View};
use crate::model::{ArmError, Kind, Precondition, Problem};
use crate::plan::{Action, Plan, Progress, Write};

/// A write that it objects to counts as refused by Azure, so the Service behind it is found and the rest go on. A
/// Service whose release it objects to keeps its finalizer.
pub fn enforce(settings: &Settings, cluster: &ClusterState, inventory: &mut Inventory, plan: &mut Plan) {
    if plan.writes.is_empty() && plan.verdicts.iter().all(|verdict| verdict.progress != Progress::Released) {
        return;
    }
    let azure = Reader::new(inventory);
    let facts = Facts::gather(settings, cluster, &azure);
    let (mut refused, mut objections) = (Vec::new(), Vec::new());
    let mut object = |what: String, why: String| {
        let message = format!("azlb's guard stopped {what}, which would {why}. Please report this.");
        objections.push(message.clone());
        message
    };
    plan.writes.retain(|write| {
        let Err(why) = check(&facts, write) else { return true };
        refused.push((write.attempt.clone(), object(format!("a write to {}", write.attempt.id.label()), why)));
        false
    });
    for verdict in plan.verdicts.iter_mut().filter(|verdict| verdict.progress == Progress::Released) {
        if let Some(Err(why)) = cluster.services.get(&verdict.key).map(|service| release::check(&facts, service)) {
            let message = object(format!("the release of {}", verdict.key), why);
            verdict.progress = Progress::Failed(Problem::new("SyncLoadBalancerFailed", message));
        }
    }
    drop(facts);
    drop(azure);
    for (attempt, message) in refused {
        inventory.refuse(&attempt, &ArmError::new(400, ArmError::STOPPED_BY_GUARD, &message));
    }
    plan.refusals = objections;
}

fn check(facts: &Facts, write: &Write) -> Outcome {
    let (id, action) = (&write.attempt.id, &write.action);
    let body = if let Action::Put(body) = action { Some(body) } else { None };
    match (id.kind(), action) {
        (Kind::LoadBalancer, Action::Put(_) | Action::Delete) => {
            let (old, new) = (before::<LoadBalancer>(facts, write)?, after(id, body)?);
            balancer::check(facts, id, old, new.as_ref().and_then(View::of))
        }
        (Kind::Pool, Action::Put(_) | Action::Post(..)) => {
            members::check_pool(facts, id, before::<LoadBalancer>(facts, write)?, body)
        }
        (Kind::SecurityGroup, Action::Put(_)) => {
            let (old, new) = (before::<SecurityGroup>(facts, write)?, after(id, body)?);
            let both = old.zip(new.as_ref().and_then(View::of)).filter(|_| *id == facts.settings.security_group);
            let (old, new) = both.ok_or("write another security group than the cluster's")?;
            security::check(facts, old, new)
        }
        (Kind::PublicIp, Action::Put(_) | Action::Delete) => {
            before::<PublicIp>(facts, write)?.map_or(Ok(()), |ip| address::check_public_ip(facts, ip, body))
        }
        (Kind::PrivateLink, Action::Put(_) | Action::Delete) | (Kind::EndpointConnection, Action::Delete) => {
            let link = before::<PrivateLinkService>(facts, write)?;
            link.map_or(Ok(()), |link| address::check_link(facts, link, body.is_none()))
        }
        (Kind::Subnet, Action::Put(body)) => {
            address::check_subnet(before::<Subnet>(facts, write)?.ok_or("create a subnet")?, body)
        }
        (kind, Action::Put(body)) if kind.is_machine() => members::check_machine(facts, id, body),
        (_, Action::Delete) => Err("delete what azlb never creates".to_owned()),
        _ => Ok(()),
    }
}

/// The resource that holds the written one, as it was read. The write has to be conditional on just that.
fn before<'a, T: View>(facts: &Facts<'a>, write: &Write) -> Result<Option<&'a T>, String> {
    let seen = facts.azure.last_seen(&write.attempt.holder());
    let expected = seen.map_or(Precondition::Absent, |resource| resource.meta().precondition());
    // An endpoint connection has an ETag of its own.
    let is_conditional = write.precondition == expected || write.attempt.id.kind() == Kind::EndpointConnection;
    let can_be = seen.is_some() || matches!(write.action, Action::Put(_));
    require(is_conditional && can_be, || "overwrite what azlb has not read".to_owned())?;
    Ok(seen.and_then(T::of))
}
