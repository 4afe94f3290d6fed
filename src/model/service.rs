//! How a Service is identified, in Kubernetes and in Azure names.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A Service's namespace and name. It outlives a restore, which the UID does not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceKey(Arc<str>);

impl ServiceKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    /// `namespace/name`
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

const BASE_LENGTH: usize = 32;

/// The part of an Azure name that comes from a Service's UID: `a` and 31 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Base([u8; BASE_LENGTH]);

impl Base {
    pub fn from_uid(uid: &str) -> Self {
        let mut base = [b'0'; BASE_LENGTH];
        let digits = uid.bytes().filter(u8::is_ascii_hexdigit).map(|digit| digit.to_ascii_lowercase());
        for (slot, digit) in base.iter_mut().zip(std::iter::once(b'a').chain(digits)) {
            *slot = digit;
        }
        Self(base)
    }

    /// The base that a generated name starts with, in any letter case.
    pub fn leading(name: &str) -> Option<Self> {
        let mut base: [u8; BASE_LENGTH] = *name.as_bytes().first_chunk()?;
        base.make_ascii_lowercase();
        (base[0] == b'a' && base.iter().all(u8::is_ascii_hexdigit)).then_some(Self(base))
    }

    /// The first base that follows a hyphen, as in the name of a public IP.
    pub fn within(name: &str) -> Option<Self> {
        name.split('-').skip(1).filter(|part| part.len() == BASE_LENGTH).find_map(Self::leading)
    }

    /// The base in the name of a frontend or a public IP.
    pub fn of_maker(name: &str) -> Option<Self> {
        Self::leading(name).or_else(|| Self::within(name))
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl From<Base> for String {
    fn from(base: Base) -> Self {
        base.as_str().to_owned()
    }
}

impl TryFrom<String> for Base {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::leading(&text).ok_or_else(|| format!("{text:?} does not come from a UID"))
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A Service's `LoadBalancerReady` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub ready: bool,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub const TYPE: &str = "LoadBalancerReady";
}

#[test]
fn a_base_is_found_in_generated_names_only() {
    let base = Base::from_uid("0f8b2c1e-1111-4222-8333-444455556666");
    assert_eq!(base.as_str(), "a0f8b2c1e11114222833344445555666");
    assert_eq!(Base::leading("A0F8B2C1E11114222833344445555666-TCP-80"), Some(base));
    assert_eq!(Base::within(&format!("my-cluster-{base}-IPv6")), Some(base));
    assert_eq!(Base::leading("api-server-rule-made-by-the-installer"), None);
}
