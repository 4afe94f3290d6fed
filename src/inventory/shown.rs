//! From a resource as it was read to the resource that the planner sees, by way of what the last write came to.

use std::sync::Arc;

use super::attempt::Running;
use super::difference::{self, Difference};
use super::state::Inventory;
use crate::model::resource::{LoadBalancer, NetworkProfile, Resource, RouteTable, State, View};
use crate::model::{Document, Kind, ResourceId};

impl Inventory {
    /// To be called before the resource replaces the last that was read.
    pub(super) fn shown(&mut self, id: &ResourceId, resource: Option<Arc<Resource>>) -> Option<Arc<Resource>> {
        let state = resource.as_ref().map_or(State::Succeeded, |resource| resource.meta().state);
        if state == State::Succeeded {
            self.rollbacks.remove(id);
        }
        if let Some((write, awaits_verdict)) = self.unchecked.remove(id) {
            let versions = [self.last(id), resource.as_deref()].map(|it| document(it?, &write.attempt.id));
            self.compare(&write, awaits_verdict, versions, state == State::Failed);
        }
        let mut resource = resource?;
        let reread = |document: Option<Document>| Some(Arc::new(Resource::parse(&document?).ok()?));
        if let Some(rollback) = self.rollbacks.get(id).filter(|it| it.is_needed && state == State::Failed) {
            resource = reread(LoadBalancer::of(&resource).map(|stored| rollback.apply(stored))).unwrap_or(resource);
        }
        // A machine's document is not whole, and no write changes anything dispensable in it.
        if !id.kind().is_machine() {
            resource = reread(self.alterations.hide(id, || document(&resource, id))).unwrap_or(resource);
        }
        Some(resource)
    }

    /// Holds a write against what was there before it and after.
    pub(super) fn compare(
        &mut self,
        Running { attempt, began, .. }: &Running,
        awaits_verdict: bool,
        [old, new]: [Option<Document>; 2],
        is_failed: bool,
    ) {
        let Some(sent) = &attempt.body else { return };
        let mut differences = difference::between(old.as_ref(), sent, new.as_ref());
        let is_repair = old.is_some_and(|old| old.as_str() == sent.as_str());
        if is_repair && is_failed {
            differences.push(Difference::still_failed());
        }
        match self.alterations.note(attempt, differences, *began, self.now) {
            Some((error, blamed)) => self.failed_writes.fail_for(&blamed, attempt, &error, self.now),
            None if awaits_verdict => self.failed_writes.succeed(attempt, self.now),
            None => {}
        }
    }
}

/// What a write to `id`, which is the resource or a part of it, would send in order to change nothing.
fn document(resource: &Resource, id: &ResourceId) -> Option<Document> {
    let unchanged = |profile: &NetworkProfile| profile.body(&[], &[]);
    match resource {
        Resource::LoadBalancer(it) if id.kind() == Kind::Pool => {
            it.pools.iter().find(|pool| pool.name.eq_ignore_ascii_case(id.name())).map(|pool| pool.raw.clone())
        }
        Resource::LoadBalancer(it) => Some(it.body(&it.meta.tags, &it.children())),
        Resource::SecurityGroup(it) => {
            Some(it.body(&it.meta.tags, &it.rules.iter().map(|rule| rule.raw.clone()).collect::<Vec<_>>()))
        }
        Resource::RouteTable(it) => Some(RouteTable::body(it.shell(), &it.meta.tags, &it.routes)),
        Resource::AvailabilitySet(_) => None,
        Resource::PublicIp(it) => Some(it.raw.clone()),
        Resource::PrivateLinkService(it) => Some(it.raw.clone()),
        Resource::Subnet(it) => Some(it.raw.clone()),
        Resource::VirtualNetwork(_) => None,
        Resource::Nic(it) => Some(unchanged(&it.profile)),
        Resource::Vm(it) => it.profile.as_ref().map(unchanged),
        Resource::ScaleSet(it) => it.profile.as_ref().map(unchanged),
    }
}
