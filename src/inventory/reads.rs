//! Turns the reads that the planner wants into few requests, and takes in their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::backoff;
use super::entry::{Entry, Freshness, MOST_AFTER_A_FAILED_LIST, WORTH_A_LIST};
use super::state::{Inventory, PATIENCE};
use super::statuses::StatusRead;
use crate::model::resource::{Resource, State};
use crate::model::{ArmError, Collection, Document, ErrorClass, Kind, ResourceId};

const MOST_MACHINE_READS: usize = 32;
/// While members join, their load balancer is read no more often than this.
const BUSY_BALANCER_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Resource(ResourceId),
    List(Collection),
    Status(StatusRead),
    Zones,
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(id) | Self::Status(StatusRead::Any(id) | StatusRead::ByName(id)) => f.write_str(&id.label()),
            Self::List(collection) | Self::Status(StatusRead::List(collection)) => collection.fmt(f),
            Self::Zones => f.write_str("the region's availability zones"),
        }
    }
}

/// A read that has begun.
#[derive(Debug)]
pub struct Fetch {
    pub read: Read,
    began: u64,
    /// The resources that a list stands in for.
    awaited: Vec<ResourceId>,
}

pub enum Answer {
    Resource(Option<Arc<Resource>>),
    List(Vec<Arc<Resource>>),
    Zones(Vec<String>),
    Failed(ArmError),
}

impl Answer {
    pub fn of_get(id: &ResourceId, reply: Result<Option<Document>, ArmError>) -> Self {
        let resource = reply.and_then(|document| document.map(|it| Resource::parse_as(id, &it)).transpose());
        resource.map_or_else(Self::Failed, |resource| Self::Resource(resource.map(Arc::new)))
    }

    /// An unreadable item is a gap like any other: whoever needs it reads it by name, and hears why that fails.
    pub fn of_list(reply: Result<Vec<Document>, ArmError>) -> Self {
        match reply {
            Ok(items) => {
                Self::List(items.into_iter().filter_map(|it| Resource::parse(&it).ok().map(Arc::new)).collect())
            }
            Err(error) if error.class() == ErrorClass::Missing => Self::List(Vec::new()),
            Err(error) => Self::Failed(error),
        }
    }
}

impl Inventory {
    /// The requests to send now. Reads that are under way or backing off are left for later.
    pub fn begin_reads(&mut self, wanted: &BTreeSet<Read>) -> Vec<Fetch> {
        let now = self.now;
        let (mut singles, mut listable) = (Vec::new(), BTreeMap::<Collection, Vec<ResourceId>>::new());
        let mut lists = BTreeSet::new();
        let (mut fetches, mut statuses) = (Vec::new(), Vec::new());
        for read in wanted {
            if let Read::Resource(id) = read
                && id.kind().is_compute()
            {
                // The wait for it begins now, even if the read has to queue.
                self.entry(id);
            }
            match read {
                Read::Resource(id) if self.writing.contains_key(id) => {}
                Read::Resource(id) => match self.resources.get(id) {
                    Some(entry) if !entry.can_be_read(now) => {}
                    Some(entry) if entry.by_name => singles.push(id.clone()),
                    _ if is_read_by_page(id.kind()) => listable.entry(id.collection()).or_default().push(id.clone()),
                    _ => singles.push(id.clone()),
                },
                Read::List(collection) => {
                    if self.lists.get(collection).is_none_or(|entry| entry.can_be_read(now)) {
                        lists.insert(collection.clone());
                        listable.entry(collection.clone()).or_default();
                    }
                }
                Read::Zones if self.zones.can_be_read(now) => {
                    self.zones.reading = true;
                    fetches.push(Fetch { read: Read::Zones, began: self.next_tick(), awaited: Vec::new() });
                }
                Read::Zones => {}
                Read::Status(read) => statuses.push(read),
            }
        }
        for read in self.statuses.begin(&statuses, now) {
            fetches.push(Fetch { read: Read::Status(read), began: self.next_tick(), awaited: Vec::new() });
        }
        for (collection, ids) in listable {
            let list = self.lists.get(&collection);
            let size = list.and_then(|list| list.last).unwrap_or(0);
            // New public IPs come a few at a time, and a list for each few would cost the square of their number.
            let share = if collection.kind() == Kind::PublicIp { 4 } else { 20 };
            let is_many = ids.len() >= WORTH_A_LIST.max(size / share);
            if is_many && list.is_some_and(|list| list.reading) {
                continue;
            }
            if lists.contains(&collection) || is_many && list.is_none_or(|list| list.can_be_read(now)) {
                ids.iter().for_each(|id| self.entry(id).reading = true);
                let list = self.lists.entry(collection.clone()).or_default();
                (list.reading, list.generation, list.overdue_at) = (true, self.resyncs, Some(now + PATIENCE));
                fetches.push(Fetch { read: Read::List(collection), began: self.next_tick(), awaited: ids });
            } else {
                singles.extend(ids);
            }
        }
        let mut machine_reads = 0;
        if singles.iter().any(|id| id.kind().is_machine()) {
            let by_name =
                |(id, entry): &(&ResourceId, &Entry<_>)| id.kind().is_machine() && entry.reading && entry.by_name;
            machine_reads = self.resources.iter().filter(by_name).count();
        }
        for id in singles {
            machine_reads += usize::from(id.kind().is_machine());
            if machine_reads <= MOST_MACHINE_READS || !id.kind().is_machine() {
                let entry = self.entry(&id);
                (entry.reading, entry.by_name) = (true, true);
                fetches.push(Fetch { read: Read::Resource(id), began: self.next_tick(), awaited: Vec::new() });
            }
        }
        fetches
    }

