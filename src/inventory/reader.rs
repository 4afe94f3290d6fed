//! The planner's window on the inventory. It notes what the planner looked for and did not find.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::attempt::Attempt;
use super::entry::{Entry, Freshness};
use super::failed_write::FailedWrite;
use super::reads::Read;
use super::state::Inventory;
use crate::model::resource::{Meta, Resource, State, View};
use crate::model::{ArmError, Base, Collection, ErrorClass, Kind, ResourceId};

#[derive(Debug)]
pub enum Observed<'a, T> {
    Present(&'a T),
    /// Azure confirmed that it does not exist.
    Absent,
    /// It is unread or changing, or its read failed. Work that depends on it waits.
    Unknown,
}

impl<'a, T> Observed<'a, T> {
    pub fn present(&self) -> Option<&'a T> {
        match self {
            Self::Present(view) => Some(view),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

pub struct Reader<'a> {
    pub(super) inventory: &'a Inventory,
    /// A plan looks each resource up several times, and IDs differ only near their ends.
    resources: HashMap<&'a ResourceId, &'a ResourceEntry>,
    wanted: RefCell<BTreeSet<Read>>,
}

type ResourceEntry = Entry<Option<Arc<Resource>>>;

impl<'a> Reader<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self { inventory, resources: inventory.resources.iter().collect(), wanted: RefCell::default() }
    }

    pub fn take_wanted(&self) -> BTreeSet<Read> {
        self.wanted.take()
    }

    pub(super) fn want(&self, read: Read) {
        self.wanted.borrow_mut().insert(read);
    }

    pub(super) fn entry(&self, id: &ResourceId) -> Option<&'a ResourceEntry> {
        self.resources.get(id).copied()
    }

    /// The last that was seen of a resource. Good for looking things up, never for a write.
    pub fn known<T: View>(&self, id: &ResourceId) -> Observed<'a, T> {
        let entry = self.entry(id);
        if entry.is_none_or(|entry| entry.freshness == Freshness::Due) {
            self.want(Read::Resource(id.clone()));
        }
        entry.map_or(Observed::Unknown, view)
    }

    /// What was last read of a resource, if it existed. Asking has nothing read.
    pub fn last_seen(&self, id: &ResourceId) -> Option<&'a Resource> {
        self.entry(id)?.last.as_ref()?.as_deref()
    }

    /// Like `known`, for a resource that is of no interest unless something else had it read.
    pub fn glimpse<T: View>(&self, id: &ResourceId) -> Observed<'a, T> {
        if self.entry(id).is_some() { self.known(id) } else { Observed::Unknown }
    }

    /// A resource as a write may rest on it: read since anything that we know changed it, and at rest.
    pub fn fresh<T: View>(&self, id: &ResourceId) -> Observed<'a, T> {
        match self.entry(id) {
            _ if self.is_being_written(id) => Observed::Unknown,
            Some(entry) if entry.freshness == Freshness::Fresh => view(entry),
            _ => {
                self.want(Read::Resource(id.clone()));
                Observed::Unknown
            }
        }
    }

    /// Like `fresh`, where only its ETag is known to be out of date.
    pub fn undoubted<T: View>(&self, id: &ResourceId) -> Observed<'a, T> {
        let entry = self.entry(id).filter(|entry| entry.freshness == Freshness::Stale && !self.is_being_written(id));
        entry.map_or_else(|| self.fresh(id), view)
    }

    /// Whether what is known of a resource holds for this Service: no write of its own is unaccounted for, the last
    /// read worked, and the resource is neither changing nor `Failed`.
    pub fn is_settled(&self, id: &ResourceId, base: Base) -> bool {
        self.entry(id).is_some_and(|entry| {
            let at_rest =
                |last: &Option<Arc<Resource>>| last.as_ref().is_none_or(|it| it.meta().state == State::Succeeded);
            entry.last.as_ref().is_some_and(at_rest) && entry.failure.is_none() && !entry.unconfirmed.contains(&base)
        })
    }

    /// The resources to which this Service has a write whose result has not been seen.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (&'a ResourceId, Base)> + use<'a> {
        self.inventory.resources.iter().flat_map(|(id, entry)| entry.unconfirmed.iter().map(move |base| (id, *base)))
    }

    /// Has a resource read if a write has left it in doubt.
    pub fn confirm(&self, id: &ResourceId) {
        if self.entry(id).is_some_and(|entry| entry.freshness != Freshness::Fresh) {
            self.want(Read::Resource(id.clone()));
        }
    }

    /// Whether a resource was written after `witness` was last read, so that `witness` cannot show the result yet.
    pub fn is_ahead_of(&self, id: &ResourceId, witness: &ResourceId) -> bool {
        let (read_at, touched_at) = self.entry(witness).map_or((0, 0), |entry| (entry.read_at, entry.touched_at));
        // If the write did not touch the witness, no read of that is coming.
        self.is_being_written(id)
            || self.entry(id).is_some_and(|entry| entry.written_at > read_at && touched_at > read_at)
    }

    /// Whether a first read is still worth waiting for, where work can do without it.
    pub fn is_awaited(&self, id: &ResourceId) -> bool {
        self.entry(id).is_none_or(|it| it.last.is_none() && it.failure.is_none() && !it.is_overdue(self.inventory.now))
    }

    /// The same for a list. Asking has it read.
    pub fn is_list_awaited(&self, collection: &Collection) -> bool {
        matches!(self.listed(collection), Err(None))
            && !self.inventory.lists.get(collection).is_some_and(|list| list.is_overdue(self.inventory.now))
    }

    /// Whether a write that Azure answered early may still be at work.
    pub fn is_ending(&self, id: &ResourceId) -> bool {
        self.inventory.late_ends.get(id).is_some_and(|end| *end > self.inventory.now)
    }

    pub fn has_failed_read(&self, id: &ResourceId) -> bool {
        self.entry(id).is_some_and(|entry| entry.failure.is_some())
    }

    /// Why a resource cannot be read, once a user should hear of it.
    pub fn read_failure(&self, id: &ResourceId) -> Option<&'a ArmError> {
        self.entry(id)?.lasting_failure()
    }

    /// Whether the identity lacks the right to read a resource.
    pub fn may_not_read(&self, id: &ResourceId) -> bool {
        is_denial(self.read_failure(id))
    }

    /// Whether the identity lacks the right to read a list. Asking has it read.
    pub fn may_not_list(&self, collection: &Collection) -> bool {
        self.listed(collection).is_err_and(is_denial)
    }

    /// Whether a list has been read since it was last doubted. The error is there once a user should hear of it.
    pub fn listed(&self, collection: &Collection) -> Result<(), Option<&'a ArmError>> {
        match self.inventory.lists.get(collection) {
            Some(list) if list.freshness == Freshness::Fresh => Ok(()),
            list => {
                self.want(Read::List(collection.clone()));
                Err(list.and_then(Entry::lasting_failure))
            }
        }
    }

    /// Every resource of a kind that existed when it was last seen.
    pub fn all<T: View + 'a>(&self, kind: Kind) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let of_kind = self.inventory.resources.iter().filter(move |(id, _)| id.kind() == kind);
        of_kind.filter_map(|(_, entry)| view(entry).present())
    }

    /// How long Azure has been watched.
    pub fn uptime(&self) -> Duration {
        self.inventory.now
    }

    pub fn zones(&self) -> Result<&'a [String], Option<&'a ArmError>> {
        let zones = &self.inventory.zones;
        zones.last.as_deref().ok_or_else(|| {
            self.want(Read::Zones);
            zones.lasting_failure()
        })
    }

    pub fn is_being_written(&self, id: &ResourceId) -> bool {
        self.inventory.writing.contains_key(id)
    }

    /// Without those that are overdue.
    pub fn writes_in_flight(&self) -> impl Iterator<Item = &'a Attempt> + use<'a> {
        self.inventory.writes_in_flight()
    }

    /// Whether a deletion has begun, or may have.
    pub fn may_be_going(&self, Meta { id, state, .. }: &Meta) -> bool {
        let is_unread = || self.entry(id).is_some_and(|entry| entry.read_at < entry.written_at);
        *state == State::Deleting
            || self.inventory.writing.get(id).is_some_and(|write| write.attempt.deletes)
            || self.failed_write(id).is_some_and(|failed| failed.was_deletion) && is_unread()
    }

    /// For how long a write to it has been running.
    pub fn write_time(&self, id: &ResourceId) -> Duration {
        self.inventory.writing.get(id).map_or(Duration::ZERO, |write| self.inventory.now - write.began)
    }

    /// Whether a machine's write has run for so long that nothing else waits for it any more.
    pub fn is_overdue(&self, id: &ResourceId) -> bool {
        self.inventory.writing.get(id).is_some_and(|write| write.is_overdue)
    }

    pub fn is_members_turn(&self, balancer: &ResourceId) -> bool {
        self.inventory.members_turn.contains(balancer)
    }

    /// Greater for a pool that was written more recently.
    pub fn last_pool_write(&self, pool: &ResourceId) -> u64 {
        self.inventory.pool_writes.get(pool).copied().unwrap_or(0)
    }

    /// Whether writes to a resource are backing off.
    pub fn is_resting(&self, id: &ResourceId) -> bool {
        self.inventory.failed_writes.is_resting(id, self.inventory.now)
    }

    /// The last failed write to a resource, until one succeeds.
    pub fn failed_write(&self, id: &ResourceId) -> Option<&'a FailedWrite> {
        self.inventory.failed_writes.of_resource(id)
    }

    pub fn is_blocked(&self, id: &ResourceId) -> bool {
        self.inventory.failed_writes.is_blocked(id)
    }

    /// The failure of a shared write that was traced to this Service.
    pub fn refusal(&self, id: &ResourceId, base: Base) -> Option<&'a FailedWrite> {
        self.inventory.failed_writes.of_service(id, base)
    }

    /// That, or else the resource's own failed write.
    pub fn failure_for(&self, id: &ResourceId, base: Base) -> Option<&'a FailedWrite> {
        self.refusal(id, base).or(self.failed_write(id))
    }

    /// Which of the Services that wait for a shared resource go into its next write.
    pub fn batch(&self, id: &ResourceId, waiting: &BTreeSet<Base>) -> BTreeSet<Base> {
        self.inventory.failed_writes.batch(id, waiting, self.inventory.now)
    }

    /// Whether a resource named after this Service is known not to exist without asking Azure.
    pub fn cannot_exist(&self, id: &ResourceId, base: Base) -> bool {
        self.inventory.newcomers.contains(&base) && self.entry(id).is_none()
    }

    pub fn past_addresses(&self, base: Base) -> impl Iterator<Item = IpAddr> + use<'a> {
        self.inventory.past_addresses.get(&base).into_iter().flatten().copied()
    }
}

fn is_denial(error: Option<&ArmError>) -> bool {
    error.is_some_and(|error| error.class() == ErrorClass::Denied)
}

pub(super) fn view<T: View>(entry: &ResourceEntry) -> Observed<'_, T> {
    match &entry.last {
        Some(Some(resource)) => T::of(resource).map_or(Observed::Unknown, Observed::Present),
        Some(None) => Observed::Absent,
        None => Observed::Unknown,
    }
}
