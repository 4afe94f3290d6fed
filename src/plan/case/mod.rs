//! One Service on its way through a plan: what it has, where it is going, and what stands in between.

mod halt;
mod target;

use std::net::IpAddr;

pub use self::halt::{Halt, SYNC_FAILED, write_failure};
pub use self::target::{Front, Site, Target};
use crate::intent::{Exposure, Goal, Service};
use crate::model::resource::PublicIp;
use crate::model::{Family, Problem, Record, ResourceId};
use crate::plan::survey::{Place, Survey};

pub struct Case<'a> {
    pub service: &'a Service,
    pub holdings: Vec<Holding<'a>>,
    /// The public IPs of its record that exist.
    pub public_ips: Vec<&'a PublicIp>,
    /// All that it holds or is about to, whether that is stored yet or not.
    pub record: Record,
    /// The part of that which it asks for.
    pub wanted: Record,
    /// The entries that a read has shown it to be rid of.
    pub left: Vec<ResourceId>,
    /// The entries that stay for as long as their load balancer has no other frontend.
    pub stranded: Vec<ResourceId>,
    pub course: Course<'a>,
    /// Its status names addresses that turned out to be somebody else's.
    pub disowns_status: bool,
    pub waits: Vec<(Stage, String)>,
    /// Something that it depends on is not known for certain.
    pub in_doubt: bool,
    pub unreadable: Option<Problem>,
    /// Why Azure does not match it.
    pub failures: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// A frontend that a Service has to do with.
#[derive(Clone, Copy)]
pub struct Holding<'a> {
    pub place: Place<'a>,
    pub public_ip: Option<&'a PublicIp>,
    pub address: Option<IpAddr>,
    pub family: Family,
    /// The Service has used it, rather than only naming its address.
    pub firm: bool,
}

pub enum Course<'a> {
    Serve(Target<'a>),
    Release,
    /// It keeps what it has.
    Keep,
}

/// What a piece of outstanding work holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Publishing the address.
    Serving,
    /// Only the condition, or the release of the finalizer.
    Finishing,
}

impl<'a> Case<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self {
            service,
            holdings: Vec::new(),
            public_ips: Vec::new(),
            record: Record::default(),
            wanted: Record::default(),
            left: Vec::new(),
            stranded: Vec::new(),
            course: Course::Keep,
            disowns_status: false,
            waits: Vec::new(),
            in_doubt: false,
            unreadable: None,
            failures: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds what it is about to make or use to its record.
    pub fn want(&mut self, wanted: Record) -> Result<(), Halt> {
        let mut record = self.record.clone();
        wanted.0.iter().for_each(|(id, role)| record.add(id.clone(), *role));
        if !record.fits() {
            return Err(Halt::refused("its record is full of what it could not remove. Mend what its Warnings name"));
        }
        (self.record, self.wanted) = (record, wanted);
        Ok(())
    }

    /// Its record without what it has left.
    pub fn next_record(&self) -> Record {
        let mut record = self.record.clone();
        self.left.iter().for_each(|id| _ = record.0.remove(id));
        record
    }

    /// Whether it is released, and nothing remains of it that could be removed.
    pub fn is_done(&self) -> bool {
        self.is_released()
            && !self.in_doubt
            && self.waits.is_empty()
            && self.failures.is_empty()
            && self.record.ids().all(|id| self.left.contains(id) || self.stranded.contains(id))
    }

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

    pub fn holds_on(&self, balancer: usize) -> bool {
        self.holdings.iter().any(|holding| holding.place.balancer == balancer)
    }

    pub fn target(&self) -> Option<&Target<'a>> {
        if let Course::Serve(target) = &self.course { Some(target) } else { None }
    }

    pub fn target_mut(&mut self) -> Option<&mut Target<'a>> {
        if let Course::Serve(target) = &mut self.course { Some(target) } else { None }
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.course, Course::Keep)
    }

    /// It keeps what it has only because it does not parse, and what it shares still needs upkeep.
    pub fn is_merely_invalid(&self) -> bool {
        matches!(self.service.goal, Goal::Invalid(_)) && !self.service.paused && !self.holdings.is_empty()
    }

    pub fn is_released(&self) -> bool {
        matches!(self.course, Course::Release)
    }

    /// Why it gives something up.
    pub fn reason_to_leave(&self) -> &'static str {
        if self.service.goal == Goal::Release { "deleted, or no longer a LoadBalancer" } else { "no longer asked for" }
    }

    /// The words by which an error from ARM could point at this Service.
    pub fn clues(&self) -> Vec<String> {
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

    /// Sets it aside.
    pub fn halt(&mut self, halt: Halt) {
        self.course = Course::Keep;
        self.hold(halt);
    }

    /// Notes an obstacle that leaves the rest of its work to go on.
    pub fn hold(&mut self, halt: Halt) {
        match halt {
            Halt::Unknown(problem) => {
                self.in_doubt = true;
                self.unreadable = self.unreadable.take().or(problem);
            }
            Halt::Refused(problem) => self.failures.push(problem),
        }
    }

    pub fn wait(&mut self, stage: Stage, what: impl Into<String>) {
        self.waits.push((stage, what.into()));
    }

    /// It needs a write to this resource, and shares the fate of that write.
    pub fn await_write(&mut self, survey: &Survey, stage: Stage, id: &ResourceId) {
        self.wait(stage, id.label());
        let own = survey.azure.refusal(id, self.service.base);
        match own.or(survey.azure.setback(id)).filter(|setback| setback.is_worth_telling()) {
            Some(setback) => self.failures.push(write_failure(SYNC_FAILED, setback)),
            None if survey.azure.read_failure(id).is_some() => self.hold(Halt::unread(survey.azure, id)),
            None => {}
        }
    }

    /// Its verdict rests on this resource being as it was last seen.
    pub fn rely_on(&mut self, survey: &Survey, id: &ResourceId) {
        if !survey.azure.is_settled(id, self.service.base) {
            self.hold(Halt::unread(survey.azure, id));
        }
    }
}

/// No Service is published or released while a write of its own is unaccounted for.
pub fn await_confirmation(survey: &Survey, cases: &mut [Case]) {
    for case in cases.iter_mut().filter(|case| case.is_active()) {
        for id in survey.unconfirmed.of(&case.service.base) {
            survey.azure.confirm(id);
            let only_finishes = case.target().is_some_and(|target| {
                *id != &survey.settings.security_group
                    && *id != &survey.balancers[target.balancer].id
                    && target.fronts.iter().all(|front| front.public_ip() != Some(*id))
            });
            case.await_write(survey, if only_finishes { Stage::Finishing } else { Stage::Serving }, id);
        }
    }
}
