//! Virtual networks.

use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::{AddressSpace, SubResource};
use ipnet::IpNet;
use serde::Deserialize;

use super::{Meta, Named, id_of};
use crate::model::{Document, ResourceId};

#[derive(Debug)]
pub struct VirtualNetwork {
    pub meta: Meta,
    prefixes: Vec<IpNet>,
    subnets: Vec<SubnetOutline>,
}

#[derive(Debug)]
pub struct SubnetOutline {
    pub name: String,
    pub security_group: Option<ResourceId>,
    prefixes: Vec<IpNet>,
}

impl VirtualNetwork {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            address_space: Option<AddressSpace>,
            subnets: Option<Vec<Named<SubnetProperties>>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct SubnetProperties {
            address_prefix: Option<String>,
            address_prefixes: Option<Vec<String>>,
            network_security_group: Option<SubResource>,
        }

        let ranges = |texts: Vec<String>| texts.iter().filter_map(|text| text.parse().ok()).collect();
        let Properties { address_space, subnets } = document.parse::<Named<Properties>>()?.properties;
        let subnets = subnets.into_iter().flatten().map(|Named { name, properties: spec }| SubnetOutline {
            name,
            security_group: spec.network_security_group.as_ref().and_then(id_of),
            prefixes: ranges(spec.address_prefixes.into_iter().flatten().chain(spec.address_prefix).collect()),
        });
        Ok(Self {
            meta,
            prefixes: ranges(address_space.unwrap_or_default().address_prefixes),
            subnets: subnets.collect(),
        })
    }

    pub fn subnet_of(&self, address: IpAddr) -> Option<&SubnetOutline> {
        self.subnets.iter().find(|subnet| subnet.prefixes.iter().any(|prefix| prefix.contains(&address)))
    }

    /// A network that shows no address space excludes nothing.
    pub fn excludes(&self, address: IpAddr) -> bool {
        !self.prefixes.is_empty() && !self.prefixes.iter().any(|prefix| prefix.contains(&address))
    }
}
