//! The planners against documents in a map, with time in the test's hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::config::{Controllers, Lifecycle, Ranges, Routes, Settings};
use crate::inventory::{Answer, ClusterState, Inventory, Read, StatusRead};
use crate::model::resource::Resource;
use crate::model::{ArmError, Kind, Node, NodeAction, Owner, Provider, ResourceGroup, ResourceId, Taint};
use crate::plan::nodes::{self, Memory, NodePlan};

const PERIOD: Duration = Duration::from_secs(5);

pub struct Bench {
    pub settings: Settings,
    pub nodes: BTreeMap<String, Node>,
    pub inventory: Inventory,
    pub azure: BTreeMap<ResourceId, Value>,
    /// While set, every read fails.
    pub is_down: bool,
    pub reads: Vec<Read>,
    memory: Memory,
    now: Duration,
}

pub fn range(text: &str) -> IpNet {
    text.parse().unwrap()
}

pub fn route(name: &str, prefix: &str, hop: &str) -> Value {
    json!({"name": name, "properties": {"addressPrefix": prefix, "nextHopType": "VirtualAppliance", "nextHopIpAddress": hop}})
}

impl Bench {
    /// With a running VM for each Node, at 10.0.1.1 and up, and every controller.
    pub fn new(names: &[&str]) -> Self {
        let group = ResourceGroup::new("s", "RG");
        let (pods, table) = (range("10.244.0.0/16"), Some(group.resource(Kind::RouteTable, "routes")));
        let controllers = Controllers {
            services: true,
            initialise: Some(Duration::from_secs(300)),
            lifecycle: Some(Lifecycle { grace: Duration::ZERO, ..Lifecycle::every(PERIOD) }),
            ranges: Some(Ranges { pools: vec![(pods, 24)], service_ranges: Vec::new(), sized_by_tags: false }),
            routes: Some(Routes { table, cluster_ranges: vec![pods], period: 2 * PERIOD, wait: Routes::WAIT }),
        };
        let settings = Settings { controllers, ..Settings::with_defaults(Owner::new("kubernetes", None), &group) };
        let (nodes, inventory, azure, memory) = Default::default();
        let mut bench =
            Self { settings, nodes, inventory, azure, is_down: false, reads: Vec::new(), memory, now: Duration::ZERO };
        for (name, number) in names.iter().zip(1..) {
            let (vm, nic, ip) = (bench.vm(name), bench.nic(name), format!("10.0.1.{number}"));
            let network = json!({"networkInterfaces": [{"id": nic.as_str()}]});
            bench.azure.insert(
                vm.clone(),
                json!({"properties": {"networkProfile": network, "hardwareProfile": {"vmSize": "D2"}}}),
            );
            let configurations = json!([{"properties": {"privateIPAddress": ip}}]);
            bench.azure.insert(
                nic,
                json!({"properties": {"virtualMachine": {"id": vm.as_str()}, "ipConfigurations": configurations}}),
            );
            bench.set_power(name, "running");
            let (name, addresses) = (name.to_string(), vec![ip.parse().unwrap()]);
            let mut node =
                Node { name: name.clone(), provider: Provider::Azure(vm), addresses, ready: true, ..Node::default() };
            node.detail.uid.clone_from(&name);
            bench.nodes.insert(name, node);
        }
        bench
    }

    /// Only the planners of this folder.
    fn without_routes(names: &[&str]) -> Self {
        let mut bench = Self::new(names);
        (bench.settings.controllers.ranges, bench.settings.controllers.routes) = (None, None);
        bench
    }

    pub fn cluster(&self) -> ClusterState {
        ClusterState { nodes: self.nodes.clone(), ..ClusterState::default() }
    }

    pub fn vm(&self, name: &str) -> ResourceId {
        self.settings.machine_group.resource(Kind::Vm, name)
    }

    pub fn nic(&self, name: &str) -> ResourceId {
        self.settings.machine_group.resource(Kind::Nic, &format!("nic-of-{name}"))
    }

