//! Where a Service's addresses come from, and how its public IPs are set up.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::ServiceSpec;

use super::annotations::{self as known, Annotation};
use super::finding::{NO_EFFECT, UNCLEAR, quoted};
use super::form::Pairs;
use super::reader::Reader;
use super::{Exposure, PublicOptions, Selection};
use crate::model::{Family, Owner, Tags, is_private};

const SPEC_ADDRESS: &str = "spec.loadBalancerIP";

fn pin(family: Family) -> Annotation<IpAddr> {
    match family {
        Family::V4 => known::IPV4,
        Family::V6 => known::IPV6,
    }
}

fn spec_address(spec: &ServiceSpec) -> Option<&str> {
    spec.load_balancer_ip.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// Which of a pair of annotations speaks for a family. The first also serves a Service that has IPv6 alone.
fn for_family<T>(reader: &Reader<'_>, families: &[Family], family: Family, pair: [Annotation<T>; 2]) -> Annotation<T> {
    let [plain, ipv6] = pair;
    if family == Family::V6 && (families.len() > 1 || reader.has(&ipv6)) { ipv6 } else { plain }
}

fn name_for(reader: &Reader<'_>, families: &[Family], family: Family) -> Annotation<String> {
    for_family(reader, families, family, [known::PIP_NAME, known::PIP_NAME_IPV6])
}

pub fn parse_selection(spec: &ServiceSpec, families: &[Family], reader: &Reader<'_>) -> Selection {
    let in_spec = spec_address(spec).and_then(|text| text.parse::<IpAddr>().ok());
    let address = |family| reader.peek(&pin(family)).or(in_spec.filter(|address| Family::of(*address) == family));
    let name = |family| reader.peek(&name_for(reader, families, family));
    Selection {
        addresses: families.iter().filter_map(|&family| Some((family, address(family)?))).collect(),
        public_ip_names: families.iter().filter_map(|&family| Some((family, name(family)?))).collect(),
        public_ip_group: reader.peek(&known::PIP_GROUP),
        additional: reader.peek(&known::ADDITIONAL_IPS).unwrap_or_default(),
        private_link_group: reader.peek(&known::LINK_GROUP),
    }
}

/// Also reports the bad values that [`parse_selection`] passes over.
pub fn parse_exposure(spec: &ServiceSpec, families: &[Family], owner: &Owner, reader: &mut Reader<'_>) -> Exposure {
    check_pins(spec, families, reader);
    reader.get(&known::ADDITIONAL_IPS);
    if reader.flag(&known::INTERNAL) {
        return Exposure::Internal { subnet: reader.get(&known::INTERNAL_SUBNET) };
    }
    reader.get(&known::PIP_GROUP);
    let mut prefixes = BTreeMap::new();
    for &family in families {
        if reader.get(&name_for(reader, families, family)).is_none() {
            let prefix = for_family(reader, families, family, [known::PIP_PREFIX, known::PIP_PREFIX_IPV6]);
            prefixes.extend(reader.get(&prefix).map(|id| (family, id)));
            if !prefixes.contains_key(&family) {
                refuse_private_pin(spec, family, reader);
            }
        }
    }
    let ip_tags = pairs(&known::PIP_IP_TAGS, reader).map(BTreeMap::from_iter);
    Exposure::Public(PublicOptions {
        prefixes,
        dns_label: reader.get(&known::DNS_LABEL),
        tags: parse_tags(owner, reader),
        ip_tags: ip_tags.map(Vec::from_iter),
    })
}

/// Whether the Service names an address that exists, or must exist, in one particular place.
pub fn is_pinned(spec: &ServiceSpec, families: &[Family], reader: &Reader<'_>) -> bool {
    let Selection { addresses, public_ip_names, .. } = parse_selection(spec, families, reader);
    !(addresses.is_empty() && public_ip_names.is_empty())
}

fn check_pins(spec: &ServiceSpec, families: &[Family], reader: &mut Reader<'_>) {
    for &family in families {
        reader.get(&pin(family));
    }
    let Some(text) = spec_address(spec) else { return };
    let Ok(address) = text.parse::<IpAddr>() else {
        return reader.refuse(SPEC_ADDRESS, format!("{} is not valid; use an IPv4 or IPv6 address", quoted(text)));
    };
    let family = Family::of(address);
    if !families.contains(&family) {
        reader.warn(NO_EFFECT, SPEC_ADDRESS, format!("{address} has no effect: the Service has no {family}"));
    } else if reader.peek(&pin(family)).is_some_and(|pinned| pinned != address) {
        reader.warn(NO_EFFECT, SPEC_ADDRESS, format!("{address} has no effect: {} overrides it", pin(family).key()));
    }
}

fn refuse_private_pin(spec: &ServiceSpec, family: Family, reader: &mut Reader<'_>) {
    let Some(address) = parse_selection(spec, &[family], reader).addresses.remove(&family) else { return };
    if is_private(address) {
        let key = if reader.has(&pin(family)) { pin(family).key() } else { SPEC_ADDRESS.to_owned() };
        let internal = known::INTERNAL.key();
        reader.refuse(key, format!("{address} is private, and the Service is public; set {internal} to \"true\""));
    }
}

/// Upstream serves a Service whose list has a malformed entry, so that is no error here.
fn pairs(annotation: &Annotation<Pairs>, reader: &mut Reader<'_>) -> Option<Vec<(String, String)>> {
    let Pairs { pairs, malformed } = reader.get(annotation)?;
    for why in malformed {
        reader.warn(UNCLEAR, annotation.key(), format!("{why}. That entry is left out meanwhile"));
    }
    Some(pairs)
}

fn parse_tags(owner: &Owner, reader: &mut Reader<'_>) -> Tags {
    // Beside another controller, `service` would let that one claim the address.
    let reserved =
        |key: &str| Owner::is_reserved_tag(key) || (owner.class().is_some() && key.eq_ignore_ascii_case("service"));
    let (dropped, kept): (Vec<_>, Vec<_>) =
        pairs(&known::PIP_TAGS, reader).unwrap_or_default().into_iter().partition(|(key, _)| reserved(key));
    for (key, _) in dropped {
        let message = format!("{} is left out, as that tag records ownership; choose another name", quoted(&key));
        reader.warn(NO_EFFECT, known::PIP_TAGS.key(), message);
    }
    kept.into_iter().collect()
}
