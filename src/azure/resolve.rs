//! Pool member ↔ NIC ↔ VM ↔ Node, one machine at a time, by the lookups that the planner uses.

use std::collections::BTreeSet;

use crate::azure::ArmClient;
use crate::inventory::{Inventory, Lookup, Reader};
use crate::model::resource::{Resource, Skip, holder_of};
use crate::model::{ArmError, Kind, ResourceId};

/// What was found behind a pool member or a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolution<T> {
    /// The machine is alive, and this is the answer.
    Found(T),
    /// The machine takes no part in load balancing. That is no error, and says nothing of other machines.
    Skipped(Skip),
    /// There is nothing to match: no Node has this machine, or the ID names no Azure machine.
    Unmatched,
}

/// Finds the Node behind a member of a backend pool.
///
/// `member` is an IP configuration as a pool lists it, or a NIC or scale set instance. `nodes` pairs each Node, in any
/// form, with its `spec.providerID`. The way leads through the NIC's `virtualMachine` reference, so names do not
/// matter, and IDs compare in any letter case. A read that fails is an error, never a reason to skip.
///
/// # A test on the mock
///
/// This needs the `mock` feature.
///
/// ```
/// use azlb::{MockArmClient, Resolution, resolve_member};
/// use serde_json::json;
///
/// const NIC: &str = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/networkInterfaces/w1-nic";
/// const VM: &str = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/w2";
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // The NIC is named after w1, but belongs to w2.
/// let mut arm = MockArmClient::new();
/// arm.expect_get()
///     .withf(|id| id.as_str() == NIC)
///     .return_const(Ok(Some(json!({"id": NIC, "properties": {"virtualMachine": {"id": VM}}}).into())));
/// arm.expect_get()
///     .withf(|id| id.as_str() == VM)
///     .return_const(Ok(Some(json!({"id": VM, "properties": {"provisioningState": "Succeeded"}}).into())));
///
/// let nodes = [("node-1", format!("azure://{}", VM.replace("w2", "w1"))), ("node-2", format!("azure://{VM}"))];
/// let member = format!("{NIC}/ipConfigurations/primary").parse()?;
/// assert_eq!(resolve_member(&arm, &member, nodes).await?, Resolution::Found("node-2"));
/// # Ok(())
/// # }
/// ```
pub async fn resolve_member<N>(
    arm: &(impl ArmClient + ?Sized),
    member: &ResourceId,
    nodes: impl IntoIterator<Item = (N, impl AsRef<str>)>,
) -> Result<Resolution<N>, ArmError> {
    let Some(holder) = holder_of(member.clone()) else { return Ok(Resolution::Unmatched) };
    let vm = look_up(arm, &holder, |azure, holder| {
        azure.vm_behind(holder).and_then(|id| azure.vm(id)).and_then(|vm| Lookup::Found(&vm.meta.id))
    });
    let vm = match vm.await? {
        Ok(vm) => vm,
        Err(skip) => return Ok(Resolution::Skipped(skip)),
    };
    let is_its = |provider_id: &str| ResourceId::from_provider_id(provider_id).is_ok_and(|id| id == vm);
    let node = nodes.into_iter().find(|(_, provider_id)| is_its(provider_id.as_ref()));
    Ok(node.map_or(Resolution::Unmatched, |(node, _)| Resolution::Found(node)))
}

/// Finds the resource on which a Node's pool membership is written: its VM's primary NIC, or its scale set instance.
///
/// The NIC must refer back to the VM. A read that fails is an error, never a reason to skip.
pub async fn resolve_node(
    arm: &(impl ArmClient + ?Sized),
    provider_id: &str,
) -> Result<Resolution<ResourceId>, ArmError> {
    let Ok(vm) = ResourceId::from_provider_id(provider_id) else { return Ok(Resolution::Unmatched) };
    let holder = look_up(arm, &vm, |azure, vm| {
        azure.vm(vm).and_then(|_| azure.holder(vm)).and_then(|(holder, _)| match holder.kind() {
            Kind::Instance => Lookup::Found(holder),
            _ => azure.machine(vm, holder).and_then(|machine| Lookup::Found(&machine.holder.id)),
        })
    });
    Ok(holder.await?.map_or_else(Resolution::Skipped, Resolution::Found))
}

/// Asks an inventory as the planner does, and reads what it lacks.
async fn look_up(
    arm: &(impl ArmClient + ?Sized),
    start: &ResourceId,
    question: for<'a> fn(&Reader<'a>, &'a ResourceId) -> Lookup<&'a ResourceId>,
) -> Result<Result<ResourceId, Skip>, ArmError> {
    let (mut inventory, mut read) = (Inventory::default(), BTreeSet::new());
    loop {
        let id = match question(&Reader::new(&inventory), start) {
            Lookup::Found(id) => return Ok(Ok(id.clone())),
            Lookup::Skipped(skip) => return Ok(Err(skip)),
            Lookup::Unread(id) => id,
        };
        // What is asked for twice is not of the kind that its reference promised, and so counts as gone.
        let document = if read.insert(id.clone()) { arm.get(&id).await? } else { None };
        let resource = document.map(|document| Resource::parse_as(&id, &document)).transpose()?;
        inventory.take_as_read(id, resource);
    }
}
