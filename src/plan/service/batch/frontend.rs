//! A frontend's document.

use serde_json::json;

use crate::model::Document;
use crate::plan::json::set_field;
use crate::plan::service::case::{Front, Site};

/// `zones` are those of a new private frontend.
pub fn document(front: &Front, zones: &[String]) -> Document {
    let old = front.replaces.map(|place| &place.frontend.raw);
    let blank = Document::from(json!({"name": front.name}));
    old.unwrap_or(&blank).edited(|frontend| {
        if !frontend["properties"].is_object() {
            frontend["properties"] = json!({});
        }
        match &front.site {
            Site::Public { id, .. } => frontend["properties"]["publicIPAddress"] = json!({"id": id.as_str()}),
            Site::Private { subnet, fixed } => {
                if old.is_none() && !zones.is_empty() {
                    frontend["zones"] = json!(zones);
                }
                let spec = &mut frontend["properties"];
                spec["subnet"] = json!({"id": subnet.as_str()});
                spec["privateIPAddressVersion"] = json!(front.family.as_str());
                spec["privateIPAllocationMethod"] = json!(if fixed.is_some() { "Static" } else { "Dynamic" });
                set_field(spec, "privateIPAddress", fixed.map(|address| json!(address)));
            }
        }
    })
}
