//! One Service in one plan: what it holds, and where it is going. No stage changes that.

use std::net::IpAddr;

use super::id::CaseId;
use super::target::{Site, Target};
use crate::intent::{Exposure, Goal, Service};
use crate::model::resource::PublicIp;
use crate::model::{Base, Family, Record};
use crate::plan::service::survey::{BalancerId, Obstacle, Place};

pub struct Case<'a> {
    pub id: CaseId,
    pub service: &'a Service,
    pub frontends: Vec<HeldFrontend<'a>>,
    /// The public IPs of its record that exist.
    pub public_ips: Vec<&'a PublicIp>,
    /// All that it holds or is about to, whether that is stored yet or not.
    pub record: Record,
    /// The part of that which it asks for.
    pub wanted: Record,
    pub course: Course<'a>,
}

/// A frontend that a Service has to do with.
#[derive(Clone, Copy)]
pub struct HeldFrontend<'a> {
    pub place: Place<'a>,
    pub public_ip: Option<&'a PublicIp>,
    pub address: Option<IpAddr>,
    pub family: Family,
    /// The Service has used it or is about to, rather than only naming its address.
    pub firm: bool,
}

pub enum Course<'a> {
    Serve(Target<'a>),
    Release {
        /// Its status names addresses that turned out to be somebody else's.
        disowns_status: bool,
    },
    /// It keeps what it has, as far as it still allows that.
    Keep(Why),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Why {
    Paused,
    Invalid,
    /// Its finalizer or its record has to be stored first.
    Unrecorded,
    Obstacle(Obstacle),
}

impl<'a> Case<'a> {
    /// The addresses in its status that a frontend should have: the first of each family.
    pub fn own_published(&self) -> impl Iterator<Item = IpAddr> + use<'a> {
        let service = self.service;
        Family::BOTH.into_iter().filter_map(move |family| {
            let mut published = service.published.iter().copied();
            published.find(|address| Family::of(*address) == family && !service.selection.additional.contains(address))
        })
    }

    pub fn publishes(&self, address: Option<IpAddr>) -> bool {
        address.is_some_and(|address| self.service.published.contains(&address))
    }

    pub fn holds_on(&self, balancer: BalancerId) -> bool {
        self.frontends.iter().any(|held| held.place.balancer == balancer)
    }

    pub fn target(&self) -> Option<&Target<'a>> {
        if let Course::Serve(target) = &self.course { Some(target) } else { None }
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.course, Course::Keep(_))
    }

    pub fn is_released(&self) -> bool {
        matches!(self.course, Course::Release { .. })
    }

    pub fn disowns_status(&self) -> bool {
        matches!(self.course, Course::Release { disowns_status: true })
    }

    /// It is kept only because it does not parse, and what it shares still needs upkeep.
    pub fn is_merely_invalid(&self) -> bool {
        matches!(self.service.goal, Goal::Invalid(_)) && !self.service.paused && !self.frontends.is_empty()
    }

    /// It is kept only until a read or a patch ends.
    pub fn is_undecided(&self) -> bool {
        matches!(self.course, Course::Keep(Why::Unrecorded | Why::Obstacle(Obstacle::Unknown(None))))
    }

    /// Why it gives something up.
    pub fn reason_to_leave(&self) -> &'static str {
        if self.service.goal == Goal::Release { "deleted, or no longer a LoadBalancer" } else { "no longer asked for" }
    }

    pub fn cause(&self) -> (Base, Vec<String>) {
        (self.service.base, self.clues())
    }

    /// The words by which an error from ARM could point at this Service.
    fn clues(&self) -> Vec<String> {
        let mut clues = vec![self.service.base.to_string()];
        let Some(target) = self.target() else { return clues };
        for front in target.fronts.iter().filter(|front| front.frontend_on(target.balancer).is_none()) {
            match (&front.site, &target.intent.exposure) {
                (Site::Public { id, .. }, _) => clues.push(id.folded().to_owned()),
                (Site::Private { subnet, fixed }, exposure) => {
                    clues.extend(fixed.map(|address| address.to_string()));
                    let is_chosen = matches!(exposure, Exposure::Internal { subnet: Some(_) });
                    clues.extend(is_chosen.then(|| subnet.folded().to_owned()));
                }
            }
        }
        clues.extend(target.intent.access.iter().flat_map(|access| &access.service_tags).map(|tag| tag.to_lowercase()));
        clues
    }
}
