//! VMs, scale sets, instances and NICs. Pool membership has the same shape wherever it is stored, so one
//! [`NetworkProfile`] serves for all of them.

use azure_mgmt_compute::package_2024_07_01::models as compute;
use azure_mgmt_network::package_2024_03::models::SubResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identity::{Identity, NicAddress};
use super::{Meta, Named, id_of, or_default};
use crate::model::{Document, Family, Kind, ResourceId};

/// A VM, or an instance of a uniform scale set.
#[derive(Debug)]
pub struct Vm {
    pub meta: Meta,
    /// The primary one first.
    pub nics: Vec<ResourceId>,
    /// Its availability set or scale set.
    pub set: Option<ResourceId>,
    /// It is stopped or deallocated. Known only for instances.
    pub stopped: bool,
    /// Its provisioning failed for a reason that no write of its network mends, such as an extension.
    pub failed_elsewhere: bool,
    pub identity: Identity,
    /// Only instances have one; a VM's membership is on its NIC.
    pub profile: Option<NetworkProfile>,
}

#[derive(Debug)]
pub struct Nic {
    pub meta: Meta,
    pub vm: Option<ResourceId>,
    /// The primary configuration's first.
    pub addresses: Vec<NicAddress>,
    pub profile: NetworkProfile,
}

#[derive(Debug)]
pub struct ScaleSet {
    pub meta: Meta,
    /// The upgrade policy, if it makes Azure roll model changes out by itself.
    pub rollout: Option<&'static str>,
    /// Windows Server 2019 cannot take IPv6 pools.
    pub lacks_ipv6: bool,
    pub is_flexible: bool,
    /// How the computer names of its machines begin.
    pub computer_prefix: Option<String>,
    /// A flexible scale set may have none.
    pub profile: Option<NetworkProfile>,
}

/// The IP configurations of a NIC, an instance or a scale set's model.
#[derive(Debug)]
pub struct NetworkProfile {
    /// What a write sends when it changes nothing.
    body: Document,
    /// Those of the primary NIC first, and its primary configuration first of all.
    configurations: Vec<IpConfiguration>,
}

#[derive(Debug)]
struct IpConfiguration {
    /// Where its properties are in the body.
    pointer: String,
    on_primary_nic: bool,
    primary: bool,
    family: Family,
    pools: Vec<ResourceId>,
}

const POOLS: &str = "loadBalancerBackendAddressPools";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NicProperties {
    primary: Option<bool>,
    virtual_machine: Option<SubResource>,
    #[serde(default, deserialize_with = "or_default")]
    ip_configurations: Vec<Named<IpProperties>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IpProperties {
    primary: Option<bool>,
    #[serde(rename = "privateIPAddressVersion")]
    version: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    load_balancer_backend_address_pools: Vec<SubResource>,
}

impl NetworkProfile {
    fn new(body: Document, nics: &[(String, &NicProperties)]) -> Self {
        let primary_nic = nics.iter().position(|(_, nic)| nic.primary == Some(true)).unwrap_or(0);
        let mut configurations = Vec::new();
        for (number, (pointer, nic)) in nics.iter().enumerate() {
            let each = nic.ip_configurations.iter().map(|named| &named.properties).enumerate();
            configurations.extend(each.map(|(index, spec)| IpConfiguration {
                pointer: format!("{pointer}/properties/ipConfigurations/{index}/properties"),
                on_primary_nic: number == primary_nic,
                primary: spec.primary == Some(true),
                family: Family::named(spec.version.as_deref()),
                pools: spec.load_balancer_backend_address_pools.iter().filter_map(id_of).collect(),
            }));
        }
        configurations.sort_by_key(|configuration| (!configuration.on_primary_nic, !configuration.primary));
        configurations.shrink_to_fit();
        Self { body, configurations }
    }

    /// Compute keeps what a write leaves out, and sending the rest back would need rights on the image.
    fn of_compute(site: Site, path: &[&str], profile: Option<Value>) -> serde_json::Result<Option<Self>> {
        const NICS: &str = "networkInterfaceConfigurations";
        let Some(profile) = profile.filter(|profile| profile[NICS].is_array()) else { return Ok(None) };
        let nics = Vec::<Named<NicProperties>>::deserialize(&profile[NICS])?;
        let pointer = |index| format!("/properties/{}/{NICS}/{index}", path.join("/"));
        let nics: Vec<_> = nics.iter().enumerate().map(|(index, nic)| (pointer(index), &nic.properties)).collect();
        let properties = path.iter().rev().fold(profile, |inner, field| json!({ *field: inner }));
        Ok(Some(Self::new(Document::of(&Located { site, properties }), &nics)))
    }

    fn joining(&self, family: Family) -> Option<&IpConfiguration> {
        self.configurations.iter().find(|configuration| configuration.on_primary_nic && configuration.family == family)
    }

    pub fn pools(&self) -> impl Iterator<Item = &ResourceId> {
        self.configurations.iter().flat_map(|configuration| &configuration.pools)
    }

    pub fn is_in(&self, pool: &ResourceId) -> bool {
        self.pools().any(|joined| joined == pool)
    }

    /// The pools of the IP configuration that would join a pool of this family. `None` if there is no such one.
    pub fn pools_of(&self, family: Family) -> Option<&[ResourceId]> {
        self.joining(family).map(|configuration| configuration.pools.as_slice())
    }

    /// The body of a write that joins and leaves these pools.
    pub fn body(&self, join: &[(ResourceId, Family)], leave: &[ResourceId]) -> Document {
        self.body.edited(|body| {
            for configuration in &self.configurations {
                let is_its = |family| self.joining(family).is_some_and(|it| it.pointer == configuration.pointer);
                let added: Vec<_> = join.iter().filter(|(_, family)| is_its(*family)).collect();
                if added.is_empty() && !configuration.pools.iter().any(|pool| leave.contains(pool)) {
                    continue;
                }
                let Some(Value::Object(spec)) = body.pointer_mut(&configuration.pointer) else { continue };
                let mut pools = spec.get(POOLS).and_then(Value::as_array).cloned().unwrap_or_default();
                let id = |pool: &Value| pool["id"].as_str().and_then(|id| id.parse().ok());
                pools.retain(|pool| id(pool).is_none_or(|id| !leave.contains(&id)));
                pools.extend(added.iter().map(|(pool, _)| json!({"id": pool.as_str()})));
                spec.insert(POOLS.to_owned(), pools.into());
            }
        })
    }
}

#[derive(Deserialize, Serialize)]
struct Located<P> {
    #[serde(flatten)]
    site: Site,
    properties: P,
}

/// What every write to Compute has to repeat.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Site {
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extended_location: Option<Value>,
}

