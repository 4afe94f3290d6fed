//! The loop's work for Nodes, pod ranges and routes.

mod burst;
mod editor;
mod teller;

use std::collections::BTreeSet;
use std::time::Duration;

use ipnet::IpNet;
use tracing::error;

use self::burst::Burst;
use self::editor::Editor;
use self::teller::Teller;
use super::Controller;
use super::observer::Observer;
use crate::cluster::ClusterError;
use crate::guard::NodeGuard;
use crate::inventory::Read;
use crate::model::{ArmError, Kind, NodeAction, NodeEdit, ResourceId};
use crate::plan::Write;
use crate::plan::nodes::{self, Memory, NodePlan};

/// Nodes that arrive together share a list, and a write of the route table.
const LONGEST_READ_HOLD: Duration = Duration::from_millis(300);
const LONGEST_WRITE_HOLD: Duration = Duration::from_millis(800);

pub struct NodeWork<'c> {
    controller: &'c Controller,
    memory: Memory,
    guard: NodeGuard,
    editor: Editor,
    teller: Teller<'c>,
    reads: Burst,
    routes: Burst,
    /// The ranges that get a route from the table's last write.
    writing: Vec<IpNet>,
    /// When to plan again even if nothing happens.
    pub deadline: Option<Duration>,
}

impl<'c> NodeWork<'c> {
    pub fn new(controller: &'c Controller) -> Self {
        Self {
            controller,
            memory: Memory::default(),
            guard: NodeGuard::default(),
            editor: Editor::default(),
            teller: Teller::new(controller),
            reads: Burst::new(LONGEST_READ_HOLD),
            routes: Burst::new(LONGEST_WRITE_HOLD),
            writing: Vec::new(),
            deadline: None,
        }
    }

    /// Adds to the loop's reads and writes, which it holds back itself in a pause or a dry run. Returns the edits to send.
    pub fn step(
        &mut self,
        observer: &Observer,
        is_paused: bool,
        now: Duration,
        all_reads: &mut BTreeSet<Read>,
        writes: &mut Vec<Write>,
    ) -> Vec<NodeEdit> {
        let (settings, nodes, inventory) = (observer.settings, &observer.cluster.nodes, &observer.inventory);
        if !settings.controllers.write_nodes() || !observer.has_nodes() {
            return Vec::new();
        }
        let mut plan =
            nodes::plan(settings, &observer.cluster, inventory, self.controller.cluster.date(), &self.memory);
        let objections = self.guard.screen(settings, &observer.cluster, inventory, &mut plan);
        objections.iter().for_each(|objection| error!("{objection}"));
        self.controller.telemetry.objected(&objections);
        let NodePlan { mut reads, outcome, table, memory } = plan;
        self.memory = memory;
        self.teller.report(nodes, &outcome, now);

        let is_of_machine = |read: &Read| !matches!(read, Read::Resource(id) if id.kind() == Kind::RouteTable);
        if self.reads.holds(reads.iter().filter(|read| is_of_machine(read)).count(), now) {
            reads.retain(|read| !is_of_machine(read));
        }
        let allocating = outcome.edits.iter().filter(|edit| matches!(edit.action, NodeAction::SetRanges(_))).count();
        let is_held = self.routes.holds(table.as_ref().map_or(0, |it| it.write.changes.len() + allocating), now);
        if let Some(table) = table.filter(|_| !is_held) {
            self.writing = table.ranges;
            writes.push(table.write);
        }
        let may_edit = !is_paused && !self.controller.dry_run;
        let edits = if may_edit { self.editor.start(nodes, outcome.edits, now) } else { Vec::new() };
        let waits = [outcome.deadline, self.reads.deadline, self.routes.deadline, self.editor.deadline(now)];
        self.deadline = waits.into_iter().flatten().min();
        all_reads.append(&mut reads);
        edits
    }

    pub fn finish_write(&mut self, id: &ResourceId, result: &Result<(), ArmError>, now: Duration) {
        if id.kind() == Kind::RouteTable {
            self.memory.routes.finish_write(&self.writing, result, now);
        }
    }

    pub fn finish_edit(&mut self, edit: &NodeEdit, result: &Result<(), ClusterError>, now: Duration) {
        self.teller.edited(edit, result, now);
        self.editor.finish(edit, result.is_ok(), now);
    }
}
