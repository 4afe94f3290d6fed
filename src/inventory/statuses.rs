//! Whether machines exist and run. Deleting a Node rests on this, so each answer keeps when and how it was asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::entry::{MOST_AFTER_A_FAILED_LIST, WORTH_A_LIST};
use crate::model::resource::{Resource, Status, View, Vm};
use crate::model::{ArmError, Collection, ErrorClass, Kind, ResourceId};

const MOST_SINGLE_READS: usize = 32;
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatusRead {
    /// A list may stand in for it.
    Any(ResourceId),
    ByName(ResourceId),
    /// A scale set's instances, or a subscription's VMs.
    List(Collection),
}

#[derive(Clone, Debug)]
pub struct Sighting {
    /// When its read began.
    pub at: Duration,
    pub by_name: bool,
    /// `None` means that Azure confirmed the machine's absence, which only a read by name does.
    pub status: Result<Option<Status>, ArmError>,
}

#[derive(Clone, Default)]
pub struct Statuses {
    pub(super) seen: BTreeMap<ResourceId, Sighting>,
    /// When each read began, and the machines that wait for it.
    reading: BTreeMap<StatusRead, (Duration, Vec<ResourceId>)>,
    /// What the last list left out.
    gaps: BTreeSet<ResourceId>,
}

impl Statuses {
    /// The requests to send now.
    pub(super) fn begin(&mut self, wanted: &[&StatusRead], now: Duration) -> Vec<StatusRead> {
        if wanted.is_empty() {
            return Vec::new();
        }
        self.seen.retain(|_, sighting| sighting.at + MEMORY > now);
        let busy: BTreeSet<&ResourceId> = self.reading.values().flat_map(|(_, machines)| machines).collect();
        let (mut singles, mut listable) = (BTreeSet::new(), BTreeMap::<Collection, Vec<ResourceId>>::new());
        for read in wanted {
            match read {
                StatusRead::Any(id) | StatusRead::ByName(id) if busy.contains(id) => {}
                StatusRead::Any(id) if !self.gaps.contains(id) => {
                    listable.entry(list_of(id)).or_default().push(id.clone());
                }
                StatusRead::Any(id) | StatusRead::ByName(id) => drop(singles.insert(id.clone())),
                StatusRead::List(_) => {}
            }
        }
        let (lists, few): (Vec<_>, Vec<_>) = listable.into_iter().partition(|(_, ids)| ids.len() >= WORTH_A_LIST);
        singles.extend(few.into_iter().flat_map(|(_, ids)| ids));
        let lists = lists.into_iter().map(|(list, ids)| (StatusRead::List(list), ids));
        let singles = singles.into_iter().map(|id| (StatusRead::ByName(id.clone()), vec![id]));
        let mut begun = Vec::new();
        for (read, ids) in lists.chain(singles.take(MOST_SINGLE_READS.saturating_sub(self.reading.len()))) {
            if !self.reading.contains_key(&read) {
                self.reading.insert(read.clone(), (now, ids));
                begun.push(read);
            }
        }
        begun
    }

    /// A read by name that finds nothing has no item.
    pub(super) fn finish(&mut self, read: &StatusRead, answer: Result<&[Arc<Resource>], &ArmError>) {
        let Some((at, awaited)) = self.reading.remove(read) else { return };
        let by_name = !matches!(read, StatusRead::List(_));
        let machines = answer.unwrap_or_default().iter().filter_map(|item| Vm::of(item));
        let found: BTreeMap<&ResourceId, Status> = machines.map(|vm| (&vm.meta.id, vm.identity.status)).collect();
        let may_pass = |error: &ArmError| matches!(error.class(), ErrorClass::Transient | ErrorClass::Throttled);
        let is_many = awaited.len() > MOST_AFTER_A_FAILED_LIST;
        for id in awaited {
            let status = match answer {
                Err(error) => (by_name || is_many && may_pass(error)).then(|| Err(error.clone())),
                Ok([]) if by_name => Some(Ok(None)),
                Ok(_) => found.get(&id).map(|status| Ok(Some(*status))),
            };
            if let Some(status) = status {
                self.gaps.remove(&id);
                self.seen.insert(id, Sighting { at, by_name, status });
            } else {
                self.gaps.insert(id);
            }
        }
    }
}

/// Azure lists the statuses of plain VMs only for a whole subscription.
fn list_of(machine: &ResourceId) -> Collection {
    match machine.kind() {
        Kind::Vm => Collection::in_subscription(machine.subscription(), Kind::Vm),
        _ => machine.collection(),
    }
}