    pub fn table(&self) -> ResourceId {
        self.settings.machine_group.resource(Kind::RouteTable, "routes")
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub fn set_routes(&mut self, routes: &[&Value]) {
        self.azure.insert(self.table(), json!({"properties": {"routes": routes}}));
    }

    fn set_power(&mut self, name: &str, power: &str) {
        let statuses = json!([{"code": "ProvisioningState/succeeded"}, {"code": format!("PowerState/{power}")}]);
        self.azure.get_mut(&self.vm(name)).unwrap()["properties"]["instanceView"] = json!({"statuses": statuses});
    }

    /// Says whether any read could start.
    pub fn read(&mut self, reads: &BTreeSet<Read>) -> bool {
        let fetches = self.inventory.begin_reads(reads);
        let has_begun = !fetches.is_empty();
        for fetch in fetches {
            let shown = |(id, document): (&ResourceId, &Value)| {
                let mut document = document.clone();
                document["id"] = id.as_str().into();
                Arc::new(Resource::parse(&document.into()).unwrap())
            };
            let answer = match &fetch.read {
                _ if self.is_down => Answer::Failed(ArmError::new(403, "AuthorizationFailed", "no")),
                Read::Resource(id) | Read::Status(StatusRead::ByName(id)) => {
                    Answer::Resource(self.azure.get_key_value(id).map(shown))
                }
                Read::List(list) | Read::Status(StatusRead::List(list)) => {
                    Answer::List(self.azure.iter().filter(|(id, _)| list.contains(id)).map(shown).collect())
                }
                read => panic!("{read} is not for these planners"),
            };
            self.reads.push(fetch.read.clone());
            self.inventory.finish_read(fetch, answer);
        }
        has_begun
    }

    /// The plan after so many seconds more, once all is read.
    pub fn plan_after(&mut self, seconds: u64) -> NodePlan {
        self.now += Duration::from_secs(seconds);
        self.inventory.advance(self.now);
        loop {
            let plan =
                nodes::plan(&self.settings, &self.cluster(), &self.inventory, self.now.as_secs() as i64, &self.memory);
            self.memory = plan.memory.clone();
            if !self.read(&plan.reads) {
                return plan;
            }
        }
    }

    /// Applies the plan's edits, and returns them as `node action`.
    pub fn edits_after(&mut self, seconds: u64) -> Vec<String> {
        let edits = self.plan_after(seconds).outcome.edits;
        let words = edits.iter().map(|edit| format!("{} {}", edit.name, edit.action.word())).collect();
        for edit in edits {
            let node = self.nodes.remove(&edit.name).and_then(|node| edit.action.applied_to(node));
            self.nodes.extend(node.map(|node| (edit.name, node)));
        }
        words
    }

    pub fn problems_after(&mut self, seconds: u64) -> String {
        let problems = self.plan_after(seconds).outcome.problems;
        problems.iter().map(|(node, problem)| format!("{node}: {}\n", problem.message)).collect()
    }

    fn register_anew(&mut self, name: &str) {
        let node = self.node(name);
        (node.provider, node.addresses) = (Provider::Unset, Vec::new());
        node.detail.taints =
            vec![Taint::new(Taint::UNINITIALISED, "NoSchedule"), Taint::new("dedicated", "NoSchedule")];
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_node_goes_at_the_third_check_in_a_row() {
    let mut bench = Bench::without_routes(&["a", "ready"]);
    bench.node("a").ready = false;
    bench.azure.clear();
    for wait in [0, 4, 1, 4] {
        assert_eq!(bench.edits_after(wait), NOTHING);
    }
    assert_eq!(bench.edits_after(1), ["a delete"]);
}

#[test]
fn any_other_answer_restarts_the_count() {
    let mut bench = Bench::without_routes(&["a"]);
    bench.node("a").ready = false;
    bench.azure.clear();
    for (wait, is_down) in [(0, false), (5, false), (5, true), (5, false), (5, false)] {
        bench.is_down = is_down;
        assert_eq!(bench.edits_after(wait), NOTHING);
    }
    assert_eq!(bench.edits_after(5), ["a delete"]);
}

#[test]
fn the_grace_and_the_provider_id_protect_a_node() {
    let mut bench = Bench::without_routes(&["new", "unset", "other", "unmanaged", "hidden", "waiting"]);
    bench.settings.controllers.lifecycle = Some(Lifecycle::every(PERIOD));
    bench.settings.node_filter = "!hide".parse().unwrap();
    bench.nodes.values_mut().for_each(|node| node.ready = false);
    bench.node("unset").provider = Provider::Unset;
    bench.node("other").provider = Provider::Other;
    bench.node("unmanaged").labels.insert(Node::MANAGED_LABEL.into(), "false".into());
    bench.node("hidden").labels.insert("hide".into(), String::new());
    bench.register_anew("waiting");
    bench.azure.clear();
    assert!((0..59).all(|_| bench.edits_after(5).is_empty()));
    assert_eq!((0..20).flat_map(|_| bench.edits_after(5)).collect::<Vec<_>>(), ["new delete", "waiting delete"]);
}

#[test]
fn taints_follow_the_power_and_spare_an_operators() {
    let mut bench = Bench::without_routes(&["a", "hung"]);
    bench.nodes.values_mut().for_each(|node| node.ready = false);
    bench.node("hung").detail.taints.push(Taint::new(Taint::OUT_OF_SERVICE, "NoExecute"));
    bench.set_power("a", "deallocated");
    assert_eq!(bench.edits_after(0), ["a shutdown"]);
    bench.set_power("a", "starting");
    assert_eq!(bench.edits_after(15), NOTHING);
    bench.set_power("a", "running");
    assert_eq!(bench.edits_after(15), ["a resume"]);
    assert!(bench.node("a").detail.taints.is_empty());
}

#[test]
fn many_silent_nodes_share_a_list_that_never_changes_a_node() {
    let names: Vec<String> = (0..20).map(|number| format!("n{number}")).collect();
    let mut bench = Bench::without_routes(&names.iter().map(String::as_str).collect::<Vec<_>>());
    bench.settings.controllers.initialise = None;
    assert!(bench.edits_after(0).is_empty() && bench.reads.is_empty());
    bench.nodes.values_mut().for_each(|node| node.ready = false);
    assert!((0..60).all(|_| bench.edits_after(1).is_empty()));
    assert_eq!(bench.reads.len(), 5);
    bench.set_power("n3", "stopped");
    assert_eq!(bench.edits_after(15), ["n3 shutdown"]);
    assert_eq!(bench.reads.last(), Some(&Read::Status(StatusRead::ByName(bench.vm("n3")))));
}

#[test]
fn a_new_node_gets_its_addresses_and_then_the_rest() {
    let mut bench = Bench::without_routes(&["a"]);
    bench.register_anew("a");
    assert_eq!([0, 0, 0].map(|wait| bench.edits_after(wait).join("")), ["a addresses", "a initialise", ""]);
    let node = bench.node("a").clone();
    assert!(node.vm().unwrap().as_str().contains("/resourceGroups/rg/"));
    assert_eq!(
        (node.label("topology.kubernetes.io/zone"), node.label("node.kubernetes.io/instance-type")),
        (Some("0"), Some("D2"))
    );
    assert_eq!(node.detail.taints, [Taint::new("dedicated", "NoSchedule")]);

    bench.azure.get_mut(&bench.nic("a")).unwrap()["properties"]["ipConfigurations"][0]["properties"]["privateIPAddress"] =
        "10.0.7.7".into();
    assert_eq!(bench.edits_after(200), NOTHING);
    assert_eq!(bench.edits_after(100), ["a addresses"]);
}

#[test]
fn a_provided_address_must_be_the_machines() {
    let mut bench = Bench::without_routes(&["a"]);
    bench.register_anew("a");
    let configurations = ["10.0.1.1", "10.0.1.9", "fd00::9"].map(|ip| json!({"properties": {"privateIPAddress": ip}}));
    bench.azure.get_mut(&bench.nic("a")).unwrap()["properties"]["ipConfigurations"] = json!(configurations);
    for wrong in ["10.9.9.9", "10.0.1.9,", "eth0"] {
        bench.node("a").detail.provided_ips = Some(wrong.to_owned());
        assert!(bench.problems_after(0).contains("--node-ip"), "{wrong}");
    }
    for (provided, published) in [(None, "[10.0.1.1, fd00::9]"), (Some("fd00::9, 10.0.1.9"), "[fd00::9, 10.0.1.9]")] {
        bench.node("a").detail.provided_ips = provided.map(str::to_owned);
        let edits = bench.plan_after(0).outcome.edits;
        assert!(
            matches!(&edits[0].action, NodeAction::SetAddresses { internal, .. } if format!("{internal:?}") == published)
        );
    }
}

#[test]
fn two_machines_of_one_name_are_an_error() {
    let mut bench = Bench::without_routes(&["twin", "x", "y"]);
    bench.register_anew("twin");
    let set = bench.settings.machine_group.resource(Kind::ScaleSet, "flex");
    bench.azure.insert(set.clone(), json!({"properties": {"orchestrationMode": "Flexible"}}));
    for name in ["x", "y"] {
        let properties = &mut bench.azure.get_mut(&bench.vm(name)).unwrap()["properties"];
        (properties["osProfile"], properties["virtualMachineScaleSet"]) =
            (json!({"computerName": "TWIN"}), json!({"id": set.as_str()}));
    }
    assert!(bench.problems_after(0).contains("both VM x and VM y"));
}
