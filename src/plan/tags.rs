//! The tags that the cloud config asks for, and where a new resource lives.

use serde_json::{Value, json};

use crate::config::Settings;
use crate::model::{Owner, Tags};

/// Applies the configured tags and then `extra`. Others go only if `prune` is true and `systemTags` is set.
pub fn apply(settings: &Settings, tags: &mut Tags, extra: &Tags, prune: bool) {
    let wanted: Tags = settings.tags.iter().chain(extra.iter()).collect();
    if prune && !settings.system_tags.is_empty() {
        let legacy_owner = settings.owner.key_in(tags, settings.owner.service_tag());
        let is_system =
            |key: &str| settings.system_tags.iter().any(|it| key.to_lowercase().starts_with(&it.to_lowercase()));
        tags.retain(|key| {
            wanted.get(key).is_some()
                || Owner::is_reserved_tag(key)
                || key.eq_ignore_ascii_case(legacy_owner)
                || is_system(key)
        });
    }
    for (key, value) in wanted.iter() {
        let has_room = tags.get(key).is_some() || tags.iter().count() < Tags::MOST;
        if has_room && !tags.get(key).is_some_and(|old| old.eq_ignore_ascii_case(value)) {
            tags.set(key, value);
        }
    }
}

/// For a load balancer or security group, which others tag too: without configured tags, nothing is pruned.
pub fn apply_shared(settings: &Settings, tags: &mut Tags) {
    apply(settings, tags, &Tags::default(), !settings.tags.is_empty());
}

/// The keys that differ, for people.
pub fn describe_change(old: &Tags, new: &Tags) -> String {
    let set =
        new.iter().filter(|(key, value)| old.get(key) != Some(value)).map(|(key, value)| format!("{key}={value}"));
    let removed = old.iter().filter(|(key, _)| new.get(key).is_none()).map(|(key, _)| format!("no {key}"));
    format!("tags {}", set.chain(removed).collect::<Vec<_>>().join(", "))
}

/// The top of a new resource's document.
pub fn new_resource(settings: &Settings) -> Value {
    let mut resource = json!({"location": settings.location});
    if let Some(name) = &settings.edge_zone {
        resource["extendedLocation"] = json!({"name": name, "type": "EdgeZone"});
    }
    resource
}
