//! Judges the cluster's default annotations once, so that a mistake in one stops the start and not every Service.

use k8s_openapi::api::core::v1::{Service as Object, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::annotations::{self as known, Entry};
use super::finding::{NO_EFFECT, Severity};
use super::parse::review;
use crate::config::{ConfigError, Policy, Settings};
use crate::model::{Labels, Owner};

const SINGLE: &str = "it names what only one Service can have; put it on that Service";
const MOVES: &str = "it would move addresses that exist; put it on each Service";

const NO_DEFAULTS: [(&Entry, &str); 18] = [
    (&known::IPV4.entry, SINGLE),
    (&known::IPV6.entry, SINGLE),
    (&known::PIP_NAME.entry, SINGLE),
    (&known::PIP_NAME_IPV6.entry, SINGLE),
    (&known::DNS_LABEL.entry, SINGLE),
    (&known::ADDITIONAL_IPS.entry, SINGLE),
    (&known::LINK_NAME.entry, SINGLE),
    (&known::LINK_ADDRESSES.entry, SINGLE),
    (&known::LINK_FQDNS.entry, SINGLE),
    (&known::PIP_PREFIX.entry, MOVES),
    (&known::PIP_PREFIX_IPV6.entry, MOVES),
    (&known::CONFIGURATIONS.entry, MOVES),
    (&known::PIP_GROUP.entry, MOVES),
    (&known::INTERNAL_SUBNET.entry, "set subnetName in the cloud config"),
    (&known::LINK_GROUP.entry, "set privateLinkServiceResourceGroup in the cloud config"),
    (&known::LINK_CREATE.entry, "a private link service outlives the annotation; put it on each Service"),
    (&known::RECLAIM_POLICY.entry, "use --default-reclaim-policy"),
    (&known::PAUSED.entry, "put it on azlb's Lease to pause all Services"),
];

/// Without `settings`, whatever some cluster could serve passes.
pub fn check_defaults(policy: &Policy, settings: Option<&Settings>) -> Result<(), ConfigError> {
    let refuse = |key: &str, why: &str| Err(ConfigError::new(format!("--default-annotation {key}: {why}")));
    // A value is judged only where it has an effect, which another default may take away.
    let singles = policy.defaults.iter().map(|(key, value)| Labels::from([(key.clone(), value.clone())]));
    let owner = settings.map_or_else(|| Owner::new("kubernetes", None), |settings| settings.owner.clone());
    if let Some((entry, why)) = NO_DEFAULTS.iter().find(|(entry, _)| policy.defaults.contains_key(&entry.key())) {
        return refuse(&entry.key(), &format!("it cannot be a default: {why}"));
    }
    for defaults in singles.chain([policy.defaults.clone()]) {
        for is_internal in [false, true] {
            let object = sample(&defaults, is_internal, &owner);
            let findings = review(&object, &owner, settings, &Policy::default()).unwrap_or_default();
            let mut mistakes = findings.iter().filter(|it| it.severity != Severity::Advice && it.reason != NO_EFFECT);
            if let Some(mistake) = mistakes.next() {
                return refuse(&mistake.key, &mistake.message);
            }
        }
    }
    match policy.defaults.keys().find(|key| known::all().all(|entry| entry.key() != **key)) {
        Some(key) => refuse(key, "use the full key of an annotation that azlb knows, and that is not for one port"),
        None => Ok(()),
    }
}

/// A Service on which as many annotations as possible have an effect.
fn sample(defaults: &Labels, is_internal: bool, owner: &Owner) -> Object {
    let context = [
        (known::INTERNAL.key(), is_internal.to_string()),
        (known::LINK_CREATE.key(), is_internal.to_string()),
        (known::PROBE_PROTOCOL.key(), "http".to_owned()),
        (known::ALLOWED_RANGES.key(), "192.0.2.0/24".to_owned()),
    ];
    let mut annotations = Labels::from(context);
    annotations.extend(defaults.clone());
    annotations.retain(|key, _| *key != known::LINK_CREATE.key() || !defaults.contains_key(&known::INTERNAL.key()));
    let spec = ServiceSpec {
        type_: Some("LoadBalancer".to_owned()),
        load_balancer_class: owner.class().map(str::to_owned),
        ports: Some(vec![ServicePort { port: 80, node_port: Some(30_080), ..ServicePort::default() }]),
        ..ServiceSpec::default()
    };
    let metadata = ObjectMeta { annotations: Some(annotations), ..ObjectMeta::default() };
    Object { metadata, spec: Some(spec), status: None }
}
