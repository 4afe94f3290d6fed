//! What a call is about, which decides its API version, its priority and the quotas that it draws on.

use crate::model::{Collection, Kind, ResourceId};

/// The service that answers a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    /// ARM itself.
    Resources,
    Network,
    Compute,
}

/// Calls that come in great numbers must not delay the few on which every Service depends. Each class has connections
/// of its own, and leaves some of every limit to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Load balancers, security groups and the like, through which a Service is closed or restricted.
    Shared,
    /// Single public IPs.
    Addresses,
    Machines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Get,
    List,
    /// A read of a long-running operation's status.
    Poll,
    Put,
    Post,
    Delete,
}

impl Access {
    pub fn method(self) -> http::Method {
        match self {
            Self::Get | Self::List | Self::Poll => http::Method::GET,
            Self::Put => http::Method::PUT,
            Self::Post => http::Method::POST,
            Self::Delete => http::Method::DELETE,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub path: &'a str,
    pub kind: Kind,
}

impl<'a> From<&'a ResourceId> for Target<'a> {
    fn from(id: &'a ResourceId) -> Self {
        Self { path: id.as_str(), kind: id.kind() }
    }
}

impl<'a> From<&'a Collection> for Target<'a> {
    fn from(collection: &'a Collection) -> Self {
        Self { path: collection.as_str(), kind: collection.kind() }
    }
}

impl<'a> Target<'a> {
    pub fn subscription(self) -> &'a str {
        self.path.split('/').nth(2).unwrap_or_default()
    }

    pub fn provider(self) -> Provider {
        match self.kind {
            Kind::Other if self.types().next().is_none() => Provider::Resources,
            Kind::Other if self.is_under_compute() && !self.is_scale_set_nic() => Provider::Compute,
            kind if kind.is_compute() => Provider::Compute,
            _ => Provider::Network,
        }
    }

    pub fn priority(self, access: Access) -> Priority {
        match self.kind {
            kind if kind.is_machine() || self.is_scale_set_nic() => Priority::Machines,
            Kind::PublicIp if access != Access::List => Priority::Addresses,
            _ => Priority::Shared,
        }
    }

    /// The API version to ask for, and the one for clouds that refuse it.
    ///
    /// A PUT erases what its version does not know, so the newer one is worth a refused request.
    pub fn api_versions(self) -> (&'static str, Option<&'static str>) {
        match self.provider() {
            Provider::Resources => ("2021-04-01", None),
            Provider::Network if self.is_scale_set_nic() => ("2018-10-01", None),
            Provider::Network => ("2025-05-01", Some("2024-03-01")),
            Provider::Compute => ("2025-04-01", Some("2024-07-01")),
        }
    }

    /// The provider's name, then types and names in turn.
    fn provider_path(self) -> impl Iterator<Item = &'a str> {
        let in_group = self.path.split('/').nth(3).is_some_and(|word| word.eq_ignore_ascii_case("resourceGroups"));
        self.path.split('/').skip(if in_group { 6 } else { 4 })
    }

    fn types(self) -> impl Iterator<Item = &'a str> {
        self.provider_path().skip(1).step_by(2)
    }

    fn is_under_compute(self) -> bool {
        self.provider_path().next().is_some_and(|name| name.eq_ignore_ascii_case("Microsoft.Compute"))
    }

    /// Network serves these, although their path says Compute.
    fn is_scale_set_nic(self) -> bool {
        self.is_under_compute() && self.types().any(|name| name.eq_ignore_ascii_case("networkInterfaces"))
    }
}
