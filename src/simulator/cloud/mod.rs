//! Azure Resource Manager as an HTTP service that runs in-process.
//!
//! A write shows in reads as soon as it is accepted, but reaches traffic only when its operation succeeds.

mod behaviour;
mod calls;
mod direct;
mod faults;
mod fleet;
mod inquiry;
mod members;
mod migration;
mod operation;
mod provide;
mod read;
mod reply;
mod request;
mod rules;
mod scale_sets;
mod store;
mod throttle;
mod traffic;
mod view;
mod write;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use tokio::time::{Instant, sleep, sleep_until};

pub use behaviour::*;
pub use calls::*;
pub use faults::{Fault, Stage};
pub use fleet::*;
pub use scale_sets::*;
pub use traffic::Listener;

use self::operation::{Failure, Operations};
use self::reply::{Refusal, Reply};
use self::request::Request;
use self::store::Store;
use self::throttle::Throttle;
use crate::azure::Transport;
use crate::model::{ResourceGroup, ResourceId};

const LOCATION: &str = "eastus";

/// One region of Azure. Clones share their state.
#[derive(Clone)]
pub struct Azure(Arc<Mutex<Cloud>>);

struct Cloud {
    group: ResourceGroup,
    behaviour: Behaviour,
    random: fastrand::Rng,
    born: Instant,
    store: Store,
    operations: Operations,
    /// The pools that are being converted to addresses, and when each is done.
    migrations: Vec<(Instant, ResourceId)>,
    throttle: Throttle,
    calls: Vec<Call>,
    machines_made: u32,
    faults: faults::Faults,
    answers: inquiry::Answers,
}

/// What an injected fault does to a request that goes ahead.
#[derive(Default)]
struct Mishap {
    lose_reply: bool,
    hangs: bool,
    failure: Option<Failure>,
}

impl Azure {
    /// A resource group with the security group `nsg` and the dual-stack network `vnet`, whose subnets are `nodes`
    /// (10.0.0.0/16) and `services` (10.1.0.0/24).
    pub fn new(seed: u64) -> Self {
        let mut cloud = Cloud {
            group: ResourceGroup::new("00000000-0000-4000-8000-000000000001", "cluster"),
            behaviour: Behaviour::default(),
            random: fastrand::Rng::with_seed(seed),
            born: Instant::now(),
            store: Store::default(),
            operations: Operations::default(),
            migrations: Vec::new(),
            throttle: Throttle::default(),
            calls: Vec::new(),
            machines_made: 0,
            faults: faults::Faults::default(),
            answers: inquiry::Answers::default(),
        };
        cloud.add_network();
        Self(Arc::new(Mutex::new(cloud)))
    }

    /// The group to pass to `Settings::with_defaults`.
    pub fn group(&self) -> ResourceGroup {
        self.lock().group.clone()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.lock().behaviour);
    }

    fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn finish_due_operations(&self) {
        self.lock().finish_due_migrations();
        while let Some(written) = self.finish_next_operation() {
            self.announce(&written, Stage::Ended);
        }
    }

    fn finish_next_operation(&self) -> Option<ResourceId> {
        self.lock().finish_next_operation()
    }
}

#[async_trait]
impl Transport for Azure {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        self.finish_due_operations();
        let request = Request::parse(request);
        let request = self.intercept(request).await;
        let (reply, lost) = self.lock().answer(&request);
        if let Some(id) = request.id().filter(|_| request.method != Method::GET && reply.status < 300) {
            self.announce(id, Stage::Accepted);
        }
        if let Some(due) = reply.operation_due {
            let azure = self.clone();
            tokio::spawn(async move {
                sleep_until(due).await;
                azure.finish_due_operations();
            });
        }
        self.finish_due_operations();
        let latency = self.lock().latency();
        if !latency.is_zero() {
            sleep(latency).await;
        }
        if lost { Err("the connection was reset".to_owned()) } else { reply.into_http() }
    }
}

impl Cloud {
    /// The reply, and whether it is lost on its way.
    fn answer(&mut self, request: &Request) -> (Reply, bool) {
        let mut quota = Vec::new();
        let mut lost = false;
        let outcome = self.throttle.admit(&self.behaviour, request, &mut quota).and_then(|()| {
            let mishap = self.mishap(request)?;
            lost = mishap.lose_reply;
            if let Some(answer) = self.inquire(request) {
                return answer;
            }
            match request.method {
                Method::GET => self.read(request),
                _ => self.write(request, mishap.failure).inspect(|reply| {
                    if mishap.hangs && reply.operation_due.is_some() {
                        self.operations.hang_last();
                    }
                }),
            }
        });
        let code = outcome.as_ref().err().map(|refusal| refusal.code.clone());
        let mut reply = outcome.unwrap_or_else(Refusal::into_reply);
        reply.headers.append(&mut quota);
        reply.headers.push(("x-ms-request-id", format!("request-{}", self.calls.len())));
        self.calls.push(Call::of(request, self.born.elapsed(), (!lost).then_some(reply.status), code));
        (reply, lost)
    }

    fn latency(&mut self) -> std::time::Duration {
        draw(&self.behaviour.latency, &mut self.random)
    }
}
