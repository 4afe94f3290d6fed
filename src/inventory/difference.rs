//! Where Azure has not stored what a write changed.
//!
//! Only what the write changed is compared, because Azure fills in defaults and read-only fields everywhere else.
//! Documents stay unparsed wherever they are equal, which is nearly everywhere.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::Document;

/// Azure spells these its own way, or sets them itself.
const AZURES_OWN: [&str; 4] = ["etag", "provisioningstate", "location", "type"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Field(String),
    /// An entry of a list, by its name, its ID or else its value, in lower case.
    Entry(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    path: Vec<Step>,
    /// Null where there is none. An entry of a list is `true` where it is there.
    sent: Value,
    stored: Value,
}

/// One place in the document before a write, in the write, and in the document after it.
type Versions<'a> = [Option<&'a RawValue>; 3];

/// `None` stands for a resource that does not exist.
pub fn between(before: Option<&Document>, sent: &Document, stored: Option<&Document>) -> Vec<Difference> {
    let mut found = Vec::new();
    match stored {
        Some(_) => compare([before, Some(sent), stored].map(|it| it?.parse().ok()), &mut Vec::new(), &mut found),
        None => found.push(Difference { path: Vec::new(), sent: true.into(), stored: Value::Null }),
    }
    found
}

fn compare(versions: Versions, path: &mut Vec<Step>, found: &mut Vec<Difference>) {
    let [before, sent, stored] = versions.map(|raw| raw.map_or("null", RawValue::get));
    if sent == before || sent == stored {
        return;
    }
    let shape = if sent == "null" { before } else { sent };
    if shape.starts_with('{') {
        let fields = |raw: Option<_>| parse::<BTreeMap<String, &RawValue>>(raw).into_iter();
        for (key, (name, versions)) in align(versions.map(fields)) {
            if is_tags(path) || !AZURES_OWN.contains(&key.as_str()) {
                path.push(Step::Field(name));
                compare(versions, path, found);
                path.pop();
            }
        }
    } else if shape.starts_with('[') {
        let entries = |raw: Option<_>| parse::<Vec<&RawValue>>(raw).into_iter().map(|entry| (identity(entry), entry));
        for (key, (_, versions)) in align(versions.map(entries)) {
            path.push(Step::Entry(key));
            let [before, sent, stored] = versions.map(|it| it.map(RawValue::get));
            if sent.is_some() && stored.is_some() {
                compare(versions, path, found);
            } else if sent != before && sent.is_some() != stored.is_some() {
                let [sent, stored] = [sent, stored].map(|it| it.map_or(Value::Null, |_| true.into()));
                found.push(Difference { path: path.clone(), sent, stored });
            }
            path.pop();
        }
    } else {
        let [before, sent, stored] = versions.map(parse::<Value>);
        let is_tag = path.split_last().is_some_and(|(_, parent)| is_tags(parent));
        // Azure may put a value of its own in the place of one that was taken out.
        let is_replaced = is_unset(&sent) && !is_same(&stored, &before) && !sent.is_boolean();
        let is_kept = is_same(&sent, &before) || is_same(&sent, &stored) || is_replaced;
        if sent != before && sent != stored && (is_tag || !is_kept) {
            found.push(Difference { path: path.clone(), sent, stored });
        }
    }
}

fn is_tags(path: &[Step]) -> bool {
    matches!(path, [Step::Field(name)] if name == "tags")
}

fn parse<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// Lines the children of three versions up by their names in lower case.
fn align<'a>(children: [impl Iterator<Item = (String, &'a RawValue)>; 3]) -> BTreeMap<String, (String, Versions<'a>)> {
    let mut aligned = BTreeMap::new();
    for (index, children) in children.into_iter().enumerate() {
        for (name, raw) in children {
            aligned.entry(name.to_lowercase()).or_insert((name, [None; 3])).1[index] = Some(raw);
        }
    }
    aligned
}

fn identity(entry: &RawValue) -> String {
    #[derive(Default, Deserialize)]
    struct Head {
        name: Option<String>,
        id: Option<String>,
    }

    let Head { name, id } = parse(Some(entry));
    name.or(id).unwrap_or_else(|| plain(&parse(Some(entry))))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || *value == 0 || *value == ""
}

