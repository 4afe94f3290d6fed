//! What other owners have made, and the check that it survives.

use serde_json::{Value, json};

use crate::model::ResourceId;
use crate::simulator::Azure;
use crate::simulator::json::{children, merge, property};

/// Starts the name of everything that a neighbour makes.
pub const FOREIGN: &str = "foreign";

pub enum Mark {
    /// Must stay exactly as it is.
    Resource(ResourceId, Value),
    /// A named child, which must stay and keep these properties.
    Child(ResourceId, &'static str, Value),
    /// An unknown property and a tag, which must stay for as long as the resource does.
    Field(ResourceId, String),
}

#[derive(Default)]
pub struct Marks(pub Vec<Mark>);

impl Marks {
    pub fn check(&mut self, azure: &Azure, written: &ResourceId) -> Result<(), String> {
        let id = written.root();
        let concerns =
            |mark: &Mark| matches!(mark, Mark::Resource(it, _) | Mark::Child(it, ..) | Mark::Field(it, _) if *it == id);
        if !self.0.iter().any(concerns) {
            return Ok(());
        }
        let current = azure.get(&id).unwrap_or_default();
        if current.is_null() {
            self.0.retain(|mark| !(concerns(mark) && matches!(mark, Mark::Field(..))));
        }
        for mark in self.0.iter().filter(|mark| concerns(mark)) {
            let (survives, what) = match mark {
                Mark::Resource(_, made) => (essence(current.clone()) == *made, id.name()),
                Mark::Field(_, name) => {
                    (current["tags"][name] == "kept" && *property(&current, name) == json!([1]), name.as_str())
                }
                Mark::Child(_, collection, made) => {
                    let holds = |child: &Value| {
                        made["properties"].as_object().unwrap().iter().all(|(name, it)| property(child, name) == it)
                    };
                    let found = children(&current, collection).iter().find(|child| child["name"] == made["name"]);
                    (found.is_some_and(holds), made["name"].as_str().unwrap())
                }
            };
            if !survives {
                return Err(format!("foreign content lost: {what}"));
            }
        }
        Ok(())
    }
}

/// A public IP without what changes when a frontend takes it.
pub fn essence(mut public_ip: Value) -> Value {
    merge(&mut public_ip, json!({ "etag": null, "properties": { "ipConfiguration": null } }));
    public_ip
}
