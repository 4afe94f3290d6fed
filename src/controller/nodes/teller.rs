//! Tells the cluster, the log and the metrics how the Nodes are doing, and each thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::{info, warn};

use crate::cluster::{ClusterError, NodeEvent, Severity};
use crate::controller::Controller;
use crate::model::{Node, NodeAction, NodeEdit, Problem, Taint};
use crate::plan::nodes::Outcome;

/// Events expire, so a lasting problem is told again.
const REMINDER: Duration = Duration::from_secs(600);

pub struct Teller<'c> {
    controller: &'c Controller,
    /// By the Node's UID.
    told: BTreeMap<(String, Problem), Duration>,
    /// What a dry run has logged, by the Node's UID.
    rehearsed: BTreeSet<(String, &'static str)>,
}

impl<'c> Teller<'c> {
    pub fn new(controller: &'c Controller) -> Self {
        Self { controller, told: BTreeMap::new(), rehearsed: BTreeSet::new() }
    }

    pub fn report(&mut self, nodes: &BTreeMap<String, Node>, outcome: &Outcome, now: Duration) {
        let count = |is: fn(&Node) -> bool| nodes.values().filter(|node| is(node)).count();
        self.controller.telemetry.nodes([
            ("uninitialised", count(|node| node.has_taint(Taint::UNINITIALISED))),
            (
                "without_range",
                count(Node::needs_ranges) * usize::from(self.controller.settings.controllers.ranges.is_some()),
            ),
            ("without_route", count(|node| node.detail.has_network == Some(false))),
            ("shut_down", count(|node| node.has_taint(Taint::SHUT_DOWN))),
        ]);
        let is_old = |at: &Duration| *at + REMINDER <= now;
        self.told.retain(|_, at| !is_old(at));
        for (node, problem) in outcome.problems.iter().filter_map(|(name, it)| Some((nodes.get(name)?, it))) {
            self.warn(&node.name, &node.detail.uid, problem, now);
        }
        if self.controller.dry_run {
            for NodeEdit { name, uid, action, .. } in &outcome.edits {
                if self.rehearsed.insert((uid.clone(), action.word())) {
                    info!(node = name, "dry run: would write; the Node {action}");
                }
            }
            let live: BTreeSet<&String> = nodes.values().map(|node| &node.detail.uid).collect();
            self.rehearsed.retain(|(uid, _)| live.contains(uid));
        }
    }

    pub fn edited(&mut self, edit: &NodeEdit, result: &Result<(), ClusterError>, now: Duration) {
        let NodeEdit { name, uid, action, .. } = edit;
        let outcome = match result {
            Ok(()) => {
                info!(node = name, "the Node {action}");
                let reason = match action {
                    NodeAction::Delete => Some("DeletingNode"),
                    NodeAction::ShutDown(_) => Some("NodeShutDown"),
                    NodeAction::Initialise { .. } => Some("Synced"),
                    _ => None,
                };
                reason
                    .into_iter()
                    .for_each(|it| self.record(name, uid, Severity::Normal, it, format!("The Node {action}")));
                "success"
            }
            Err(ClusterError::Outdated) => "conflict",
            Err(error) => {
                let problem =
                    Problem::new("FailedToUpdateNode", format!("cannot write the Node ({}): {error}", action.word()));
                self.warn(name, uid, &problem, now);
                "error"
            }
        };
        self.controller.telemetry.node_write(action.word(), outcome);
    }

    fn warn(&mut self, name: &str, uid: &str, problem: &Problem, now: Duration) {
        let key = (uid.to_owned(), problem.clone());
        if !self.told.contains_key(&key) {
            warn!(node = name, reason = problem.reason, "{}", problem.message);
            self.record(name, uid, Severity::Warning, problem.reason, problem.message.clone());
            self.told.insert(key, now);
        }
    }

    fn record(&self, name: &str, uid: &str, severity: Severity, reason: &'static str, message: String) {
        if !self.controller.dry_run {
            let (name, uid) = (name.to_owned(), uid.to_owned());
            self.controller.cluster.record_for_node(NodeEvent { name, uid, severity, reason, message });
        }
    }
}
