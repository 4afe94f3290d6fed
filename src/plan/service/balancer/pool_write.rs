//! Writes to an IP-based pool, which go through the pool's own URL and share its load balancer's ETag.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value, json};

use crate::config::names;
use crate::model::resource::{LoadBalancer, Pool};
use crate::plan::json::set_field;
use crate::plan::service::pools::{Fill, Member, Mode, PoolPlan};
use crate::plan::service::security::Security;
use crate::plan::service::survey::{BalancerId, Survey};
use crate::plan::write::{Action, Change, Verb, Write};

const ENTRIES: &str = "loadBalancerBackendAddresses";

/// A load balancer's pools in the order in which to write them: empty ones, and then those that have waited longest.
pub fn due<'p, 'a>(
    survey: &Survey,
    balancer: BalancerId,
    pools: &'p [PoolPlan<'a>],
    security: &Security,
) -> Vec<&'p PoolPlan<'a>> {
    let differs = |pool: &&PoolPlan| match (pool.mode, pool.observed) {
        (Mode::Migrating | Mode::Clearing, Some(_)) => true,
        (Mode::Addresses, Some(observed)) if !pool.awaits_models => {
            pool.addresses.iter().any(|(address, member)| {
                observed.addresses.get(address).map_or(!security.awaits_denial_of(*address), |it| {
                    it.down != member.down || pool.misnamed.contains(address)
                })
            }) || observed.addresses.keys().any(|address| leaves(pool, security, address))
        }
        _ => false,
    };
    let its = pools.iter().filter(|pool| pool.balancer == balancer && !survey.azure.is_resting(&pool.id));
    let mut due = Vec::from_iter(its.filter(differs));
    due.sort_by_cached_key(|pool| (pool.fill == Fill::Serving, survey.azure.last_pool_write(&pool.id)));
    due
}

/// The entry is the last evidence that a vanished node's address is ours, so it outlasts its security rules.
fn leaves(pool: &PoolPlan, security: &Security, address: &IpAddr) -> bool {
    pool.mode == Mode::Clearing || !pool.addresses.contains_key(address) && !security.awaits_removal_of(*address)
}

pub fn write(survey: &Survey, balancer: &LoadBalancer, pool: &PoolPlan, security: &Security) -> Option<Write> {
    let observed = pool.observed?;
    let setting = "loadBalancerBackendPoolConfigurationType changed";
    if pool.mode == Mode::Migrating {
        let action = Action::Post("migrateToIpBased", json!({"pools": [observed.name]}).into());
        let change = Change::new(Verb::Update, "NICs become addresses", setting);
        let mut write = Write::new(&pool.id, action, Some(&balancer.meta), vec![change]);
        (write.attempt.stirs_machines, write.attempt.ends_late) = (true, true);
        return Some(write);
    }
    let reasons: BTreeMap<_, _> =
        pool.left_out.iter().filter_map(|(node, why)| Some((node.address(pool.family)?, why))).collect();
    let mut changes = Vec::new();
    for (address, entry) in observed.addresses.iter().filter(|(address, _)| leaves(pool, security, address)) {
        let what = format!("member {} at {address}", entry.name);
        changes.push(match reasons.get(address) {
            _ if pool.mode == Mode::Clearing => Change::new(Verb::Remove, what, setting),
            Some(reason) => Change::new(Verb::Remove, what, reason.to_string()),
            None => Change::new(Verb::Remove, what, "no node of this pool has the address"),
        });
    }
    for (address, member) in &pool.addresses {
        let what = || format!("member {} at {address}", member.node.map_or("", |node| &node.name));
        changes.extend(match observed.addresses.get(address) {
            None if security.awaits_denial_of(*address) => None,
            None => Some(Change::new(Verb::Add, what(), "it is eligible")),
            Some(_) if pool.misnamed.contains(address) => {
                Some(Change::new(Verb::Update, what(), "the address has a new node"))
            }
            Some(entry) if entry.down == member.down => None,
            Some(_) => Some(Change::new(
                Verb::Update,
                what(),
                if member.down { "it is cordoned or about to go" } else { "it takes connections again" },
            )),
        });
    }
    let body = observed.raw.edited(|body| {
        let mut spec =
            body.get_mut("properties").map(Value::take).filter(Value::is_object).unwrap_or_else(|| json!({}));
        let entries = entries(pool, observed, security, spec[ENTRIES].take());
        // ARM takes the network on the pool or on each entry, but not on both.
        let entries_name_it = entries.iter().any(names_network);
        let network = json!({"id": survey.settings.virtual_network.as_str()});
        let entries = entries.into_iter().map(|mut entry| {
            if entries_name_it && !names_network(&entry) {
                set_field(&mut entry["properties"], "virtualNetwork", Some(network.clone()));
            }
            entry
        });
        spec[ENTRIES] = entries.collect();
        if pool.mode == Mode::Clearing {
            set_field(&mut spec, "virtualNetwork", None);
        } else if !entries_name_it && spec.get("virtualNetwork").is_none_or(Value::is_null) {
            spec["virtualNetwork"] = network;
        }
        set_field(body, "properties", Some(spec));
    });
    let mut write = Write::new(&pool.id, Action::Put(body), Some(&balancer.meta), changes);
    write.attempt.stirs_machines = pool.mode == Mode::Clearing;
    Some(write)
}

fn names_network(entry: &Value) -> bool {
    ["virtualNetwork", "subnet"].iter().any(|field| entry["properties"][field].is_object())
}

fn entries(pool: &PoolPlan, observed: &Pool, security: &Security, old: Value) -> Vec<Value> {
    let address_of =
        |entry: &Value| entry["properties"]["ipAddress"].as_str().and_then(|text| text.parse::<IpAddr>().ok());
    let needs_entry = |address: &IpAddr| {
        pool.misnamed.contains(address)
            || !observed.addresses.contains_key(address) && !security.awaits_denial_of(*address)
    };
    let mut entries = if let Value::Array(entries) = old { entries } else { Vec::new() };
    entries.retain(|entry| {
        address_of(entry).is_some_and(|address| !leaves(pool, security, &address) && !needs_entry(&address))
    });
    let mut taken: BTreeSet<String> =
        entries.iter().filter_map(|entry| entry["name"].as_str()).map(str::to_lowercase).collect();
    for (address, Member { node, .. }) in pool.addresses.iter().filter(|(address, _)| needs_entry(address)) {
        let name = node
            .map(|node| node.name.clone())
            .filter(|name| names::resource_name(name).is_ok() && taken.insert(name.to_lowercase()));
        let name = name.unwrap_or_else(|| format!("address-{}_", address.to_string().replace(':', "-")));
        entries.push(json!({"name": name, "properties": {"ipAddress": address}}));
    }
    for entry in &mut entries {
        let was_down = entry["properties"]["adminState"] == "Down";
        if let Some(member) = address_of(entry).and_then(|it| pool.addresses.get(&it)).filter(|it| it.down != was_down)
        {
            set_field(&mut entry["properties"], "adminState", Some(json!(if member.down { "Down" } else { "None" })));
        }
    }
    entries
}
