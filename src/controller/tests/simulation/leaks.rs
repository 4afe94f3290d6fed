//! After the last Service has gone, only what azlb leaves on purpose may remain.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::allowances::Allowances;
use super::ledger::Verdict;
use super::wish::{ADDITIONAL, USER_IP};
use super::world::World;
use crate::model::{Base, Family, Kind, ServiceKey, tag};
use crate::simulator::json::{address, child, children, one_or_many, parent_of, property, reference, references, text};

impl World {
    /// Call it before a Service is created.
    pub fn note_predecessor(&mut self, key: &ServiceKey) {
        let retained = self.retained_for(key);
        self.allowances.untaken.extend(retained.into_iter().map(|address| (key.clone(), address)));
        self.note_rivals(key, None);
    }

    /// Notes the public IPs of which a Service could take either. Those made under `base` are its own.
    pub fn note_rivals(&mut self, key: &ServiceKey, base: Option<Base>) {
        let is_inherited = |ip: &Value| {
            let first = text(&ip["tags"][self.settings.owner.service_tag()]).split(',').take(1);
            first.chain(text(&ip["tags"][tag::RETAINED_FOR]).split(',')).any(|it| it == key.as_str())
                && Base::within(text(&ip["name"])).is_some_and(|maker| Some(maker) != base)
        };
        let all = Vec::from_iter(self.azure.list(Kind::PublicIp).into_iter().filter(is_inherited));
        let kind = |ip: &Value| {
            let group = text(&ip["id"]).rsplit_once('/').map(|(group, _)| group.to_lowercase());
            (group, property(ip, "publicIPAddressVersion").clone(), reference(ip, "publicIPPrefix").is_some())
        };
        let rivals = all.iter().filter(|ip| all.iter().filter(|other| kind(other) == kind(ip)).count() > 1);
        self.allowances.rivals.extend(rivals.map(|ip| (key.clone(), text(&ip["name"]).to_owned())));
    }

    fn retained_for(&self, key: &ServiceKey) -> Vec<IpAddr> {
        let is_tagged = |ip: &Value| text(&ip["tags"][tag::RETAINED_FOR]).split(',').any(|it| it == key.as_str());
        let ips = self.azure.list(Kind::PublicIp).into_iter().filter(is_tagged);
        let ids = self.cluster.memory().services.retained.remove(key).unwrap_or_default();
        let private = ids.iter().filter_map(|id| self.private_address(id.as_str()));
        ips.filter_map(|ip| address(property(&ip, "ipAddress"))).chain(private).collect()
    }

    fn private_address(&self, frontend: &str) -> Option<IpAddr> {
        let balancer = self.azure.get(&parent_of(frontend).parse().ok()?)?;
        address(property(child(&balancer, "frontendIPConfigurations", frontend)?, "privateIPAddress"))
    }

    fn may_be_retained(&self, address: Option<IpAddr>) -> bool {
        let Allowances { untaken, retaining, .. } = &self.allowances;
        address.is_some_and(|it| {
            untaken.iter().any(|(_, address)| *address == it)
                || retaining.iter().any(|key| self.retained_for(key).contains(&it))
        })
    }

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
            let is_users = name.starts_with(USER_IP);
            let of_orphan =
                allowances.orphans.values().any(|key| names(self.settings.owner.service_tag(), key) || is_users);
            // Of two that a Service could have taken, neither is deleted.
            let has_rival =
                allowances.untaken.iter().any(|(key, _)| allowances.rivals.contains(&(key.clone(), name.to_owned())));
            if allowances.excuses(name) || of_orphan || reference(&ip, "ipConfiguration").is_some() {
                destinations.extend(address(property(&ip, "ipAddress")));
            } else if !is_users && !has_rival && !self.may_be_retained(address(property(&ip, "ipAddress"))) {
                return Err(format!("public IP {name} with the tags {}", ip["tags"]));
            }
        }
        for link in self.azure.list(Kind::PrivateLink) {
            let mut frontends = references(&link, "loadBalancerFrontendIpConfigurations");
            if !frontends.all(|id| {
                allowances.excuses(id.rsplit('/').next().unwrap()) || self.may_be_retained(self.private_address(id))
            }) {
                return Err(format!("private link service {}", link["name"]));
            }
        }
        let orphaned_nodes = allowances.orphans.values().any(|key| allowances.ever_without_floating_ip.contains(key));
        destinations.extend(self.fleet.addresses(!orphaned_nodes));
        destinations.extend(allowances.may_have_orphaned_additional().then_some(ADDITIONAL));
        let group = self.azure.get(&self.settings.security_group).unwrap();
        for rule in children(&group, "securityRules").iter().filter(|rule| !allowances.excuses(text(&rule["name"]))) {
            let mut named = one_or_many(rule, "destinationAddressPrefix", "destinationAddressPrefixes").into_iter();
            if let Some(stray) = named.find(|it| !it.parse().is_ok_and(|it| destinations.contains(&it))) {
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
                let is_orphans = self.allowances.orphans.iter().any(|(base, key)| {
                    Family::BOTH.iter().any(|it| self.settings.owner.local_pool(key, *base, *it) == name)
                });
                let is_retained = self.may_be_retained(address(property(part, "privateIPAddress")));
                if !(self.allowances.excuses(name) || is_orphans || used || shared || is_retained) {
                    return Err(format!("{name} among the {collection} of {}", balancer["name"]));
                }
            }
        }
        Ok(())
    }
}
