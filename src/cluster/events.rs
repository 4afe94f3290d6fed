//! Sends Events in the background, one at a time, so that they never compete with a status patch for long.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::client::{describe, refusal};
use super::patch::shortened;
use super::{ServiceEvent, Severity};

/// For each severity, so that no number of Normal Events can crowd out a Warning.
pub(super) const QUEUE_LENGTH: usize = 1024;
const REMEMBERED_EVENTS: usize = 4096;
const LONGEST_MESSAGE: usize = 4096;
const ATTEMPTS: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Recorder {
    shared: Arc<Shared>,
    sender: AbortHandle,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    warnings: VecDeque<Queued>,
    normal: VecDeque<Queued>,
    holds: usize,
}

/// What an Event's key names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Service,
    Node,
}

struct Queued {
    subject: Subject,
    event: ServiceEvent,
    times: i32,
}

/// Normal Events wait for as long as one of these exists.
pub(super) struct Hold<'a>(&'a Shared);

impl Recorder {
    pub fn start(client: Client) -> Self {
        let shared = Arc::new(Shared::default());
        let sender = Sender { client, sent: HashMap::new(), last_suffix: 0 };
        Self { sender: tokio::spawn(sender.run(shared.clone())).abort_handle(), shared }
    }

    pub fn record(&self, subject: Subject, mut event: ServiceEvent) {
        event.message = shortened(&event.message, LONGEST_MESSAGE);
        self.shared.queue().push(subject, event);
        self.shared.changed.notify_one();
    }

    pub fn hold_normal_events(&self) -> Hold<'_> {
        self.shared.queue().holds += 1;
        Hold(&self.shared)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.sender.abort();
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.queue().holds -= 1;
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn next(&self) -> Queued {
        loop {
            if let Some(queued) = self.queue().pop() {
                return queued;
            }
            self.changed.notified().await;
        }
    }
}

impl Queue {
    fn push(&mut self, subject: Subject, event: ServiceEvent) {
        let line = match event.severity {
            Severity::Warning => &mut self.warnings,
            Severity::Normal => &mut self.normal,
        };
        if let Some(same) = line.iter_mut().find(|queued| queued.event == event) {
            same.times = same.times.saturating_add(1);
            return;
        }
        if line.len() == QUEUE_LENGTH {
            line.pop_front();
        }
        line.push_back(Queued { subject, event, times: 1 });
    }

    fn pop(&mut self) -> Option<Queued> {
        self.warnings.pop_front().or_else(|| if self.holds == 0 { self.normal.pop_front() } else { None })
    }
}

struct Sender {
    client: Client,
    /// By a hash of what the Event says, which is smaller than its message.
    sent: HashMap<u64, Sent>,
    last_suffix: i128,
}

struct Sent {
    name: String,
    count: i32,
    at: Instant,
}

impl Sender {
    async fn run(mut self, shared: Arc<Shared>) {
        loop {
            let queued = shared.next().await;
            if let Err(error) = self.send_with_retries(&queued).await {
                let ServiceEvent { key, reason, .. } = &queued.event;
                warn!(object = %key, reason, error = %describe(&error), "cannot record an Event");
            }
        }
    }

    async fn send_with_retries(&mut self, queued: &Queued) -> kube::Result<()> {
        let attempts = if queued.event.severity == Severity::Warning { ATTEMPTS } else { 1 };
        for _ in 1..attempts {
            match self.send(queued).await {
                Err(error) if refusal(&error).is_none_or(|status| status >= 500) => sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
        self.send(queued).await
    }

    async fn send(&mut self, Queued { subject, event, times }: &Queued) -> kube::Result<()> {
        let events = Api::<Event>::namespaced(self.client.clone(), event.key.namespace());
        let hash = self.sent.hasher().hash_one((&event.uid, event.severity, event.reason, &event.message));
        let now = Timestamp::now();
        if let Some(sent) = self.sent.get_mut(&hash) {
            let count = sent.count.saturating_add(*times);
            let patch = Patch::Merge(json!({ "count": count, "lastTimestamp": Time(now) }));
            match events.patch(&sent.name, &PatchParams::default(), &patch).await {
                // Events expire, by default after an hour.
                Err(error) if refusal(&error) == Some(404) => {}
                outcome => return outcome.map(|_| (sent.count, sent.at) = (count, Instant::now())),
            }
        }
        // The suffix is a time, as clients sort Events of the same second by name.
        self.last_suffix = now.as_nanosecond().max(self.last_suffix + 1);
        let name = format!("{}.{:x}", event.key.name(), self.last_suffix);
        events.create(&PostParams::default(), &new_event(*subject, event, &name, *times, now)).await?;
        self.remember(hash, Sent { name, count: *times, at: Instant::now() });
        Ok(())
    }

    fn remember(&mut self, hash: u64, sent: Sent) {
        if self.sent.len() >= REMEMBERED_EVENTS
            && let Some((&stalest, _)) = self.sent.iter().min_by_key(|(_, sent)| sent.at)
        {
            self.sent.remove(&stalest);
        }
        self.sent.insert(hash, sent);
    }
}

fn new_event(subject: Subject, event: &ServiceEvent, name: &str, count: i32, now: Timestamp) -> Event {
    let text = |text: &str| Some(text.to_owned());
    let (kind, namespace, component) = match subject {
        Subject::Service => ("Service", text(event.key.namespace()), "service-controller"),
        Subject::Node => ("Node", None, "cloud-controller-manager"),
    };
    Event {
        metadata: ObjectMeta { name: text(name), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: text("v1"),
            kind: text(kind),
            namespace,
            name: text(event.key.name()),
            uid: text(&event.uid),
            ..ObjectReference::default()
        },
        type_: text(match event.severity {
            Severity::Normal => "Normal",
            Severity::Warning => "Warning",
        }),
        reason: text(event.reason),
        message: text(&event.message),
        source: Some(EventSource { component: text(component), host: None }),
        reporting_component: text(component),
        count: Some(count),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        ..Event::default()
    }
}
