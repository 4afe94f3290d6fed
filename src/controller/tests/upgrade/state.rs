//! Azure and the Services at one moment, as lines of text. `testdata/upgrade/README.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::controller::tests::rig::Rig;
use crate::model::{Base, Kind, Owner, ResourceId};
use crate::simulator::json::{address, children_mut, is, merge, property, take_property, text};
use crate::simulator::{Azure, FakeCluster, ScaleSet, Vm};

/// The heading of a state in which nothing is left to do.
pub const SETTLED: &str = "settled";
const GROUPS: &str = "/subscriptions/00000000-0000-4000-8000-000000000001/resourceGroups/";
const SERVICE: &str = "service/";
const COLLECTIONS: [&str; 7] = [
    "frontendIPConfigurations",
    "backendAddressPools",
    "probes",
    "loadBalancingRules",
    "securityRules",
    "ipConfigurations",
    "privateEndpointConnections",
];

/// Resources, their parts and Services, each under its key.
#[derive(Clone, Default, PartialEq)]
pub struct State(BTreeMap<String, Value>);

pub fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/upgrade")
}

/// The network and machines that every story starts from.
pub fn rig(setup: &str) -> Rig {
    let mut rig = match setup {
        "NIC pools" => Rig::empty(),
        "address pools" | "a class" => Rig::empty().with_address_pools(),
        "two load balancers" => Rig::empty().with_two_balancers(),
        other => panic!("there is no setup {other:?}"),
    };
    if setup == "a class" {
        let owner = Owner::new("kubernetes", Some("azlb/standard"));
        rig.settings = crate::config::Settings::with_defaults(owner, &rig.azure.group());
    }
    rig.azure.add_group(&rig.azure.group().sibling("far"));
    let mut vm = rig.azure.add_vm(Vm { dual_stack: true, availability_set: Some("edge".into()), ..Vm::named("w1") });
    vm.labels.insert("role".into(), "edge".into());
    rig.cluster.apply_node(vm);
    rig.add_scale_set(ScaleSet { dual_stack: true, ..ScaleSet::named("main") }, 1);
    rig
}

impl State {
    /// What a successor would find, once the operations that are running have ended.
    pub fn of(azure: &Azure, cluster: &FakeCluster) -> Self {
        let mut lines = BTreeMap::new();
        for id in azure.ids() {
            let mut resource = azure.get(&id).unwrap();
            if is(property(&resource, "provisioningState"), "Deleting") {
                continue;
            }
            for collection in COLLECTIONS {
                let Some(Value::Array(parts)) = take_property(&mut resource, collection) else { continue };
                for part in parts {
                    lines.insert(format!("{id}#{collection}/{}", text(&part["name"])), without_computed(part));
                }
            }
            let name = resource["name"].take();
            let mut resource = without_computed(resource);
            merge(&mut resource, json!({ "name": (id.kind() == Kind::Instance).then_some(name) }));
            lines.insert(id.to_string(), resource);
        }
        for key in cluster.services() {
            let mut service = json!(cluster.get(&key).unwrap());
            lines.insert(format!("{SERVICE}{key}#status"), service["status"].take());
            lines.insert(format!("{SERVICE}{key}#spec"), service["spec"].take());
            merge(&mut service["metadata"], json!({ "resourceVersion": null, "creationTimestamp": null }));
            lines.insert(format!("{SERVICE}{key}"), service["metadata"].take());
        }
        Self(lines)
    }

    /// Makes a rig from [`rig`] hold this state.
    pub fn load(&self, rig: &Rig) {
        // The simulator counts its public addresses up, so this keeps it from handing out a saved one again.
        let spare = rig.id(Kind::PublicIp, "spare");
        for _ in 0..20 {
            rig.azure.insert(&spare, json!({}));
            rig.azure.remove(&spare);
        }
        for (key, value) in self.0.iter().filter(|(key, _)| !key.contains('#')) {
            if key.starts_with(SERVICE) {
                let field = |name: &str| &self.0[&format!("{key}#{name}")];
                let service = json!({ "metadata": value, "spec": field("spec"), "status": field("status") });
                rig.cluster.create(serde_json::from_value(service).unwrap());
            }
        }
        let ids = self.0.keys().filter(|key| !key.contains('#')).filter_map(|key| key.parse::<ResourceId>().ok());
        for id in ids {
            let mut resource = self.0[id.as_str()].clone();
            for collection in COLLECTIONS {
                let parts = self.parts(id.as_str(), collection).map(|(name, part)| {
                    let mut part = part.clone();
                    part["name"] = name.into();
                    part
                });
                let parts: Vec<Value> = parts.collect();
                merge(&mut resource["properties"], json!({ collection: (!parts.is_empty()).then_some(parts) }));
            }
            // Azure picks a dynamic address itself, unless the part already has one.
            let mut pinned = resource.clone();
            for collection in COLLECTIONS {
                let parts = children_mut(&mut pinned, collection).iter_mut();
                for part in parts.filter(|part| property(part, "privateIPAddress").is_string()) {
                    part["properties"]["privateIPAllocationMethod"] = "Static".into();
                }
            }
            rig.azure.insert(&id, pinned);
            rig.azure.insert(&id, resource);
        }
    }

