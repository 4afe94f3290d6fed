//! Kubernetes objects as they are read. Fields that are not named here, such as a Node's images, are never built.
//!
//! Name no type of `k8s_openapi` that holds a time: the API server takes times that it cannot decode.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;

use ipnet::IpNet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1 as discovery;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};
use kube::Resource;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::warn;

use super::lenient::{Attempt, or_default, slim_metadata};
use super::{Change, Delta};
use crate::model::{EndpointSlice, Namespace, Node, NodeDetail, Provider, ServiceKey, Taint};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

pub(super) trait Slim: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + 'static {
    type Reduced: Send + 'static;

    /// Objects without this label are not asked for.
    const REQUIRED_LABEL: Option<&str> = None;

    fn reduce(self) -> Option<Self::Reduced>;

    fn change(delta: Delta<Self::Reduced>) -> Change;

    /// A watch reports the others too, since that may be how an object stops mattering.
    fn belongs_in_list(_reduced: &Self::Reduced) -> bool {
        true
    }
}

/// Lets a slim type be requested in place of the full one.
macro_rules! stands_for {
    ($slim:ty, $full:ty) => {
        impl Resource for $slim {
            type DynamicType = ();
            type Scope = <$full as Resource>::Scope;

            fn kind(_: &()) -> Cow<'_, str> {
                <$full>::kind(&())
            }

            fn group(_: &()) -> Cow<'_, str> {
                <$full>::group(&())
            }

            fn version(_: &()) -> Cow<'_, str> {
                <$full>::version(&())
            }

            fn plural(_: &()) -> Cow<'_, str> {
                <$full>::plural(&())
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

