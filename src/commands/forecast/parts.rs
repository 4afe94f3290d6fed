//! Edits of an ARM document as plain JSON.

use serde_json::{Value, json};

use crate::model::ResourceId;

pub fn overlay(target: &mut Value, patch: Value) {
    match (target.as_object_mut(), patch) {
        (Some(fields), Value::Object(changes)) => {
            changes.into_iter().for_each(|(name, change)| overlay(fields.entry(name).or_insert(Value::Null), change));
        }
        (_, patch) => *target = patch,
    }
}

/// A list among a document's properties, which is made if it is missing.
pub fn parts<'v>(document: &'v mut Value, collection: &str) -> &'v mut Vec<Value> {
    if !document["properties"][collection].is_array() {
        overlay(document, json!({"properties": {collection: []}}));
    }
    document["properties"][collection].as_array_mut().expect("it was just made a list")
}

pub fn part<'v>(document: &'v mut Value, collection: &str, name: &str) -> Option<&'v mut Value> {
    let is_named = |part: &&mut Value| part["name"].as_str().is_some_and(|its| its.eq_ignore_ascii_case(name));
    parts(document, collection).iter_mut().find(is_named)
}

pub fn reference(link: &Value) -> Option<ResourceId> {
    link["id"].as_str()?.parse().ok()
}
