//! Takes from a stored allow rule what its Service no longer allows, and opens nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::edit::{Edit, Op};
use super::wants::{self, INTERNET, NETWORK, Shape};
use crate::intent::Access;
use crate::model::Owner;
use crate::model::resource::{SecurityGroup, SecurityRule};
use crate::plan::service::case::Case;
use crate::plan::service::survey::Survey;

/// The rules that take the place of one, on these of its ports. `None` if it can stay as it is.
pub fn to(owner: &Owner, rule: &SecurityRule, access: Option<&Access>, ports: &[String]) -> Option<Vec<Shape>> {
    let fewer = access.and_then(|access| sources(rule, access));
    let lists = fewer.or_else(|| (ports != rule.ports).then(|| vec![rule.sources.clone()]))?;
    Some(shapes(owner, rule, lists, ports))
}

/// The lists of sources that both admit. `None` if the rule admits no more than `access` does.
fn sources(rule: &SecurityRule, access: &Access) -> Option<Vec<Vec<String>>> {
    let family = rule.family().filter(|_| rule.allow && rule.inbound)?;
    let allowed: BTreeSet<IpNet> = access.ranges.iter().copied().collect();
    let is_allowed = |source: &String| match range(source) {
        Some(range) => is_within(range, &allowed),
        None => access.service_tags.iter().any(|tag| tag.eq_ignore_ascii_case(source)),
    };
    if rule.sources.iter().all(is_allowed) {
        return None;
    }
    if rule.sources.iter().any(|source| [INTERNET, NETWORK, "*"].contains(&source.as_str())) {
        return Some(wants::sources(access, family));
    }
    let stored: BTreeSet<IpNet> = rule.sources.iter().filter_map(|source| range(source)).collect();
    let both = stored.union(&allowed).copied().filter(|it| is_within(*it, &stored) && is_within(*it, &allowed));
    let both: Vec<String> = IpNet::aggregate(&both.collect()).iter().map(ToString::to_string).collect();
    Some(Vec::from_iter((!both.is_empty()).then_some(both)))
}

fn range(source: &str) -> Option<IpNet> {
    source.parse().ok().or_else(|| source.parse::<IpAddr>().ok().map(IpNet::from))
}

fn is_within(range: IpNet, ranges: &BTreeSet<IpNet>) -> bool {
    std::iter::successors(Some(range), IpNet::supernet).any(|it| ranges.contains(&it))
}

fn shapes(owner: &Owner, rule: &SecurityRule, sources: Vec<Vec<String>>, ports: &[String]) -> Vec<Shape> {
    let Some((family, protocol)) = rule.family().zip(wants::protocol_in(rule)) else { return Vec::new() };
    sources
        .into_iter()
        .filter(|_| !ports.is_empty())
        .map(|sources| Shape::allow(owner, family, protocol, sources, ports))
        .collect()
}

/// What closes of a Service's edits that do not fit or were refused, in groups that are each worth making alone.
///
/// Nobody answers for these if ARM refuses them. So only the last group names ranges that are new to the security group,
/// and it is left out after a refusal.
pub fn closing_part(survey: &Survey, group: &SecurityGroup, case: &Case, edits: &[&Edit]) -> Vec<Vec<Edit>> {
    let serves = survey.balancers.iter().any(|balancer| !balancer.rules_of(case.service.base).is_empty());
    let Some(access) = wants::restriction(case).filter(|_| serves) else { return Vec::new() };
    let (mut removals, mut remains, mut denials, mut parts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let refusal = survey.azure.refusal(&group.meta.id, case.service.base).map(|failed| failed.error.message());
    let was_refused = survey.azure.failed_write(&group.meta.id).is_some_and(|it| it.error.is_about_content());
    let may_be_taken = |source: &String| {
        range(source).is_some() && !was_refused && refusal.is_none_or(|it| !it.contains(source.as_str()))
    };
    for edit in edits {
        match (&edit.op, group.rules.iter().find(|rule| rule.name == edit.name)) {
            (Op::Remove { destinations, .. }, Some(rule)) => {
                let Some(lists) = sources(rule, access) else { continue };
                removals.push((*edit).clone());
                let admit = |list: Vec<String>| {
                    let shapes =
                        shapes(survey.owner, rule, Vec::from_iter((!list.is_empty()).then_some(list)), &rule.ports);
                    shapes.into_iter().map(|shape| Edit::add(shape, destinations.clone(), edit.owners.clone()))
                };
                for list in lists {
                    let (old, mut new): (Vec<_>, Vec<_>) =
                        list.into_iter().partition(|it| rule.sources.binary_search(it).is_ok());
                    new.retain(may_be_taken);
                    remains.extend(admit(old));
                    parts.extend(admit(new));
                }
            }
            (Op::Add(shape, _), _) if edit.denies() || shape.is_siblings() => denials.push((*edit).clone()),
            _ => {}
        }
    }
    [removals, remains, denials, parts].into_iter().filter(|edits| !edits.is_empty()).collect()
}
