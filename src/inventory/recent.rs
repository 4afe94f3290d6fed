//! Questions that only a read begun after some moment can answer.

use std::time::Duration;

use super::entry::tick_at;
use super::reader::{Observed, Reader, view};
use super::reads::Read;
use super::statuses::{Sighting, StatusRead};
use crate::model::resource::View;
use crate::model::{ArmError, Collection, ResourceId};

impl<'a> Reader<'a> {
    /// A resource as a read that began at `since` or later showed it.
    pub fn since<T: View>(&self, id: &ResourceId, since: Duration) -> Observed<'a, T> {
        let entry = self.entry(id).filter(|entry| entry.last.is_some() && entry.read_at >= tick_at(since));
        if entry.is_none() {
            self.want(Read::Resource(id.clone()));
        }
        entry.map_or(Observed::Unknown, view)
    }

    /// Whether a list was read from `since` on. The error is there once a user should hear of it.
    pub fn listed_since(&self, collection: &Collection, since: Duration) -> Result<(), Option<&'a ArmError>> {
        match self.inventory.lists.get(collection) {
            Some(list) if list.last.is_some() && list.read_at >= tick_at(since) => Ok(()),
            list => {
                self.want(Read::List(collection.clone()));
                Err(list.and_then(|list| list.lasting_failure()))
            }
        }
    }

    /// Whether a machine exists and runs, as a read that began at `since` or later showed it.
    pub fn status_since(&self, machine: &ResourceId, since: Duration, by_name: bool) -> Option<&'a Sighting> {
        let sighting = self.last_status(machine).filter(|seen| seen.at >= since && (seen.by_name || !by_name));
        if sighting.is_none() {
            self.want(Read::Status((if by_name { StatusRead::ByName } else { StatusRead::Any })(machine.clone())));
        }
        sighting
    }

    pub fn last_status(&self, machine: &ResourceId) -> Option<&'a Sighting> {
        self.inventory.statuses.seen.get(machine)
    }
}
