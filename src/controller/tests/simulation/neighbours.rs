//! Other owners, who edit the same resources, and the check that what they made survives.

use serde_json::{Value, json};

use super::Verdict;
use super::ledger::Ledger;
use super::wish::USER_IP;
use super::world::World;
use crate::model::{Kind, ResourceId};
use crate::simulator::Azure;
use crate::simulator::json::{children, is, link, merge, property, reference};

/// Starts the name of everything that a neighbour makes.
pub const FOREIGN: &str = "foreign";

pub enum Mark {
    /// Must stay exactly as it is.
    Resource(ResourceId, Value),
    /// A named child, which must stay and keep these properties.
    Child(ResourceId, &'static str, Value),
    /// An unknown property and a tag, which must stay for as long as the resource does.
    Field(ResourceId, String),
}

impl World {
    /// The user's own public IP, and one that only looks like the cluster's.
    pub fn add_foreign_addresses(&self) {
        let lookalike = json!({ "k8s-azure-service": "default/a", "k8s-azure-cluster-name": "another" });
        self.add_public_ip(USER_IP, json!({ "owner": "user" }));
        self.add_public_ip(&format!("{FOREIGN}-a0123456789abcdef0123456789abcde"), lookalike);
    }

    fn add_public_ip(&self, name: &str, tags: Value) -> ResourceId {
        let id = self.azure.group().resource(Kind::PublicIp, name);
        let body = json!({ "sku": { "name": "Standard" }, "tags": tags, "properties": { "publicIPAllocationMethod": "Static" } });
        let shown = self.azure.insert(&id, body);
        self.ledger().marks.push(Mark::Resource(id.clone(), essence(shown)));
        id
    }

    pub fn act_as_neighbour(&mut self) {
        let kind =
            [Kind::SecurityGroup, Kind::LoadBalancer, Kind::LoadBalancer, Kind::PublicIp, Kind::Nic, Kind::ScaleSet];
        let kind = kind[self.random.usize(..kind.len())];
        let theirs = |id: &ResourceId| id.name() == USER_IP || id.name().starts_with(FOREIGN);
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
                self.ledger().marks.push(Mark::Field(id, name));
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
        self.ledger().marks.push(Mark::Child(id.clone(), collection, child));
    }
}

impl Ledger {
    pub fn check_marks(&mut self, azure: &Azure, written: &ResourceId) -> Verdict {
        let id = written.root();
        let concerns =
            |mark: &Mark| matches!(mark, Mark::Resource(it, _) | Mark::Child(it, ..) | Mark::Field(it, _) if *it == id);
        if !self.marks.iter().any(concerns) {
            return Ok(());
        }
        let current = azure.get(&id).unwrap_or_default();
        if current.is_null() {
            self.marks.retain(|mark| !(concerns(mark) && matches!(mark, Mark::Field(..))));
        }
        for mark in self.marks.iter().filter(|mark| concerns(mark)) {
            let (survives, what) = match mark {
                Mark::Resource(_, made) => (essence(current.clone()) == *made, id.name()),
                Mark::Field(_, name) => {
                    (current["tags"][name] == "kept" && *property(&current, name) == json!([1]), name.as_str())
                }
                Mark::Child(_, collection, made) => {
                    let holds = |child: &Value| {
                        made["properties"].as_object().unwrap().iter().all(|(name, it)| property(child, name) == it)
                    };
                    let found = children(&current, collection).iter().find(|child| child["name"] == made["name"]);
                    (found.is_some_and(holds), made["name"].as_str().unwrap())
                }
            };
            if !survives {
                return Err(format!("foreign content lost: {what}"));
            }
        }
        Ok(())
    }
}

/// A public IP without what changes when a frontend takes it.
fn essence(mut public_ip: Value) -> Value {
    merge(&mut public_ip, json!({ "etag": null, "properties": { "ipConfiguration": null } }));
    public_ip
}
