//! A [`ServicePatch`] as a strategic merge patch of the status subresource, which also admits finalizers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::Status;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::client::describe;
use super::slim::SlimService;
use super::{ClusterError, ConditionEdit, FinalizerEdit, RecordEdit, ServicePatch};
use crate::model::Condition;

/// The API's limit on a condition's message, in bytes.
const LONGEST_MESSAGE: usize = 32 * 1024;

pub(super) async fn send(client: &Client, patch: &ServicePatch) -> Result<(), ClusterError> {
    let services = Api::<SlimService>::namespaced(client.clone(), patch.key.namespace());
    let params = PatchParams { field_manager: Some("azlb".to_owned()), ..PatchParams::default() };
    match services.patch_status(patch.key.name(), &params, &Patch::Strategic(body(patch))).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if is_outdated(&status) => Err(ClusterError::Outdated),
        Err(error) => Err(ClusterError::Failed(describe(&error))),
    }
}

fn body(patch: &ServicePatch) -> Value {
    let mut body = json!({ "metadata": { "uid": patch.uid } });
    if let Some(version) = &patch.resource_version {
        body["metadata"]["resourceVersion"] = json!(version);
    }
    match &patch.finalizer {
        Some(FinalizerEdit::Add(name)) => body["metadata"]["finalizers"] = json!([name]),
        Some(FinalizerEdit::Remove(name)) => body["metadata"]["$deleteFromPrimitiveList/finalizers"] = json!([name]),
        None => {}
    }
    if let Some(addresses) = &patch.ingress {
        let ingress: Vec<Value> = addresses.iter().map(|address| json!({ "ip": address })).collect();
        body["status"]["loadBalancer"]["ingress"] = if ingress.is_empty() { Value::Null } else { ingress.into() };
    }
    let conditions: Vec<Value> = patch.condition.iter().map(condition).chain(patch.record.iter().map(record)).collect();
    if !conditions.is_empty() {
        body["status"]["conditions"] = conditions.into();
    }
    body
}

fn condition(edit: &ConditionEdit) -> Value {
    let ConditionEdit::Set { condition, transition } = edit else {
        return json!({ "type": Condition::TYPE, "$patch": "delete" });
    };
    let mut entry = json!({
        "type": Condition::TYPE,
        "status": if condition.ready { "True" } else { "False" },
        "reason": condition.reason,
        "message": shortened(&condition.message, LONGEST_MESSAGE),
    });
    if *transition {
        entry["lastTransitionTime"] = json!(Time(Timestamp::now()));
    }
    entry
}

fn record(RecordEdit { condition, text }: &RecordEdit) -> Value {
    let Some(text) = text else { return json!({ "type": condition, "$patch": "delete" }) };
    let now = Time(Timestamp::now());
    json!({ "type": condition, "status": "True", "reason": "Stored", "message": text, "lastTransitionTime": now })
}

/// Validation runs on the patched object, so some news of a changed Service arrives as a validation error.
pub(super) fn is_outdated(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    matches!(status.code, 404 | 409)
        || causes.any(|cause| {
            let replaced = cause.field == "metadata.uid";
            let deleting_or_retyped = cause.reason == "FieldValueForbidden"
                && (cause.field == "metadata.finalizers" || cause.field.ends_with("loadBalancer.ingress"));
            replaced || deleting_or_retyped
        })
}

/// At most `limit` bytes of the text, with a mark where it was cut.
pub(super) fn shortened(text: &str, limit: usize) -> String {
    const MARK: &str = "…";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(limit.saturating_sub(MARK.len()))])
}