stands_for!(SlimService, core::Service);
stands_for!(SlimNode, core::Node);
stands_for!(SlimSlice, discovery::EndpointSlice);
stands_for!(SlimNamespace, core::Namespace);

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SlimService {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Attempt<ServiceStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceStatus {
    load_balancer: Option<core::LoadBalancerStatus>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

/// Without its times, which the API server does not insist on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl From<ServiceStatus> for core::ServiceStatus {
    fn from(ServiceStatus { load_balancer, conditions }: ServiceStatus) -> Self {
        let full = |Condition { r#type, status, reason, message }| meta::Condition {
            type_: r#type,
            status,
            reason,
            message,
            last_transition_time: meta::Time(Default::default()),
            observed_generation: None,
        };
        Self { load_balancer, conditions: Some(conditions.into_iter().map(full).collect()) }
    }
}

impl Slim for SlimService {
    type Reduced = Box<core::Service>;

    fn reduce(self) -> Option<Self::Reduced> {
        let Self { metadata, spec, status: Attempt(status) } = self;
        let decoded = core::ServiceSpec::deserialize(&spec).map_err(|error| error.to_string());
        let spec = status.as_ref().map_err(String::clone).and(decoded).unwrap_or_else(|error| {
            warn!(namespace = metadata.namespace, name = metadata.name, error, "cannot decode a Service");
            // Without ports it is invalid, and so keeps what it has.
            let text = |field: &str| spec.get(field).and_then(Value::as_str).map(str::to_owned);
            core::ServiceSpec {
                type_: text("type").or_else(|| Some("LoadBalancer".to_owned())),
                load_balancer_class: text("loadBalancerClass"),
                load_balancer_ip: text("loadBalancerIP"),
                ..core::ServiceSpec::default()
            }
        });
        Some(Box::new(core::Service { metadata, spec: Some(spec), status: status.ok().map(Into::into) }))
    }

    fn change(delta: Delta<Self::Reduced>) -> Change {
        Change::Services(delta)
    }

    fn belongs_in_list(service: &Self::Reduced) -> bool {
        service.spec.as_ref().is_some_and(|spec| matches!(spec.type_.as_deref(), Some("LoadBalancer" | "NodePort")))
            || service.metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty())
            || service.status.iter().any(|status| status.conditions.as_ref().is_some_and(|all| !all.is_empty()))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SlimNode {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: NodeSpec,
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    #[serde(rename = "podCIDRs", deserialize_with = "or_default")]
    pod_cidrs: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<core::NodeAddress>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

impl Slim for SlimNode {
    type Reduced = Node;

    fn reduce(self) -> Option<Node> {
        let Self { metadata, spec, status } = self;
        let ips = |kind: &str| {
            let of_kind = status.addresses.iter().filter(|address| address.type_ == kind);
            of_kind.filter_map(|address| address.address.parse().ok()).collect()
        };
        let names = status.addresses.iter().filter(|address| !address.type_.ends_with("IP"));
        let network = status.conditions.iter().find(|condition| condition.r#type == "NetworkUnavailable");
        Some(Node {
            name: metadata.name?,
            provider: Provider::parse(&spec.provider_id),
            labels: metadata.labels.unwrap_or_default(),
            addresses: ips("InternalIP"),
            ready: status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True"),
            cordoned: spec.unschedulable
                || super::eviction::is_announced(
                    spec.taints.iter().map(|it| it.key.as_str()),
                    status.conditions.iter().map(|it| (it.r#type.as_str(), it.status.as_str())),
                ),
            leaving: metadata.deletion_timestamp.is_some()
                || spec.taints.iter().any(|taint| taint.key == AUTOSCALER_TAINT),
            version: metadata.resource_version.unwrap_or_default(),
            detail: Box::new(NodeDetail {
                uid: metadata.uid.unwrap_or_default(),
                // Without a time it stays within its grace.
                created: metadata.creation_timestamp.map_or(i64::MAX, |time| time.0.as_second()),
                is_deleted: metadata.deletion_timestamp.is_some(),
                taints: spec.taints,
                pod_ranges: spec
                    .pod_cidrs
                    .iter()
                    .filter_map(|text| Some(text.parse::<IpNet>().ok()?.trunc()))
                    .collect(),
                bad_range: spec.pod_cidrs.into_iter().find(|text| text.parse::<IpNet>().is_err()),
                external: ips("ExternalIP"),
                names: names.map(|address| (address.type_.clone(), address.address.clone())).collect(),
                provided_ips: metadata.annotations.and_then(|mut all| all.remove(Node::PROVIDED_IPS)),
                has_network: network.map(|condition| condition.status == "False"),
            }),
        })
    }

    fn change(delta: Delta<Node>) -> Change {
        Change::Nodes(delta)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SlimSlice {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    node_name: Option<String>,
    conditions: Option<discovery::EndpointConditions>,
}

impl Slim for SlimSlice {
    type Reduced = EndpointSlice;

    const REQUIRED_LABEL: Option<&str> = Some(SERVICE_NAME_LABEL);

    fn reduce(self) -> Option<EndpointSlice> {
        let service = ServiceKey::new(&self.metadata.namespace?, self.metadata.labels?.get(SERVICE_NAME_LABEL)?);
        let mut slice =
            EndpointSlice { name: self.metadata.name?, service, nodes: BTreeMap::new(), ready_endpoints: 0 };
        for endpoint in self.endpoints.into_iter().flatten() {
            // The API defines an unknown state as ready.
            let ready = endpoint.conditions.and_then(|conditions| conditions.ready).unwrap_or(true);
            slice.ready_endpoints += usize::from(ready);
            if let Some(node) = endpoint.node_name {
                *slice.nodes.entry(node).or_default() |= ready;
            }
        }
        Some(slice)
    }

    fn change(delta: Delta<EndpointSlice>) -> Change {
        Change::EndpointSlices(delta)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct SlimNamespace {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
}

impl Slim for SlimNamespace {
    type Reduced = Namespace;

    fn reduce(self) -> Option<Namespace> {
        Some(Namespace { name: self.metadata.name?, labels: self.metadata.labels.unwrap_or_default() })
    }

    fn change(delta: Delta<Namespace>) -> Change {
        Change::Namespaces(delta)
    }
}
