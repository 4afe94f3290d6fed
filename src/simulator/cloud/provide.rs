//! Makes what a Service's author would have made beforehand.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use super::rules;
use super::state::Azure;
use crate::model::{Family, Kind, ResourceGroup, ResourceId};
use crate::simulator::json::{children_mut, one_or_many, set_property, text};

impl Azure {
    pub fn add_group(&self, group: &ResourceGroup) {
        self.lock().store.groups.insert(group.clone());
    }

    /// Says whether it is new, as the two below do.
    pub fn provide_public_ip(&self, id: &ResourceId, family: Family, address: Option<IpAddr>) -> bool {
        let mut cloud = self.lock();
        if cloud.store.get(id).is_some() {
            return false;
        }
        let mut document = json!({ "sku": { "name": "Standard" }, "properties": {
            "publicIPAllocationMethod": "Static", "publicIPAddressVersion": family.as_str(), "ipAddress": address,
        } });
        rules::assign_public_address(&mut cloud.store, &mut document);
        cloud.seed(id, document);
        true
    }

    pub fn provide_prefix(&self, id: &ResourceId, family: Family) -> bool {
        let mut cloud = self.lock();
        if cloud.store.get(id).is_some() {
            return false;
        }
        let number = cloud.store.all(Kind::PublicIpPrefix).count() as u8;
        let range = match family {
            Family::V4 => format!("198.19.{number}.0/24"),
            Family::V6 => format!("2001:db8:1:{number}::/120"),
        };
        cloud.seed(id, json!({ "properties": { "ipPrefix": range } }));
        true
    }

    /// A subnet of the virtual network that has room for these addresses, also if it exists.
    pub fn provide_subnet(&self, name: &str, addresses: &[IpAddr]) -> bool {
        let mut cloud = self.lock();
        let id = cloud.group.resource(Kind::VirtualNetwork, "vnet");
        let Some(mut network) = cloud.store.document(&id).cloned() else { return false };
        let Some(subnets) = network["properties"]["subnets"].as_array_mut() else { return false };
        let is_new = !subnets.iter().any(|subnet| text(&subnet["name"]).eq_ignore_ascii_case(name));
        if is_new {
            let [high, low] = (subnets.len() as u16).to_be_bytes();
            let ranges = [format!("10.{}.{low}.0/24", high | 0x80), format!("fd00:0:0:{:x}::/64", subnets.len())];
            subnets.push(json!({ "name": name, "properties": { "addressPrefixes": ranges } }));
        }
        for subnet in children_mut(&mut network, "subnets") {
            if text(&subnet["name"]).eq_ignore_ascii_case(name) {
                let known = one_or_many(subnet, "addressPrefix", "addressPrefixes");
                let mut ranges: Vec<IpNet> = known.iter().filter_map(|range| range.parse().ok()).collect();
                for address in addresses {
                    let around = IpNet::new(*address, if address.is_ipv4() { 16 } else { 64 }).ok();
                    let is_missing = !ranges.iter().any(|range| range.contains(address));
                    ranges.extend(around.filter(|_| is_missing).map(|range| range.trunc()));
                }
                set_property(subnet, "addressPrefixes", json!(ranges));
            }
        }
        cloud.seed(&id, network);
        is_new
    }
}
