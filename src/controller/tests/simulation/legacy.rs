//! Stories that begin with what upstream or format 1 left. The shapes are written out here, apart from the planner's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::ledger::Verdict;
use super::services::{NAMES, ports_of};
use super::wish::{Sources, Wish, twin};
use super::world::World;
use crate::config::PoolKind;
use crate::model::{Base, Family, Kind, ResourceId, ServiceKey};
use crate::simulator::json::{address, children, items, link, merge, property, text};
use crate::simulator::service;

/// By name, each security rule without its priority, and its destinations.
type SecurityRules = BTreeMap<String, (Value, BTreeSet<String>)>;

fn push(balancer: &mut Value, collection: &str, name: &str, properties: Value) {
    if children(balancer, collection).iter().all(|part| part["name"] != name) {
        let parts = balancer["properties"][collection].as_array_mut().unwrap();
        parts.push(json!({ "name": name, "properties": properties }));
    }
}

/// One value goes in the singular field, and several in the plural.
fn prefixes(side: &str, values: &[String]) -> Value {
    match values {
        [one] => json!({ format!("{side}AddressPrefix"): one }),
        several => json!({ format!("{side}AddressPrefixes"): several }),
    }
}

impl World {
    /// Says whether it did.
    pub fn perhaps_inherit(&mut self) -> bool {
        // The shapes here are those of a single load balancer, without a class or configured tags.
        let settings = &self.settings;
        let inherits = settings.owner.class().is_none()
            && !settings.several_balancers
            && settings.tags.is_empty()
            && self.random.bool();
        if inherits {
            let is_format_1 = self.random.bool();
            self.inherit(is_format_1);
        }
        inherits
    }

    /// Sets up what the predecessor left. Format 1 has upstream's shapes, with a condition and the tag for `Retain`.
    fn inherit(&mut self, is_format_1: bool) {
        self.tell(if is_format_1 { "format 1 has run here" } else { "upstream has run here" });
        let mut rules = SecurityRules::new();
        for name in &NAMES[..self.random.usize(1..4)] {
            let key = ServiceKey::new("default", name);
            let wish = self.old_wish(&key, is_format_1);
            self.tell(format!("{key} exists: {wish}"));
            let mut object = service(key.as_str(), json!({}));
            wish.write(&mut object, &self.settings);
            object.metadata.finalizers = Some(vec!["service.kubernetes.io/load-balancer-cleanup".to_owned()]);
            self.cluster.create(object);
            let held: BTreeMap<Family, IpAddr> =
                wish.families.iter().map(|family| (*family, self.serve_as_upstream(&key, &wish, *family))).collect();
            held.values().for_each(|address| self.allow_as_upstream(&key, &wish, *address, &mut rules));
            let ingress: Value = held.values().map(|ip| json!({ "ip": ip, "ipMode": "VIP" })).collect();
            let ready = json!([{
                "type": "LoadBalancerReady", "status": "True", "reason": "Ready", "message": "Azure matches the Service",
                "lastTransitionTime": "2025-01-01T00:00:00Z",
            }]);
            let status = json!({ "loadBalancer": { "ingress": ingress }, "conditions": is_format_1.then_some(ready) });
            self.cluster.merge(&key, json!({ "status": status }));
            self.open_record(&key, wish, held);
        }
        let rules = rules.into_iter().zip(500..).map(|((name, (mut rule, destinations)), priority)| {
            merge(&mut rule, prefixes("destination", &Vec::from_iter(destinations)));
            rule["priority"] = (priority + if rule["access"] == "Deny" { 3000 } else { 0 }).into();
            json!({ "name": name, "properties": rule })
        });
        let rules: Value = rules.collect();
        self.azure.edit(&self.settings.security_group, |group| group["properties"]["securityRules"] = rules);
        self.renew_promises();
        // Neither predecessor noted whose a private address is.
        self.ledger().services.values_mut().filter(|it| it.wish.internal).for_each(|it| it.is_settled = false);
    }

    pub async fn check_takeover(&mut self) -> Verdict {
        self.settle().await?;
        let write = self.azure.calls().into_iter().find(|call| call.is_write());
        write.map_or(Ok(()), |call| Err(format!("the takeover cost a write: {call}")))
    }

