//! What Azure fills in on a write, and what it refuses.

mod addresses;
mod balancer;
mod machine;
mod private_link;
mod public_ip;
mod route_table;
mod security_group;
mod shared;

use std::collections::BTreeSet;

use serde_json::Value;

pub use balancer::check_pool;
pub use machine::check_site;
pub use public_ip::assign_public_address;
pub use shared::{BALANCER_RULES, FRONTENDS, LINKED_FRONTENDS, collections};

use super::reply::{Refusal, require};
use super::store::{LOCATION, Store};
use crate::model::{Kind, ResourceId};
use crate::simulator::json::{children, children_mut, property, take_property, text};

/// Makes sure that a resource and its children are objects, which the code that edits them relies on.
pub fn require_shape(kind: Kind, document: &Value) -> Result<(), Refusal> {
    let sound = |it: &Value| it.is_object() && (it["properties"].is_object() || it["properties"].is_null());
    let lists = collections(kind).iter().map(|collection| property(document, collection));
    let sound_list = |list: &Value| list.is_null() || list.as_array().is_some_and(|parts| parts.iter().all(sound));
    require!(sound(document) && lists.into_iter().all(sound_list), "InvalidRequestFormat", "The body is malformed.");
    Ok(())
}

/// Adds IDs, defaults and private addresses, and drops what is computed on reading.
pub fn complete(store: &Store, id: &ResourceId, document: &mut Value) -> Result<(), Refusal> {
    require_shape(id.kind(), document)?;
    let stored = store.get(id);
    let old = stored.map_or(&Value::Null, |stored| &stored.document);
    let id = stored.map_or(id, |stored| &stored.id);
    let provider = id.as_str().split('/').nth(6).unwrap_or_default();
    document["id"] = id.as_str().into();
    document["type"] = format!("{provider}/{}", id.kind().type_name()).into();
    if id.kind() != Kind::Instance {
        document["name"] = id.name().into();
    }
    if document["location"].is_null() {
        document["location"] = LOCATION.into();
    }
    forget_computed(document, &["ipConfiguration"]);
    for collection in collections(id.kind()) {
        if property(document, collection).is_null() {
            document["properties"][collection] = Value::Array(Vec::new());
        }
        for part in children_mut(document, collection) {
            part["id"] = format!("{id}/{collection}/{}", text(&part["name"])).into();
            forget_computed(part, &["backendIPConfigurations", "privateLinkServices"]);
            forget_computed(part, &BALANCER_RULES);
        }
    }
    match id.kind() {
        Kind::PublicIp => public_ip::complete(document),
        Kind::LoadBalancer => addresses::allocate(store, id, old, document, FRONTENDS)?,
        Kind::PrivateLink => addresses::allocate(store, id, old, document, "ipConfigurations")?,
        Kind::Nic => addresses::allocate(store, id, old, document, "ipConfigurations")?,
        _ => {}
    }
    Ok(())
}

fn forget_computed(resource: &mut Value, properties: &[&str]) {
    if let Some(fields) = resource.as_object_mut() {
        fields.remove("etag");
    }
    for name in properties.iter().chain(&["provisioningState"]) {
        take_property(resource, name);
    }
}

/// Judges a completed document.
pub fn check(store: &Store, id: &ResourceId, document: &Value) -> Result<(), Refusal> {
    let old = store.document(id).unwrap_or(&Value::Null);
    check_name(id.as_str(), id.name())?;
    let fits = id.kind() != Kind::PrivateLink || (2..=64).contains(&id.name().len());
    require!(fits, "InvalidResourceName", "The name of {id} needs 2 to 64 characters.");
    check_tags(id, &document["tags"])?;
    for collection in collections(id.kind()) {
        let mut names = BTreeSet::new();
        for part in children(document, collection) {
            let (id, name) = (text(&part["id"]), text(&part["name"]));
            check_name(id, name)?;
            require!(names.insert(name.to_lowercase()), "DuplicateResourceName", "{id} is there twice.");
        }
    }
    match id.kind() {
        Kind::PublicIp => public_ip::check(store, id, old, document),
        Kind::LoadBalancer => balancer::check(store, id, old, document),
        Kind::RouteTable => route_table::check(document),
        Kind::SecurityGroup => security_group::check(document),
        Kind::PrivateLink => private_link::check(store, id, document),
        Kind::Nic | Kind::Instance | Kind::ScaleSet => machine::check(store, id, old, document),
        _ => Ok(()),
    }
}

pub fn check_deletion(store: &Store, id: &ResourceId) -> Result<(), Refusal> {
    let old = store.document(id).unwrap_or(&Value::Null);
    match id.kind() {
        Kind::PublicIp => {
            let user = store.frontends_by_public_ip().remove(id.folded()).unwrap_or_default();
            require!(user.is_empty(), "PublicIPAddressCannotBeDeleted", "{id} is still allocated to {user}.");
        }
        Kind::LoadBalancer => balancer::check_removals(store, old, &Value::Null)?,
        Kind::PrivateLink => {
            let code = "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted";
            require!(children(old, "privateEndpointConnections").is_empty(), code, "{id} has endpoint connections.");
        }
        Kind::Nic => {
            require!(property(old, "virtualMachine").is_null(), "NicInUse", "{id} is attached to a VM.");
        }
        _ => {}
    }
    Ok(())
}

fn check_name(id: &str, name: &str) -> Result<(), Refusal> {
    let valid = name.len() <= 80
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-'])
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    require!(valid, "InvalidResourceName", "The name of {id} is invalid.");
    Ok(())
}

fn check_tags(id: &ResourceId, tags: &Value) -> Result<(), Refusal> {
    let mut names = BTreeSet::new();
    for (name, value) in tags.as_object().into_iter().flatten() {
        let valid = name.chars().count() <= 512 && !name.contains(['<', '>', '%', '&', '\\', '?', '/']);
        require!(valid, "InvalidTagNameCharacters", "The tag name {name} of {id} is invalid.");
        require!(text(value).chars().count() <= 256, "InvalidTagValueLength", "The tag {name} of {id} is too long.");
        require!(names.insert(name.to_lowercase()), "DuplicateTagKey", "{id} has the tag {name} twice.");
    }
    require!(names.len() <= 50, "TooManyTags", "{id} has more than 50 tags.");
    Ok(())
}
