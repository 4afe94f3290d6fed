//! The planners of `cloud-node` and `cloud-node-lifecycle`, and what they share with those of ranges and routes.
//!
//! Like the Service planner they perform no I/O. They count checks and wait for time to pass, so each gets its
//! memory from the last plan and returns the next. Losing it only makes a wait start again.

mod addresses;
pub mod initialise;
pub mod lifecycle;
pub mod locate;
pub mod look;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::Settings;
use crate::inventory::Reader;
use crate::model::{Node, NodeAction, NodeEdit, Problem};

/// All that these planners look at.
pub struct Scene<'a> {
    pub settings: &'a Settings,
    /// The complete list.
    pub nodes: &'a BTreeMap<String, Node>,
    /// Nodes as they were before they were deleted, which a restart does not forget.
    pub departed: &'a [Node],
    pub azure: &'a Reader<'a>,
    /// In seconds since 1970.
    pub date: i64,
}

/// What one planner wants for the Nodes.
#[derive(Debug, Default)]
pub struct Outcome {
    pub edits: Vec<NodeEdit>,
    /// By the Node's name.
    pub problems: Vec<(String, Problem)>,
    /// When the plan changes even if nothing else does.
    pub deadline: Option<Duration>,
}

impl<'a> Scene<'a> {
    pub fn now(&self) -> Duration {
        self.azure.uptime()
    }

    /// False for a Node that `--node-filter-requirements` hides. Nothing of it changes.
    pub fn shows(&self, node: &Node) -> bool {
        self.settings.node_filter.matches(&node.labels)
    }

    pub fn shown(&self) -> impl Iterator<Item = &'a Node> {
        self.nodes.values().filter(|node| self.shows(node))
    }
}

impl Outcome {
    pub fn edit(&mut self, node: &Node, action: NodeAction) {
        self.edits.push(NodeEdit::new(node, action));
    }

    pub fn warn(&mut self, node: &Node, reason: &'static str, message: impl AsRef<str>) {
        self.problems.push((node.name.clone(), Problem::new(reason, message)));
    }

    pub fn wake(&mut self, at: Option<Duration>) {
        self.deadline = self.deadline.into_iter().chain(at).min();
    }

    pub fn add(&mut self, other: Self) {
        self.edits.extend(other.edits);
        self.problems.extend(other.problems);
        self.wake(other.deadline);
    }
}
