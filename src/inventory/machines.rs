//! From a Node's VM to the resource that holds its pool membership, by references alone.

use std::sync::Arc;

use super::reader::{Observed, Reader};
use super::state::Inventory;
use crate::model::resource::{Meta, NetworkProfile, Nic, Resource, Skip, Vm};
use crate::model::{Kind, ResourceId};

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

impl<T> Lookup<T> {
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Lookup<U>) -> Lookup<U> {
        match self {
            Self::Found(found) => next(found),
            Self::Skipped(skip) => Lookup::Skipped(skip),
            Self::Unread(id) => Lookup::Unread(id),
        }
    }
}

impl Inventory {
    /// Takes in a read for a caller that asks once, and so cannot wait for a resource to stop changing.
    pub fn take_as_read(&mut self, id: ResourceId, resource: Option<Resource>) {
        self.resources.entry(id).or_default().succeed(resource.map(Arc::new), 0, 0);
    }
}

impl<'a> Reader<'a> {
    /// Where a VM's membership is written, which is its primary NIC or the instance itself, and its scale set.
    pub fn holder(&self, vm: &'a ResourceId) -> Lookup<(&'a ResourceId, Option<ResourceId>)> {
        if vm.kind() == Kind::Instance {
            return Lookup::Found((vm, vm.parent()));
        }
        self.vm(vm).and_then(|vm| match vm.nics.first() {
            Some(nic) => Lookup::Found((nic, vm.set.clone().filter(|set| set.kind() == Kind::ScaleSet))),
            None => Lookup::Skipped(Skip::NicGone),
        })
    }

    /// The VM that a NIC refers to. An instance is its own.
    pub fn vm_behind(&self, holder: &'a ResourceId) -> Lookup<&'a ResourceId> {
        match (holder.kind() == Kind::Nic).then(|| self.known::<Nic>(holder)) {
            None => Lookup::Found(holder),
            Some(Observed::Unknown) => Lookup::Unread(holder.clone()),
            Some(nic) => Nic::attached(nic.present()).map_or_else(Lookup::Skipped, |(_, vm)| Lookup::Found(vm)),
        }
    }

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
