//! After the last Service has gone, only what azlb leaves on purpose may remain.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;

use super::Verdict;
use super::ledger::Record;
use super::neighbours::FOREIGN;
use super::wish::{USER_IP, Wish};
use super::world::World;
use crate::model::{Base, Family, Kind, ServiceKey, tag};
use crate::simulator::Listener;
use crate::simulator::json::{address, children, one_or_many, property, reference, text};

#[derive(Default)]
pub struct Allowances {
    /// The Services that vanished without cleanup, by their old bases.
    orphans: BTreeMap<Base, ServiceKey>,
    /// Orphans whose Service came back just as it was, and so must replace them.
    returned: BTreeMap<ServiceKey, Base>,
    ever_orphaned: BTreeSet<Base>,
    ever_retained: BTreeSet<ServiceKey>,
    ever_without_floating_ip: BTreeSet<ServiceKey>,
    /// Deleted Nodes that a frozen Service's security rules may have kept until a restart forgot them.
    frozen_entries: BTreeSet<IpAddr>,
}

impl Allowances {
    pub fn note_orphan(&mut self, key: &ServiceKey, old: &Record) {
        self.orphans.insert(old.base, key.clone());
        self.ever_orphaned.insert(old.base);
        if !old.served.is_empty() && !old.wish.internal {
            self.returned.insert(key.clone(), old.base);
        }
    }

    /// A restored Service that changes before it settles may no longer match what it left.
    pub fn note_change(&mut self, key: &ServiceKey) {
        self.returned.remove(key);
    }

    pub fn note_wish(&mut self, key: &ServiceKey, wish: &Wish) {
        self.ever_retained.extend(wish.retain.then(|| key.clone()));
        // Azure has no floating IP for internal IPv6.
        let is_on_nodes = !wish.floating_ip || wish.internal && wish.families.contains(&Family::V6);
        self.ever_without_floating_ip.extend(is_on_nodes.then(|| key.clone()));
    }

    pub fn note_frozen_entries(&mut self, departed: impl Iterator<Item = IpAddr>) {
        if !self.ever_without_floating_ip.is_empty() {
            self.frozen_entries.extend(departed);
        }
    }

    pub fn note_settled(&mut self, key: &ServiceKey) {
        if let Some(base) = self.returned.remove(key) {
            self.orphans.remove(&base);
        }
    }

    pub fn check_replaced(&self, key: &ServiceKey, listeners: &[Listener]) -> Verdict {
        let old =
            self.returned.get(key).and_then(|base| listeners.iter().find(|it| Base::leading(&it.rule) == Some(*base)));
        old.map_or(Ok(()), |listener| Err(format!("left the rule {} of its former self", listener.rule)))
    }

    fn excuses(&self, name: &str) -> bool {
        let base = Base::leading(name).or_else(|| Base::within(name));
        name.starts_with(FOREIGN) || base.is_some_and(|base| self.orphans.contains_key(&base))
    }
}

impl World {
    pub async fn check_nothing_leaked(&mut self) -> Verdict {
        // A finalizer comes off after the last write, so only what has no finalizer to hold it may take longer.
        if self.find_leak().is_err() {
            self.finish_all_deletions();
            self.wait(self.calm()).await?;
        }
        self.find_leak().map_err(|what| format!("leaked: {what}"))
    }

    fn find_leak(&self) -> Verdict {
        let allowances = &self.allowances;
        let mut destinations: BTreeSet<IpAddr> = BTreeSet::new();
        for balancer in self.azure.list(Kind::LoadBalancer) {
            self.check_balancer(&balancer)?;
            let frontends = children(&balancer, "frontendIPConfigurations").iter();
            destinations.extend(frontends.filter_map(|frontend| address(property(frontend, "privateIPAddress"))));
        }
        for ip in self.azure.list(Kind::PublicIp) {
            let name = text(&ip["name"]);
            let names = |tag: &str, key: &ServiceKey| text(&ip["tags"][tag]).split(',').any(|it| it == key.as_str());
            let of_orphan =
                allowances.orphans.values().any(|key| names(self.settings.owner.service_tag(), key) || name == USER_IP);
            // After a restart, an address that a Service has left waits for a list. The Service may vanish first.
            let was_unlisted =
                self.lists_lag && Base::within(name).is_some_and(|base| allowances.ever_orphaned.contains(&base));
            if allowances.excuses(name) || of_orphan || was_unlisted || reference(&ip, "ipConfiguration").is_some() {
                destinations.extend(address(property(&ip, "ipAddress")));
            } else if name != USER_IP && !allowances.ever_retained.iter().any(|key| names(tag::RETAINED_FOR, key)) {
                return Err(format!("public IP {name} with the tags {}", ip["tags"]));
            }
        }
        let orphaned_nodes = allowances.orphans.values().any(|key| allowances.ever_without_floating_ip.contains(key));
        destinations.extend(self.fleet.addresses(!orphaned_nodes));
        destinations.extend(&allowances.frozen_entries);
        let group = self.azure.get(&self.settings.security_group).unwrap();
        for rule in children(&group, "securityRules").iter().filter(|rule| !allowances.excuses(text(&rule["name"]))) {
            let mut named = one_or_many(rule, "destinationAddressPrefix", "destinationAddressPrefixes").into_iter();
            // A deleted Node stays in a restricted Service's rules while its machine is in a pool. A restart forgets it.
            let is_forgotten = |it: &IpAddr| {
                property(rule, "sourceAddressPrefix") != "Internet"
                    && self.fleet.departed_addresses().any(|gone| gone == *it)
            };
            if let Some(stray) =
                named.find(|it| !it.parse().is_ok_and(|it| destinations.contains(&it) || is_forgotten(&it)))
            {
                return Err(format!("{stray} in the security rule {}", rule["name"]));
            }
        }
        Ok(())
    }

    fn check_balancer(&self, balancer: &Value) -> Verdict {
        if children(balancer, "frontendIPConfigurations").is_empty() {
            return Err(format!("load balancer {}", balancer["name"]));
        }
        let cluster_pools = Family::BOTH.map(|family| self.settings.owner.cluster_pool(family));
        for collection in ["loadBalancingRules", "frontendIPConfigurations", "probes", "backendAddressPools"] {
            for part in children(balancer, collection) {
                let name = text(&part["name"]);
                // Rules come first, so a rule that uses this part has an excuse.
                let used = !children(part, "loadBalancingRules").is_empty();
                let shared = cluster_pools.iter().any(|pool| pool == name);
                let retained = self.cluster.memory().services.retained.into_iter();
                let mut retained = retained.filter(|(key, _)| self.allowances.ever_retained.contains(key));
                let is_retained = retained.any(|(_, ids)| ids.iter().any(|id| id.as_str() == part["id"]));
                if !(self.allowances.excuses(name) || used || shared || is_retained) {
                    return Err(format!("{name} among the {collection} of {}", balancer["name"]));
                }
            }
        }
        Ok(())
    }
}
