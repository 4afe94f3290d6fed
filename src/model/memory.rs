//! What belongs to no live Service, as stored in the ConfigMap beside the Lease.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::record::{FORMAT, decode};
use super::{Base, Node, Provider, Record, ResourceId, ServiceKey};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub services: ServiceMemory,
    pub nodes: Arc<NodeMemory>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceMemory {
    /// By load balancer, the Service that each base stands for. Frontends and rules have no tags that could tell.
    pub names: BTreeMap<ResourceId, BTreeMap<Base, ServiceKey>>,
    /// The base for which each pool was made whose name does not tell.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pools: BTreeMap<ResourceId, Base>,
    /// The public IPs and private frontends that wait for a Service of this name to return.
    pub retained: BTreeMap<ServiceKey, BTreeSet<ResourceId>>,
    /// The part of that which the last Service of each name had retained itself, and which bears another's base.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retainers: BTreeMap<ServiceKey, Retainer>,
    /// What released Services had to leave behind, because Azure keeps a load balancer's last frontend.
    pub leftovers: BTreeMap<Base, Leftover>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retainer {
    pub base: Base,
    pub ids: BTreeSet<ResourceId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftover {
    pub service: ServiceKey,
    #[serde(flatten)]
    pub held: Record,
}

/// The machines that are or were Nodes. They are grouped by the start of their IDs, so that thousands fit.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeMemory(BTreeMap<String, BTreeSet<Machine>>);

/// The Node's name, the end of its machine's ID, and its addresses.
type Machine = (String, String, Vec<IpAddr>);

#[derive(Serialize)]
struct Stored<'m> {
    version: u32,
    #[serde(flatten)]
    memory: &'m Memory,
}

impl Memory {
    pub fn read(text: &str) -> Result<Self, String> {
        decode(text)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(&Stored { version: FORMAT, memory: self }).unwrap_or_default()
    }
}

impl NodeMemory {
    pub fn of<'n>(nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut groups = BTreeMap::<String, BTreeSet<Machine>>::new();
        for node in nodes {
            let (start, end) = node.vm().and_then(|id| id.as_str().rsplit_once('/')).unwrap_or_default();
            let machine = (node.name.clone(), end.to_owned(), node.addresses.clone());
            groups.entry(start.to_owned()).or_default().insert(machine);
        }
        Self(groups)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.0.iter().flat_map(|(start, machines)| {
            machines.iter().map(move |(name, end, addresses)| Node {
                name: name.clone(),
                provider: format!("{start}/{end}").parse().map_or(Provider::Unset, Provider::Azure),
                addresses: addresses.clone(),
                ..Node::default()
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, ResourceGroup};

    #[test]
    fn format_2_reads_and_writes_as_stored() {
        let text = include_str!("../../testdata/memory.json");
        let memory = Memory::read(text).unwrap();
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(json(&memory.text()), json(text));
        let machines: Vec<_> = memory.nodes.nodes().map(|node| node.vm().map(ResourceId::label)).collect();
        assert_eq!(machines, [None, Some("instance workers/7".to_owned())]);
        assert!(Memory::read(r#"{"version":3}"#).unwrap_err().contains("format 3"));
    }

    #[test]
    fn five_thousand_nodes_leave_room_in_a_config_map() {
        let set = ResourceGroup::new(&"0".repeat(36), &"g".repeat(90)).resource(Kind::ScaleSet, "workers");
        let node = |number: u16| Node {
            name: format!("aks-nodepool1-12345678-vmss{number:06}"),
            provider: Provider::Azure(set.child("virtualMachines", &number.to_string())),
            addresses: vec!["10.224.100.100".parse().unwrap(), "fd00:1234:5678:9abc::1234".parse().unwrap()],
            ..Node::default()
        };
        let nodes: Vec<Node> = (0..5000).map(node).collect();
        let memory = Memory { nodes: Arc::new(NodeMemory::of(nodes.iter())), ..Memory::default() };
        assert!(memory.text().len() < 512 * 1024);
        assert_eq!(Memory::read(&memory.text()).unwrap().nodes.nodes().collect::<Vec<_>>(), nodes);
    }
}
