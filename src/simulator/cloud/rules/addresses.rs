//! Allocates private addresses. A dynamic one is the lowest free address, so a released one is soon reused.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::shared::{FRONTENDS, unresolved};
use crate::model::{Kind, ResourceId};
use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::cloud::store::Store;
use crate::simulator::json::*;

const ADDRESS: &str = "privateIPAddress";

/// Gives an address to each child in `collection` that names a subnet.
pub fn allocate(
    store: &Store,
    id: &ResourceId,
    old: &Value,
    document: &mut Value,
    collection: &str,
) -> Result<(), Refusal> {
    let elsewhere = LazyCell::new(|| addresses_outside(store, id));
    let mut taken = BTreeSet::new();
    let mut waiting = Vec::new();
    for part in children_mut(document, collection) {
        let Some(subnet) = reference(part, "subnet") else { continue };
        let (_, found) = store.find_part(Kind::Subnet, subnet).ok_or_else(|| unresolved(subnet, part))?;
        let v6 = is(property(part, "privateIPAddressVersion"), "IPv6");
        let prefixes = one_or_many(found, "addressPrefix", "addressPrefixes");
        let asked = address(property(part, ADDRESS));
        let range = prefixes
            .iter()
            .filter_map(|prefix| prefix.parse::<IpNet>().ok())
            .filter(|range| range.addr().is_ipv6() == v6)
            .min_by_key(|range| !asked.is_some_and(|asked| range.contains(&asked)));
        let name = text(&part["id"]).to_owned();
        let range = range
            .ok_or_else(|| Refusal::invalid("SubnetHasNoPrefixOfFamily", format!("{subnet} cannot hold {name}.")))?;
        let held = child(old, collection, &name).and_then(|before| address(property(before, ADDRESS)));
        let chosen = if is(property(part, "privateIPAllocationMethod"), "Static") {
            let inside = asked.filter(|asked| range.contains(asked));
            let outside = || {
                Refusal::invalid("PrivateIPAddressNotInSubnet", format!("The address of {name} is outside {range}."))
            };
            let asked = inside.ok_or_else(outside)?;
            let reserved = usable(range).next().is_some_and(|first| asked < first) || asked == range.broadcast();
            require!(!reserved, "PrivateIPAddressInReservedRange", "{asked} of {name} is reserved.");
            require!(
                held == Some(asked) || !elsewhere.contains(&asked),
                "PrivateIPAddressIsAllocated",
                "{asked} of {name} is in use."
            );
            Some(asked)
        } else {
            set_property(part, "privateIPAllocationMethod", "Dynamic".into());
            // A machine's NIC comes with its address.
            held.filter(|held| range.contains(held)).or(asked.filter(|_| id.kind() == Kind::Nic))
        };
        set_property(part, "privateIPAddressVersion", if v6 { "IPv6" } else { "IPv4" }.into());
        match chosen {
            Some(chosen) => {
                require!(taken.insert(chosen), "PrivateIPAddressIsAllocated", "{chosen} of {name} is in use.");
                set_property(part, ADDRESS, chosen.to_string().into());
            }
            None => waiting.push((part, range)),
        }
    }
    taken.extend(children(old, collection).iter().filter_map(|part| address(property(part, ADDRESS))));
    for (part, range) in waiting {
        let free = usable(range).find(|candidate| !taken.contains(candidate) && !elsewhere.contains(candidate));
        let free = free.ok_or_else(|| {
            Refusal::invalid("SubnetIsFull", format!("{range} has no room for {}.", text(&part["id"])))
        })?;
        taken.insert(free);
        set_property(part, ADDRESS, free.to_string().into());
    }
    Ok(())
}

/// Azure reserves a subnet's first four addresses.
fn usable(range: IpNet) -> impl Iterator<Item = IpAddr> {
    range.hosts().filter(move |host| *host != range.network()).skip(3)
}

fn addresses_outside(store: &Store, id: &ResourceId) -> BTreeSet<IpAddr> {
    let holders =
        [(Kind::LoadBalancer, FRONTENDS), (Kind::PrivateLink, "ipConfigurations"), (Kind::Nic, "ipConfigurations")];
    let parts = holders.into_iter().flat_map(|(kind, collection)| {
        let others = store.all(kind).filter(|stored| stored.id != *id);
        others.flat_map(|stored| stored.versions()).flat_map(move |version| children(version, collection))
    });
    let of_instances = store.all(Kind::Instance).flat_map(|instance| instance.addresses.iter().copied());
    parts.filter_map(|part| address(property(part, ADDRESS))).chain(of_instances).collect()
}
