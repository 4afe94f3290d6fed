//! Who may connect to a Service.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ServiceSpec;

use super::annotations::{self as known, Annotation};
use super::finding::{CONFLICT, NO_EFFECT, Severity, UNCLEAR};
use super::form::{self, Entries};
use super::reader::Reader;
use super::service::Access;

const SPEC_RANGES: &str = "spec.loadBalancerSourceRanges";
/// Of one list's bad entries, this many are named.
const MOST_NAMED: usize = 3;

/// Even beside errors, the result admits everyone whom the Service may mean to admit by a valid entry.
pub fn parse_access(spec: &ServiceSpec, reader: &mut Reader<'_>) -> Option<Access> {
    let in_spec = spec.load_balancer_source_ranges.as_deref().unwrap_or_default();
    if reader.get(&known::DISABLE_NSG) == Some(true) {
        if !in_spec.is_empty() {
            let message = format!("restricts nothing while {} is true", known::DISABLE_NSG.key());
            reader.warn(NO_EFFECT, SPEC_RANGES, message);
        }
        return None;
    }

    let mut lists = Lists { reader, has_bad_entry: false };
    let entries = form::entries(in_spec.iter().map(String::as_str), form::range);
    let remedy = "CIDR ranges, such as 192.0.2.0/24";
    let mut ranges = lists.sift(entries, "InvalidSourceRanges", SPEC_RANGES, remedy);
    let mut has_ranges = !in_spec.is_empty();
    for annotation in [known::ALLOWED_RANGES, known::SOURCE_RANGES] {
        let Some(more) = lists.read(&annotation, "InvalidAllowedIPRanges") else { continue };
        has_ranges = true;
        ranges.extend(more);
        if !in_spec.is_empty() {
            let message = format!("conflicts with {SPEC_RANGES}; keep all ranges in one of the two");
            lists.reader.report(Severity::Error, CONFLICT, annotation.key(), message);
        }
    }
    let service_tags = lists.read(&known::SERVICE_TAGS, UNCLEAR).unwrap_or_default();
    let has_bad_entry = lists.has_bad_entry;

    if !service_tags.is_empty() && !in_spec.is_empty() {
        let message = format!(
            "the nodes drop what these tags admit, as kube-proxy enforces {SPEC_RANGES}; move the ranges to {}",
            known::ALLOWED_RANGES.key()
        );
        reader.warn(CONFLICT, known::SERVICE_TAGS.key(), message);
    }
    let asks_to_deny = has_ranges && reader.get(&known::DENY_OTHERS) == Some(true);
    Some(Access { ranges: IpNet::aggregate(&ranges), service_tags, deny_others: asks_to_deny || has_bad_entry })
}

/// Takes the valid entries of each list of sources, and warns of the rest.
struct Lists<'r, 'a> {
    reader: &'r mut Reader<'a>,
    has_bad_entry: bool,
}

impl Lists<'_, '_> {
    fn read<T>(&mut self, annotation: &Annotation<Entries<T>>, reason: &'static str) -> Option<Vec<T>> {
        let entries = self.reader.get(annotation)?;
        Some(self.sift(entries, reason, &annotation.key(), annotation.entry.allowed))
    }

    fn sift<T>(&mut self, Entries { valid, bad }: Entries<T>, reason: &'static str, key: &str, remedy: &str) -> Vec<T> {
        if !bad.is_empty() {
            self.has_bad_entry = true;
            let mut named = bad[..bad.len().min(MOST_NAMED)].join("; ");
            if bad.len() > MOST_NAMED {
                named += &format!("; {} more are not valid", bad.len() - MOST_NAMED);
            }
            let message = format!(
                "{named}; use {remedy}. Meanwhile only valid entries may connect, even from the virtual network"
            );
            self.reader.warn(reason, key, message);
        }
        valid
    }
}
