//! One change to one part of a load balancer.

use std::hash::Hash;

use crate::model::Document;
use crate::plan::service::case::Blocks;
use crate::plan::service::survey::Obstacle;
use crate::plan::write::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Frontend,
    Pool,
    Rule,
    Probe,
}

/// Sets a part, or removes it.
pub struct PartEdit {
    pub part: Part,
    pub name: String,
    pub document: Option<Document>,
    pub change: Change,
}

pub struct Edits {
    pub parts: Vec<PartEdit>,
    pub blocks: Blocks,
    pub obstacle: Option<Obstacle>,
}

impl PartEdit {
    pub fn removes_frontend(&self, key: &str) -> bool {
        self.part == Part::Frontend && self.document.is_none() && self.name.eq_ignore_ascii_case(key)
    }

    pub fn adds(&self, part: Part) -> bool {
        self.part == part && self.document.is_some()
    }
}
