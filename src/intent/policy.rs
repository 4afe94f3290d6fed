//! Applies the cluster's default annotations, and its ban on public Services. Neither takes an address away.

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
const KEPT: &str = "DefaultKept";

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
    /// An earlier default made it internal, and none does now.
    is_kept: bool,
}

impl<'a> Governed<'a> {
    pub fn new(object: &Object, spec: &ServiceSpec, own: &'a Labels, owner: &Owner, policy: &Policy) -> Self {
        let reader = Reader::new(own);
        let record = stored_record(object, owner);
        let is_public = has_public_address(object, record.as_ref(), &reader);
        let wants_public = is_public || names_public_ip(spec, &reader);
        let mut annotations = Cow::Borrowed(own);
        for (key, value) in policy.defaults.iter().filter(|(key, _)| !own.contains_key(*key)) {
            let is_withheld = *key == known::INTERNAL.key() && wants_public
                || ACCESS.iter().any(|entry| entry.key() == *key) && names_sources(spec, &reader);
            if !is_withheld {
                annotations.to_mut().insert(key.clone(), value.clone());
            }
        }
        let is_silent = !own.contains_key(&known::INTERNAL.key());
        let is_default = Reader::new(&policy.defaults).peek(&known::INTERNAL) == Some(true);
        let is_kept = is_silent && !is_default && !wants_public && record.is_some_and(|it| it.is_internal_by_default);
        if is_kept {
            annotations.to_mut().insert(known::INTERNAL.key(), true.to_string());
        }
        let is_spared = is_silent && is_default && wants_public;
        Self { annotations, is_public, own, forbids_public: policy.forbids_public, is_spared, is_kept }
    }

    pub fn is_internal_by_default(&self) -> bool {
        !self.own.contains_key(&known::INTERNAL.key())
            && Reader::new(&self.annotations).peek(&known::INTERNAL) == Some(true)
    }

    pub fn judge(&self, intent: &Intent, reader: &mut Reader<'_>) {
        let key = known::INTERNAL.key();
        if self.is_kept {
            let message = "it is no longer the cluster's default, but the Service keeps its private address; set it to \
                           \"true\" to say so, or to \"false\" for a public address";
            return reader.warn(KEPT, key, message);
        }
        if intent.is_internal() || !(self.forbids_public || self.is_spared) {
            return;
        }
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
        for finding in findings.iter_mut().filter(|it| is_default(&it.key) && it.reason != KEPT) {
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

/// Also one that a restore has copied.
fn stored_record(object: &Object, owner: &Owner) -> Option<Record> {
    let (name, conditions) = (owner.record_condition(), object.status.as_ref()?.conditions.as_ref()?);
    Record::of_any_uid(&conditions.iter().find(|it| it.type_ == name)?.message).filter(|it| !it.is_empty())
}

/// The record knows best: a virtual network may use addresses that look public.
fn has_public_address(object: &Object, record: Option<&Record>, reader: &Reader<'_>) -> bool {
    let Some(status) = &object.status else { return false };
    if let Some(record) = record {
        return record.of_kind(Kind::PublicIp).next().is_some();
    }
    let additional = reader.peek(&known::ADDITIONAL_IPS).unwrap_or_default();
    let ingress = status.load_balancer.iter().filter_map(|it| it.ingress.as_ref()).flatten();
    let mut published = ingress.filter_map(|entry| entry.ip.as_ref()?.parse().ok());
    published.any(|address| !is_private(address) && !additional.contains(&address))
}