impl Nic {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        let spec = document.parse::<Named<NicProperties>>()?.properties;
        let profile = NetworkProfile::new(document.clone(), &[(String::new(), &spec)]);
        let addresses = NicAddress::parse_all(document)?;
        Ok(Self { meta, vm: spec.virtual_machine.as_ref().and_then(id_of), addresses, profile })
    }

    pub fn first_address(&self, family: Family) -> Option<&NicAddress> {
        self.addresses.iter().find(|address| Family::of(address.private) == family)
    }
}

impl Vm {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            network_profile: Option<Interfaces>,
            network_profile_configuration: Option<Value>,
            availability_set: Option<SubResource>,
            virtual_machine_scale_set: Option<SubResource>,
            instance_view: Option<InstanceView>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Interfaces {
            #[serde(default, deserialize_with = "or_default")]
            network_interfaces: Vec<compute::NetworkInterfaceReference>,
        }
        #[derive(Deserialize)]
        struct InstanceView {
            #[serde(default, deserialize_with = "or_default")]
            statuses: Vec<Status>,
        }
        #[derive(Deserialize)]
        struct Status {
            code: Option<String>,
        }

        let Located::<Properties> { site, properties: spec } = document.parse()?;
        let is_instance = meta.id.kind() == Kind::Instance;
        let mut nics =
            spec.network_profile.filter(|_| !is_instance).map(|it| it.network_interfaces).unwrap_or_default();
        nics.sort_by_key(|nic| nic.properties.as_ref().and_then(|spec| spec.primary) != Some(true));
        let codes = spec
            .instance_view
            .filter(|_| is_instance)
            .into_iter()
            .flat_map(|view| view.statuses)
            .filter_map(|status| status.code);
        let codes = codes.collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let has_any = |parts: &[&str]| parts.iter().any(|part| codes.contains(part));
        let set = spec.virtual_machine_scale_set.or(spec.availability_set);
        Ok(Self {
            nics: nics.iter().filter_map(|nic| nic.sub_resource.id.as_deref()?.parse().ok()).collect(),
            set: if is_instance { meta.id.parent() } else { set.as_ref().and_then(id_of) },
            identity: Identity::parse(document)?,
            stopped: has_any(&["powerstate/stop", "powerstate/dealloc"]),
            failed_elsewhere: has_any(&["extension", "allocationfailed", "osprovisioning"]),
            profile: NetworkProfile::of_compute(
                site,
                &["networkProfileConfiguration"],
                spec.network_profile_configuration,
            )?,
            meta,
        })
    }
}

impl ScaleSet {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            orchestration_mode: Option<compute::OrchestrationMode>,
            upgrade_policy: Option<compute::UpgradePolicy>,
            #[serde(default)]
            virtual_machine_profile: Value,
        }

        let Located::<Properties> { site, properties: spec } = document.parse()?;
        let model = &spec.virtual_machine_profile;
        let is_flexible = spec.orchestration_mode == Some(compute::OrchestrationMode::Flexible);
        let mut network = model["networkProfile"].as_object().cloned();
        if let (Some(network), Some(compute::OrchestrationMode::Flexible)) = (&mut network, spec.orchestration_mode) {
            network.entry("networkApiVersion").or_insert("2020-11-01".into());
        }
        let image = &model["storageProfile"]["imageReference"];
        let names_2019 = |field| image[field].as_str().is_some_and(|text| text.contains("2019"));
        Ok(Self {
            meta,
            rollout: match spec.upgrade_policy.and_then(|policy| policy.mode) {
                Some(compute::upgrade_policy::Mode::Automatic) => Some("Automatic"),
                Some(compute::upgrade_policy::Mode::Rolling) => Some("Rolling"),
                _ => None,
            },
            is_flexible,
            computer_prefix: model["osProfile"]["computerNamePrefix"].as_str().map(str::to_owned),
            lacks_ipv6: model["osProfile"]["windowsConfiguration"].is_object()
                && (names_2019("sku") || names_2019("id")),
            profile: NetworkProfile::of_compute(
                site,
                &["virtualMachineProfile", "networkProfile"],
                network.map(Value::Object),
            )?,
        })
    }
}
