//! Objects that a caller holds in full, reduced as if a watch had brought them. `None` is one that a watch would drop.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1 as discovery;
use serde::Serialize;

use super::slim::{Slim, SlimNamespace, SlimNode, SlimSlice};
use crate::model::{EndpointSlice, Namespace, Node};

pub fn node(node: &core::Node) -> Option<Node> {
    reduce::<SlimNode>(node)
}

pub fn slice(slice: &discovery::EndpointSlice) -> Option<EndpointSlice> {
    let mut slice = slice.clone();
    slice.metadata.namespace.get_or_insert_with(|| "default".to_owned());
    reduce::<SlimSlice>(&slice)
}

pub fn namespace(namespace: &core::Namespace) -> Option<Namespace> {
    reduce::<SlimNamespace>(namespace)
}

fn reduce<S: Slim>(object: &impl Serialize) -> Option<S::Reduced> {
    serde_json::to_value(object).and_then(serde_json::from_value::<S>).ok()?.reduce()
}
