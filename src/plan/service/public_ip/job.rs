//! One public IP, and the Services that have to do with it.

use hashbrown::HashMap;
use indexmap::IndexMap;

use crate::intent::{Exposure, PublicOptions, Service};
use crate::model::resource::PublicIp;
use crate::model::{Family, ResourceId};
use crate::plan::service::case::{Case, CaseId, CaseState, Course, PerCase, Site, each};
use crate::plan::service::survey::Survey;

/// The Services that have to do with one public IP.
#[derive(Default)]
pub struct Interest<'a> {
    pub ip: Option<&'a PublicIp>,
    /// It is their target, for this family.
    pub users: Vec<(CaseId, Family)>,
    /// They are kept, still publish it, or name it.
    pub keepers: Vec<CaseId>,
    pub leavers: Vec<CaseId>,
}

pub fn interests<'a>(survey: &Survey<'a>, cases: &[Case<'a>]) -> IndexMap<ResourceId, Interest<'a>> {
    let mut interests = IndexMap::<ResourceId, Interest>::new();
    for (index, case) in each(cases) {
        let service = case.service;
        let fronts = case.target().map_or(&[][..], |target| &target.fronts);
        for front in fronts {
            if let Site::Public { id, ip } = &front.site {
                let interest = interests.entry(id.clone()).or_default();
                interest.ip = *ip;
                interest.users.push((index, front.family));
            }
        }
        let listing = survey.public_ips_listing(service).iter().copied();
        let mut held: Vec<&PublicIp> = case.frontends.iter().filter_map(|held| held.public_ip).collect();
        held.extend(&case.public_ips);
        held.extend(
            listing
                .filter(|ip| case.publishes(ip.address) && !case.disowns_status() || survey.is_pinned_to(service, ip)),
        );
        held.retain(|ip| fronts.iter().all(|front| front.public_ip() != Some(&ip.meta.id)));
        held.sort_by_key(|ip| &ip.meta.id);
        held.dedup_by_key(|ip| &ip.meta.id);
        for ip in held {
            let interest = interests.entry(ip.meta.id.clone()).or_default();
            interest.ip = Some(ip);
            match case.course {
                Course::Release { .. } => interest.leavers.push(index),
                Course::Serve(_) if !case.publishes(ip.address) && !survey.is_pinned_to(service, ip) => {
                    interest.leavers.push(index)
                }
                Course::Serve(_) | Course::Keep(_) => interest.keepers.push(index),
            }
        }
    }
    interests
}

pub struct Job<'j, 'a> {
    pub survey: &'j Survey<'a>,
    pub cases: &'j [Case<'a>],
    pub states: &'j mut PerCase<CaseState>,
    pub by_key: &'j HashMap<&'a str, CaseId>,
    pub id: &'j ResourceId,
    pub interest: &'j Interest<'a>,
}

impl<'a> Job<'_, 'a> {
    pub fn service(&self, index: CaseId) -> &'a Service {
        self.cases[index].service
    }

    pub fn users(&self) -> Vec<(CaseId, &'a PublicOptions)> {
        let options = |index: CaseId| match &self.service(index).intent()?.exposure {
            Exposure::Public(options) => Some((index, options)),
            Exposure::Internal { .. } => None,
        };
        self.interest.users.iter().filter_map(|(index, _)| options(*index)).collect()
    }
}
