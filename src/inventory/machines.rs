//! From a Node's VM to the resource that holds its pool membership, by references alone.

use super::reader::{Observed, Reader};
use crate::model::ResourceId;
use crate::model::resource::{Meta, NetworkProfile, Nic, Skip, Vm};

/// A VM with one of its NICs, or a scale set instance.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub vm: &'a Vm,
    /// The NIC or the instance.
    pub holder: &'a Meta,
    pub profile: &'a NetworkProfile,
}

pub enum Lookup<T> {
    Found(T),
    Skipped(Skip),
    /// This resource has yet to be read.
    Unread(ResourceId),
}

impl<'a> Reader<'a> {
    /// A VM as it was last seen.
    pub fn vm(&self, id: &ResourceId) -> Lookup<&'a Vm> {
        match self.known::<Vm>(id) {
            Observed::Unknown => Lookup::Unread(id.clone()),
            observed => Vm::alive(observed.present()).map_or_else(Lookup::Skipped, Lookup::Found),
        }
    }

    /// A machine as a write may rest on it. `holder` is the VM itself for an instance, and otherwise one of its NICs.
    pub fn machine(&self, vm_id: &ResourceId, holder: &ResourceId) -> Lookup<Machine<'a>> {
        let nic = (holder != vm_id).then(|| self.fresh::<Nic>(holder));
        let vm = match self.fresh::<Vm>(vm_id) {
            Observed::Unknown => return Lookup::Unread(vm_id.clone()),
            observed => Vm::alive(observed.present()),
        };
        let machine = match (vm, nic) {
            (Err(skip), _) => Err(skip),
            (Ok(_), Some(Observed::Unknown)) => return Lookup::Unread(holder.clone()),
            (Ok(vm), Some(nic)) => Nic::attached_to(nic.present(), vm_id).map(|nic| Machine {
                vm,
                holder: &nic.meta,
                profile: &nic.profile,
            }),
            (Ok(vm), None) => {
                vm.profile.as_ref().map(|profile| Machine { vm, holder: &vm.meta, profile }).ok_or(Skip::NicGone)
            }
        };
        machine.map_or_else(Lookup::Skipped, Lookup::Found)
    }
}
