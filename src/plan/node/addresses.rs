//! The addresses that a Node publishes.

use std::net::IpAddr;
use std::time::Duration;

use super::locate::{Locator, Miss, all};
use crate::model::resource::{Nic, PublicIp, Vm};
use crate::model::{Family, Node, NodeAction};

const HOSTNAME: &str = "Hostname";

#[derive(Default)]
pub struct Addresses {
    internal: Vec<IpAddr>,
    external: Vec<IpAddr>,
}

impl Addresses {
    /// The primary NIC's first of each family. What the kubelet asks for displaces the others of its type.
    pub fn of(locator: &Locator, node: &Node, vm: &Vm, since: Duration) -> Result<Self, Miss> {
        let nic = locator.primary_nic(vm, since)?;
        let firsts = Family::BOTH.into_iter().filter_map(|family| nic.first_address(family));
        let public_ips = all(firsts.clone().filter_map(|it| it.public_ip.as_ref()).map(|id| locator.read(id, since)))?;
        let mut addresses = Self {
            internal: firsts.map(|address| address.private).collect(),
            external: public_ips.into_iter().filter_map(|ip: Option<&PublicIp>| ip?.address).collect(),
        };
        if addresses.internal.is_empty() {
            return Err(Miss::Problem(format!("{} has no address", nic.meta.id.label())));
        }
        let Some(provided) = node.detail.provided_ips.as_deref().filter(|text| !text.trim().is_empty()) else {
            return Ok(addresses);
        };
        let nics: Vec<&Nic> = all(vm.identity.nics.iter().map(|id| locator.nic(vm, id, since)))?;
        let is_private = |ip: IpAddr| nics.iter().flat_map(|nic| &nic.addresses).any(|it| it.private == ip);
        let mut chosen = Self::default();
        for entry in provided.split(',').map(str::trim) {
            match entry.parse() {
                Ok(ip) if is_private(ip) => chosen.internal.push(ip),
                Ok(ip) if addresses.external.contains(&ip) => chosen.external.push(ip),
                _ => {
                    return Err(Miss::Problem(format!(
                        "{} holds \"{entry}\", which is no address of {}. Correct the kubelet's --node-ip",
                        Node::PROVIDED_IPS,
                        vm.meta.id.label()
                    )));
                }
            }
        }
        for (all, chosen) in [(&mut addresses.internal, chosen.internal), (&mut addresses.external, chosen.external)] {
            if !chosen.is_empty() {
                *all = chosen;
                // The API server refuses an address that is there twice.
                all.dedup();
            }
        }
        Ok(addresses)
    }

    /// `None` if the Node has these. Their order is left alone, since it decides the Node's primary family.
    pub fn edit(self, node: &Node) -> Option<NodeAction> {
        let is_same = |a: &[IpAddr], b: &[IpAddr]| a.len() == b.len() && a.iter().all(|ip| b.contains(ip));
        let keeps_order = node.detail.provided_ips.is_none() || self.internal == node.addresses;
        if is_same(&self.internal, &node.addresses) && is_same(&self.external, &node.detail.external) && keeps_order {
            return None;
        }
        Some(self.into_action(node))
    }

    /// For a new Node, which also needs its host name.
    pub fn first_edit(self, node: &Node) -> Option<NodeAction> {
        if has_hostname(node) { self.edit(node) } else { Some(self.into_action(node)) }
    }

    fn into_action(self, node: &Node) -> NodeAction {
        let mut names = node.detail.names.clone();
        names.extend((!has_hostname(node)).then(|| (HOSTNAME.to_owned(), node.name.clone())));
        NodeAction::SetAddresses { internal: self.internal, external: self.external, names }
    }
}

fn has_hostname(node: &Node) -> bool {
    node.detail.names.iter().any(|(kind, _)| kind == HOSTNAME)
}
