//! `cloud-node-lifecycle`: a Node that is not Ready follows its machine when that stops or goes.
//!
//! A list may raise a suspicion. Only a read by name, begun after the Node stopped being Ready, changes a Node.

use std::collections::BTreeMap;
use std::time::Duration;

use super::locate::{Locator, Miss};
use super::look::next_beat;
use super::{Outcome, Scene};
use crate::config::Lifecycle;
use crate::model::resource::Power;
use crate::model::{Node, NodeAction, Provider, Taint};

/// A machine under no suspicion is checked once in this many monitor periods. Compute allows 12 reads a minute.
const CALM_PERIODS: u32 = 3;

/// By the Node's UID.
pub type Checks = BTreeMap<String, Check>;

#[derive(Clone, Copy, Debug)]
pub struct Check {
    since: Duration,
    by_name: bool,
    /// Checks in a row that found the machine gone.
    strikes: u32,
    /// `None` until this one has its answer.
    next: Option<Duration>,
}

enum Finding {
    Gone,
    Exists(Power),
    Unknown(Miss),
}

pub fn plan(scene: &Scene, settings: &Lifecycle, before: &Checks) -> (Outcome, Checks) {
    let (now, locator) = (scene.now(), Locator::new(scene));
    let (mut outcome, mut checks) = (Outcome::default(), Checks::new());
    for node in scene.shown().filter(|node| node.is_managed() && !node.detail.is_deleted) {
        if node.ready {
            if node.has_taint(Taint::SHUT_DOWN) || node.has_taint(Taint::OUT_OF_SERVICE) {
                outcome.edit(node, resume(node));
            }
            continue;
        }
        let age = Duration::from_secs(scene.date.saturating_sub(node.detail.created).try_into().unwrap_or(0));
        let grace = settings.grace.saturating_sub(age);
        outcome.wake((!grace.is_zero()).then(|| now + grace));
        let is_checked = match node.provider {
            Provider::Azure(_) => true,
            Provider::Unset => node.has_taint(Taint::UNINITIALISED) && grace.is_zero(),
            Provider::Other => false,
        };
        if !is_checked {
            continue;
        }
        let mut check = Check::resume(before, node, now);
        let (finding, action) = check.run(scene, &locator, node, grace.is_zero());
        if !matches!(finding, Finding::Unknown(Miss::Unread)) {
            check.end(action == Some(NodeAction::Delete), settings, now);
        }
        if let Finding::Unknown(Miss::Problem(why)) = finding {
            outcome.warn(node, "FailedToCheckMachine", why);
        }
        let action = action.filter(|action| *action != NodeAction::Delete || check.strikes >= settings.checks);
        action.into_iter().for_each(|action| outcome.edit(node, action));
        outcome.wake(check.next);
        checks.insert(node.detail.uid.clone(), check);
    }
    (outcome, checks)
}

impl Check {
    fn resume(checks: &Checks, node: &Node, now: Duration) -> Self {
        match checks.get(&node.detail.uid) {
            Some(&Self { strikes, next: Some(next), .. }) if next <= now => {
                Self { since: next, by_name: strikes > 0, strikes, next: None }
            }
            Some(check) => *check,
            None => Self { since: now, by_name: false, strikes: 0, next: None },
        }
    }

    /// Asks again by name if a list's answer would change the Node.
    fn run(
        &mut self,
        scene: &Scene,
        locator: &Locator,
        node: &Node,
        may_delete: bool,
    ) -> (Finding, Option<NodeAction>) {
        let finding = self.find(scene, locator, node);
        let action = match finding {
            Finding::Gone if may_delete => Some(NodeAction::Delete),
            Finding::Exists(Power::Off) => shut_down(node),
            // Without azlb's own taint, the other one is an operator's, who may know better.
            Finding::Exists(Power::Running) if node.has_taint(Taint::SHUT_DOWN) => Some(resume(node)),
            _ => None,
        };
        if action.is_some() && !self.by_name {
            self.by_name = true;
            return self.run(scene, locator, node, may_delete);
        }
        (finding, action)
    }

    fn find(&self, scene: &Scene, locator: &Locator, node: &Node) -> Finding {
        let Some(id) = node.vm() else {
            return match locator.machine(node, self.since) {
                Ok(_) => Finding::Exists(Power::Unclear),
                Err(Miss::Gone(_)) => Finding::Gone,
                Err(miss) => Finding::Unknown(miss),
            };
        };
        match scene.azure.status_since(id, self.since, self.by_name).map(|sighting| &sighting.status) {
            None => Finding::Unknown(Miss::Unread),
            Some(Ok(Some(status))) if !status.is_deleting => Finding::Exists(status.power),
            Some(Ok(_)) => Finding::Gone,
            Some(Err(error)) => Finding::Unknown(Miss::of_read(id.label(), error)),
        }
    }

    /// One check is one strike at most, however many plans see its answer.
    fn end(&mut self, is_gone: bool, settings: &Lifecycle, now: Duration) {
        self.strikes = if is_gone { self.strikes + u32::from(self.next.is_none()) } else { 0 };
        let is_suspect = (1..settings.checks).contains(&self.strikes);
        let next = if is_suspect { now + settings.period } else { next_beat(now, CALM_PERIODS * settings.period) };
        self.next.get_or_insert(next);
    }
}

fn shut_down(node: &Node) -> Option<NodeAction> {
    let wanted = [
        Taint::new(Taint::SHUT_DOWN, "NoSchedule"),
        Taint { value: Some("nodeshutdown".to_owned()), ..Taint::new(Taint::OUT_OF_SERVICE, "NoExecute") },
    ];
    let missing: Vec<Taint> = wanted.into_iter().filter(|taint| !node.has_taint(&taint.key)).collect();
    (!missing.is_empty()).then(|| NodeAction::ShutDown([node.detail.taints.clone(), missing].concat()))
}

fn resume(node: &Node) -> NodeAction {
    let stays = |taint: &&Taint| ![Taint::SHUT_DOWN, Taint::OUT_OF_SERVICE].contains(&taint.key.as_str());
    NodeAction::Resume(node.detail.taints.iter().filter(stays).cloned().collect())
}
