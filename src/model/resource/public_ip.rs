//! Public IP addresses.

use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::{IpTag, PublicIpAddressDnsSettings, SubResource};
use serde::Deserialize;

use super::{Meta, Sku, id_of, is_basic, or_default};
use crate::model::{Base, Document, Family, ResourceId, tag};

#[derive(Debug)]
pub struct PublicIp {
    pub meta: Meta,
    pub basic: bool,
    pub family: Family,
    /// Azure allocates it when the first write succeeds.
    pub address: Option<IpAddr>,
    /// The frontend, NIC IP configuration or NAT gateway that uses it.
    pub attached_to: Option<ResourceId>,
    pub prefix: Option<ResourceId>,
    pub dns_label: Option<String>,
    /// Type and tag, sorted.
    pub ip_tags: Vec<(String, String)>,
    pub raw: Document,
}

#[derive(Deserialize)]
struct Outer {
    sku: Option<Sku>,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    ip_address: Option<String>,
    #[serde(rename = "publicIPAddressVersion")]
    version: Option<String>,
    ip_configuration: Option<SubResource>,
    nat_gateway: Option<SubResource>,
    #[serde(rename = "publicIPPrefix")]
    prefix: Option<SubResource>,
    dns_settings: Option<PublicIpAddressDnsSettings>,
    #[serde(default, deserialize_with = "or_default")]
    ip_tags: Vec<IpTag>,
}

impl PublicIp {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        let Outer { sku, properties } = document.parse()?;
        let pair = |tag: IpTag| (tag.ip_tag_type.unwrap_or_default(), tag.tag.unwrap_or_default());
        let mut ip_tags: Vec<_> = properties.ip_tags.into_iter().map(pair).collect();
        ip_tags.sort();
        Ok(Self {
            meta,
            basic: is_basic(sku),
            family: Family::named(properties.version.as_deref()),
            address: properties.ip_address.and_then(|address| address.parse().ok()),
            attached_to: properties.ip_configuration.or(properties.nat_gateway).as_ref().and_then(id_of),
            prefix: properties.prefix.as_ref().and_then(id_of),
            dns_label: properties.dns_settings.and_then(|settings| settings.domain_name_label),
            ip_tags,
            raw: document.clone(),
        })
    }
}

impl PublicIp {
    /// The Service whose finalizer waits for it, as format 1 noted that.
    pub fn released_by(&self) -> Option<Base> {
        Base::leading(self.meta.tags.get(tag::RELEASED_BY)?)
    }
}
