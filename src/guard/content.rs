//! Compares documents by what they say.

use hashbrown::HashMap;
use serde_json::Value;

use crate::config::Settings;
use crate::model::resource::Resource;
use crate::model::{Document, Owner, ResourceId, Tags};

/// The error completes the sentence "it would …".
pub type Outcome = Result<(), String>;

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub fn unreadable(error: serde_json::Error) -> String {
    format!("send an unreadable document ({error})")
}

/// The resource that a body describes. One that creates it has no ID yet.
pub fn after(id: &ResourceId, body: Option<&Document>) -> Result<Option<Resource>, String> {
    let parse = |body: &Document| {
        Resource::parse(body).or_else(|_| {
            Resource::parse(&body.edited(|it| {
                it.as_object_mut().map(|fields| fields.insert("id".to_owned(), id.as_str().into()));
            }))
        })
    };
    body.map(parse).transpose().map_err(unreadable)
}

pub fn is_same(old: &Document, new: &Document) -> bool {
    old.as_str() == new.as_str() || old.parse::<Value>().ok() == new.parse().ok()
}

/// Objects if anything differs but the tags and the properties in `editable`.
pub fn check_rest(old: &Document, new: &Document, editable: &[&str]) -> Outcome {
    let rest = |document: &Document| {
        let mut value: Value = document.parse().unwrap_or_default();
        value.as_object_mut().map(|fields| fields.remove("tags"));
        if let Some(Value::Object(properties)) = value.get_mut("properties") {
            properties.retain(|name, _| !editable.contains(&name.as_str()));
        }
        value
    };
    require(rest(old) == rest(new), || "change properties that are not azlb's".to_owned())
}

/// Other people's tags go only where `systemTags` asks for that.
pub fn check_tags(settings: &Settings, old: &Tags, new: &Tags) -> Outcome {
    let is_ours = |key: &str| Owner::is_reserved_tag(key) || key.eq_ignore_ascii_case("service");
    let lost = old.iter().find(|(key, _)| new.get(key).is_none() && !is_ours(key) && settings.system_tags.is_empty());
    lost.map_or(Ok(()), |(key, _)| Err(format!("remove the tag {key}")))
}

/// What a write does to one named part.
pub enum Edit<'p, T> {
    Add(&'p T),
    Change(&'p T, &'p T),
    Remove(&'p T),
}

/// `identify` gives a part's key and its document.
pub fn edits<'p, T>(old: &'p [T], new: &'p [T], identify: fn(&T) -> (&str, &Document)) -> Vec<Edit<'p, T>> {
    let mut added: HashMap<&str, &T> = new.iter().map(|part| (identify(part).0, part)).collect();
    let edit = |part: &'p T| match added.remove(identify(part).0) {
        Some(next) => (!is_same(identify(part).1, identify(next).1)).then_some(Edit::Change(part, next)),
        None => Some(Edit::Remove(part)),
    };
    let mut edits: Vec<_> = old.iter().filter_map(edit).collect();
    edits.extend(new.iter().filter(|part| added.contains_key(identify(part).0)).map(Edit::Add));
    edits
}
