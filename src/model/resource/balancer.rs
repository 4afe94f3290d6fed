//! Load balancers and their parts. A part's `key` is its name in lower case, and references hold keys.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;

use azure_mgmt_network::package_2024_03::models::load_balancer_backend_address_properties_format::AdminState;
use azure_mgmt_network::package_2024_03::models::{
    LoadBalancerBackendAddress, LoadBalancingRulePropertiesFormat, ProbePropertiesFormat, SubResource,
    TransportProtocol,
};
use serde::Deserialize;

use super::{Meta, Named, State, id_of, is_basic, key_of, or_default};
use crate::model::document::Field;
use crate::model::{Base, Document, Family, Kind, RawObject, ResourceId, Tags};

#[derive(Debug)]
pub struct LoadBalancer {
    pub meta: Meta,
    pub basic: bool,
    pub frontends: Vec<Frontend>,
    pub pools: Vec<Pool>,
    pub rules: Vec<BalancingRule>,
    pub probes: Vec<HealthProbe>,
    /// NAT rules, NAT pools and outbound rules, none of which is ever ours.
    pub other_rules: Vec<OtherRule>,
    outer: RawObject,
    other_properties: RawObject,
}

#[derive(Debug)]
pub struct Frontend {
    pub name: String,
    pub key: String,
    pub base: Option<Base>,
    pub public_ip: Option<ResourceId>,
    pub subnet: Option<ResourceId>,
    pub private_address: Option<IpAddr>,
    /// Meaningless on a public frontend, whose family is that of its public IP.
    pub private_family: Family,
    pub raw: Document,
}

#[derive(Debug)]
pub struct Pool {
    pub name: String,
    pub key: String,
    /// The NICs and scale set instances that are members.
    pub machines: BTreeSet<ResourceId>,
    pub addresses: BTreeMap<IpAddr, PoolAddress>,
    pub raw: Document,
}

#[derive(Debug)]
pub struct PoolAddress {
    pub name: String,
    /// `adminState: Down`
    pub down: bool,
}

#[derive(Debug)]
pub struct BalancingRule {
    pub name: String,
    pub key: String,
    pub base: Option<Base>,
    pub frontend: String,
    pub pools: Vec<String>,
    pub probe: Option<String>,
    /// Without the references, which are above.
    pub spec: LoadBalancingRulePropertiesFormat,
    pub raw: Document,
}

#[derive(Debug)]
pub struct HealthProbe {
    pub name: String,
    pub key: String,
    pub base: Option<Base>,
    pub spec: ProbePropertiesFormat,
    pub raw: Document,
}

#[derive(Debug)]
pub struct OtherRule {
    pub name: String,
    pub frontends: Vec<String>,
    pub pool: Option<String>,
    /// The frontend ports that it takes. An outbound rule takes none.
    pub ports: Option<(TransportProtocol, RangeInclusive<i32>)>,
}

/// The four collections that azlb edits.
#[derive(Default)]
pub struct Children {
    pub frontends: Vec<Document>,
    pub pools: Vec<Document>,
    pub rules: Vec<Document>,
    pub probes: Vec<Document>,
}

const OTHER_RULES: [&str; 3] = ["inboundNatRules", "inboundNatPools", "outboundRules"];

impl LoadBalancer {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        let mut outer: RawObject = document.parse()?;
        let mut properties: RawObject = outer.take("properties")?;
        let mut other_rules = Vec::new();
        for field in OTHER_RULES {
            let rules: Vec<Document> = properties.take(field)?;
            properties.set(field, &rules);
            other_rules.extend(rules.iter().map(OtherRule::parse).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Self {
            meta,
            basic: is_basic(outer.clone().take("sku")?),
            frontends: parse_all(&mut properties, "frontendIPConfigurations", Frontend::parse)?,
            pools: parse_all(&mut properties, "backendAddressPools", Pool::parse)?,
            rules: parse_all(&mut properties, "loadBalancingRules", BalancingRule::parse)?,
            probes: parse_all(&mut properties, "probes", HealthProbe::parse)?,
            other_rules,
            outer,
            other_properties: properties,
        })
    }

    pub fn children(&self) -> Children {
        Children {
            frontends: self.frontends.iter().map(|it| it.raw.clone()).collect(),
            pools: self.pools.iter().map(|it| it.raw.clone()).collect(),
            rules: self.rules.iter().map(|it| it.raw.clone()).collect(),
            probes: self.probes.iter().map(|it| it.raw.clone()).collect(),
        }
    }

    /// This load balancer with other tags and children, and everything else as it was read.
    pub fn body(&self, tags: &Tags, children: &Children) -> Document {
        children.within(&self.outer, &self.other_properties, tags)
    }
}

impl Children {
    /// Sends every collection, even an empty one: what ARM does with an omitted one is undocumented.
    pub fn within(&self, outer: &RawObject, properties: &RawObject, tags: &Tags) -> Document {
        let properties = properties.with([
            ("frontendIPConfigurations", Field::List(&self.frontends)),
            ("backendAddressPools", Field::List(&self.pools)),
            ("loadBalancingRules", Field::List(&self.rules)),
            ("probes", Field::List(&self.probes)),
        ]);
        Document::of(&outer.with([("properties", properties), ("tags", Field::Raw(&Document::of(tags)))]))
    }
}

fn parse_all<T>(
    properties: &mut RawObject,
    field: &str,
    parse: fn(Document) -> serde_json::Result<T>,
) -> serde_json::Result<Vec<T>> {
    properties.take::<Vec<Document>>(field)?.into_iter().map(parse).collect()
}