fn is_same(one: &Value, other: &Value) -> bool {
    is_unset(one) && is_unset(other) || plain(one).eq_ignore_ascii_case(&plain(other))
}

impl Difference {
    /// A write succeeded and left its resource `Failed`, as it was.
    pub fn still_failed() -> Self {
        let path = vec![Step::Field("provisioningState".to_owned())];
        Self { path, sent: "Succeeded".into(), stored: "Failed".into() }
    }

    /// The same for two writes that ask for the same.
    pub fn key(&self) -> String {
        format!("{:?} {}", self.path, self.sent).to_lowercase()
    }

    pub fn tag(&self) -> Option<&str> {
        self.path.split_last().filter(|(_, parent)| is_tags(parent)).and(self.field())
    }

    /// The name of the field that differs, unless a whole entry of a list does.
    pub fn field(&self) -> Option<&str> {
        if let Step::Field(name) = self.path.last()? { Some(name) } else { None }
    }

    /// Gives a field the value that was sent. Returns false, and leaves it, if it no longer has the one that was stored.
    pub fn hide_in(&self, document: &mut Value) -> bool {
        let Some((Step::Field(name), parents)) = self.path.split_last() else { return false };
        if self.tag().is_some() && document["tags"].is_null() {
            document["tags"] = Value::Object(Default::default());
        }
        let parent = parents.iter().try_fold(document, |value, step| match step {
            Step::Field(name) => value.get_mut(name),
            Step::Entry(key) => (value.as_array_mut()?.iter_mut())
                .find(|entry| entry["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(key))),
        });
        let Some(fields) = parent.and_then(Value::as_object_mut) else { return false };
        let name = fields.keys().find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name).clone();
        if *fields.get(&name).unwrap_or(&Value::Null) != self.stored {
            return false;
        }
        if self.sent.is_null() {
            fields.remove(&name)
        } else {
            fields.insert(name, self.sent.clone())
        };
        true
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.path.iter().map(|(Step::Field(name) | Step::Entry(name))| name.as_str());
        let place = match self.tag() {
            Some(key) => format!("the tag {key}"),
            None if self.path.is_empty() => "the resource".to_owned(),
            None => steps.filter(|name| *name != "properties").collect::<Vec<_>>().join("/"),
        };
        match (&self.sent, &self.stored) {
            (_, Value::Null) => write!(f, "{place} is missing"),
            (Value::Null, _) => write!(f, "{place} is still there"),
            (sent, stored) => write!(f, "{place} is {stored} instead of {sent}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn told(before: Value, sent: Value, stored: Value) -> Vec<String> {
        between(Some(&before.into()), &sent.into(), Some(&stored.into())).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn what_azure_fills_in_or_respells_is_no_difference() {
        let before = json!({"rules": [{"name": "a", "reset": true, "address": "10.0.0.4"}]});
        let sent =
            json!({"location": "East US", "rules": [{"name": "a"}, {"name": "b", "to": {"id": "/X"}, "on": false}]});
        let stored = json!({"location": "eastus", "etag": "1", "rules": [
            {"name": "B", "to": {"id": "/x"}, "timeout": 4}, {"name": "a", "reset": false, "address": "10.0.0.5"}]});
        assert_eq!(told(before, sent, stored), [""; 0]);
    }

    #[test]
    fn each_change_that_was_undone_is_named() {
        let before = json!({"tags": {"old": ""}, "rules": [{"name": "gone"}, {"name": "a", "to": ["1"], "port": 1}]});
        let sent = json!({"tags": {"Type": "a"}, "rules": [{"name": "a", "to": ["2"], "port": 2}, {"name": "new"}]});
        let stored = json!({"tags": {"old": "", "type": "b"}, "rules": before["rules"]});
        let expected = [
            "rules/a/port is 1 instead of 2",
            "rules/a/to/1 is still there",
            "rules/a/to/2 is missing",
            "rules/gone is still there",
            "rules/new is missing",
            "the tag old is still there",
            "the tag Type is \"b\" instead of \"a\"",
        ];
        assert_eq!(told(before, sent, stored), expected);
    }
}
