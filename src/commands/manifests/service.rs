//! Finds the Services in a document. Each field's type decides how its text is read, so quotes do not matter.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::api::ObjectMeta;
use serde_json::Value;

use super::slips::{self, Slip};
use crate::commands::page::clipped;
use crate::config::tree::{Content, Fault, Node};
use crate::model::Labels;

/// Kubernetes stores nothing near this size.
const MOST_VALUES: usize = 100_000;
const MOST_SERVICES: usize = 50_000;

/// A Service as its author wrote it: name, namespace, labels, annotations and spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub service: Service,
    pub file: String,
    /// Where the object starts, counted from 1.
    pub line: usize,
    pub slips: Vec<Slip>,
    lines: BTreeMap<String, usize>,
}

impl Manifest {
    /// The line of an annotation or of a field such as `spec.ports`, or else that of the object.
    pub fn line_of(&self, key: &str) -> usize {
        self.lines.get(key).copied().unwrap_or(self.line)
    }
}

/// `implied` is the kind of an object that names none, as the items of a `ServiceList` need not.
pub fn collect(node: Node<'_>, implied: &str, file: &str, found: &mut Vec<Manifest>) -> Result<(), Fault> {
    let field = |name| node.get(name).and_then(Node::text);
    let (version, kind) = (field("apiVersion").unwrap_or("v1"), field("kind").unwrap_or(implied));
    // Knative and others have kinds of the same names.
    if version.contains('/') {
        return Ok(());
    }
    // Passing over a near miss as another kind would hide the Service from the check.
    if !kind.is_ascii() {
        return Err(node.fault(format!("has the kind \"{}\"; write it in ASCII letters", clipped(kind))));
    }
    let resembles = |known: &str| kind.trim_matches(|c: char| !c.is_alphanumeric()).eq_ignore_ascii_case(known);
    let meant = ["Service", "ServiceList", "List"].into_iter().find(|known| resembles(known));
    if let Some(meant) = meant.filter(|meant| (version, kind) != ("v1", meant)) {
        let (version, kind) = (clipped(version), clipped(kind));
        return Err(node.fault(format!("has apiVersion \"{version}\" and kind \"{kind}\"; use v1 and {meant}")));
    }
    let (items, implied) = match kind {
        "Service" if found.len() == MOST_SERVICES => {
            return Err(node.fault(format!("goes past the limit of {MOST_SERVICES} Services; give fewer at a time")));
        }
        "Service" if node.size() > MOST_VALUES => {
            return Err(node.fault(format!("has a Service past the limit of {MOST_VALUES} values")));
        }
        "Service" => return manifest(node, file).map(|manifest| found.push(manifest)),
        "ServiceList" => (node.get("items"), "Service"),
        "List" => (node.get("items"), ""),
        _ => (Some(node), ""),
    };
    items.into_iter().flat_map(Node::items).try_for_each(|item| collect(item, implied, file, found))
}

/// Keeps what a person writes. The rest of the metadata, and the status, are the API server's.
fn manifest(node: Node<'_>, file: &str) -> Result<Manifest, Fault> {
    let (metadata, spec) = (map_at(Some(node), "metadata")?, map_at(Some(node), "spec")?);
    let annotations = map_at(metadata, "annotations")?;
    for name in ["name", "namespace"] {
        if let Some(value) = metadata.and_then(|it| it.get(name)).filter(|it| it.content() == Content::Map) {
            return Err(value.fault(format!("has no text for metadata.{name}")));
        }
    }
    let text = |name| metadata?.get(name)?.text().filter(|text| !text.is_empty()).map(str::to_owned);
    let service = Service {
        metadata: ObjectMeta {
            name: text("name"),
            namespace: text("namespace"),
            labels: map_at(metadata, "labels")?.map(strings).transpose()?,
            annotations: annotations.map(strings).transpose()?,
            ..ObjectMeta::default()
        },
        spec: spec.map(service_spec).transpose()?,
        status: None,
    };
    let mut lines = BTreeMap::new();
    for (map, prefix) in [(annotations, ""), (spec, "spec.")] {
        let keys = map.into_iter().flat_map(Node::entries).map(|(key, _)| key);
        lines.extend(keys.filter_map(|key| Some((format!("{prefix}{}", key.text()?), key.line()))));
    }
    Ok(Manifest { service, file: file.to_owned(), line: node.line(), slips: slips::find(node), lines })
}

