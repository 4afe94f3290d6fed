//! What happens to machines, and which of them must take traffic.

use std::collections::BTreeSet;

use super::fleet::{Life, Machine, Registration};
use super::habits::Choice;
use super::wish::{CHOSEN, Extra, Wish};
use super::world::World;
use crate::config::PoolKind;
use crate::model::{EXCLUDE_LABEL, Kind, Node, ResourceId};
use crate::simulator::{ScaleSet, Vm};

impl World {
    pub fn build_fleet(&mut self) {
        self.fleet.dual_stack = self.one_in(3);
        let (kind, dual_stack) = (self.random.u8(..4), self.fleet.dual_stack);
        let names = if self.settings.several_balancers { &["main", "other"][..] } else { &["main"] };
        for name in names {
            if kind == 0 {
                self.add_vm(Some(name), true);
            } else {
                let set =
                    self.azure.add_scale_set(ScaleSet { flexible: kind == 1, dual_stack, ..ScaleSet::named(name) });
                self.add_instance(&set, true);
                self.fleet.sets.push(set);
            }
        }
        for _ in 0..self.random.u8(1..3) {
            self.add_machine();
        }
    }

    fn add_machine(&mut self) {
        match self.random.choice(self.fleet.sets.clone()) {
            Some(set) if !self.one_in(3) => self.add_instance(&set, false),
            _ => drop(self.add_vm(None, false)),
        }
    }

    /// Returns the name of its Node.
    pub fn add_vm(&mut self, set: Option<&str>, anchor: bool) -> String {
        let number = self.fleet.machines.len();
        let vm = Vm {
            // Names mislead: the NIC is called after the next VM.
            nic: format!("vm-{}-nic", number + 1),
            nic_group: self.one_in(4).then(|| self.azure.group().sibling("elsewhere")),
            secondary_nics: Vec::from_iter(self.one_in(4).then(|| format!("storage-{number}"))),
            availability_set: set.map(str::to_owned),
            dual_stack: self.fleet.dual_stack,
            ..Vm::named(&format!("vm-{number}"))
        };
        let name = vm.name.clone();
        self.register(self.azure.add_vm(vm), set, anchor);
        name
    }

    fn add_instance(&mut self, set: &ResourceId, anchor: bool) {
        self.register(self.azure.add_instance(set), Some(set.name()), anchor);
    }

    fn register(&mut self, mut node: Node, set: Option<&str>, anchor: bool) {
        node.labels.extend((anchor || self.random.bool()).then(|| (CHOSEN.to_owned(), String::new())));
        self.tell(format!("add node {} at {:?} on {}", node.name, node.addresses, node.vm().unwrap().label()));
        self.cluster.apply_node(node.clone());
        let (set, registration) = (set.map(str::to_owned), Registration::Present { seen: false });
        let machine = Machine { node, set, anchor, life: Life::Running, excluded: false, registration };
        self.fleet.machines.insert(machine.node.name.clone(), machine);
    }

    pub fn change_machine(&mut self) {
        let changeable = self.fleet.machines.values().filter(|machine| !machine.anchor && machine.life != Life::Gone);
        let name = self.random.choice(changeable.map(|machine| machine.node.name.clone()).collect::<Vec<_>>());
        let Some(name) = name.filter(|_| !self.one_in(3)) else { return self.add_machine() };
        let choice = self.choose(Choice::MachineChange, 7);
        let machine = self.fleet.machines.get_mut(&name).unwrap();
        let vm = machine.node.vm().unwrap().clone();
        let registered = matches!(machine.registration, Registration::Present { .. });
        let (what, keeps_traffic) = match (machine.life, choice) {
            (Life::Dying, _) => return self.finish_deleting(&name),
            (Life::Deallocated, 0..4) => {
                self.azure.start(&vm);
                (machine.life, machine.node.ready) = (Life::Running, true);
                ("starts", false)
            }
            (_, 0) => {
                self.azure.deallocate(&vm);
                (machine.life, machine.node.ready) = (Life::Deallocated, false);
                ("is deallocated", false)
            }
            (_, 1) if registered => {
                machine.node.ready = !machine.node.ready;
                ("changes its readiness", true)
            }
            (_, 2 | 3) if registered => {
                machine.excluded = machine.node.labels.remove(EXCLUDE_LABEL).is_none();
                machine.node.labels.extend(machine.excluded.then(|| (EXCLUDE_LABEL.to_owned(), "true".to_owned())));
                (if machine.excluded { "is excluded" } else { "is included again" }, false)
            }
            (_, 4) if registered => return self.delete_node(&name),
            _ => {
                self.azure.begin_deleting(&vm);
                machine.life = Life::Dying;
                ("begins to be deleted", false)
            }
        };
        if registered {
            self.cluster.apply_node(machine.node.clone());
        }
        if !keeps_traffic {
            self.ledger().release_node(&name);
        }
        self.tell(format!("machine {name} {what}"));
    }

