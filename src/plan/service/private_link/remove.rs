//! Deletes the private link services on frontends that are going.

use std::cell::LazyCell;

use hashbrown::HashSet;

use crate::inventory::Observed;
use crate::model::resource::PrivateLinkService;
use crate::model::{Collection, Kind, ResourceId};
use crate::plan::service::case::{Blocks, Case, CaseState, Step};
use crate::plan::service::decide::LeavingFrontends;
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::survey::{Balancer, BalancerId, Obstacle, Place, Survey, links};
use crate::plan::write::{Action, Change, Impact, Verb, Write};

/// The frontends that cannot go yet, by load balancer and key.
#[derive(Default)]
pub struct Links<'a> {
    pub holding: HashSet<(BalancerId, &'a str)>,
    /// For these, a read that is under way decides whether they go in the same write as their rules.
    pub unread: HashSet<(BalancerId, &'a str)>,
}

pub fn plan<'a>(survey: &Survey<'a>, cases: &[Case<'a>], leaving: &LeavingFrontends<'a>) -> Step<Links<'a>> {
    let (mut found, mut writes, mut states) = (Links::default(), Vec::<Write>::new(), CaseState::for_all(cases));
    // A class has IP-based pools, which cannot back one.
    let going = leaving.iter().filter(|(_, entry)| entry.goes() && survey.owner.class().is_none());
    let all = LazyCell::new(|| links::all(survey.azure));
    for (key, entry) in going {
        let (place, leavers) = (entry.held.place, Vec::from_iter(entry.leavers.iter().map(|id| &cases[*id])));
        for case in &leavers {
            let Err(obstacle) = look_for_links(survey, case, place) else { continue };
            found.holding.insert(*key);
            found.unread.extend((obstacle == Obstacle::Unknown(None)).then_some(*key));
            states[case.id].hold(obstacle);
        }
        let is_being_made =
            |case: &&Case| survey.unconfirmed.of(&case.service.base).iter().any(|id| id.kind() == Kind::PrivateLink);
        found.holding.extend(leavers.iter().any(is_being_made).then_some(*key));
        for link in all.iter().filter(|link| link.frontends.contains(&survey.frontend_id(place))) {
            found.holding.insert(*key);
            let may_delete = is_ours(survey, Found::Link(link));
            for case in &leavers {
                if may_delete {
                    states[case.id].await_write(
                        survey,
                        Blocks::Finishing,
                        link.connections.first().unwrap_or(&link.meta.id),
                    );
                } else {
                    states[case.id].hold(Obstacle::refused(format!(
                        "{} uses its frontend {}, and is not azlb's to delete. Delete it, or move it to another frontend",
                        link.meta.id.label(),
                        place.frontend.name
                    )));
                }
            }
            let is_planned = writes.iter().any(|write| write.attempt.holder() == link.meta.id);
            let fresh =
                survey.azure.fresh::<PrivateLinkService>(&link.meta.id).present().filter(|_| may_delete && !is_planned);
            writes.extend(fresh.and_then(|link| deletion(survey, &survey.balancers[place.balancer], link, &leavers)));
        }
    }
    for case in cases.iter().filter(|case| case.is_active()) {
        let unwanted = case.record.of_kind(Kind::PrivateLink).filter(|id| !case.wanted.has(id));
        states[case.id].left.extend(unwanted.filter(|id| has_left(survey, case, id, leaving)).cloned());
    }
    Step::new(cases, found, writes, states, |case, state| {
        case.record.of_kind(Kind::PrivateLink).all(|id| state.left.contains(id))
    })
}

/// Has everything read that could show a link on a frontend.
fn look_for_links(survey: &Survey, case: &Case, place: Place) -> Result<(), Obstacle> {
    let (azure, balancer) = (survey.azure, &survey.balancers[place.balancer].id);
    let group = links::group_of(survey.settings, case.service);
    // ARM refuses to remove a frontend with a link that the lists missed.
    if azure.failure_for(balancer, case.service.base).is_some() {
        azure.known::<PrivateLinkService>(
            &group.resource(Kind::PrivateLink, &survey.owner.private_link(&place.frontend.name)),
        );
        azure.listed(&Collection::in_subscription(group.subscription(), Kind::PrivateLink)).ok();
    }
    let mut recorded = case.record.of_kind(Kind::PrivateLink).filter(|id| !azure.may_not_read(id));
    links::list(azure, &survey.settings.private_link_group)
        .and(links::list(azure, &group))
        .and(recorded.try_for_each(|id| survey.require::<PrivateLinkService>(id).map(drop)))
}

/// A link stays in a Service's record for as long as its frontend is that Service's to use or to remove.
fn has_left(survey: &Survey, case: &Case, link: &ResourceId, leaving: &LeavingFrontends) -> bool {
    let is_its = |frontend: &ResourceId| {
        let entry = survey.place_of(frontend).and_then(|place| leaving.get(&place.key()));
        case.wanted.has(frontend) || case.record.has(frontend) && entry.is_some_and(|entry| !entry.is_needed)
    };
    match survey.azure.known::<PrivateLinkService>(link) {
        Observed::Present(link) => !link.frontends.iter().any(is_its),
        Observed::Absent => survey.azure.is_settled(link, case.service.base),
        Observed::Unknown => survey.azure.may_not_read(link),
    }
}

/// ARM refuses to delete one that has connections, so they go first, one at a time.
fn deletion(survey: &Survey, balancer: &Balancer, link: &PrivateLinkService, leavers: &[&Case]) -> Option<Write> {
    let (id, first) = (link.connections.first().unwrap_or(&link.meta.id), leavers.first()?);
    let change = Change::new(Verb::Remove, id.label(), first.reason_to_leave())
        .of(&first.service.key)
        .with(Impact::InterruptsTraffic);
    let mut write = Write::new(id, Action::Delete, Some(&link.meta), vec![change])
        .caused_by(leavers.iter().map(|case| case.cause()));
    write.attempt.touches.push(balancer.id.clone());
    (!survey.azure.is_resting(id)).then_some(write)
}
