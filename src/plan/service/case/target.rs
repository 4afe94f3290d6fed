//! Where a Service is to be served.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::intent::{Intent, Service};
use crate::model::resource::{BalancingRule, Frontend, PublicIp};
use crate::model::{Base, Family, Kind, ResourceId};
use crate::plan::service::survey::{BalancerId, Place, Survey, links};

pub struct Target<'a> {
    pub intent: &'a Intent,
    pub balancer: BalancerId,
    /// One for each family.
    pub fronts: Vec<Front<'a>>,
    /// Vanished Services, presumably itself before a restore, whose rules its own replace.
    pub predecessors: BTreeSet<Base>,
    /// Other Services' rules that have its ports now, and are to give them up in the same write.
    pub in_the_way: Vec<&'a BalancingRule>,
}

/// Where one family of a Service is to be served.
pub struct Front<'a> {
    pub family: Family,
    pub site: Site<'a>,
    /// The frontend that has this address now, on whichever load balancer.
    pub place: Option<Place<'a>>,
    /// The frontend's name on the target load balancer.
    pub name: String,
    /// The pool that its rules are to use in the end.
    pub pool: String,

    /// The Service's own frontend of the same name, whose address this one replaces.
    pub replaces: Option<Place<'a>>,
}

pub enum Site<'a> {
    /// `ip` is `None` until the public IP exists.
    Public {
        id: ResourceId,
        ip: Option<&'a PublicIp>,
    },
    Private {
        subnet: ResourceId,
        fixed: Option<IpAddr>,
    },
}

impl<'a> Front<'a> {
    pub fn new(family: Family, site: Site<'a>, place: Option<Place<'a>>) -> Self {
        Self { family, site, place, name: String::new(), pool: String::new(), replaces: None }
    }

    /// `None` until Azure has allocated it.
    pub fn address(&self) -> Option<IpAddr> {
        match &self.site {
            Site::Public { ip, .. } => (*ip)?.address,
            Site::Private { .. } => self.place?.frontend.private_address,
        }
    }

    pub fn public_ip(&self) -> Option<&ResourceId> {
        match &self.site {
            Site::Public { id, .. } => Some(id),
            Site::Private { .. } => None,
        }
    }

    pub fn frontend_on(&self, balancer: BalancerId) -> Option<&'a Frontend> {
        self.place.filter(|place| place.balancer == balancer).map(|place| place.frontend)
    }
}

impl<'a> Target<'a> {
    pub fn front(&self, family: Family) -> Option<&Front<'a>> {
        self.fronts.iter().find(|front| front.family == family)
    }

    pub fn uses(&self, place: Place) -> bool {
        place.balancer == self.balancer && self.fronts.iter().any(|front| front.place == Some(place))
    }

    /// Whether the address has to leave this frontend before it can go on the target load balancer.
    pub fn transfers(&self, place: Place) -> bool {
        place.balancer != self.balancer && self.fronts.iter().any(|front| front.place == Some(place))
    }

    /// The link that the Service asks for, or else the one that its frontend has.
    pub fn link(&self, survey: &Survey, service: &Service) -> Option<ResourceId> {
        let (wanted, front) = (self.intent.private_link.as_ref()?, self.front(Family::V4)?);
        let frontend = survey.balancers[self.balancer].frontend_id(&front.name);
        let mut links = links::all(survey.azure).into_iter().filter(|_| wanted.name.is_none());
        if let Some(link) = links.find(|link| link.frontends.contains(&frontend)) {
            return Some(link.meta.id.clone());
        }
        let name = wanted.name.clone().unwrap_or_else(|| survey.owner.private_link(&front.name));
        Some(links::group_of(survey.settings, service).resource(Kind::PrivateLink, &name))
    }

    /// The rules of its predecessors that are in its way.
    pub fn inherited_rules<'s>(&'s self, survey: &'s Survey<'a>) -> impl Iterator<Item = &'a BalancingRule> + 's {
        let rules = self.predecessors.iter().flat_map(|base| survey.balancers[self.balancer].rules_of(*base));
        let frontends = || self.fronts.iter().filter_map(|front| front.frontend_on(self.balancer));
        rules.copied().filter(move |rule| frontends().any(|frontend| frontend.key == rule.frontend))
    }
}