    fn finish_deleting(&mut self, name: &str) {
        self.tell(format!("machine {name} is gone"));
        let machine = self.fleet.machines.get_mut(name).unwrap();
        self.azure.finish_deleting(machine.node.vm().unwrap());
        machine.life = Life::Gone;
        self.delete_node(name);
    }

    fn delete_node(&mut self, name: &str) {
        let machine = self.fleet.machines.get_mut(name).unwrap();
        let Registration::Present { seen } = machine.registration else { return };
        machine.registration = if seen { Registration::Deleted } else { Registration::Fleeting };
        self.cluster.delete_node(name);
        self.ledger().release_node(name);
        self.tell(format!("delete node {name}"));
    }

    /// A dying instance cannot be written, and so keeps an emptied load balancer from being deleted.
    pub fn finish_all_deletions(&mut self) {
        let dying = self.fleet.machines.values().filter(|machine| machine.life == Life::Dying);
        for name in dying.map(|machine| machine.node.name.clone()).collect::<Vec<_>>() {
            self.finish_deleting(&name);
        }
    }

    /// Azure refuses every write to a load balancer with a Failed member, and that of a dying VM cannot be repaired.
    pub fn finish_deleting_blockers(&mut self) {
        let failed =
            self.azure.list(Kind::Nic).into_iter().filter(|nic| nic["properties"]["provisioningState"] == "Failed");
        let vms: Vec<ResourceId> =
            failed.filter_map(|nic| nic["properties"]["virtualMachine"]["id"].as_str()?.parse().ok()).collect();
        let blockers =
            self.fleet.machines.values().filter(|it| it.life == Life::Dying && vms.contains(it.node.vm().unwrap()));
        for name in blockers.map(|machine| machine.node.name.clone()).collect::<Vec<_>>() {
            self.finish_deleting(&name);
        }
    }

    /// The nodes that must take the traffic of a load balancer, and those that may.
    pub fn expected_nodes(&self, balancer: &str, wish: &Wish) -> (BTreeSet<String>, BTreeSet<String>) {
        let by_nic = self.settings.pool_kind == PoolKind::Nics;
        // With several load balancers, only the machines of its primary set are sure to be behind each.
        let config = self.settings.balancers.iter().find(|config| balancer.starts_with(&config.name));
        let primary = config.and_then(|config| config.primary_vm_set.as_ref());
        let (mut must, mut may) = (BTreeSet::new(), BTreeSet::new());
        for (name, machine) in &self.fleet.machines {
            let registered = matches!(machine.registration, Registration::Present { .. });
            let is_chosen = !wish.has(Extra::SelectsNodes) || machine.node.labels.contains_key(CHOSEN);
            let eligible = registered && is_chosen && !machine.excluded && machine.life == Life::Running;
            if eligible && (primary.is_none() || primary == machine.set.as_ref()) {
                must.insert(name.clone());
            }
            if eligible || by_nic && (machine.life == Life::Dying || machine.registration == Registration::Unseen) {
                may.insert(name.clone());
            }
        }
        (must, may)
    }
}
