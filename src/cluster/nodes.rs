//! Writes to Nodes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::ClusterError;
use super::client::describe;
use super::patch::is_outdated;
use super::slim::SlimNode;
use crate::model::{NodeAction, NodeEdit};

pub(super) async fn send(client: &Client, edit: &NodeEdit) -> Result<(), ClusterError> {
    let (nodes, name) = (Api::<SlimNode>::all(client.clone()), &edit.name);
    let params = PatchParams { field_manager: Some("azlb".to_owned()), ..PatchParams::default() };
    let result = match edit.action {
        NodeAction::Delete => {
            let resource_version = edit.required_version().map(str::to_owned);
            let preconditions = Preconditions { uid: Some(edit.uid.clone()), resource_version };
            nodes.delete(name, &DeleteParams::default().preconditions(preconditions)).await.map(drop)
        }
        // A strategic patch merges conditions by type. It would merge addresses so too, of which a type has several.
        NodeAction::SetNetwork { .. } => {
            nodes.patch_status(name, &params, &Patch::Strategic(body(edit))).await.map(drop)
        }
        NodeAction::SetAddresses { .. } => nodes.patch_status(name, &params, &Patch::Merge(body(edit))).await.map(drop),
        _ => nodes.patch(name, &params, &Patch::Merge(body(edit))).await.map(drop),
    };
    result.map_err(|error| match error {
        kube::Error::Api(status) if is_outdated(&status) => ClusterError::Outdated,
        error => ClusterError::Failed(describe(&error)),
    })
}

fn body(edit: &NodeEdit) -> Value {
    let mut body = json!({ "metadata": { "uid": edit.uid } });
    if let Some(version) = edit.required_version() {
        body["metadata"]["resourceVersion"] = json!(version);
    }
    match &edit.action {
        NodeAction::Initialise { provider_id, labels, taints } => {
            body["metadata"]["labels"] = json!(labels);
            body["spec"]["taints"] = json!(taints);
            if let Some(id) = provider_id {
                body["spec"]["providerID"] = json!(id);
            }
        }
        NodeAction::Label(labels) => body["metadata"]["labels"] = json!(labels),
        NodeAction::SetAddresses { internal, external, names } => {
            let internal = internal.iter().map(|ip| json!({ "type": "InternalIP", "address": ip }));
            let external = external.iter().map(|ip| json!({ "type": "ExternalIP", "address": ip }));
            let names = names.iter().map(|(kind, name)| json!({ "type": kind, "address": name }));
            body["status"]["addresses"] = internal.chain(external).chain(names).collect();
        }
        NodeAction::ShutDown(taints) | NodeAction::Resume(taints) => body["spec"]["taints"] = json!(taints),
        NodeAction::SetRanges(ranges) => body["spec"] = json!({ "podCIDR": ranges.first(), "podCIDRs": ranges }),
        NodeAction::SetNetwork { available } => {
            let (status, reason, message) = match available {
                true => ("False", "RouteCreated", "The Node has every route that it needs"),
                false => ("True", "NoRouteCreated", "No route carries traffic to the Node's pods yet"),
            };
            let now = Time(Timestamp::now());
            body["status"]["conditions"] = json!([{
                "type": "NetworkUnavailable",
                "status": status,
                "reason": reason,
                "message": message,
                "lastTransitionTime": now,
                "lastHeartbeatTime": now,
            }]);
        }
        NodeAction::Delete => {}
    }
    body
}
