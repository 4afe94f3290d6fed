//! Lists in pages, then follows changes. Each object is reduced as it arrives.

use std::future::ready;
use std::mem;

use futures::stream::{BoxStream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};

use super::client::{WATCH_SECONDS, describe};
use super::slim::{Slim, SlimNamespace, SlimNode, SlimService, SlimSlice};
use super::{Change, ClusterError, Delta, Extras};

/// A page is held whole, twice over, while it is parsed.
const PAGE_SIZE: u32 = 100;

/// The changes of one kind. After an error it backs off and carries on.
pub(super) type Feed = BoxStream<'static, Result<Change, ClusterError>>;

pub(super) fn feeds(client: &Client, extras: Extras) -> Vec<Feed> {
    let mut feeds = vec![feed::<SlimService>(client), feed::<SlimNode>(client)];
    feeds.extend(extras.endpoint_slices.then(|| feed::<SlimSlice>(client)));
    feeds.extend(extras.namespaces.then(|| feed::<SlimNamespace>(client)));
    feeds
}

fn feed<K: Slim>(client: &Client) -> Feed {
    let mut config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    config.label_selector = K::REQUIRED_LABEL.map(str::to_owned);
    let mut listed = Vec::new();
    watcher(Api::<K>::all(client.clone()), config)
        .default_backoff()
        .filter_map(move |event| {
            ready(match event {
                Ok(event) => delta(event, &mut listed).map(K::change).map(Ok),
                Err(error) => failure::<K>(&error).map(Err),
            })
        })
        .boxed()
}

/// Gathers a list in `listed`, so that nobody sees part of one.
fn delta<K: Slim>(event: Event<K>, listed: &mut Vec<K::Reduced>) -> Option<Delta<K::Reduced>> {
    match event {
        Event::Init => {
            listed.clear();
            None
        }
        Event::InitApply(object) => {
            listed.extend(object.reduce().filter(K::belongs_in_list));
            None
        }
        Event::InitDone => Some(Delta::Listed(mem::take(listed))),
        Event::Apply(object) => object.reduce().map(Delta::Applied),
        Event::Delete(object) => object.reduce().map(Delta::Deleted),
    }
}

fn failure<K: Slim>(error: &watcher::Error) -> Option<ClusterError> {
    // A watch that has fallen too far behind is routine, and a fresh list follows.
    let routine = matches!(error, watcher::Error::WatchError(status) if status.code == 410);
    (!routine).then(|| ClusterError::Failed(format!("cannot read {}: {}", K::plural(&()), describe(error))))
}
