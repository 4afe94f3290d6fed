//! Builds scale sets, whose new instances start from the model as it is then.

use serde_json::{Value, json};

use super::fleet::{Vm, instance_view, node};
use super::members::{POOLS, interfaces, ip_configurations};
use super::state::{Azure, Cloud};
use crate::model::{Family, Kind, Node, ResourceGroup, ResourceId};
use crate::simulator::json::{children_mut, is, link, property, set_property};

/// A scale set to add. Set fields on top of [`ScaleSet::named`].
#[derive(Clone, Debug, Default)]
pub struct ScaleSet {
    pub name: String,
    /// By default the simulator's group.
    pub group: Option<ResourceGroup>,
    pub flexible: bool,
    pub dual_stack: bool,
    /// By default `Manual`.
    pub upgrade_policy: Option<&'static str>,
}

impl ScaleSet {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

impl Azure {
    /// Adds a scale set without instances.
    pub fn add_scale_set(&self, set: ScaleSet) -> ResourceId {
        let mut cloud = self.lock();
        let id = set.group.as_ref().unwrap_or(&cloud.group).resource(Kind::ScaleSet, &set.name);
        let families = &Family::BOTH[..1 + usize::from(set.dual_stack)];
        let configurations: Value = families.iter().map(|family| cloud.ip_configuration(*family)).collect();
        let mut network = json!({ "networkInterfaceConfigurations": [
            { "name": "nic", "properties": { "primary": true, "ipConfigurations": configurations } },
        ] });
        if set.flexible {
            network["networkApiVersion"] = "2020-11-01".into();
        }
        let properties = json!({
            "orchestrationMode": if set.flexible { "Flexible" } else { "Uniform" },
            "upgradePolicy": { "mode": set.upgrade_policy.unwrap_or("Manual") },
            "virtualMachineProfile": { "osProfile": { "computerNamePrefix": set.name }, "networkProfile": network },
        });
        cloud.seed(&id, json!({ "sku": { "name": "Standard_D2s_v5", "capacity": 0 }, "properties": properties }));
        id
    }

    /// Scales a set out by one, and returns the Node that the machine would register.
    pub fn add_instance(&self, set: &ResourceId) -> Node {
        let mut cloud = self.lock();
        let stored = cloud.store.touch(set).unwrap_or_else(|| panic!("{set} does not exist"));
        let capacity = &mut stored.document["sku"]["capacity"];
        *capacity = (capacity.as_u64().unwrap_or_default() + 1).into();
        let model = stored.document.clone();
        let number = cloud.machines_made;
        let name = format!("{}{}", set.name(), base_36(number));
        let dual_stack = ip_configurations(Kind::ScaleSet, &model).count() > 1;
        if is(property(&model, "orchestrationMode"), "Flexible") {
            let vm = Vm::named(&format!("{}_{number:08x}", set.name()));
            return cloud.add_flexible(
                set,
                &model,
                &Vm { computer_name: Some(name), group: Some(set.group()), dual_stack, ..vm },
            );
        }
        let id = set.child("virtualMachines", &number.to_string());
        let nics = [link(id.child("networkInterfaces", "nic").as_str())];
        let document = json!({
            "name": format!("{}_{number}", set.name()),
            "instanceId": number.to_string(),
            "properties": {
                "latestModelApplied": true,
                "osProfile": { "computerName": name },
                "networkProfile": { "networkInterfaces": nics },
                "networkProfileConfiguration": { "networkInterfaceConfigurations": interfaces(Kind::ScaleSet, &model) },
                "instanceView": instance_view("running"),
            },
        });
        let addresses = cloud.next_addresses(dual_stack);
        cloud.seed(&id, document).addresses.clone_from(&addresses);
        node(&name, id, addresses)
    }
}

impl Cloud {
    fn add_flexible(&mut self, set: &ResourceId, model: &Value, vm: &Vm) -> Node {
        let node = self.add_vm(vm);
        if let Some(stored) = self.store.get_mut(&set.group().resource(Kind::Vm, &vm.name)) {
            set_property(&mut stored.document, "virtualMachineScaleSet", link(set.as_str()));
        }
        let id = set.group().resource(Kind::Nic, &vm.nic);
        let mut nic = self.store.document(&id).cloned().unwrap_or_default();
        for (own, template) in
            children_mut(&mut nic, "ipConfigurations").iter_mut().zip(ip_configurations(Kind::ScaleSet, model))
        {
            set_property(own, POOLS, property(template, POOLS).clone());
        }
        self.seed(&id, nic);
        node
    }
}

/// The six digits that end an instance's computer name.
fn base_36(number: u32) -> String {
    (0..6).rev().filter_map(|place| char::from_digit(number / 36_u32.pow(place) % 36, 36)).collect()
}
