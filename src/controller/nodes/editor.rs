//! Sends one edit to a Node at a time, and backs off from those that fail.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::inventory::backoff;
use crate::model::{Node, NodeEdit};

/// More would only queue, where an urgent edit could no longer overtake them.
const MOST_IN_FLIGHT: usize = 16;
/// How long the watch may take to bring an edit's result before the edit is tried again.
const ECHO_TIME: Duration = Duration::from_secs(5);
const FIRST_WAIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Editor {
    /// By the Node's name.
    records: BTreeMap<String, Record>,
    in_flight: usize,
}

#[derive(Default)]
struct Record {
    uid: String,
    is_sending: bool,
    /// The version that the last edit rested on, and until when that version needs no other.
    edited: Option<(String, Duration)>,
    /// For each kind of edit, its failures in a row and the end of its wait. One kind's trouble holds up no other.
    failures: BTreeMap<&'static str, (u32, Duration)>,
}

impl Editor {
    /// Those of the edits that go now.
    pub fn start(&mut self, nodes: &BTreeMap<String, Node>, mut edits: Vec<NodeEdit>, now: Duration) -> Vec<NodeEdit> {
        self.records.retain(|name, record| {
            let Some(node) = nodes.get(name).filter(|node| node.detail.uid == record.uid) else { return false };
            record.edited.take_if(|(version, until)| *version != node.version || *until <= now);
            record.is_sending || record.edited.is_some() || !record.failures.is_empty()
        });
        edits.retain(|edit| {
            if self.in_flight == MOST_IN_FLIGHT {
                return false;
            }
            let new = || Record { uid: edit.uid.clone(), ..Record::default() };
            let record = self.records.entry(edit.name.clone()).or_insert_with(new);
            let is_resting = record.failures.get(edit.action.word()).is_some_and(|(_, until)| *until > now);
            let goes = !record.is_sending && record.edited.is_none() && !is_resting;
            record.is_sending |= goes;
            self.in_flight += usize::from(goes);
            goes
        });
        edits
    }

    pub fn finish(&mut self, edit: &NodeEdit, succeeded: bool, now: Duration) {
        self.in_flight -= 1;
        let Some(record) = self.records.get_mut(&edit.name).filter(|record| record.uid == edit.uid) else { return };
        record.is_sending = false;
        if succeeded {
            record.failures.remove(edit.action.word());
            record.edited = Some((edit.version.clone(), now + ECHO_TIME));
        } else {
            let (count, until) = record.failures.entry(edit.action.word()).or_default();
            *count += 1;
            *until = now + backoff::doubling(FIRST_WAIT, *count);
        }
    }

    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        let echoes = self.records.values().filter_map(|record| Some(record.edited.as_ref()?.1));
        let rests = self.records.values().flat_map(|record| record.failures.values()).map(|(_, until)| *until);
        echoes.chain(rests).filter(|at| *at > now).min()
    }
}
