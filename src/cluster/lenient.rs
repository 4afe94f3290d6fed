//! Decoders that cannot fail, as one object that does not decode would fail the whole list that holds it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::Labels;

/// A field, or why it does not decode.
#[derive(Clone, Debug)]
pub(super) struct Attempt<T>(pub Result<T, String>);

impl<T: Default> Default for Attempt<T> {
    fn default() -> Self {
        Self(Ok(T::default()))
    }
}

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for Attempt<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decoded = serde_json::from_value::<Option<T>>(Value::deserialize(deserializer)?);
        Ok(Self(decoded.map(Option::unwrap_or_default).map_err(|error| error.to_string())))
    }
}

/// For `deserialize_with`: a field that does not decode counts as absent.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(field: D) -> Result<T, D::Error> {
    Ok(Attempt::deserialize(field)?.0.unwrap_or_default())
}

/// Kubernetes takes later times than a [`Timestamp`] holds.
pub(super) fn timestamp(text: &str) -> Timestamp {
    text.parse().unwrap_or(Timestamp::MAX)
}

/// Leaves out `managedFields` above all, which is often half of an object.
pub(super) fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kept {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
        labels: Option<Labels>,
        annotations: Option<Labels>,
        finalizers: Option<Vec<String>>,
    }

    let kept = Kept::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: kept.name,
        namespace: kept.namespace,
        uid: kept.uid,
        resource_version: kept.resource_version,
        generation: kept.generation,
        creation_timestamp: kept.creation_timestamp.as_deref().map(timestamp).map(Time),
        deletion_timestamp: kept.deletion_timestamp.as_deref().map(timestamp).map(Time),
        labels: kept.labels,
        annotations: kept.annotations,
        finalizers: kept.finalizers,
        ..ObjectMeta::default()
    })
}
