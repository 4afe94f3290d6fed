//! Finds the one mapping that a cloud config holds.

use serde::de::IgnoredAny;

use crate::config::tree::{Content, Fault, Node, read_documents};

/// Hands the mapping to `read`. An error never quotes the source, which may hold secrets.
pub fn with_mapping<T>(source: &str, mut read: impl FnMut(Node<'_>) -> T) -> Result<T, String> {
    let looks_like_json = source.trim_start().starts_with(['{', '/']);
    let json_error = serde_json::from_str::<IgnoredAny>(source).err().filter(|_| looks_like_json);
    let mut result = None;
    let outcome = read_documents(source, |root| match root.content() {
        Content::Null => Ok(()),
        _ if result.is_some() => Err(root.fault("holds several YAML documents; keep one")),
        // As YAML, a trailing comma is fine, but a `//` comment would swallow the key after it.
        _ if json_error.is_some() && has_comment_as_key(root) => Err(root.fault("has a comment")),
        Content::Map => {
            result = Some(read(root));
            Ok(())
        }
        _ => Err(root.fault("is not a JSON object or a YAML mapping of keys to values")),
    });
    outcome.map_err(|Fault { line, message }| match json_error {
        Some(json) => format!("is not valid JSON: {json}; check the commas and quotes, and remove comments"),
        None => format!("at line {line} {message}"),
    })?;
    result.ok_or_else(|| "is empty".to_owned())
}

fn has_comment_as_key(node: Node<'_>) -> bool {
    let is_comment = |key: Node<'_>| key.text().is_some_and(|key| key.starts_with('/'));
    node.items().any(has_comment_as_key)
        || node.pairs().any(|(key, value)| is_comment(key) || has_comment_as_key(value))
}
