//! An HTTP request, parsed into what it asks for.

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::Value;

use super::reply::Refusal;
use crate::model::{Kind, ResourceGroup, ResourceId};

pub struct Request {
    pub method: Method,
    /// The scheme and host, for links in the reply.
    pub origin: String,
    pub path: String,
    pub target: Target,
    pub body: Bytes,
    query: Vec<(String, String)>,
    headers: HeaderMap,
}

pub enum Target {
    Resource(ResourceId),
    /// A segment after an ID: an action, the instance view or a list of children.
    Below(ResourceId, String),
    /// The resources of one kind in a group, or else in the subscription.
    List(Kind, Option<ResourceGroup>),
    /// `result` tells the `Location` URL from the `Azure-AsyncOperation` one.
    Operation {
        number: usize,
        result: bool,
    },
    ComputeProvider,
    Unknown,
}

const LARGEST_BODY: usize = 4 << 20;
const LISTED: [Kind; 9] = [
    Kind::PublicIp,
    Kind::PublicIpPrefix,
    Kind::LoadBalancer,
    Kind::SecurityGroup,
    Kind::PrivateLink,
    Kind::VirtualNetwork,
    Kind::Nic,
    Kind::Vm,
    Kind::ScaleSet,
];

impl Request {
    pub fn parse(request: http::Request<Bytes>) -> Self {
        let (parts, body) = request.into_parts();
        let host = parts.uri.authority().map(|host| host.as_str()).or_else(|| parts.headers.get("host")?.to_str().ok());
        let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy().into_owned();
        Self {
            origin: format!("{}://{}", parts.uri.scheme_str().unwrap_or("https"), host.unwrap_or("localhost")),
            target: Target::parse(&path).unwrap_or(Target::Unknown),
            path,
            query: url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            method: parts.method,
            headers: parts.headers,
            body,
        }
    }

    pub fn id(&self) -> Option<&ResourceId> {
        match &self.target {
            Target::Resource(id) => Some(id),
            Target::Below(id, _) if self.method == Method::POST => Some(id),
            _ => None,
        }
    }

    pub fn kind(&self) -> Kind {
        match &self.target {
            Target::Below(id, name) if self.method == Method::GET && name != "instanceview" => {
                id.child(name, "any").kind()
            }
            Target::Resource(id) | Target::Below(id, _) => id.kind(),
            Target::List(kind, _) => *kind,
            _ => Kind::Other,
        }
    }

    pub fn subscription(&self) -> &str {
        self.path.split('/').nth(2).unwrap_or_default()
    }

    pub fn is_for_compute(&self) -> bool {
        self.path.split('/').any(|segment| segment.eq_ignore_ascii_case("Microsoft.Compute"))
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> Result<Value, Refusal> {
        if self.body.len() > LARGEST_BODY {
            return Err(Refusal::new(413, "RequestContentTooLarge", "The request is larger than 4 MB."));
        }
        let body = serde_json::from_slice(&self.body).ok().filter(Value::is_object);
        body.ok_or_else(|| Refusal::invalid("InvalidRequestContent", "The body is not a JSON object."))
    }

    pub fn require_version(&self) -> Result<(), Refusal> {
        let missing = || Refusal::invalid("MissingApiVersionParameter", "Every request needs an api-version.");
        self.parameter("api-version").map(drop).ok_or_else(missing)
    }

    /// This request's URL, for the page that follows the resource `last`.
    pub fn next_link(&self, last: &str) -> String {
        let kept = self.query.iter().filter(|(key, _)| key != "$skiptoken");
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("{}{}?{}", self.origin, self.path, query.extend_pairs(kept).append_pair("$skiptoken", last).finish())
    }

    pub fn unsupported(&self) -> Refusal {
        Refusal::invalid("UnsupportedRequest", format!("The simulator does not serve {} {}.", self.method, self.path))
    }
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let folded = path.to_ascii_lowercase();
        let kind = |name: &str| LISTED.into_iter().find(|kind| kind.type_name().eq_ignore_ascii_case(name));
        let segments: Vec<&str> = folded.strip_prefix("/subscriptions/")?.split('/').collect();
        Some(match segments[..] {
            [_, "providers", "microsoft.compute"] => Self::ComputeProvider,
            [_, "providers", _, name] => Self::List(kind(name)?, None),
            [_, "providers", _, "locations", _, list, number] => {
                Self::Operation { number: number.parse().ok()?, result: list == "operationresults" }
            }
            [subscription, "resourcegroups", group, "providers", _, name] => {
                Self::List(kind(name)?, Some(ResourceGroup::new(subscription, group)))
            }
            [.., last] if segments.len().is_multiple_of(2) => {
                Self::Below(path.rsplit_once('/')?.0.parse().ok()?, last.to_owned())
            }
            _ => Self::Resource(path.parse().ok()?),
        })
    }
}
