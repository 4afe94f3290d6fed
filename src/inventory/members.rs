//! Spares reading a whole load balancer after each write to its members, which would cost the square of their number.
//!
//! The load balancer then counts as stale: plans go on with it, and a write to it waits for a read.

use std::sync::Arc;
use std::time::Duration;

use super::entry::Freshness;
use super::state::Inventory;
use crate::model::resource::{LoadBalancer, Pool, Resource, State, View};
use crate::model::{Document, Kind, ResourceId};

/// A load balancer is read once no member was written for this long, for each member that it has.
const QUIET_PER_MEMBER: Duration = Duration::from_millis(20);
const LONGEST_QUIET: Duration = Duration::from_secs(2);

impl Inventory {
    /// Ends a write that succeeded. `stored` is the pool that it wrote, as read afterwards.
    pub fn finish_sparingly(&mut self, holder: &ResourceId, stored: Option<Pool>) {
        let lanes = self.writing.get(holder).map_or(&[][..], |write| &write.attempt.lanes);
        let is_undoubted = |id: &&ResourceId| self.resources.get(*id).is_some_and(|it| it.freshness < Freshness::Due);
        let stored = stored.filter(|_| is_undoubted(&holder));
        let lanes: Vec<ResourceId> = lanes.iter().filter(is_undoubted).cloned().collect();
        self.finish_write(holder, Ok(()));
        lanes.iter().for_each(|balancer| self.put_off_read(balancer, holder.kind() == Kind::ScaleSet));
        stored.and_then(|pool| self.take_pool(holder, pool));
    }

    /// It is read when its pools may have doubled, or the writes pause. Somebody may be waiting for an empty pool.
    fn put_off_read(&mut self, id: &ResourceId, is_model: bool) {
        let sizes = || self.last(id).and_then(LoadBalancer::of).into_iter().flat_map(|it| &it.pools).map(Pool::size);
        let members = if sizes().all(|size| size > 0) { sizes().max().unwrap_or(0) } else { 0 };
        let unseen = self.unseen.entry(id.clone()).or_default();
        // A scale set's model is no member, and its instances' writes follow.
        let quiet = if is_model { LONGEST_QUIET } else { QUIET_PER_MEMBER.mul_f64(members as f64).min(LONGEST_QUIET) };
        (unseen.count, unseen.read_at) = (unseen.count + 1, self.now + quiet);
        if is_model || unseen.count < members {
            self.entry(id).freshness = Freshness::Stale;
        }
    }

    /// A write that is held back must not hold a load balancer's members. Returns whether that is news.
    pub fn let_members_go_first(&mut self, id: ResourceId) -> bool {
        id.kind() == Kind::LoadBalancer && self.members_turn.insert(id)
    }

    pub(super) fn end_quiet(&mut self) {
        for (id, _) in self.unseen.extract_if(.., |_, unseen| unseen.read_at <= self.now) {
            self.resources.entry(id).and_modify(|entry| entry.age(Freshness::Due));
        }
    }

    fn take_pool(&mut self, id: &ResourceId, pool: Pool) -> Option<()> {
        let entry = self.resources.get_mut(id)?;
        let Resource::LoadBalancer(balancer) = Arc::get_mut(entry.last.as_mut()?.as_mut()?)? else { return None };
        let is_sound = balancer.meta.state == State::Succeeded;
        let place = balancer.pools.iter_mut().find(|old| is_sound && old.key == pool.key)?;
        let (new, old) = (pool.raw.clone(), std::mem::replace(place, pool).raw);
        entry.freshness = Freshness::Stale;
        let (write, awaits_verdict) = self.unchecked.remove(id)?;
        self.compare(&write, awaits_verdict, [Some(old), Some(new)], false);
        Some(())
    }

    /// What a write to a pool was planned on, if its load balancer's ETag is known to have changed since.
    pub fn pool_to_check(&self, pool: &ResourceId) -> Option<Document> {
        let id = pool.root();
        self.resources.get(&id).filter(|entry| entry.freshness != Freshness::Fresh)?;
        let mut pools = LoadBalancer::of(self.last(&id)?)?.pools.iter();
        pools.find(|it| it.name.eq_ignore_ascii_case(pool.name())).map(|it| it.raw.clone())
    }
}