impl Frontend {
    fn parse(raw: Document) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Properties {
            #[serde(rename = "publicIPAddress")]
            public_ip: Option<SubResource>,
            subnet: Option<SubResource>,
            #[serde(rename = "privateIPAddress")]
            address: Option<String>,
            #[serde(rename = "privateIPAddressVersion")]
            version: Option<String>,
        }

        let Named::<Properties> { name, properties } = raw.parse()?;
        let private_address = properties.address.and_then(|address| address.parse().ok());
        Ok(Self {
            key: name.to_lowercase(),
            base: Base::leading(&name),
            name,
            public_ip: properties.public_ip.as_ref().and_then(id_of),
            subnet: properties.subnet.as_ref().and_then(id_of),
            private_family: private_address.map_or(Family::named(properties.version.as_deref()), Family::of),
            private_address,
            raw,
        })
    }
}

impl Pool {
    /// Reads the reply to a GET of the pool alone, unless that is changing. Its ETag is its load balancer's.
    pub fn at_rest(raw: Document) -> Option<(Self, Meta)> {
        let meta = Meta::parse(&raw).ok().filter(|meta| meta.state == State::Succeeded)?;
        Some((Self::parse(raw).ok()?, meta))
    }

    fn parse(raw: Document) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Properties {
            #[serde(rename = "backendIPConfigurations", deserialize_with = "or_default")]
            configurations: Vec<SubResource>,
            #[serde(rename = "loadBalancerBackendAddresses", deserialize_with = "or_default")]
            addresses: Vec<LoadBalancerBackendAddress>,
        }

        let Named::<Option<Properties>> { name, properties } = raw.parse()?;
        let properties = properties.unwrap_or_default();
        let machines = properties.configurations.iter().filter_map(id_of).filter_map(holder_of).collect();
        let addresses = properties.addresses.into_iter().filter_map(|entry| {
            // ARM lists NIC members here too, sometimes with their address.
            let spec = entry.properties.filter(|spec| spec.network_interface_ip_configuration.is_none())?;
            let down = spec.admin_state == Some(AdminState::Down);
            Some((spec.ip_address?.parse().ok()?, PoolAddress { name: entry.name.unwrap_or_default(), down }))
        });
        Ok(Self { key: name.to_lowercase(), name, machines, addresses: addresses.collect(), raw })
    }

    pub fn size(&self) -> usize {
        self.machines.len() + self.addresses.len()
    }
}

/// The NIC or scale set instance on which an IP configuration's membership is written.
pub fn holder_of(ip_configuration: ResourceId) -> Option<ResourceId> {
    std::iter::successors(Some(ip_configuration), ResourceId::parent)
        .find(|id| matches!(id.kind(), Kind::Nic | Kind::Instance))
}

impl BalancingRule {
    /// The one port on the nodes' own addresses that it leads to, if it has no floating IP.
    pub fn node_port(&self) -> Option<u16> {
        self.spec.backend_port?.try_into().ok().filter(|port| *port != 0 && !self.is_floating())
    }

    /// As a record spells it.
    pub fn port(&self) -> String {
        format!("{}/{}", self.security_protocol(), self.spec.frontend_port)
    }

    /// Its protocol as a security rule spells it.
    pub fn security_protocol(&self) -> &'static str {
        match self.spec.protocol {
            TransportProtocol::Tcp => "Tcp",
            TransportProtocol::Udp => "Udp",
            _ => "*",
        }
    }

    fn parse(raw: Document) -> serde_json::Result<Self> {
        let Named::<LoadBalancingRulePropertiesFormat> { name, properties: mut spec } = raw.parse()?;
        let pools = spec.backend_address_pool.take().into_iter().chain(std::mem::take(&mut spec.backend_address_pools));
        let mut pools: Vec<String> = pools.filter_map(key_of).collect();
        pools.dedup();
        Ok(Self {
            key: name.to_lowercase(),
            base: Base::leading(&name),
            name,
            frontend: spec.frontend_ip_configuration.take().and_then(key_of).unwrap_or_default(),
            pools,
            probe: spec.probe.take().and_then(key_of),
            spec,
            raw,
        })
    }

    pub fn is_floating(&self) -> bool {
        self.spec.enable_floating_ip == Some(true)
    }
}

impl HealthProbe {
    fn parse(raw: Document) -> serde_json::Result<Self> {
        let Named::<ProbePropertiesFormat> { name, properties: mut spec } = raw.parse()?;
        spec.load_balancing_rules = Vec::new();
        Ok(Self { key: name.to_lowercase(), base: Base::leading(&name), name, spec, raw })
    }
}

impl OtherRule {
    fn parse(raw: &Document) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Properties {
            #[serde(rename = "frontendIPConfiguration")]
            frontend: Option<SubResource>,
            #[serde(rename = "frontendIPConfigurations", deserialize_with = "or_default")]
            frontends: Vec<SubResource>,
            backend_address_pool: Option<SubResource>,
            protocol: Option<TransportProtocol>,
            frontend_port: Option<i32>,
            frontend_port_range_start: Option<i32>,
            frontend_port_range_end: Option<i32>,
        }

        let Named::<Option<Properties>> { name, properties } = raw.parse()?;
        let spec = properties.unwrap_or_default();
        let single = spec.frontend_port.filter(|port| *port > 0).map(|port| (port, port));
        let span = single.or(spec.frontend_port_range_start.zip(spec.frontend_port_range_end));
        Ok(Self {
            name,
            frontends: spec.frontend.into_iter().chain(spec.frontends).filter_map(key_of).collect(),
            pool: spec.backend_address_pool.and_then(key_of),
            ports: span.map(|(first, last)| (spec.protocol.unwrap_or(TransportProtocol::All), first..=last)),
        })
    }
}
