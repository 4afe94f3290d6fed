//! Route tables.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::meta::{Meta, Named, or_default};
use crate::model::{Document, Tags};

const APPLIANCE: &str = "VirtualAppliance";

#[derive(Debug)]
pub struct RouteTable {
    pub meta: Meta,
    pub routes: Vec<Route>,
    /// The document without its routes.
    shell: Value,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    /// `None` for a service tag.
    pub prefix: Option<IpNet>,
    /// `None` unless it leads to an appliance, which is what a Node is.
    pub hop: Option<IpAddr>,
    pub raw: Document,
}

impl RouteTable {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Properties {
            #[serde(default, deserialize_with = "or_default")]
            routes: Vec<Document>,
        }

        let routes = document.parse::<Named<Properties>>()?.properties.routes;
        let mut shell: Value = document.parse()?;
        if let Some(properties) = shell["properties"].as_object_mut() {
            properties.remove("routes");
        }
        Ok(Self { meta, routes: routes.into_iter().map(Route::parse).collect::<Result<_, _>>()?, shell })
    }

    /// All that a write sends back beside tags and routes.
    pub fn shell(&self) -> Value {
        self.shell.clone()
    }

    pub fn body<'a>(mut shell: Value, tags: &Tags, routes: impl IntoIterator<Item = &'a Route>) -> Document {
        shell["tags"] = json!(tags);
        shell["properties"]["routes"] = routes.into_iter().map(|route| json!(route.raw)).collect();
        shell.into()
    }
}

impl Route {
    pub fn new(name: String, prefix: IpNet, hop: IpAddr) -> Self {
        let properties = json!({"addressPrefix": prefix, "nextHopType": APPLIANCE, "nextHopIpAddress": hop});
        Self { raw: json!({"name": name, "properties": properties}).into(), name, prefix: Some(prefix), hop: Some(hop) }
    }

    pub fn parse(raw: Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Properties {
            address_prefix: Option<String>,
            next_hop_type: Option<String>,
            next_hop_ip_address: Option<String>,
        }

        let Named::<Properties> { name, properties: spec } = raw.parse()?;
        let is_appliance = spec.next_hop_type.is_some_and(|kind| kind.eq_ignore_ascii_case(APPLIANCE));
        Ok(Self {
            name,
            prefix: spec.address_prefix.and_then(|prefix| prefix.parse().ok()).as_ref().map(IpNet::trunc),
            hop: spec.next_hop_ip_address.filter(|_| is_appliance).and_then(|hop| hop.parse().ok()),
            raw,
        })
    }
}