    /// Only what the predecessor enforces. Where it left a restricted port open, azlb has to write.
    fn old_wish(&mut self, key: &ServiceKey, is_format_1: bool) -> Wish {
        let mut wish = Wish::plain(ports_of(key)[0]);
        wish.ports.extend(ports_of(key).into_iter().filter(|_| self.one_in(3)));
        (wish.internal, wish.floating_ip, wish.local) = (self.one_in(3), !self.one_in(4), self.one_in(4));
        wish.retain = is_format_1 && !wish.internal && self.one_in(3);
        wish.families.extend((self.fleet.dual_stack && self.random.bool()).then_some(Family::V6));
        if self.random.bool() && (!wish.internal || wish.families.len() == 1) {
            wish.sources = Sources::Ranges;
            wish.deny_all = wish.floating_ip && self.random.bool();
        }
        wish
    }

    fn base_and_spec(&self, key: &ServiceKey) -> (Base, Value) {
        let service = self.cluster.get(key).unwrap();
        (Base::from_uid(&service.metadata.uid.unwrap()), json!(service.spec))
    }

    /// Returns the frontend's address.
    fn serve_as_upstream(&self, key: &ServiceKey, wish: &Wish, family: Family) -> IpAddr {
        let (base, group) = (self.base_and_spec(key).0, self.azure.group());
        let id = group.resource(Kind::LoadBalancer, if wish.internal { "kubernetes-internal" } else { "kubernetes" });
        if self.azure.get(&id).is_none() {
            self.azure.insert(&id, json!({ "sku": { "name": "Standard" }, "properties": {} }));
        }
        let (frontend, pool) = (twin(base.as_str(), family), twin("kubernetes", family));
        let ip = group.resource(Kind::PublicIp, &format!("kubernetes-{frontend}"));
        let mut place = json!({ "publicIPAddress": link(ip.as_str()) });
        if wish.internal {
            let subnet = self.settings.subnet_id(None).unwrap();
            place = json!({ "subnet": link(subnet.as_str()), "privateIPAddressVersion": family.as_str() });
        } else {
            let mut tags = json!({ "k8s-azure-service": key.as_str(), "k8s-azure-cluster-name": "kubernetes" });
            merge(&mut tags, json!({ "azlb-retained-for": wish.retain.then_some(key.as_str()) }));
            let properties = json!({ "publicIPAllocationMethod": "Static", "publicIPAddressVersion": family.as_str() });
            let zones = ["1", "2", "3"];
            self.azure.insert(
                &ip,
                json!({ "sku": { "name": "Standard" }, "zones": zones, "tags": tags, "properties": properties }),
            );
        }
        self.azure.edit(&id, |balancer| {
            push(balancer, "frontendIPConfigurations", &frontend, place);
            push(balancer, "backendAddressPools", &pool, json!({}));
        });
        let mut balancer = self.azure.get(&id).unwrap();
        let frontends = children(&balancer, "frontendIPConfigurations");
        let private = address(property(frontends.last().unwrap(), "privateIPAddress"));
        self.add_rules_as_upstream(key, wish, family, &id, &mut balancer);
        self.azure.edit(&id, |it| {
            for collection in ["loadBalancingRules", "probes"] {
                it["properties"][collection] = balancer["properties"][collection].take();
            }
        });
        self.fill_as_upstream(&id.child("backendAddressPools", &pool), family);
        private.or_else(|| address(property(&self.azure.get(&ip)?, "ipAddress"))).unwrap()
    }

    fn add_rules_as_upstream(
        &self,
        key: &ServiceKey,
        wish: &Wish,
        family: Family,
        id: &ResourceId,
        balancer: &mut Value,
    ) {
        let (base, spec) = self.base_and_spec(key);
        let part = |collection, name: &str| link(id.child(collection, name).as_str());
        let name = |protocol: &str, port: &Value| twin(&format!("{base}-{protocol}-{port}"), family);
        let http = |port: Value| json!({ "protocol": "Http", "port": port, "requestPath": "/healthz" });
        let is_floating = wish.floating_ip && !(wish.internal && family == Family::V6);
        for port in items(&spec["ports"]) {
            let (is_tcp, health) = (port["protocol"] == "TCP", &spec["healthCheckNodePort"]);
            let own = name(text(&port["protocol"]), &port["port"]);
            let probe = match &self.settings.shared_probe {
                _ if wish.local => Some((name("TCP", health), http(health.clone()))),
                Some(shared) => Some(("cluster-service-shared-health-probe".to_owned(), http(shared.port.into()))),
                None => is_tcp.then(|| (own.clone(), json!({ "protocol": "Tcp", "port": port["nodePort"] }))),
            };
            let mut rule = json!({
                "frontendIPConfiguration": part("frontendIPConfigurations", &twin(base.as_str(), family)),
                "backendAddressPool": part("backendAddressPools", &twin("kubernetes", family)),
                "protocol": if is_tcp { "Tcp" } else { "Udp" }, "frontendPort": port["port"],
                "backendPort": port[if is_floating { "port" } else { "nodePort" }], "enableFloatingIP": is_floating,
                "idleTimeoutInMinutes": 4, "loadDistribution": "Default", "disableOutboundSnat": false,
            });
            merge(&mut rule, json!({ "enableTcpReset": is_tcp.then_some(true) }));
            if let Some((name, mut probe)) = probe {
                merge(&mut probe, json!({ "intervalInSeconds": 5, "probeThreshold": 2 }));
                rule["probe"] = part("probes", &name);
                push(balancer, "probes", &name, probe);
            }
            push(balancer, "loadBalancingRules", &own, rule);
        }
    }

