//! Applies the cluster's default annotations, and its ban on public Services. Neither takes a public address away.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{Service as Object, ServiceSpec};

use super::annotations::{self as known, Entry};
use super::finding::{Finding, NO_EFFECT, Severity};
use super::reader::Reader;
use super::{Intent, address, spec};
use crate::config::Policy;
use crate::model::{Kind, Labels, Owner, Record, is_private};

const FORBIDDEN: &str = "PublicServiceForbidden";
const WITHHELD: &str = "DefaultWithheld";

/// Together they are one decision, so a Service that names any source gets no default of these.
const ACCESS: [&Entry; 4] =
    [&known::ALLOWED_RANGES.entry, &known::SOURCE_RANGES.entry, &known::SERVICE_TAGS.entry, &known::DISABLE_NSG.entry];

/// A Service under a policy.
pub struct Governed<'a> {
    /// Its own, and the defaults that apply to it.
    pub annotations: Cow<'a, Labels>,
    /// It has a public address, or one is being made for it.
    pub is_public: bool,
    own: &'a Labels,
    forbids_public: bool,
    /// The default would have made it internal.
    is_spared: bool,
}

impl<'a> Governed<'a> {
    pub fn new(object: &Object, spec: &ServiceSpec, own: &'a Labels, owner: &Owner, policy: &Policy) -> Self {
        let reader = Reader::new(own);
        let is_public = has_public_address(object, owner, &reader);
        let (mut annotations, mut is_spared) = (Cow::Borrowed(own), false);
        for (key, value) in policy.defaults.iter().filter(|(key, _)| !own.contains_key(*key)) {
            if *key == known::INTERNAL.key() && (is_public || names_public_ip(spec, &reader)) {
                is_spared = Reader::new(&policy.defaults).peek(&known::INTERNAL) == Some(true);
            } else if !(ACCESS.iter().any(|entry| entry.key() == *key) && names_sources(spec, &reader)) {
                annotations.to_mut().insert(key.clone(), value.clone());
            }
        }
        Self { annotations, is_public, own, forbids_public: policy.forbids_public, is_spared }
    }

    pub fn judge(&self, intent: &Intent, reader: &mut Reader<'_>) {
        if intent.is_internal() || !(self.forbids_public || self.is_spared) {
            return;
        }
        let key = known::INTERNAL.key();
        match (self.forbids_public, self.is_public) {
            (true, false) => {
                let message = "this cluster forbids public Services; set it to \"true\" for a private address";
                reader.report(Severity::Error, FORBIDDEN, key, message);
            }
            (true, true) => {
                let message = "this cluster forbids new public Services. This one keeps its address; set it to \
                               \"true\" to give that up for a private one";
                reader.warn(FORBIDDEN, key, message);
            }
            (false, _) => {
                let message = "the cluster's default is \"true\", but the Service has or names a public address, and \
                               stays public; set it to \"false\" to say so, or to \"true\" for a private address";
                reader.warn(WITHHELD, key, message);
            }
        }
    }

    /// A default that does not fit a Service is no mistake of its author, who cannot see it in the manifest either.
    pub fn attribute(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let is_default = |key: &str| self.annotations.contains_key(key) && !self.own.contains_key(key);
        findings.retain(|it| !(is_default(&it.key) && (it.reason == NO_EFFECT || it.severity == Severity::Advice)));
        for finding in findings.iter_mut().filter(|it| is_default(&it.key)) {
            finding.message += " (the value is the cluster's default, which the Service's own annotation overrides)";
        }
        findings
    }
}

pub fn names_sources(spec: &ServiceSpec, reader: &Reader<'_>) -> bool {
    spec.load_balancer_source_ranges.as_ref().is_some_and(|ranges| !ranges.is_empty())
        || reader.has(&known::ALLOWED_RANGES)
        || reader.has(&known::SOURCE_RANGES)
        || reader.has(&known::SERVICE_TAGS)
}

fn names_public_ip(spec: &ServiceSpec, reader: &Reader<'_>) -> bool {
    let selection = address::parse_selection(spec, &spec::families(spec), reader);
    !selection.public_ip_names.is_empty()
        || selection.addresses.values().any(|address| !is_private(*address))
        || reader.has(&known::PIP_PREFIX)
        || reader.has(&known::PIP_PREFIX_IPV6)
}

/// The record knows best, even one that a restore has copied: a virtual network may use addresses that look public.
fn has_public_address(object: &Object, owner: &Owner, reader: &Reader<'_>) -> bool {
    let Some(status) = &object.status else { return false };
    let name = owner.record_condition();
    let stored = status.conditions.iter().flatten().find(|it| it.type_ == name);
    if let Some(record) = stored.and_then(|it| Record::of_any_uid(&it.message)).filter(|it| !it.is_empty()) {
        return record.of_kind(Kind::PublicIp).next().is_some();
    }
    let additional = reader.peek(&known::ADDITIONAL_IPS).unwrap_or_default();
    let ingress = status.load_balancer.iter().filter_map(|it| it.ingress.as_ref()).flatten();
    let mut published = ingress.filter_map(|entry| entry.ip.as_ref()?.parse().ok());
    published.any(|address| !is_private(address) && !additional.contains(&address))
}
