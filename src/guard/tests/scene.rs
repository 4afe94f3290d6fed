//! A small cluster that is served, written out by hand so that it owes nothing to the planner.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::config::Settings;
use crate::guard::enforce;
use crate::intent::{self, Recorded};
use crate::inventory::{Answer, Attempt, ClusterState, Inventory, Read};
use crate::model::{
    Base, Document, Kind, Node, Owner, Precondition, Provider, Record, ResourceGroup, ResourceId, Role, ServiceKey,
};
use crate::plan::{Action, Plan, Write};
use crate::simulator::json::{link, merge};
use crate::simulator::service;

/// Public at 203.0.113.1, with floating IP.
pub const WEB: &str = "a1111111111111111111111111111111";
/// Public at 203.0.113.2, without.
pub const API: &str = "a2222222222222222222222222222222";
/// Internal at 10.0.0.4, and denied to all but one range.
pub const DB: &str = "a3333333333333333333333333333333";
/// It has vanished from 203.0.113.4.
pub const GONE: &str = "a4444444444444444444444444444444";

pub const RULES: &str = "loadBalancingRules";
pub const FRONTENDS: &str = "frontendIPConfigurations";
pub const POOLS: &str = "backendAddressPools";

pub struct Scene {
    pub settings: Settings,
    pub cluster: ClusterState,
    services: BTreeMap<&'static str, Value>,
    resources: BTreeMap<ResourceId, Value>,
}

pub fn id(kind: Kind, name: &str) -> ResourceId {
    ResourceGroup::new("00000000-0000-4000-8000-000000000001", "cluster").resource(kind, name)
}

pub fn public() -> ResourceId {
    id(Kind::LoadBalancer, "kubernetes")
}

pub fn internal() -> ResourceId {
    id(Kind::LoadBalancer, "kubernetes-internal")
}

pub fn public_ip(base: &str) -> ResourceId {
    id(Kind::PublicIp, &format!("kubernetes-{base}"))
}

pub fn annotated(key: &str, value: &str) -> Value {
    let key = if key.contains('/') { key.to_owned() } else { format!("service.beta.kubernetes.io/{key}") };
    json!({ "metadata": { "annotations": { key: value } } })
}

pub fn deleted() -> Value {
    json!({ "metadata": { "deletionTimestamp": "2025-01-01T00:00:00Z" } })
}

pub fn part(name: &str, properties: Value) -> Value {
    json!({ "name": name, "properties": properties })
}

/// Names are given by their starts.
pub fn properties<'d>(document: &'d mut Value, collection: &str, name: &str) -> &'d mut Value {
    let mut parts = document["properties"][collection].as_array_mut().unwrap().iter_mut();
    &mut parts.find(|it| it["name"].as_str().unwrap().starts_with(name)).unwrap()["properties"]
}

pub fn remove(document: &mut Value, collection: &str, name: &str) {
    let parts = document["properties"][collection].as_array_mut().unwrap();
    parts.remove(parts.iter().position(|it| it["name"].as_str().unwrap().starts_with(name)).unwrap());
}

pub fn add(document: &mut Value, collection: &str, part: Value) {
    document["properties"][collection].as_array_mut().unwrap().push(part);
}

pub fn rule(balancer: &ResourceId, base: &str, port: u16, backend_port: u16) -> Value {
    let properties = json!({
        "frontendIPConfiguration": link(balancer.child(FRONTENDS, base).as_str()),
        "backendAddressPool": link(balancer.child(POOLS, "kubernetes").as_str()),
        "protocol": "Tcp", "frontendPort": port, "backendPort": backend_port, "enableFloatingIP": port == backend_port,
    });
    part(&format!("{base}-TCP-{port}"), properties)
}

pub fn security_rule(name: &str, source: &str, destinations: &[&str], port: &str) -> Value {
    let properties = json!({
        "priority": 500, "direction": "Inbound", "access": if name.contains("deny") { "Deny" } else { "Allow" },
        "protocol": if port == "*" { "*" } else { "Tcp" }, "sourceAddressPrefix": source, "sourcePortRange": "*",
        "destinationAddressPrefixes": destinations, "destinationPortRanges": [port],
    });
    part(name, properties)
}

