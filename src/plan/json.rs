//! Edits to the JSON of a request.

use serde_json::Value;

/// Sets or removes a field of a JSON object.
pub fn set_field(object: &mut Value, field: &str, value: Option<Value>) {
    if let Some(fields) = object.as_object_mut() {
        match value {
            Some(value) => fields.insert(field.to_owned(), value),
            None => fields.remove(field),
        };
    }
}
