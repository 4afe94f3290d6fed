//! From a Node to its machine and that machine's NICs. Only a Node without a provider ID is sought by name.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use super::Scene;
use crate::config::names;
use crate::inventory::Observed;
use crate::model::resource::{Nic, ScaleSet, Skip, View, Vm};
use crate::model::{ArmError, Collection, ErrorClass, Kind, Node, Provider, ResourceGroup, ResourceId};

const GROUP_LABEL: &str = "kubernetes.azure.com/resource-group";
/// An instance's computer name ends in its ID, as this many digits of base 36.
const ID_DIGITS: usize = 6;

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    /// A read is under way.
    Unread,
    /// A read failed, perhaps only for a moment.
    Failing,
    /// Azure confirmed that there is no such machine, or that it is being deleted.
    Gone(String),
    Problem(String),
}

impl Miss {
    pub fn of_read(what: impl Display, error: &ArmError) -> Self {
        let remedy =
            if error.class() == ErrorClass::Denied { " Give azlb's identity the right to read it" } else { "" };
        Self::Problem(format!("cannot read {what}: {error}{remedy}"))
    }

    /// What a user should hear.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Unread | Self::Failing => None,
            Self::Gone(message) | Self::Problem(message) => Some(message),
        }
    }
}

pub struct Locator<'s, 'a> {
    scene: &'s Scene<'a>,
    sets: OnceCell<Vec<&'a ScaleSet>>,
    /// The machines of scale sets, by computer name in lower case.
    computers: OnceCell<BTreeMap<String, Vec<&'a ResourceId>>>,
}

impl<'s, 'a> Locator<'s, 'a> {
    pub fn new(scene: &'s Scene<'a>) -> Self {
        Self { scene, sets: OnceCell::new(), computers: OnceCell::new() }
    }

