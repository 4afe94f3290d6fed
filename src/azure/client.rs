//! The trait through which all of azlb reaches Azure.

use async_trait::async_trait;

use crate::model::{ArmError, Collection, Document, Precondition, ResourceId};

/// Reads and writes Azure resources as raw JSON.
///
/// With the `mock` feature, `MockArmClient` implements it through [mockall](https://docs.rs/mockall).
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait ArmClient: Send + Sync {
    /// Reads one resource. `None` means that Azure confirmed that it, its parent or its group does not exist.
    async fn get(&self, id: &ResourceId) -> Result<Option<Document>, ArmError>;

    /// Reads every page of a list. Lists lag, so a resource that is missing here may still exist.
    async fn list(&self, collection: &Collection) -> Result<Vec<Document>, ArmError>;

    /// Like `get`, for a VM or an instance together with its instance view.
    async fn get_with_status(&self, machine: &ResourceId) -> Result<Option<Document>, ArmError> {
        self.get(machine).await
    }

    /// The instance views of a scale set's instances, or of a subscription's VMs, whose models are then left out.
    async fn list_statuses(&self, _machines: &Collection) -> Result<Vec<Document>, ArmError> {
        Ok(Vec::new())
    }

    /// Creates or replaces a resource, and waits for the operation to end. Read-only fields need not be sent.
    async fn put(&self, id: &ResourceId, body: &Document, precondition: &Precondition) -> Result<(), ArmError>;

    /// Deletes a resource, and waits for the operation to end. One that is already gone counts as deleted.
    async fn delete(&self, id: &ResourceId, precondition: &Precondition) -> Result<(), ArmError>;

    /// Calls an action of a resource, such as `migrateToIpBased`, and waits for the operation to end.
    async fn post(&self, id: &ResourceId, action: &str, body: &Document) -> Result<(), ArmError>;

    /// The availability zones of a region, sorted. Empty where it has none.
    async fn zones(&self, subscription: &str, location: &str) -> Result<Vec<String>, ArmError>;

    /// How many more writes could start and be polled right now without waiting for ARM's request quota.
    fn spare_writes(&self) -> usize {
        usize::MAX
    }
}