    pub fn finish_read(&mut self, fetch: Fetch, answer: Answer) {
        let (now, generation) = (self.now, self.resyncs);
        match fetch.read {
            Read::Resource(id) => {
                self.entry(&id).reading = false;
                match answer {
                    Answer::Resource(resource) => self.observe(&id, resource, fetch.began),
                    Answer::Failed(error) => self.entry(&id).fail(error, now, generation),
                    Answer::List(_) | Answer::Zones(_) => {}
                }
            }
            Read::List(collection) => self.finish_list(collection, fetch.began, &fetch.awaited, answer),
            Read::Status(read) => {
                let items = match &answer {
                    Answer::Resource(machine) => Ok(machine.as_slice()),
                    Answer::List(items) => Ok(items.as_slice()),
                    Answer::Failed(error) => Err(error),
                    Answer::Zones(_) => return,
                };
                self.statuses.finish(&read, items);
                // What comes with its model serves the other planners too.
                match (read, answer) {
                    (StatusRead::ByName(id), Answer::Resource(machine)) => self.observe(&id, machine, fetch.began),
                    (StatusRead::List(list), Answer::List(items)) if list.kind() == Kind::Instance => {
                        let instances = items.into_iter().filter(|item| list.contains(&item.meta().id));
                        instances.for_each(|item| self.take_listed(item, fetch.began));
                    }
                    _ => {}
                }
            }
            Read::Zones => {
                self.zones.reading = false;
                match answer {
                    Answer::Zones(zones) => self.zones.succeed(zones, fetch.began, generation),
                    Answer::Failed(error) => self.zones.fail(error, now, generation),
                    Answer::List(_) | Answer::Resource(_) => {}
                }
            }
        }
    }

    fn finish_list(&mut self, collection: Collection, began: u64, awaited: &[ResourceId], answer: Answer) {
        let (now, generation) = (self.now, self.resyncs);
        for id in awaited {
            let entry = self.entry(id);
            (entry.reading, entry.by_name) = (false, true);
        }
        let list = self.lists.entry(collection.clone()).or_default();
        list.reading = false;
        match answer {
            Answer::List(items) => {
                list.succeed(items.len(), began, generation);
                if collection.kind() == Kind::PublicIp {
                    self.addresses_listed_at = now;
                }
                items
                    .into_iter()
                    .filter(|item| collection.contains(&item.meta().id))
                    .for_each(|item| self.take_listed(item, began));
            }
            Answer::Failed(error) => {
                list.fail(error.clone(), now, generation);
                let retry = list.not_before;
                for id in awaited.iter().filter(|_| awaited.len() > MOST_AFTER_A_FAILED_LIST) {
                    let entry = self.entry(id);
                    entry.fail(error.clone(), now, generation);
                    (entry.by_name, entry.not_before) = (false, retry);
                }
            }
            Answer::Resource(_) | Answer::Zones(_) => {}
        }
    }

    /// A list may lag behind a write or a deletion, so where it contradicts a read by name, it only raises a doubt.
    fn take_listed(&mut self, item: Arc<Resource>, began: u64) {
        let id = item.meta().id.clone();
        let entry = self.entry(&id);
        let lags = match &entry.last {
            Some(None) => entry.read_at >= entry.written_at,
            Some(Some(known)) if known.meta().etag != item.meta().etag => {
                id.kind() == Kind::LoadBalancer || entry.written_at > 0 && entry.superseded.is_none()
            }
            Some(Some(_)) => entry.superseded.is_some(),
            None => false,
        };
        if !lags {
            self.observe(&id, Some(item), began);
        } else if entry.read_at < began {
            entry.age(Freshness::Due);
            entry.by_name = true;
        }
    }

    fn observe(&mut self, id: &ResourceId, resource: Option<Arc<Resource>>, began: u64) {
        let (now, generation) = (self.now, self.resyncs);
        let is_busy = id.kind() == Kind::LoadBalancer && self.is_lane_busy(id);
        let is_being_written = self.writing.contains_key(id);
        let entry = self.entry(id);
        if is_being_written || began < entry.written_at.max(entry.read_at) {
            return;
        }
        if began > entry.touched_at {
            self.unseen.remove(id);
        }
        let resource = self.shown(id, resource);
        let entry = self.entry(id);
        let state = resource.as_ref().map_or(State::Succeeded, |resource| resource.meta().state);
        let (retries, unconfirmed) = (entry.retries, std::mem::take(&mut entry.unconfirmed));
        entry.succeed(resource, began, generation);
        // What else has failed shows as that, and may be nobody's to repair.
        if state != State::Succeeded && (state != State::Failed || id.kind().is_shared()) {
            entry.unconfirmed = unconfirmed;
        }
        // Compute takes writes while it is updating, and can stay so for a long time.
        if matches!(state, State::Updating | State::Deleting) && !id.kind().is_compute() {
            entry.retries = retries + 1;
            entry.not_before =
                now + backoff::doubling(Duration::from_millis(250), entry.retries).min(Duration::from_secs(10));
            (entry.freshness, entry.by_name) = (Freshness::Due, true);
        } else if is_busy {
            entry.not_before = now + BUSY_BALANCER_INTERVAL;
        }
    }
}

fn is_read_by_page(kind: Kind) -> bool {
    matches!(kind, Kind::PublicIp | Kind::Nic | Kind::Vm | Kind::Instance | Kind::InstanceNic | Kind::PrivateLink)
}
