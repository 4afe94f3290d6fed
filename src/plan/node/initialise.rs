//! `cloud-node`: gives a new Node its provider ID, labels and addresses, and keeps the addresses up to date.

use std::time::Duration;

use super::addresses::Addresses;
use super::locate::{Locator, Miss};
use super::look::{Look, Looks, last_beat, next_beat};
use super::{Outcome, Scene};
use crate::model::resource::Vm;
use crate::model::{Kind, Labels, Node, NodeAction, Provider, Taint};

/// Size, region and zone, each under its stable key and its beta key.
const LABELS: [[&str; 2]; 3] = [
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"],
];

pub fn plan(scene: &Scene, refresh: Duration, before: &Looks) -> (Outcome, Looks) {
    let (now, locator) = (scene.now(), Locator::new(scene));
    let (mut outcome, mut looks) = (Outcome::default(), Looks::new());
    outcome.wake(Some(next_beat(now, refresh)));
    for node in scene.shown().filter(|node| node.is_managed() && node.provider != Provider::Other) {
        let is_new = node.has_taint(Taint::UNINITIALISED);
        let readdress = |since| Ok(Addresses::of(&locator, node, locator.machine(node, since)?, since)?.edit(node));
        if !is_new {
            stable_labels(node).into_iter().for_each(|action| outcome.edit(node, action));
            // The periodic read may be older than the Node's own addresses, so a difference is read again.
            let periodic: Result<_, Miss> =
                if node.vm().is_some() { readdress(last_beat(now, refresh)) } else { Ok(None) };
            match periodic {
                Ok(Some(_)) => {}
                Err(Miss::Problem(why)) => {
                    outcome.warn(node, "FailedToUpdateAddresses", why);
                    continue;
                }
                Ok(None) | Err(_) => continue,
            }
        }
        let mut look = Look::resume(before, node, now);
        let result = if is_new { first_steps(scene, &locator, node, look.since) } else { readdress(look.since) };
        if !matches!(result, Err(Miss::Unread | Miss::Failing)) {
            look.end(now);
        }
        match result {
            Ok(action) => action.into_iter().for_each(|action| outcome.edit(node, action)),
            Err(miss) => miss.message().into_iter().for_each(|why| {
                outcome.warn(node, if is_new { "FailedToInitialize" } else { "FailedToUpdateAddresses" }, why);
            }),
        }
        outcome.wake(look.again);
        looks.insert(node.detail.uid.clone(), look);
    }
    (outcome, looks)
}

/// The addresses go first, so that no pod starts on a Node without any.
fn first_steps(scene: &Scene, locator: &Locator, node: &Node, since: Duration) -> Result<Option<NodeAction>, Miss> {
    let vm = locator.machine(node, since)?;
    let (addresses, labels) = (Addresses::of(locator, node, vm, since), labels(scene, vm, since));
    let (addresses, labels) = (addresses?, labels?);
    Ok(addresses.first_edit(node).or_else(|| {
        Some(NodeAction::Initialise {
            provider_id: (node.provider == Provider::Unset).then(|| provider_id(vm)),
            labels,
            taints: node.detail.taints.iter().filter(|taint| taint.key != Taint::UNINITIALISED).cloned().collect(),
        })
    }))
}

/// The cluster autoscaler compares these as text, and expects the group in lower case.
fn provider_id(vm: &Vm) -> String {
    const GROUP: usize = 4;
    let spell = |(index, segment): (usize, &str)| if index == GROUP { segment.to_lowercase() } else { segment.into() };
    format!("azure://{}", vm.meta.id.as_str().split('/').enumerate().map(spell).collect::<Vec<_>>().join("/"))
}

fn labels(scene: &Scene, vm: &Vm, since: Duration) -> Result<Labels, Miss> {
    let region = vm.identity.location.as_ref().unwrap_or(&scene.settings.location).to_lowercase().replace(' ', "");
    let zone = match &vm.identity.zone {
        Some(zone) => format!("{region}-{zone}"),
        None => fault_domain(scene, vm, since)?.to_string(),
    };
    let values = [vm.identity.size.clone(), Some(region), Some(zone)];
    let known = LABELS.into_iter().zip(values).filter_map(|(keys, value)| Some((keys, value?)));
    Ok(known.flat_map(|(keys, value)| keys.map(|key| (key.to_owned(), value.clone()))).collect())
}

/// Always 0 outside scale sets, as upstream labels them: volumes are bound to this value.
fn fault_domain(scene: &Scene, vm: &Vm, since: Duration) -> Result<u32, Miss> {
    let id = &vm.meta.id;
    let status = match (id.kind(), vm.set.as_ref().map(|set| set.kind())) {
        (Kind::Instance, _) => Some(vm.identity.status),
        (_, Some(Kind::ScaleSet)) => {
            let sighting = scene.azure.status_since(id, since, false).ok_or(Miss::Unread)?;
            *sighting.status.as_ref().map_err(|error| Miss::of_read(id.label(), error))?
        }
        _ => return Ok(0),
    };
    let unplaced = || Miss::Problem(format!("Azure does not show the fault domain of {} yet", id.label()));
    status.and_then(|status| status.fault_domain).ok_or_else(unplaced)
}

fn stable_labels(node: &Node) -> Option<NodeAction> {
    let differing = LABELS.into_iter().filter_map(|[stable, beta]| {
        let value = node.label(beta).filter(|value| node.label(stable) != Some(value))?;
        Some((stable.to_owned(), value.to_owned()))
    });
    Some(differing.collect::<Labels>()).filter(|labels| !labels.is_empty()).map(NodeAction::Label)
}