    fn fill_as_upstream(&self, pool: &ResourceId, family: Family) {
        if self.settings.pool_kind == PoolKind::Addresses {
            let nodes = self.cluster.nodes();
            let entries =
                nodes.iter().map(|it| json!({ "name": it.name, "properties": { "ipAddress": it.address(family) } }));
            let network = link(self.settings.virtual_network.as_str());
            let properties =
                json!({ "virtualNetwork": network, "loadBalancerBackendAddresses": entries.collect::<Value>() });
            return drop(self.azure.insert(pool, json!({ "properties": properties })));
        }
        for id in self.azure.ids() {
            let interface = match id.kind() {
                Kind::Nic => "",
                Kind::Instance => "/properties/networkProfileConfiguration/networkInterfaceConfigurations/0",
                Kind::ScaleSet => "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0",
                _ => continue,
            };
            self.azure.edit(&id, |machine| {
                let interface = &mut machine.pointer_mut(interface).unwrap()["properties"];
                let is_primary = interface["primary"] == true;
                let configuration = &mut interface["ipConfigurations"][usize::from(family == Family::V6)]["properties"];
                let mut pools = items(&configuration["loadBalancerBackendAddressPools"]).to_vec();
                if is_primary && !pools.contains(&link(pool.as_str())) {
                    pools.push(link(pool.as_str()));
                    configuration["loadBalancerBackendAddressPools"] = pools.into();
                }
            });
        }
    }

    fn allow_as_upstream(&self, key: &ServiceKey, wish: &Wish, address: IpAddr, rules: &mut SecurityRules) {
        let (family, spec) = (Family::of(address), self.base_and_spec(key).1);
        let nodes = self.cluster.nodes().into_iter().filter_map(|node| node.address(family));
        let destinations: Vec<IpAddr> = if wish.floating_ip { vec![address] } else { nodes.collect() };
        let mut add = |name: String, sources: &[String], mut rule: Value| {
            merge(&mut rule, json!({ "direction": "Inbound", "sourcePortRange": "*" }));
            merge(&mut rule, prefixes("source", sources));
            rules.entry(name).or_insert((rule, BTreeSet::new())).1.extend(destinations.iter().map(IpAddr::to_string));
        };
        let ranges = wish.ranges().into_iter().filter(|range| range.contains(':') == address.is_ipv6());
        let mut sources: Vec<String> = ranges.map(str::to_owned).collect();
        sources.sort();
        sources.extend((sources.is_empty() && !wish.internal).then(|| "Internet".to_owned()));
        for protocol in ["Tcp", "Udp"] {
            let ports = items(&spec["ports"]).iter().filter(|port| port["protocol"] == protocol.to_uppercase());
            let mut ports: Vec<String> =
                ports.map(|port| port[if wish.floating_ip { "port" } else { "nodePort" }].to_string()).collect();
            ports.sort();
            if !ports.is_empty() && !sources.is_empty() {
                let hash = Md5::digest(format!("{protocol}_{}_{}", sources.join(","), ports.join(",")));
                let rule = json!({ "access": "Allow", "protocol": protocol, "destinationPortRanges": ports });
                add(format!("k8s-azure-lb_allow_{family}_{hash:x}"), &sources, rule);
            }
        }
        if wish.deny_all {
            let rule = json!({ "access": "Deny", "protocol": "*", "destinationPortRange": "*" });
            add(format!("k8s-azure-lb_deny-all_{family}"), &["*".to_owned()], rule);
        }
    }
}
