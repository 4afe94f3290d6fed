//! All that a simulated Azure holds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::behaviour::Behaviour;
use super::calls::Call;
use super::faults::{Faults, Stage};
use super::inquiry::Answers;
use super::operation::Operations;
use super::store::Store;
use super::throttle::Throttle;
use crate::model::{ResourceGroup, ResourceId};
use tokio::time::Instant;

pub(super) type Hook = Arc<dyn Fn(&Azure, &ResourceId, Stage) + Send + Sync>;

/// One region of Azure. Clones share their state.
#[derive(Clone)]
pub struct Azure(Arc<Mutex<Cloud>>);

pub(super) struct Cloud {
    pub(super) group: ResourceGroup,
    pub(super) behaviour: Behaviour,
    pub(super) random: fastrand::Rng,
    pub(super) born: Instant,
    pub(super) store: Store,
    pub(super) operations: Operations,
    /// The pools that are being converted to addresses, and when each is done.
    pub(super) migrations: Vec<(Instant, ResourceId)>,
    pub(super) throttle: Throttle,
    pub(super) calls: Vec<Call>,
    pub(super) machines_made: u32,
    pub(super) faults: Faults,
    pub(super) hook: Option<Hook>,
    pub(super) answers: Answers,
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
            faults: Faults::default(),
            hook: None,
            answers: Answers::default(),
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

    pub(super) fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn finish_due_operations(&self) {
        self.lock().finish_due_migrations();
        while let Some(written) = self.finish_next_operation() {
            self.announce(&written, Stage::Ended);
        }
    }

    pub(super) fn finish_next_operation(&self) -> Option<ResourceId> {
        self.lock().finish_next_operation()
    }
}
