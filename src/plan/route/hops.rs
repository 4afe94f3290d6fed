//! Where a Node's routes lead. Azure says so, never the Node, whose kubelet can claim any address.

use std::time::Duration;

use crate::model::resource::Nic;
use crate::model::{Family, Node};
use crate::plan::node::Scene;
use crate::plan::node::locate::{Locator, Miss};
use crate::plan::node::look::{Look, Looks};

/// The Node's primary NIC, and the look at it if one is needed.
pub fn find<'a>(
    scene: &Scene<'a>,
    locator: &Locator<'_, 'a>,
    node: &Node,
    looks: &Looks,
) -> (Result<&'a Nic, Miss>, Option<Look>) {
    let primary_nic = |since| locator.primary_nic(locator.machine(node, since)?, since);
    // However old a read is, it holds while the Node agrees with it.
    if let Some(nic) = node.vm().and_then(|_| primary_nic(Duration::ZERO).ok()).filter(|nic| agrees(node, nic)) {
        // This has it read again on the inventory's slow cycle.
        scene.azure.known::<Nic>(&nic.meta.id);
        return (Ok(nic), None);
    }
    let mut look = Look::resume(looks, node, scene.now());
    let nic = primary_nic(look.since);
    if !matches!(nic, Err(Miss::Unread | Miss::Failing)) {
        look.end(scene.now());
    }
    (nic, Some(look))
}

fn agrees(node: &Node, nic: &Nic) -> bool {
    let is_shared = |family| nic.first_address(family).is_some_and(|it| node.addresses.contains(&it.private));
    let has_hop = |family| nic.first_address(family).is_some();
    !node.addresses.is_empty()
        && node.addresses.iter().all(|address| is_shared(Family::of(*address)))
        && node.detail.pod_ranges.iter().all(|range| has_hop(Family::of(range.addr())))
}