fn map_at<'a>(parent: Option<Node<'a>>, key: &str) -> Result<Option<Node<'a>>, Fault> {
    let Some(node) = parent.and_then(|parent| parent.get(key)) else { return Ok(None) };
    match node.content() {
        Content::Map => Ok(Some(node)),
        Content::Null => Ok(None),
        Content::Text(_) | Content::List => Err(node.fault(format!("has a Service whose {key} is not a map"))),
    }
}

fn key_text(key: Node<'_>) -> Result<&str, Fault> {
    key.text().ok_or_else(|| key.fault("has a key that is not text; if this is a template, render it first"))
}

fn strings(map: Node<'_>) -> Result<Labels, Fault> {
    let entry = |(key, value): (Node<'_>, Node<'_>)| {
        let key = key_text(key)?;
        match value.content() {
            Content::Text(text) => Ok((key.to_owned(), text.to_owned())),
            Content::Null => Ok((key.to_owned(), String::new())),
            Content::List | Content::Map => {
                Err(value.fault(format!("has no text for {}; put it in quotes", clipped(key))))
            }
        }
    };
    map.entries().into_iter().map(entry).collect()
}

fn service_spec(spec: Node<'_>) -> Result<ServiceSpec, Fault> {
    serde_json::from_value(typed(spec, "spec")?).map_err(|error| {
        spec.fault(format!("has a Service whose spec cannot be read: {}", clipped(&error.to_string())))
    })
}

/// A part of a spec as JSON. `field` is the key that it is under.
fn typed(node: Node<'_>, field: &str) -> Result<Value, Fault> {
    let present = |node: &Node<'_>| !matches!(node.content(), Content::Null);
    match node.content() {
        Content::Null => Ok(Value::Null),
        Content::Text(text) => typed_text(text, field)
            .map_err(|expected| node.fault(format!("has \"{}\" for {field}, which must be {expected}", clipped(text)))),
        Content::List => node.items().filter(present).map(|item| typed(item, field)).collect(),
        Content::Map if field == "selector" => Ok(strings(node)?.into_iter().collect()),
        Content::Map => {
            let entries = node.entries().into_iter().filter(|(_, value)| present(value));
            entries.map(|(key, value)| key_text(key).and_then(|key| Ok((key, typed(value, key)?)))).collect()
        }
    }
}

fn typed_text(text: &str, field: &str) -> Result<Value, &'static str> {
    let number = text.trim().parse::<i32>().map(Value::from);
    let one_of =
        |words: &[&str], expected| (text.is_empty() || words.contains(&text)).then(|| text.into()).ok_or(expected);
    match field {
        "type" => one_of(
            &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"],
            "ClusterIP, NodePort, LoadBalancer or ExternalName",
        ),
        "externalTrafficPolicy" => one_of(&["Cluster", "Local"], "Cluster or Local"),
        "ipFamilies" => one_of(&["IPv4", "IPv6"], "IPv4 or IPv6"),
        "port" | "nodePort" | "healthCheckNodePort" | "timeoutSeconds" => number.map_err(|_| "a whole number"),
        "targetPort" => Ok(number.unwrap_or_else(|_| text.into())),
        // kubectl reads YAML 1.1, which has these spellings.
        "allocateLoadBalancerNodePorts" | "publishNotReadyAddresses" => match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true.into()),
            "false" | "no" | "n" | "off" => Ok(false.into()),
            _ => Err("true or false"),
        },
        _ => Ok(text.into()),
    }
}
