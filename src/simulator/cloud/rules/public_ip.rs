//! Public IPs. An address is never handed out twice, so one that was released cannot come back by luck.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::shared::{FRONTENDS, unresolved};
use crate::model::{Kind, ResourceId};
use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::cloud::store::{LOCATION, Store};
use crate::simulator::json::*;

const VERSION: &str = "publicIPAddressVersion";

pub fn complete(document: &mut Value) {
    for (name, default) in [(VERSION, json!("IPv4")), ("idleTimeoutInMinutes", json!(4)), ("ipTags", json!([]))] {
        if property(document, name).is_null() {
            set_property(document, name, default);
        }
    }
    if let Some(label) = dns_label(document) {
        document["properties"]["dnsSettings"]["fqdn"] = format!("{label}.{LOCATION}.cloudapp.azure.com").into();
    }
}

pub fn check(store: &Store, id: &ResourceId, old: &Value, new: &Value) -> Result<(), Refusal> {
    if !old.is_null() {
        let zones = |ip: &Value| items(&ip["zones"]).len();
        let prefix = |ip| reference(ip, "publicIPPrefix").map(str::to_lowercase);
        require!(
            is(&new["sku"]["name"], text(&old["sku"]["name"])),
            "SkuCannotBeChangedOnUpdate",
            "The SKU of {id} is fixed."
        );
        require!(zones(old) == zones(new), "ResourceAvailabilityZonesCannotBeModified", "The zones of {id} are fixed.");
        require!(
            property(old, VERSION) == property(new, VERSION),
            "PublicIPAddressVersionCannotBeChanged",
            "The family of {id} is fixed."
        );
        require!(prefix(old) == prefix(new), "PublicIpPrefixCannotBeChanged", "The prefix of {id} is fixed.");
    }
    let is_static = is(property(new, "publicIPAllocationMethod"), "Static");
    require!(
        is_static || !is(&new["sku"]["name"], "Standard"),
        "StandardSkuPublicIPMustBeStatic",
        "{id} must be static."
    );
    let others = || store.all(Kind::PublicIp).filter(|other| other.id != *id).map(|other| &other.document);
    if let Some(label) = dns_label(new) {
        let taken =
            others().any(|other| dns_label(other) == Some(label) && property(other, VERSION) == property(new, VERSION));
        require!(!taken, "DnsRecordInUse", "The DNS label {label} of {id} is used by another public IP.");
    }
    if let Some(prefix) = reference(new, "publicIPPrefix").filter(|_| old.is_null()) {
        let range = range_of(store, prefix).ok_or_else(|| unresolved(prefix, new))?;
        let v6 = is(property(new, VERSION), "IPv6");
        require!(
            range.addr().is_ipv6() == v6,
            "PublicIpAndPrefixVersionDoNotMatch",
            "{id} is not of the family of {prefix}."
        );
        let users = others().filter(|other| is(&property(other, "publicIPPrefix")["id"], prefix)).count();
        require!(
            every_address(range).nth(users).is_some(),
            "PublicIpPrefixOutOfIpAddressesForPublicIp",
            "{prefix} is full."
        );
    }
    Ok(())
}

/// Gives a public IP its address, if it has none yet.
pub fn assign_public_address(store: &mut Store, document: &mut Value) {
    if !property(document, "ipAddress").is_null() {
        return;
    }
    store.public_addresses_made += 1;
    let number = store.public_addresses_made;
    let chosen = match reference(document, "publicIPPrefix").and_then(|prefix| range_of(store, prefix)) {
        Some(range) => every_address(range).find(|free| {
            store.all(Kind::PublicIp).all(|ip| address(property(&ip.document, "ipAddress")) != Some(*free))
        }),
        None if is(property(document, VERSION), "IPv6") => {
            Some(Ipv6Addr::from_bits((0x2001_0db8 << 96) + u128::from(number)).into())
        }
        // The range for documentation, then the larger one for benchmarks.
        None => Some(match u8::try_from(number) {
            Ok(host) if host < u8::MAX => Ipv4Addr::new(203, 0, 113, host).into(),
            _ => Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + number).into(),
        }),
    };
    set_property(document, "ipAddress", json!(chosen));
}

fn dns_label(public_ip: &Value) -> Option<&str> {
    property(public_ip, "dnsSettings")["domainNameLabel"].as_str()
}

fn range_of(store: &Store, prefix: &str) -> Option<IpNet> {
    text(property(&store.find(Kind::PublicIpPrefix, prefix)?.document, "ipPrefix")).parse().ok()
}

fn every_address(range: IpNet) -> impl Iterator<Item = IpAddr> {
    range.subnets(range.max_prefix_len()).into_iter().flatten().map(|single| single.addr())
}

impl Store {
    /// The frontend that holds each public IP, by the IP's ID in lower case.
    pub fn frontends_by_public_ip(&self) -> BTreeMap<String, &str> {
        let versions = self.all(Kind::LoadBalancer).flat_map(|balancer| balancer.versions());
        let frontends = versions.flat_map(|balancer| children(balancer, FRONTENDS));
        frontends.filter_map(|it| Some((reference(it, "publicIPAddress")?.to_lowercase(), text(&it["id"])))).collect()
    }
}
