//! Pool membership, which NICs, instances and scale set models each store in their own way.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;

use super::store::{Store, Stored};
use crate::model::{Kind, ResourceId};
use crate::simulator::json::{
    address, children, children_mut, items, items_mut, property, property_mut, references, text,
};

pub const POOLS: &str = "loadBalancerBackendAddressPools";
pub const ADDRESSES: &str = "loadBalancerBackendAddresses";

fn profile_path(kind: Kind) -> &'static str {
    match kind {
        Kind::Instance => "/properties/networkProfileConfiguration/networkInterfaceConfigurations",
        _ => "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations",
    }
}

/// A NIC itself, or the NIC configurations of an instance or a model.
pub fn interfaces(kind: Kind, document: &Value) -> &[Value] {
    match kind {
        Kind::Nic => std::slice::from_ref(document),
        _ => document.pointer(profile_path(kind)).map_or(&[], items),
    }
}

pub fn ip_configurations(kind: Kind, document: &Value) -> impl Iterator<Item = &Value> {
    interfaces(kind, document).iter().flat_map(|interface| children(interface, "ipConfigurations"))
}

/// The IDs of the pools that a document refers to, in lower case.
pub fn pools_of(kind: Kind, document: &Value) -> BTreeSet<String> {
    ip_configurations(kind, document).flat_map(|config| references(config, POOLS)).map(str::to_lowercase).collect()
}

/// One IP configuration of a NIC or an instance.
pub struct Attachment<'a> {
    pub owner: &'a Stored,
    pub interface: &'a Value,
    pub configuration: &'a Value,
    pub address: Option<IpAddr>,
}

impl Attachment<'_> {
    pub fn id(&self) -> String {
        let (owner, name) = (&self.owner.id, text(&self.configuration["name"]));
        match owner.kind() {
            Kind::Nic => format!("{owner}/ipConfigurations/{name}"),
            _ => format!("{owner}/networkInterfaces/{}/ipConfigurations/{name}", text(&self.interface["name"])),
        }
    }
}

pub fn attachments<'a>(owner: &'a Stored, document: &'a Value) -> impl Iterator<Item = Attachment<'a>> {
    let pairs = interfaces(owner.id.kind(), document)
        .iter()
        .flat_map(|interface| children(interface, "ipConfigurations").iter().map(move |config| (interface, config)));
    pairs.enumerate().map(move |(index, (interface, configuration))| {
        let address =
            owner.addresses.get(index).copied().or_else(|| address(property(configuration, "privateIPAddress")));
        Attachment { owner, interface, configuration, address }
    })
}

impl Store {
    /// Every NIC and instance.
    pub fn attachable(&self) -> impl Iterator<Item = &Stored> {
        self.all(Kind::Nic).chain(self.all(Kind::Instance))
    }

    /// The members of each NIC-based pool, by its ID in lower case.
    pub fn members(&self) -> BTreeMap<String, Vec<Attachment<'_>>> {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for attachment in self.attachable().flat_map(|owner| attachments(owner, &owner.document)) {
            for pool in references(attachment.configuration, POOLS) {
                members.entry(pool.to_lowercase()).or_default().push(Attachment { ..attachment });
            }
        }
        members.retain(|pool, _| !self.holds_addresses(pool));
        members
    }

    /// A machine that names such a pool is no member of it.
    pub fn holds_addresses(&self, pool: &str) -> bool {
        self.find_part(Kind::Pool, pool).is_some_and(|(_, pool)| !children(pool, ADDRESSES).is_empty())
    }

    /// Takes every resource of these kinds out of a pool.
    pub fn dissolve(&mut self, pool: &str, kinds: &[Kind]) {
        let pool = pool.to_lowercase();
        let holders = kinds.iter().flat_map(|kind| self.all(*kind));
        let holds =
            |stored: &&Stored| stored.versions().any(|version| pools_of(stored.id.kind(), version).contains(&pool));
        let members: Vec<ResourceId> = holders.filter(holds).map(|stored| stored.id.clone()).collect();
        for id in members {
            let Some(stored) = self.touch(&id) else { continue };
            for version in stored.previous.iter_mut().chain([&mut stored.document]) {
                leave(id.kind(), version, &pool);
            }
        }
    }
}

fn leave(kind: Kind, document: &mut Value, pool: &str) {
    let interfaces = match kind {
        Kind::Nic => std::slice::from_mut(document),
        _ => items_mut(document.pointer_mut(profile_path(kind))),
    };
    for configuration in interfaces.iter_mut().flat_map(|interface| children_mut(interface, "ipConfigurations")) {
        if let Some(Value::Array(pools)) = property_mut(configuration, POOLS) {
            pools.retain(|link| !text(&link["id"]).eq_ignore_ascii_case(pool));
        }
    }
}
