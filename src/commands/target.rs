//! The Service that a command line names.

use super::outcome::Failure;
use crate::model::{ServiceKey, is_dns_name};

/// `text` is `NAME` or `NAMESPACE/NAME`, and `flag` the value of `-n`.
pub fn key(text: &str, flag: Option<&str>, default_namespace: &str) -> Result<ServiceKey, Failure> {
    let (namespace, name) = match (text.split_once('/'), flag) {
        (Some((own, _)), Some(flag)) if own != flag => {
            return Err(format!("{text:?} is not in the namespace {flag:?} that -n names; leave one out").into());
        }
        (Some(both), _) => both,
        (None, flag) => (flag.unwrap_or(default_namespace), text),
    };
    if !is_dns_name(namespace) || !is_dns_name(name) {
        return Err(format!("{text:?} in {namespace:?} is not the name of a Service; use NAMESPACE/NAME").into());
    }
    Ok(ServiceKey::new(namespace, name))
}