impl Scene {
    pub fn new() -> Self {
        let settings = Settings::with_defaults(Owner::new("kubernetes", None), &public().group());
        let mut scene =
            Self { settings, cluster: ClusterState::default(), services: BTreeMap::new(), resources: BTreeMap::new() };
        scene.add_services();
        scene.add_balancers();
        let rules = [
            security_rule("k8s-azure-lb_web", "Internet", &["203.0.113.1", "203.0.113.4", "198.18.0.1"], "80"),
            security_rule("k8s-azure-lb_api", "Internet", &["10.0.1.1", "10.0.1.2"], "30081"),
            security_rule("k8s-azure-lb_db", "10.200.0.0/16", &["10.0.0.4"], "82"),
            security_rule("k8s-azure-lb_deny-all", "*", &["10.0.0.4"], "*"),
            security_rule("ssh", "Internet", &["10.0.1.1"], "22"),
        ];
        scene.set(&id(Kind::SecurityGroup, "nsg"), json!({ "properties": { "securityRules": rules } }));
        for number in 1..=2 {
            let name = format!("w{number}");
            let (vm, nic) = (id(Kind::Vm, &name), id(Kind::Nic, &name));
            let pools = [public().child(POOLS, "kubernetes"), public().child(POOLS, "theirs")];
            let pools = json!({ "loadBalancerBackendAddressPools": pools.map(|it| link(it.as_str())) });
            scene.set(&vm, json!({ "properties": {} }));
            let properties = json!({ "virtualMachine": link(vm.as_str()), "ipConfigurations": [part("ip", pools)] });
            scene.set(&nic, json!({ "properties": properties }));
            let addresses = vec![[10, 0, 1, number].into()];
            let node = Node { name: name.clone(), provider: Provider::Azure(vm), addresses, ..Node::default() };
            scene.cluster.nodes.insert(name, node);
        }
        scene
    }

    fn add_services(&mut self) {
        for (name, base, port, address) in
            [("web", WEB, 80, "203.0.113.1"), ("api", API, 81, "203.0.113.2"), ("db", DB, 82, "10.0.0.4")]
        {
            let patch = json!({
                "metadata": { "uid": &base[1..], "finalizers": [self.settings.owner.finalizer()] },
                "spec": { "ports": [{ "port": port, "nodePort": 30000 + port }], "ipFamilies": ["IPv4"] },
                "status": { "loadBalancer": { "ingress": [{ "ip": address }] } },
            });
            self.services.insert(name, patch);
        }
        self.edit("web", json!({}));
        self.edit("api", annotated("azure-disable-load-balancer-floating-ip", "true"));
        self.edit("db", annotated("azure-load-balancer-internal", "true"));
        self.edit("db", annotated("azure-allowed-ip-ranges", "10.200.0.0/16"));
        self.edit("db", annotated("azure-deny-all-except-load-balancer-source-ranges", "true"));
    }

    fn add_balancers(&mut self) {
        let mut frontends = vec![part("theirs", json!({}))];
        for (base, name, host) in [(WEB, "web", 1), (API, "api", 2), (GONE, "gone", 4)] {
            let tags =
                json!({ "k8s-azure-service": format!("default/{name}"), "k8s-azure-cluster-name": "kubernetes" });
            let properties = json!({ "ipAddress": format!("203.0.113.{host}") });
            self.set(&public_ip(base), json!({ "tags": tags, "properties": properties }));
            frontends.push(part(base, json!({ "publicIPAddress": link(public_ip(base).as_str()) })));
        }
        let probe = |name: &str| part(name, json!({ "protocol": "Tcp", "port": 30080 }));
        let rules = [(WEB, 80, 80), (API, 81, 30081), (GONE, 84, 30084), ("theirs", 6443, 6443)];
        let properties = json!({
            FRONTENDS: frontends,
            POOLS: [part("kubernetes", json!({})), part("theirs", json!({})), part(WEB, json!({}))],
            RULES: rules.map(|(base, port, backend_port)| rule(&public(), base, port, backend_port)),
            "probes": [probe(WEB), probe("theirs")],
        });
        self.set(&public(), json!({ "properties": properties }));
        let subnet = link(self.settings.subnet_id(None).unwrap().as_str());
        let properties = json!({
            FRONTENDS: [part(DB, json!({ "subnet": subnet, "privateIPAddress": "10.0.0.4" }))],
            POOLS: [part("kubernetes", json!({}))],
            RULES: [rule(&internal(), DB, 82, 82)],
        });
        self.set(&internal(), json!({ "properties": properties }));
    }

