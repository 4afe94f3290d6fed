//! Network security groups.

use std::collections::BTreeSet;
use std::net::IpAddr;

use azure_mgmt_network::package_2024_03::models::SecurityRulePropertiesFormat;
use ipnet::IpNet;
use serde::Serialize;

use super::{Meta, Named};
use crate::model::document::Field;
use crate::model::{Document, Family, RawObject, Tags};

#[derive(Debug)]
pub struct SecurityGroup {
    pub meta: Meta,
    pub rules: Vec<SecurityRule>,
    outer: RawObject,
    other_properties: RawObject,
}

/// Each list unites ARM's singular and plural fields, and is sorted as strings.
#[derive(Debug)]
pub struct SecurityRule {
    pub name: String,
    pub key: String,
    pub description: String,
    pub priority: i32,
    pub inbound: bool,
    pub allow: bool,
    /// `Tcp`, `Udp`, `*` or another, in whatever letter case it was written.
    pub protocol: String,
    pub sources: Vec<String>,
    pub source_ports: Vec<String>,
    pub ports: Vec<String>,
    pub destinations: BTreeSet<IpNet>,
    /// `*` and service tags.
    pub named_destinations: Vec<String>,
    pub raw: Document,
}

impl SecurityGroup {
    pub(super) fn parse(meta: Meta, document: &Document) -> serde_json::Result<Self> {
        let mut outer: RawObject = document.parse()?;
        let mut properties: RawObject = outer.take("properties")?;
        let rules = properties.take::<Vec<Document>>("securityRules")?.into_iter().map(SecurityRule::parse);
        Ok(Self { meta, rules: rules.collect::<Result<_, _>>()?, outer, other_properties: properties })
    }

    /// This group with other tags and rules, and everything else as it was read.
    pub fn body(&self, tags: &Tags, rules: &[Document]) -> Document {
        let properties = self.other_properties.with([("securityRules", Field::List(rules))]);
        Document::of(&self.outer.with([("properties", properties), ("tags", Field::Raw(&Document::of(tags)))]))
    }
}

impl SecurityRule {
    fn parse(raw: Document) -> serde_json::Result<Self> {
        let Named::<SecurityRulePropertiesFormat> { name, properties: spec } = raw.parse()?;
        let (mut destinations, mut named_destinations) = (BTreeSet::new(), Vec::new());
        for text in united(spec.destination_address_prefix, spec.destination_address_prefixes) {
            match text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse()) {
                Ok(network) => drop(destinations.insert(network)),
                Err(_) => named_destinations.push(text),
            }
        }
        Ok(Self {
            key: name.to_lowercase(),
            name,
            description: spec.description.unwrap_or_default(),
            priority: spec.priority,
            inbound: spelling(&spec.direction).eq_ignore_ascii_case("inbound"),
            allow: spelling(&spec.access).eq_ignore_ascii_case("allow"),
            protocol: spelling(&spec.protocol),
            sources: united(spec.source_address_prefix, spec.source_address_prefixes),
            source_ports: united(spec.source_port_range, spec.source_port_ranges),
            ports: united(spec.destination_port_range, spec.destination_port_ranges),
            destinations,
            named_destinations,
            raw,
        })
    }

    /// Whether it speaks of this traffic. The protocol `*` and the port 0 stand for any.
    pub fn concerns(&self, protocol: &str, port: u16) -> bool {
        let has_port = |span: &String| {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            span == "*" || first.parse().ok().zip(last.parse().ok()).is_some_and(|(a, b)| (a..=b).contains(&port))
        };
        (protocol == "*" || self.protocol == "*" || self.protocol.eq_ignore_ascii_case(protocol))
            && (port == 0 || self.ports.iter().any(has_port))
    }

    /// That of its first destination, as ARM lets no rule mix them.
    pub fn family(&self) -> Option<Family> {
        self.destinations.first().map(|network| Family::of(network.addr()))
    }

    /// Whether it lists this destination, or a range around it.
    pub fn lists(&self, destination: &IpNet) -> bool {
        std::iter::successors(Some(*destination), IpNet::supernet).any(|network| self.destinations.contains(&network))
    }
}

/// ARM keeps the letter case in which a rule was written, and the models read other cases as unknown values.
fn spelling(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

fn united(one: Option<String>, mut many: Vec<String>) -> Vec<String> {
    many.extend(one.filter(|text| !text.is_empty()));
    many.sort();
    many
}
