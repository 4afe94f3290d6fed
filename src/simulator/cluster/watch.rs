//! Delivers changes to watchers, in order, perhaps late.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use crate::cluster::{Change, Extras};

#[derive(Default)]
pub struct Watches {
    pub delay: Duration,
    /// While set, changes are lost.
    pub disconnected: bool,
    watchers: Vec<Watcher>,
}

struct Watcher {
    extras: Extras,
    sender: UnboundedSender<(Instant, Change)>,
}

impl Watches {
    pub fn open(&mut self, extras: Extras, lists: &[Change]) -> BoxStream<'static, Change> {
        let (sender, receiver) = unbounded_channel();
        let watcher = Watcher { extras, sender };
        for list in lists.iter().filter(|_| !self.disconnected) {
            watcher.send(list, self.delay);
        }
        self.watchers.push(watcher);
        let changes = stream::unfold(receiver, |mut receiver| async move {
            let (due, change) = receiver.recv().await?;
            if due > Instant::now() {
                sleep_until(due).await;
            }
            Some((change, receiver))
        });
        changes.chain(stream::pending()).boxed()
    }

    pub fn send(&mut self, change: &Change) {
        if !self.disconnected {
            self.watchers.retain(|watcher| watcher.send(change, self.delay));
        }
    }
}

impl Watcher {
    /// False once nobody listens.
    fn send(&self, change: &Change, delay: Duration) -> bool {
        let wanted = match change {
            Change::Memory(_) | Change::Services(_) | Change::Nodes(_) => true,
            Change::EndpointSlices(_) => self.extras.endpoint_slices,
            Change::Namespaces(_) => self.extras.namespaces,
        };
        !wanted || self.sender.send((Instant::now() + delay, change.clone())).is_ok()
    }
}