    /// Applies a merge patch to a Service.
    pub fn edit(&mut self, name: &'static str, patch: Value) -> &mut Self {
        let object = self.services.get_mut(name).unwrap();
        merge(object, patch);
        let parsed = intent::parse(&service(name, object.clone()), &self.settings).unwrap();
        self.cluster.services.insert(parsed.key.clone(), parsed);
        self
    }

    /// Stores a Service's record.
    pub fn record(&mut self, name: &str, id: ResourceId) -> &mut Self {
        let service = self.cluster.services.get_mut(&ServiceKey::new("default", name)).unwrap();
        service.record = Recorded::Present(Record { held: [(id, Role::Owner)].into(), ..Record::default() });
        self
    }

    /// Applies a merge patch to a resource, which need not exist.
    pub fn set(&mut self, id: &ResourceId, patch: Value) -> &mut Self {
        let blank =
            || json!({ "id": id.as_str(), "etag": "1", "sku": { "name": "Standard" }, "tags": { "team": "a" } });
        merge(self.resources.entry(id.clone()).or_insert_with(blank), patch);
        self
    }

    /// Changes a resource as it stands in Azure.
    pub fn change(&mut self, id: &ResourceId, change: impl FnOnce(&mut Value)) -> &mut Self {
        change(self.resources.get_mut(id).unwrap());
        self
    }

    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        for (id, document) in &self.resources {
            for fetch in inventory.begin_reads(&[Read::Resource(id.clone())].into()) {
                let answer = Answer::of_get(id, Ok(Some(document.clone().into())));
                assert!(matches!(answer, Answer::Resource(_)), "{document}");
                inventory.finish_read(fetch, answer);
            }
        }
        inventory
    }

    /// It claims every Service as its cause, which has to earn it nothing.
    pub fn write(&self, id: &ResourceId, action: Action) -> Write {
        let mut attempt = Attempt::new(id.clone());
        attempt.deletes = matches!(action, Action::Delete);
        attempt.causes = [WEB, API, DB].map(|base| (Base::leading(base).unwrap(), vec![base.to_owned()])).into();
        Write { attempt, action, precondition: Precondition::Unchanged("1".to_owned()), changes: Vec::new() }
    }

    pub fn put(&self, id: &ResourceId, change: impl FnOnce(&mut Value)) -> Write {
        let mut body = self.resources[id].clone();
        change(&mut body);
        self.write(id, Action::Put(Document::from(body)))
    }

    fn objections(&self, write: &Write) -> Vec<String> {
        let mut plan = Plan { writes: vec![write.clone()], ..Plan::default() };
        enforce(&self.settings, &self.cluster, &mut self.inventory(), &mut plan);
        assert_eq!(plan.writes.len() + plan.refusals.len(), 1);
        plan.refusals
    }

    #[track_caller]
    pub fn stops(&self, write: &Write, why: &str) {
        let objections = self.objections(write);
        assert!(objections.iter().any(|it| it.contains(why)), "no {why:?} in {objections:?}");
    }

    #[track_caller]
    pub fn passes(&self, write: &Write) {
        assert_eq!(self.objections(write), Vec::<String>::new());
    }
}
