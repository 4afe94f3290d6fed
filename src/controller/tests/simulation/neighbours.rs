//! Other owners, who edit the same resources.

use serde_json::{Value, json};

use super::marks::{FOREIGN, Mark, essence};
use super::wish::{FAR, PREFIX, USER_IP, twin};
use super::world::World;
use crate::model::{Family, Kind, ResourceId};
use crate::simulator::json::{children, is, link, merge, property, reference};

impl World {
    /// The user's own public IPs, prefixes and second group, and a public IP that only looks like the cluster's.
    pub fn add_foreign_addresses(&self) {
        let lookalike = json!({ "k8s-azure-service": "default/a", "k8s-azure-cluster-name": "another" });
        for (family, range) in [(Family::V4, "198.18.7.0/27"), (Family::V6, "2001:db8:7::/123")] {
            self.add_public_ip(&twin(USER_IP, family), json!({ "owner": "user" }));
            let prefix = self.azure.group().resource(Kind::PublicIpPrefix, &twin(PREFIX, family));
            self.azure.insert(&prefix, json!({ "properties": { "ipPrefix": range } }));
        }
        self.azure.add_group(&self.azure.group().sibling(FAR));
        self.add_public_ip(&format!("{FOREIGN}-a0123456789abcdef0123456789abcde"), lookalike);
    }

    fn add_public_ip(&self, name: &str, tags: Value) -> ResourceId {
        let id = self.azure.group().resource(Kind::PublicIp, name);
        let version = if name.ends_with("IPv6") { "IPv6" } else { "IPv4" };
        let properties = json!({ "publicIPAllocationMethod": "Static", "publicIPAddressVersion": version });
        let body = json!({ "sku": { "name": "Standard" }, "tags": tags, "properties": properties });
        let shown = self.azure.insert(&id, body);
        self.ledger().marks.0.push(Mark::Resource(id.clone(), essence(shown)));
        id
    }

    pub fn act_as_neighbour(&mut self) {
        let kind =
            [Kind::SecurityGroup, Kind::LoadBalancer, Kind::LoadBalancer, Kind::PublicIp, Kind::Nic, Kind::ScaleSet];
        let kind = kind[self.random.usize(..kind.len())];
        let theirs = |id: &ResourceId| id.name().starts_with(USER_IP) || id.name().starts_with(FOREIGN);
        let idle =
            self.azure.ids().into_iter().filter(|id| id.kind() == kind && !self.azure.is_busy(id) && !theirs(id));
        let Some(id) = self.random.choice(idle.collect::<Vec<_>>()) else { return };
        let current = self.azure.get(&id).unwrap();
        if is(property(&current, "provisioningState"), "Failed") {
            return;
        }
        let name = format!("{FOREIGN}-{:04x}", self.random.u16(..));
        self.tell(format!("a neighbour adds {name} to {}", id.label()));
        match kind {
            Kind::SecurityGroup if !self.one_in(3) => self.add_security_rule(&id, &current, &name),
            Kind::LoadBalancer if self.random.bool() => self.add_balancing_rule(&id, &current, &name),
            _ => {
                self.azure
                    .edit(&id, |it| merge(it, json!({ "tags": { &name: "kept" }, "properties": { &name: [1] } })));
                self.ledger().marks.0.push(Mark::Field(id, name));
            }
        }
    }

    /// At the priority that azlb would take next.
    fn add_security_rule(&self, id: &ResourceId, current: &Value, name: &str) {
        let free =
            |priority: &u16| children(current, "securityRules").iter().all(|it| property(it, "priority") != *priority);
        let properties = json!({
            "priority": self.settings.owner.allow_priorities().find(free), "direction": "Inbound", "access": "Allow",
            "protocol": "Tcp", "sourceAddressPrefix": "Internet", "sourcePortRange": "*",
            "destinationAddressPrefix": "*", "destinationPortRange": "22", "novelty": true,
        });
        self.add_child(id, "securityRules", name, properties);
    }

    fn add_balancing_rule(&self, id: &ResourceId, current: &Value, name: &str) {
        let frontends = children(current, "frontendIPConfigurations");
        let frontend =
            if id.name().ends_with("-internal") || frontends.iter().any(|it| reference(it, "subnet").is_some()) {
                json!({ "subnet": link(self.settings.subnet_id(Some("services")).unwrap().as_str()) })
            } else {
                json!({ "publicIPAddress": link(self.add_public_ip(name, json!({})).as_str()) })
            };
        let part = |collection| link(id.child(collection, name).as_str());
        self.add_child(id, "frontendIPConfigurations", name, frontend);
        self.add_child(id, "backendAddressPools", name, json!({}));
        self.add_child(id, "probes", name, json!({ "protocol": "Tcp", "port": 6443 }));
        let rule = json!({
            "frontendIPConfiguration": part("frontendIPConfigurations"), "backendAddressPool": part("backendAddressPools"),
            "probe": part("probes"), "protocol": "Tcp", "frontendPort": 6443, "backendPort": 6443, "novelty": true,
        });
        self.add_child(id, "loadBalancingRules", name, rule);
    }

    fn add_child(&self, id: &ResourceId, collection: &'static str, name: &str, properties: Value) {
        let child = json!({ "name": name, "properties": properties });
        self.azure.edit(id, |it| it["properties"][collection].as_array_mut().unwrap().push(child.clone()));
        self.ledger().marks.0.push(Mark::Child(id.clone(), collection, child));
    }
}