    fn parts(&self, id: &str, collection: &str) -> impl Iterator<Item = (&str, &Value)> {
        let start = format!("{id}#{collection}/");
        self.0.iter().filter_map(move |(key, part)| Some((key.strip_prefix(&start)?, part)))
    }

    /// The lines that turn `before` into this state.
    pub fn lines_since(&self, before: &Self) -> String {
        let mut lines = String::new();
        for key in before.0.keys().chain(self.0.keys()).collect::<BTreeSet<_>>() {
            match (before.0.get(key), self.0.get(key)) {
                (old, new) if old == new => {}
                (_, Some(new)) => writeln!(lines, "{key} {new}").unwrap(),
                (_, None) => writeln!(lines, "{key} gone").unwrap(),
            }
        }
        lines.replace(&format!("{GROUPS}cluster/providers/Microsoft.Network/"), "~/").replace(GROUPS, "^/")
    }

    pub fn apply(&mut self, line: &str) {
        let line = line.replace("~/", "^/cluster/providers/Microsoft.Network/").replace("^/", GROUPS);
        match line.split_once(' ').unwrap() {
            (key, "gone") => self.0.remove(key),
            (key, value) => self.0.insert(key.to_owned(), value.parse().unwrap()),
        };
    }

    /// Load balancers, their parts, public IPs and private link services.
    pub fn belongings(&self) -> BTreeSet<&str> {
        let is_one = |key: &&str| match key.split_once('#') {
            Some((id, _)) => id.contains("/loadBalancers/"),
            None => {
                ["/loadBalancers/", "/publicIPAddresses/", "/privateLinkServices/"].iter().any(|it| key.contains(it))
            }
        };
        self.0.keys().map(String::as_str).filter(is_one).collect()
    }

    /// The public IPs that outlive every Service: the user's own, and retained ones.
    pub fn lasting(&self) -> BTreeSet<&str> {
        let lasts = |key: &str, it: &Value| {
            key.contains("/publicIPAddresses/users-") || it["tags"]["azlb-retained-for"].is_string()
        };
        self.0.iter().filter(|(key, it)| lasts(key, it)).map(|(key, _)| key.as_str()).collect()
    }

    /// Those of public IPs and internal frontends.
    pub fn addresses(&self) -> BTreeSet<IpAddr> {
        let of = |(key, it): (&String, &Value)| {
            address(property(it, if key.contains("#frontendIP") { "privateIPAddress" } else { "ipAddress" }))
        };
        self.0.iter().filter_map(of).collect()
    }

    /// Each Service's `namespace/name`, with the addresses in its status.
    pub fn published(&self) -> BTreeMap<&str, Vec<IpAddr>> {
        let ingress = |status: &Value| {
            let entries = status["loadBalancer"]["ingress"].as_array().into_iter().flatten();
            entries.filter_map(|entry| address(&entry["ip"])).collect()
        };
        let statuses = self.0.iter();
        statuses
            .filter_map(|(key, it)| Some((key.strip_prefix(SERVICE)?.strip_suffix("#status")?, ingress(it))))
            .collect()
    }

    pub fn has_orphaned_rule(&self) -> bool {
        let live: BTreeSet<Base> = self.0.values().filter_map(|it| it["uid"].as_str()).map(Base::from_uid).collect();
        let mut rules = self.0.keys().filter_map(|key| Base::leading(key.split_once("#loadBalancingRules/")?.1));
        rules.any(|base| !live.contains(&base))
    }

    /// Azure refuses the write that would leave one.
    pub fn has_balancer_without_frontend(&self) -> bool {
        let mut balancers = self.0.keys().filter(|key| key.contains("/loadBalancers/") && !key.contains('#'));
        balancers.any(|id| self.parts(id, "frontendIPConfigurations").next().is_none())
    }
}

/// Without what Azure works out by itself.
fn without_computed(mut resource: Value) -> Value {
    if take_property(&mut resource, "backendIPConfigurations").is_some() {
        take_property(&mut resource, "loadBalancerBackendAddresses");
    }
    for name in ["provisioningState", "ipConfiguration", "privateLinkServices", "loadBalancingRules"] {
        take_property(&mut resource, name);
    }
    for name in ["inboundNatRules", "inboundNatPools", "outboundRules"] {
        if *property(&resource, name) == json!([]) {
            take_property(&mut resource, name);
        }
    }
    for subnet in children_mut(&mut resource, "subnets") {
        merge(subnet, json!({ "id": null, "etag": null, "properties": { "provisioningState": null } }));
    }
    merge(&mut resource, json!({ "id": null, "name": null, "type": null, "etag": null, "location": null }));
    resource
}
