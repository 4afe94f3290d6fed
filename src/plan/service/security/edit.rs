//! One change to one security rule.

use std::net::IpAddr;

use ipnet::IpNet;

use super::claims::is_host;
use super::wants::{self, Shape};
use crate::model::resource::SecurityRule;
use crate::plan::service::case::{Case, CaseId};
use crate::plan::write::{Change, Impact, Verb};

#[derive(Clone)]
pub struct Edit {
    pub name: String,
    pub op: Op,
    /// The cases that wait for it. None does where only nodes come and go.
    pub owners: Vec<CaseId>,
}

#[derive(Clone)]
pub enum Op {
    /// Gives the rule this shape and adds these destinations.
    Add(Shape, Vec<IpNet>),
    /// `allow` is the rule's. `whole` removes it even if it has other destinations.
    Remove { allow: bool, destinations: Vec<IpNet>, whole: bool },
    /// Puts an allow rule before the deny rule of this name, which `stays` where it is or may move.
    Precede { denial: String, stays: bool },
}

impl Edit {
    pub fn add(shape: Shape, destinations: Vec<IpNet>, owners: Vec<CaseId>) -> Self {
        Self { name: shape.name.clone(), op: Op::Add(shape, destinations), owners }
    }

    pub fn remove(rule: &SecurityRule, destinations: Vec<IpNet>, owners: Vec<CaseId>) -> Self {
        Self { name: rule.name.clone(), op: Op::Remove { allow: rule.allow, destinations, whole: false }, owners }
    }

    /// Whether it adds a denial, or the rule that lets probes past one.
    pub fn denies(&self) -> bool {
        matches!(&self.op, Op::Add(shape, _) if !shape.allow || shape.sources == [wants::PROBES])
    }

    pub fn removed_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let destinations = if let Op::Remove { destinations, .. } = &self.op { destinations.as_slice() } else { &[] };
        destinations.iter().filter(|network| is_host(network)).map(IpNet::addr)
    }

    /// Whether it lets less traffic in.
    pub fn narrows(&self) -> bool {
        match &self.op {
            Op::Add(shape, destinations) => !shape.allow || destinations.is_empty(),
            Op::Remove { allow, .. } => *allow,
            Op::Precede { .. } => false,
        }
    }

    pub fn describe(&self, cases: &[Case]) -> Change {
        let list = |networks: &[IpNet]| match networks {
            [] => String::new(),
            [_, _, _, _, ..] => format!("{} destinations in ", networks.len()),
            few => format!("{} in ", few.iter().map(spelled).collect::<Vec<_>>().join(", ")),
        };
        let owner = self.owners.first().map(|index| &cases[*index]);
        let change = match &self.op {
            Op::Add(shape, destinations) => {
                let why = match shape.allow {
                    true => {
                        format!("allows {} {} from {}", shape.protocol, shape.ports.join(","), shape.sources.join(","))
                    }
                    false if shape.protocol != "*" => format!("denies {} {}", shape.protocol, shape.ports.join(",")),
                    false => "denies all other sources".to_owned(),
                };
                let verb = if destinations.is_empty() { Verb::Update } else { Verb::Add };
                Change::new(verb, format!("{}rule {}", list(destinations), self.name), why)
            }
            Op::Remove { allow, destinations, .. } => {
                let why = owner.map_or("no Service asks for it", Case::reason_to_leave);
                let closes = *allow && owner.is_some_and(|case| wants::access(case).is_none());
                let impact = if closes { Impact::InterruptsTraffic } else { Impact::None };
                Change::new(Verb::Remove, format!("{}rule {}", list(destinations), self.name), why).with(impact)
            }
            Op::Precede { denial, .. } => Change::new(
                Verb::Update,
                format!("the order of rule {} and rule {denial}", self.name),
                "the deny rule comes first",
            ),
        };
        owner.map_or(change.clone(), |case| change.of(&case.service.key))
    }
}

pub fn spelled(network: &IpNet) -> String {
    if is_host(network) { network.addr().to_string() } else { network.to_string() }
}
