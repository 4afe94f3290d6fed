//! A write to Azure, and an account of it for people.

use std::fmt;

use crate::inventory::Attempt;
use crate::model::resource::Meta;
use crate::model::{Base, Document, Precondition, ResourceId, ServiceKey};

#[derive(Clone, Debug)]
pub struct Write {
    pub attempt: Attempt,
    pub action: Action,
    pub precondition: Precondition,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Put(Document),
    Delete,
    /// Calls an action of the resource that holds the written one.
    Post(&'static str, Document),
}

impl Write {
    /// `observed` is what the write rests on, or `None` where it creates the resource.
    pub fn new(id: &ResourceId, action: Action, observed: Option<&Meta>, changes: Vec<Change>) -> Self {
        let body = if let Action::Put(body) = &action { Some(body.clone()) } else { None };
        Self {
            attempt: Attempt { deletes: matches!(action, Action::Delete), body, ..Attempt::new(id.clone()) },
            action,
            precondition: observed.map_or(Precondition::Absent, Meta::precondition),
            changes,
        }
    }

    /// Each Service comes with the words by which an error could point at it.
    #[must_use]
    pub(super) fn caused_by(mut self, causes: impl IntoIterator<Item = (Base, Vec<String>)>) -> Self {
        self.attempt.causes.extend(causes);
        self
    }

    pub fn verb(&self) -> Verb {
        match (&self.action, &self.precondition) {
            (Action::Delete, _) => Verb::Remove,
            (_, Precondition::Absent) => Verb::Add,
            _ => Verb::Update,
        }
    }
}

/// The write on one line, then each change on its own.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb().sign(), self.attempt.id.label())?;
        self.changes.iter().try_for_each(|change| write!(f, "\n    {change}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub verb: Verb,
    /// Such as `rule a1b2…-TCP-80`.
    pub what: String,
    pub why: String,
    pub service: Option<ServiceKey>,
    pub impact: Impact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Add,
    Update,
    Remove,
}

impl Verb {
    pub fn sign(self) -> char {
        match self {
            Self::Add => '+',
            Self::Update => '~',
            Self::Remove => '-',
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    None,
    InterruptsTraffic,
    ReleasesAddress,
}

impl Change {
    pub(super) fn new(verb: Verb, what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { verb, what: what.into(), why: why.into(), service: None, impact: Impact::None }
    }

    pub(super) fn repair() -> Self {
        Self::new(Verb::Update, "provisioning state", "its last write failed, and writing it again repairs that")
    }

    #[must_use]
    pub(super) fn of(mut self, service: &ServiceKey) -> Self {
        self.service = Some(service.clone());
        self
    }

    #[must_use]
    pub(super) fn with(mut self, impact: Impact) -> Self {
        self.impact = impact;
        self
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb.sign(), self.what)?;
        match &self.service {
            Some(service) => write!(f, " ({service}: {})", self.why)?,
            None => write!(f, " ({})", self.why)?,
        }
        match self.impact {
            Impact::None => Ok(()),
            Impact::InterruptsTraffic => f.write_str(" [interrupts traffic]"),
            Impact::ReleasesAddress => f.write_str(" [releases an address]"),
        }
    }
}
