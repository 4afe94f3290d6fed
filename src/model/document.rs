//! ARM documents as raw JSON. A PUT replaces a resource, so whatever azlb does not edit goes back byte for byte.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The JSON of one Azure resource, exactly as ARM sent it or will receive it. Cloning is cheap.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Document(Arc<RawValue>);

impl Document {
    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Reads the document as `T`: a `serde_json::Value`, or a model from `azure_mgmt_network`, say.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(raw_json(value).into())
    }

    /// A copy with the changes that `edit` makes.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut value = self.parse().unwrap_or_default();
        edit(&mut value);
        value.into()
    }
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl FromStr for Document {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

fn raw_json(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("azlb's own values have only string keys")
}

/// A JSON object whose values stay unparsed. It takes a fraction of the memory of a parsed tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawObject(BTreeMap<String, Document>);

impl RawObject {
    /// Removes and parses a field. A missing or null one gives the default.
    pub fn take<T: DeserializeOwned + Default>(&mut self, field: &str) -> serde_json::Result<T> {
        self.0.remove(field).map_or(Ok(None), |raw| raw.parse()).map(Option::unwrap_or_default)
    }

    pub fn remove(&mut self, fields: &[&str]) {
        self.0.retain(|field, _| !fields.contains(&field.as_str()));
    }

    pub fn set(&mut self, field: &str, value: &impl Serialize) {
        self.0.insert(field.to_owned(), Document::of(value));
    }

    /// The object with these fields in the place of its own.
    pub(super) fn with<'a>(&'a self, fields: impl IntoIterator<Item = (&'a str, Field<'a>)>) -> Field<'a> {
        let own = self.0.iter().map(|(name, raw)| (name.as_str(), Field::Raw(raw)));
        Field::Object(own.chain(fields).collect())
    }
}

/// Borrowed parts of a large document, which is then written in one go and not once for each level.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Field<'a> {
    Raw(&'a Document),
    List(&'a [Document]),
    Object(BTreeMap<&'a str, Field<'a>>),
}

/// What must hold in Azure for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precondition {
    /// The resource does not exist yet: `If-None-Match: *`.
    Absent,
    /// The resource still has this ETag: `If-Match`.
    Unchanged(String),
    /// None, because Azure gave the resource no ETag.
    None,
}
