//! Virtual networks.

use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::AddressSpace;
use ipnet::IpNet;
use serde::Deserialize;

use super::{Meta, Named};
use crate::model::Document;

#[derive(Debug)]
pub struct VirtualNetwork {
    pub meta: Meta,
    prefixes: Vec<IpNet>,
}

impl VirtualNetwork {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            address_space: Option<AddressSpace>,
        }

        let space = document.parse::<Named<Properties>>()?.properties.address_space.unwrap_or_default();
        Ok(Self { meta, prefixes: space.address_prefixes.iter().filter_map(|text| text.parse().ok()).collect() })
    }

    /// A network that shows no address space excludes nothing.
    pub fn excludes(&self, address: IpAddr) -> bool {
        !self.prefixes.is_empty() && !self.prefixes.iter().any(|prefix| prefix.contains(&address))
    }
}