    /// `None` if Azure confirmed its absence.
    pub fn read<T: View>(&self, id: &ResourceId, since: Duration) -> Result<Option<&'a T>, Miss> {
        let azure = self.scene.azure;
        match (azure.since(id, since), azure.read_failure(id)) {
            (Observed::Unknown, Some(error)) => Err(Miss::of_read(id.label(), error)),
            (Observed::Unknown, None) if azure.has_failed_read(id) => Err(Miss::Failing),
            (Observed::Unknown, None) => Err(Miss::Unread),
            (observed, _) => Ok(observed.present()),
        }
    }

    pub fn machine(&self, node: &Node, since: Duration) -> Result<&'a Vm, Miss> {
        match &node.provider {
            Provider::Azure(id) => {
                Vm::alive(self.read(id, since)?).map_err(|skip| Miss::Gone(format!("{skip}: {}", id.label())))
            }
            Provider::Unset => self.search(node, since),
            Provider::Other => Err(Miss::Problem(format!(
                "its provider ID names no Azure machine. If it runs elsewhere, label it {}=false",
                Node::MANAGED_LABEL
            ))),
        }
    }

    pub fn primary_nic(&self, vm: &Vm, since: Duration) -> Result<&'a Nic, Miss> {
        let id = vm.identity.nics.first().ok_or_else(|| Miss::Problem(Skip::NicGone.to_string()))?;
        self.nic(vm, id, since)
    }

    pub fn nic(&self, vm: &Vm, id: &ResourceId, since: Duration) -> Result<&'a Nic, Miss> {
        Nic::attached_to(self.read(id, since)?, &vm.meta.id)
            .map_err(|skip| Miss::Problem(format!("{skip}: {}", id.label())))
    }

    /// Tries the cheapest way first. Lists have gaps, so each ID that the name could stand for is read by itself.
    fn search(&self, node: &Node, since: Duration) -> Result<&'a Vm, Miss> {
        let group = self.group_of(node)?;
        let listed = self.list(&group.collection(Kind::ScaleSet), since);
        // Plain VMs are still found where the identity may not list scale sets.
        if listed == Err(Miss::Unread) {
            return Err(Miss::Unread);
        }
        let sets = self.sets.get_or_init(|| self.scene.azure.all(Kind::ScaleSet).collect());
        let (flexible, uniform): (Vec<&ScaleSet>, Vec<_>) =
            sets.iter().filter(|set| set.meta.id.is_in(&group)).partition(|set| set.is_flexible);
        let numbered: Vec<ResourceId> = uniform.iter().filter_map(|set| instance_named(set, &node.name)).collect();
        if let Some(vm) = self.only(node, &numbered, since)? {
            return Ok(vm);
        }
        if !flexible.is_empty() {
            self.list(&group.collection(Kind::Vm), since)?;
            if let Some(vm) = self.only(node, self.computers_named(node, &group), since)? {
                return Ok(vm);
            }
        }
        if let Ok(name) = names::resource_name(&node.name)
            && let Ok(vm) = Vm::alive(self.read(&group.resource(Kind::Vm, name), since)?)
        {
            return Ok(vm);
        }
        listed?;
        let instances = uniform.iter().map(|set| set.meta.id.child("virtualMachines", "0").collection());
        all(instances.map(|list| self.list(&list, since)))?;
        self.only(node, self.computers_named(node, &group), since)?.ok_or_else(|| {
            let (name, group) = (&node.name, group.name());
            Miss::Gone(format!(
                "resource group {group} has no machine named {name}. For another group, set the label {GROUP_LABEL}"
            ))
        })
    }

    fn group_of(&self, node: &Node) -> Result<ResourceGroup, Miss> {
        let default = &self.scene.settings.machine_group;
        let Some(label) = node.label(GROUP_LABEL).filter(|label| !label.is_empty()) else { return Ok(default.clone()) };
        let name = names::resource_group(label);
        name.map(|name| default.sibling(name)).map_err(|why| Miss::Problem(format!("{GROUP_LABEL} is {label}: {why}")))
    }

    fn list(&self, collection: &Collection, since: Duration) -> Result<(), Miss> {
        let listed = self.scene.azure.listed_since(collection, since);
        listed.map_err(|error| error.map_or(Miss::Unread, |error| Miss::of_read(collection, error)))
    }

    fn computers_named(&self, node: &Node, group: &ResourceGroup) -> Vec<&'a ResourceId> {
        let computers = self.computers.get_or_init(|| {
            let (azure, mut computers) = (self.scene.azure, BTreeMap::<_, Vec<_>>::new());
            for vm in azure.all::<Vm>(Kind::Vm).chain(azure.all(Kind::Instance)) {
                let is_in_scale_set = vm.set.as_ref().is_some_and(|set| set.kind() == Kind::ScaleSet);
                if let Some(name) = vm.identity.computer_name.as_ref().filter(|_| is_in_scale_set) {
                    computers.entry(name.to_lowercase()).or_default().push(&vm.meta.id);
                }
            }
            computers
        });
        computers.get(&node.name.to_lowercase()).into_iter().flatten().copied().filter(|id| id.is_in(group)).collect()
    }

    /// The one of these machines that lives and has the Node's name. A provider ID is for ever, so two are an error.
    fn only<'i>(
        &self,
        node: &Node,
        ids: impl IntoIterator<Item = &'i ResourceId>,
        since: Duration,
    ) -> Result<Option<&'a Vm>, Miss> {
        let is_named =
            |vm: &&Vm| vm.identity.computer_name.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&node.name));
        let read = all(ids.into_iter().map(|id| self.read::<Vm>(id, since)))?;
        let mut found = read.into_iter().filter_map(|vm| Vm::alive(vm).ok()).filter(is_named);
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => Err(Miss::Problem(format!(
                "both {} and {} have its name. Start its kubelet with --provider-id",
                one.meta.id.label(),
                other.meta.id.label()
            ))),
            (one, _) => Ok(one),
        }
    }
}

/// Asks every question before it gives up, so that all the reads start together.
pub fn all<T>(answers: impl Iterator<Item = Result<T, Miss>>) -> Result<Vec<T>, Miss> {
    answers.collect::<Vec<_>>().into_iter().collect()
}

fn instance_named(set: &ScaleSet, name: &str) -> Option<ResourceId> {
    let (prefix, digits) = name.split_at_checked(name.len().checked_sub(ID_DIGITS)?)?;
    let number = u32::from_str_radix(digits, 36).ok()?;
    let is_its = set.computer_prefix.as_ref()?.eq_ignore_ascii_case(prefix);
    is_its.then(|| set.meta.id.child("virtualMachines", &number.to_string()))
}
