//! What the controllers of Nodes, pod ranges and routes would do, with their waits left out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::projection::Projection;
use super::unknowns::Unknowns;
use crate::azure::ArmClient;
use crate::commands::driver::{DriveError, Driver};
use crate::commands::snapshot::Snapshot;
use crate::config::Settings;
use crate::controller::perform_write;
use crate::guard::NodeGuard;
use crate::model::{NodeAction, Problem};
use crate::plan::Write;
use crate::plan::nodes::{self, Memory, NodePlan};

/// Longer than a command takes, so that nothing is read twice.
const NEVER: Duration = Duration::from_secs(86_400);
/// A Node's way from registered to available takes five.
const MOST_STEPS: usize = 20;

#[derive(Default)]
pub struct NodeForecast {
    pub writes: Vec<Write>,
    pub actions: BTreeMap<String, Vec<NodeAction>>,
    pub problems: BTreeMap<String, BTreeSet<Problem>>,
}

impl NodeForecast {
    /// Leaves the snapshot's Nodes as they would be. Reads through `arm`, and never writes through it.
    pub async fn make(settings: &Settings, arm: &dyn ArmClient, snapshot: &mut Snapshot) -> Result<Self, DriveError> {
        let mut forecast = Self::default();
        if !settings.controllers.write_nodes() {
            return Ok(forecast);
        }
        let (settings, projection) = (without_waits(settings), Projection::new(arm, Vec::new(), Unknowns::default()));
        let mut driver = Driver::new(snapshot.observer(&settings), &projection);
        let (memory, mut guard) = (RefCell::new(Memory::default()), NodeGuard::default());
        for _ in 0..MOST_STEPS {
            let mut plan: NodePlan = (driver.ask(|observer| {
                let mut plan =
                    nodes::plan(&settings, &observer.cluster, &observer.inventory, snapshot.date, &memory.borrow());
                memory.replace(std::mem::take(&mut plan.memory));
                (std::mem::take(&mut plan.reads), plan)
            }))
            .await?;
            if let Some(objection) =
                guard.screen(&settings, &driver.observer.cluster, &driver.observer.inventory, &mut plan).pop()
            {
                return Err(DriveError::Guard(objection));
            }
            let (nodes, inventory) = (&mut driver.observer.cluster.nodes, &mut driver.observer.inventory);
            if plan.outcome.edits.is_empty() && plan.table.is_none() {
                for (name, problem) in plan.outcome.problems {
                    forecast.problems.entry(name).or_default().insert(problem);
                }
                snapshot.nodes = nodes.values().cloned().collect();
                return Ok(forecast);
            }
            // One edit for each Node, as the next may rest on it. The table goes last, and so in one write.
            let mut edited = BTreeSet::new();
            for edit in plan.outcome.edits.into_iter().filter(|edit| edited.insert(edit.name.clone())) {
                let node = nodes.remove(&edit.name).and_then(|node| edit.action.clone().applied_to(node));
                nodes.extend(node.map(|node| (edit.name.clone(), node)));
                let actions = forecast.actions.entry(edit.name).or_default();
                if matches!(edit.action, NodeAction::SetNetwork { .. }) {
                    actions.retain(|earlier| !matches!(earlier, NodeAction::SetNetwork { .. }));
                }
                actions.push(edit.action);
            }
            if let Some(write) = plan.table.filter(|_| edited.is_empty()).map(|table| table.write) {
                let id = &write.attempt.id;
                inventory.begin_write(write.attempt.clone());
                inventory.finish_write(id, perform_write(&projection, id, &write.action, &write.precondition).await);
                forecast.writes.push(write);
            }
        }
        Err(DriveError::Endless("the Nodes".to_owned()))
    }
}

fn without_waits(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    let controllers = &mut settings.controllers;
    controllers.initialise = controllers.initialise.map(|_| NEVER);
    controllers.lifecycle.iter_mut().for_each(|it| (it.period, it.checks) = (NEVER, 1));
    controllers.routes.iter_mut().for_each(|it| (it.period, it.wait) = (NEVER, Duration::ZERO));
    settings
}
