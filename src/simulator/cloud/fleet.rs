//! Builds the network and the VMs that a cluster stands on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use super::rules;
use super::state::{Azure, Cloud};
use super::store::{State, Stored};
use crate::model::{Family, Kind, Node, Provider, ResourceGroup, ResourceId};
use crate::simulator::json::{link, merge, set_property};

/// A VM to add. Set fields on top of [`Vm::named`].
#[derive(Clone, Debug, Default)]
pub struct Vm {
    pub name: String,
    /// The name of its Node, if that is not the VM's.
    pub computer_name: Option<String>,
    /// By default the simulator's group.
    pub group: Option<ResourceGroup>,
    /// The name of the primary NIC.
    pub nic: String,
    /// By default the VM's group.
    pub nic_group: Option<ResourceGroup>,
    /// More NICs. The VM lists them before the primary one.
    pub secondary_nics: Vec<String>,
    pub availability_set: Option<String>,
    pub dual_stack: bool,
}

impl Vm {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), nic: format!("{name}-nic"), ..Self::default() }
    }
}

impl Azure {
    /// An `azure.json` without a credential.
    pub fn cloud_config(&self) -> Value {
        let group = self.group();
        json!({
            "subscriptionId": group.subscription(),
            "resourceGroup": group.name(),
            "location": "eastus",
            "vnetName": "vnet",
            "subnetName": "nodes",
            "securityGroupName": "nsg",
            "loadBalancerSku": "standard",
            "vmType": "vmss",
        })
    }

    /// Adds a running VM with its NICs, and returns the Node that it would register.
    pub fn add_vm(&self, vm: Vm) -> Node {
        self.lock().add_vm(&vm)
    }

    pub fn deallocate(&self, machine: &ResourceId) {
        self.set_power(machine, "deallocated");
    }

    fn set_power(&self, machine: &ResourceId, power: &str) {
        if let Some(stored) = self.lock().store.touch(machine) {
            set_property(&mut stored.document, "instanceView", instance_view(power));
        }
    }

    /// Puts a VM or an instance in the state `Deleting`, where it stays.
    pub fn begin_deleting(&self, machine: &ResourceId) {
        if let Some(stored) = self.lock().store.touch(machine) {
            stored.state = State::Deleting;
        }
    }
}

impl Azure {
    /// Removes a VM or an instance. A VM's NICs stay, in their pools and without a VM.
    pub fn finish_deleting(&self, machine: &ResourceId) {
        self.remove(machine);
    }

    pub fn start(&self, machine: &ResourceId) {
        self.set_power(machine, "running");
    }
}

impl Cloud {
    /// Stores a document that the simulator or a test made.
    pub(super) fn seed(&mut self, id: &ResourceId, mut document: Value) -> &mut Stored {
        if let Err(refusal) = rules::complete(&self.store, id, &mut document) {
            panic!("{id} cannot be set up: {}", refusal.message);
        }
        self.store.replace(id, Some(document));
        self.store.get_mut(id).expect("it was just stored")
    }

    pub(super) fn add_network(&mut self) {
        let security_group = self.group.resource(Kind::SecurityGroup, "nsg");
        self.seed(&security_group, json!({ "properties": { "securityRules": [] } }));
        let subnet = |name: &str, prefixes: [&str; 2]| {
            json!({ "name": name, "properties": {
                "addressPrefixes": prefixes,
                "networkSecurityGroup": link(security_group.as_str()),
                "privateLinkServiceNetworkPolicies": "Enabled",
            } })
        };
        let network = json!({ "properties": {
            "addressSpace": { "addressPrefixes": ["10.0.0.0/8", "fd00::/48"] },
            "subnets": [subnet("nodes", ["10.0.0.0/16", "fd00::/64"]), subnet("services", ["10.1.0.0/24", "fd00:0:0:1::/64"])],
        } });
        self.seed(&self.group.resource(Kind::VirtualNetwork, "vnet"), network);
    }

    pub(super) fn add_vm(&mut self, vm: &Vm) -> Node {
        let group = vm.group.as_ref().unwrap_or(&self.group).clone();
        let id = group.resource(Kind::Vm, &vm.name);
        let (mut nics, mut addresses) = (Vec::new(), Vec::new());
        for name in vm.secondary_nics.iter().chain([&vm.nic]) {
            let nic = vm.nic_group.as_ref().unwrap_or(&group).resource(Kind::Nic, name);
            let primary = *name == vm.nic;
            addresses = self.next_addresses(vm.dual_stack);
            let configurations = addresses.iter().map(|address| {
                let mut configuration = self.ip_configuration(Family::of(*address));
                let properties = json!({ "privateIPAddress": address, "privateIPAllocationMethod": "Dynamic" });
                merge(&mut configuration["properties"], properties);
                configuration
            });
            let configurations: Value = configurations.collect();
            let properties =
                json!({ "primary": primary, "virtualMachine": link(id.as_str()), "ipConfigurations": configurations });
            self.seed(&nic, json!({ "properties": properties }));
            nics.push(json!({ "id": nic.as_str(), "properties": { "primary": primary } }));
        }
        let name = vm.computer_name.as_ref().unwrap_or(&vm.name);
        let mut document = json!({ "properties": {
            "osProfile": { "computerName": name },
            "networkProfile": { "networkInterfaces": nics },
            "instanceView": instance_view("running"),
        } });
        if let Some(set) = &vm.availability_set {
            let provider = crate::simulator::json::parent_of(id.as_str());
            set_property(&mut document, "availabilitySet", link(&format!("{provider}/availabilitySets/{set}")));
        }
        self.seed(&id, document);
        node(name, id, addresses)
    }

    pub(super) fn ip_configuration(&self, family: Family) -> Value {
        let subnet = self.group.resource(Kind::VirtualNetwork, "vnet").child("subnets", "nodes");
        json!({ "name": family.as_str().to_lowercase(), "properties": {
            "primary": family == Family::V4,
            "privateIPAddressVersion": family.as_str(),
            "subnet": link(subnet.as_str()),
        } })
    }

    /// Machines start at 10.0.1.1, which leaves the start of the subnet to frontends.
    pub(super) fn next_addresses(&mut self, dual_stack: bool) -> Vec<IpAddr> {
        self.machines_made += 1;
        let offset = 0x100 + self.machines_made;
        let v4 = Ipv4Addr::from_bits((10 << 24) + offset);
        let v6 = Ipv6Addr::from_bits((0xfd00 << 112) + u128::from(offset));
        [v4.into()].into_iter().chain(dual_stack.then_some(v6.into())).collect()
    }
}

pub(super) fn instance_view(power: &str) -> Value {
    json!({ "platformFaultDomain": 0, "statuses": [{ "code": "ProvisioningState/succeeded" }, { "code": format!("PowerState/{power}") }] })
}

pub(super) fn node(name: &str, machine: ResourceId, addresses: Vec<IpAddr>) -> Node {
    Node { name: name.to_owned(), provider: Provider::Azure(machine), addresses, ready: true, ..Node::default() }
}
