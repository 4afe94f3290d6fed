//! Puts a load balancer's parts together from what it has and what a batch changes.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use serde_json::Value;

use crate::model::resource::Children;
use crate::model::{Document, SHARED_PROBE};
use crate::plan::service::batch::{Batch, Part, PartEdit};
use crate::plan::service::survey::Balancer;

/// A load balancer's parts after a batch's edits.
pub struct Body<'d> {
    pub children: Children,
    /// Those that took effect. A part that is still referred to stays.
    pub edits: Vec<&'d PartEdit>,
}

pub fn assemble<'d>(balancer: &Balancer, batch: &'d Batch) -> Body<'d> {
    let mut edits = BTreeMap::<(Part, String), &PartEdit>::new();
    for edit in batch.edits().chain(batch.closings.iter().flatten()) {
        let chosen = edits.entry((edit.part, edit.name.to_lowercase())).or_insert(edit);
        if chosen.document.is_none() && edit.document.is_some() {
            *chosen = edit;
        }
    }
    let mut used = HashSet::<(Part, String)>::new();
    for rule in balancer.rules().iter().filter(|rule| !edits.contains_key(&(Part::Rule, rule.key.clone()))) {
        used.insert((Part::Frontend, rule.frontend.clone()));
        used.extend(
            rule.pools
                .iter()
                .map(|key| (Part::Pool, key.clone()))
                .chain(rule.probe.clone().map(|key| (Part::Probe, key))),
        );
    }
    let rules = edits.values().filter(|edit| edit.part == Part::Rule).filter_map(|edit| edit.document.as_ref());
    used.extend(rules.flat_map(parts_of));
    edits.retain(|key, edit| edit.document.is_some() || !used.contains(key));
    let drops_shared_probe =
        edits.keys().any(|(part, _)| *part == Part::Rule) && !used.contains(&(Part::Probe, SHARED_PROBE.to_owned()));

    let apply = |part: Part, observed: Vec<(&String, &Document)>| {
        let mut changed: BTreeMap<&String, _> =
            edits.iter().filter(|(key, _)| key.0 == part).map(|(key, edit)| (&key.1, &edit.document)).collect();
        let old = observed.into_iter().filter_map(|(key, raw)| changed.remove(key).map_or(Some(raw), Option::as_ref));
        let mut documents: Vec<Document> = old.cloned().collect();
        documents.extend(changed.into_values().flatten().cloned());
        documents
    };
    let doc = balancer.doc;
    let probes =
        doc.iter().flat_map(|doc| &doc.probes).filter(|probe| !(drops_shared_probe && probe.key == SHARED_PROBE));
    let children = Children {
        frontends: apply(
            Part::Frontend,
            doc.iter().flat_map(|doc| &doc.frontends).map(|it| (&it.key, &it.raw)).collect(),
        ),
        pools: apply(Part::Pool, doc.iter().flat_map(|doc| &doc.pools).map(|it| (&it.key, &it.raw)).collect()),
        rules: apply(Part::Rule, balancer.rules().iter().map(|it| (&it.key, &it.raw)).collect()),
        probes: apply(Part::Probe, probes.map(|it| (&it.key, &it.raw)).collect()),
    };
    Body { children, edits: edits.into_values().collect() }
}

pub fn properties(part: &Document) -> Value {
    part.parse::<Value>().ok().and_then(|mut part| Some(part.get_mut("properties")?.take())).unwrap_or_default()
}

/// The keys of the parts that a rule refers to.
fn parts_of(rule: &Document) -> impl Iterator<Item = (Part, String)> + use<> {
    let spec = properties(rule);
    let fields =
        [(Part::Frontend, "frontendIPConfiguration"), (Part::Pool, "backendAddressPool"), (Part::Probe, "probe")];
    fields
        .into_iter()
        .filter_map(move |(part, field)| Some((part, spec[field]["id"].as_str()?.rsplit('/').next()?.to_lowercase())))
}
