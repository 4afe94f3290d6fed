//! What a Node is told of its machine: names, size, place, power and addresses.

use std::net::IpAddr;

use azure_mgmt_compute::package_2024_07_01::models::NetworkInterfaceReference;
use azure_mgmt_network::package_2024_03::models::SubResource;
use serde::Deserialize;

use super::meta::{Meta, Named, Sku, id_of, or_default};
use crate::model::{Document, ResourceId};

/// Of a VM or an instance.
#[derive(Debug)]
pub struct Identity {
    pub computer_name: Option<String>,
    pub size: Option<String>,
    pub location: Option<String>,
    pub zone: Option<String>,
    /// The primary one first.
    pub nics: Vec<ResourceId>,
    /// The default, unless the instance view was asked for.
    pub status: Status,
}

/// What the instance view says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub power: Power,
    pub is_deleting: bool,
    pub fault_domain: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    Running,
    /// Stopped, deallocating or deallocated, and no operation is under way that may start it.
    Off,
    #[default]
    Unclear,
}

/// One IP configuration of a NIC.
#[derive(Debug)]
pub struct NicAddress {
    pub private: IpAddr,
    pub public_ip: Option<ResourceId>,
}

/// Only its tags matter.
#[derive(Debug)]
pub struct AvailabilitySet {
    pub meta: Meta,
}

impl AvailabilitySet {
    pub(super) fn parse(meta: Meta, _: &Document) -> serde_json::Result<Self> {
        Ok(Self { meta })
    }
}

#[derive(Deserialize)]
struct Machine {
    location: Option<String>,
    sku: Option<Sku>,
    #[serde(default, deserialize_with = "or_default")]
    zones: Vec<String>,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    provisioning_state: Option<String>,
    os_profile: Option<Profile>,
    hardware_profile: Option<Profile>,
    network_profile: Option<Profile>,
    network_profile_configuration: Option<Profile>,
    #[serde(default, deserialize_with = "or_default")]
    instance_view: InstanceView,
}

/// The one field that is needed of each profile.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    computer_name: Option<String>,
    vm_size: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    network_interfaces: Vec<NetworkInterfaceReference>,
    #[serde(default, deserialize_with = "or_default")]
    network_interface_configurations: Vec<Named<Primary>>,
}

#[derive(Deserialize)]
struct Primary {
    primary: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceView {
    platform_fault_domain: Option<u32>,
    #[serde(default, deserialize_with = "or_default")]
    statuses: Vec<Code>,
}

#[derive(Deserialize)]
struct Code {
    code: Option<String>,
}

impl Identity {
    pub(super) fn parse(document: &Document) -> serde_json::Result<Self> {
        let Machine { location, sku, zones, properties: spec } = document.parse()?;
        let mut nics = spec.network_profile.map(|profile| profile.network_interfaces).unwrap_or_default();
        nics.sort_by_key(|nic| nic.properties.as_ref().and_then(|spec| spec.primary) != Some(true));
        let mut nics: Vec<ResourceId> =
            nics.iter().filter_map(|nic| nic.sub_resource.id.as_deref()?.parse().ok()).collect();
        // An instance marks its primary NIC in its configuration, under the NIC's name.
        let mut configured =
            spec.network_profile_configuration.into_iter().flat_map(|it| it.network_interface_configurations);
        if let Some(primary) = configured.find(|nic| nic.properties.primary == Some(true)) {
            nics.sort_by_key(|nic| !nic.name().eq_ignore_ascii_case(&primary.name));
        }
        Ok(Self {
            computer_name: spec.os_profile.and_then(|profile| profile.computer_name),
            size: spec.hardware_profile.and_then(|profile| profile.vm_size).or(sku.and_then(|sku| sku.name)),
            location,
            zone: zones.into_iter().next(),
            nics,
            status: spec.instance_view.status(spec.provisioning_state.as_deref()),
        })
    }
}

impl InstanceView {
    /// A list of statuses has the provisioning state only among the codes.
    fn status(&self, provisioning_state: Option<&str>) -> Status {
        let state = |name: &str| {
            let mut codes = self.statuses.iter().filter_map(|status| status.code.as_deref()?.split_once('/'));
            codes.find(|(kind, _)| kind.eq_ignore_ascii_case(name)).map(|(_, state)| state.to_ascii_lowercase())
        };
        let provisioning = provisioning_state.map(str::to_ascii_lowercase).or_else(|| state("ProvisioningState"));
        let power = match (state("PowerState").as_deref(), provisioning.as_deref()) {
            (Some("running"), _) => Power::Running,
            (Some("stopped" | "deallocating" | "deallocated"), Some("succeeded")) => Power::Off,
            _ => Power::Unclear,
        };
        let is_deleting = provisioning.as_deref() == Some("deleting");
        Status { power, is_deleting, fault_domain: self.platform_fault_domain }
    }
}

impl NicAddress {
    /// The primary configuration's first.
    pub(super) fn parse_all(nic: &Document) -> serde_json::Result<Vec<Self>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            #[serde(default, deserialize_with = "or_default")]
            ip_configurations: Vec<Named<Configuration>>,
        }
        #[derive(Deserialize)]
        struct Configuration {
            primary: Option<bool>,
            #[serde(rename = "privateIPAddress")]
            private: Option<String>,
            #[serde(rename = "publicIPAddress")]
            public_ip: Option<SubResource>,
        }

        let mut all = nic.parse::<Named<Properties>>()?.properties.ip_configurations;
        all.sort_by_key(|named| named.properties.primary != Some(true));
        let address = |Configuration { private, public_ip, .. }| {
            Some(Self { private: private?.parse().ok()?, public_ip: public_ip.as_ref().and_then(id_of) })
        };
        Ok(all.into_iter().filter_map(|named| address(named.properties)).collect())
    }
}

#[test]
fn an_instances_primary_nic_is_found_through_its_configuration() {
    let id =
        "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/a/virtualMachines/0";
    let references = ["data", "main"].map(|name| serde_json::json!({"id": format!("{id}/networkInterfaces/{name}")}));
    let document = serde_json::json!({"sku": {"name": "D2"}, "properties": {
        "networkProfile": {"networkInterfaces": references},
        "networkProfileConfiguration": {"networkInterfaceConfigurations": [{"name": "MAIN", "properties": {"primary": true}}]},
    }});
    let identity = Identity::parse(&document.into()).unwrap();
    assert_eq!((identity.nics[0].name(), identity.size.as_deref()), ("main", Some("D2")));
}
