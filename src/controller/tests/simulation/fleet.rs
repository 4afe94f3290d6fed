//! The machines behind the cluster, and what has become of each.

use std::collections::BTreeMap;

use crate::model::{Node, ResourceId};

#[derive(Default)]
pub struct Fleet {
    pub dual_stack: bool,
    pub sets: Vec<ResourceId>,
    pub machines: BTreeMap<String, Machine>,
}

pub struct Machine {
    pub node: Node,
    /// Its scale set or availability set.
    pub set: Option<String>,
    /// Nothing ever happens to it, so that no pool has to become empty.
    pub anchor: bool,
    pub life: Life,
    pub excluded: bool,
    pub registration: Registration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    Deallocated,
    Dying,
    Gone,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Registration {
    /// `seen` is false until things have settled once.
    Present {
        seen: bool,
    },
    /// It came and went since things last settled.
    Fleeting,
    Deleted,
    /// It came and went while the controller may have been down or cut off, so nothing shows that it was a Node.
    Unseen,
}

impl Fleet {
    /// `was_absent`: since things last settled, the controller was down or cut off.
    pub fn close_chapter(&mut self, was_absent: bool) {
        for machine in self.machines.values_mut() {
            machine.registration = match machine.registration {
                Registration::Present { .. } => Registration::Present { seen: true },
                Registration::Fleeting if was_absent => Registration::Unseen,
                Registration::Fleeting => Registration::Deleted,
                settled => settled,
            };
        }
    }

    pub fn has_dying(&self) -> bool {
        self.machines.values().any(|machine| machine.life == Life::Dying)
    }

    /// The addresses of all machines, or only of those whose Node left unseen.
    pub fn addresses(&self, unseen_only: bool) -> impl Iterator<Item = std::net::IpAddr> {
        let chosen = self.machines.values().filter(move |it| !unseen_only || it.registration == Registration::Unseen);
        chosen.flat_map(|machine| machine.node.addresses.iter().copied())
    }
}
