//! What the targets in `fuzz/` run. Each takes any bytes, must not panic, and says whether it accepted them.

use clap::{Args, Command, FromArgMatches};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::manifests::read;
use crate::config::{CloudConfig, CommonFlags, Login, Settings};
use crate::intent::{self, Access, Goal};
use crate::model::resource::Resource;
use crate::model::{Document, Owner, ResourceGroup};

pub fn config(bytes: &[u8]) -> bool {
    let matches = CommonFlags::augment_args(Command::new("fuzz")).get_matches_from(["fuzz"]);
    let flags = CommonFlags::from_arg_matches(&matches).expect("every flag has a default");
    let config = CloudConfig::parse(bytes, "azure.json", &flags, Login::Configured, &|_| None);
    config.inspect_err(|error| assert_printable(&error.to_string())).is_ok()
}

pub fn manifests(mut bytes: &[u8]) -> bool {
    let Ok(manifests) = read(&["-".into()], &mut bytes) else { return false };
    manifests.iter().for_each(|manifest| _ = goal(&manifest.service));
    true
}

/// Lines of `key=value`. A key without a slash gets upstream's prefix.
pub fn annotations(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let key = |key: &str| if key.contains('/') { key.to_owned() } else { format!("service.beta.kubernetes.io/{key}") };
    let pairs = || text.lines().filter_map(|line| line.split_once('='));
    let service = json!({
        "metadata": { "name": "web", "annotations": pairs().map(|(name, value)| (key(name), value)).collect::<Value>() },
        "spec": { "type": "LoadBalancer", "ports": [{ "port": 80 }, { "port": 53, "protocol": "UDP" }] },
    });
    let service = serde_json::from_value(service).expect("annotations are any text");
    let Some(Goal::Serve(intent)) = goal(&service) else { return false };
    let is_restricted = pairs().any(|(name, _)| name == "azure-allowed-ip-ranges");
    assert!(!is_restricted || intent.access.as_ref().is_none_or(Access::is_restricted));
    true
}

pub fn arm_documents(bytes: &[u8]) -> bool {
    serde_json::from_slice::<Document>(bytes).is_ok_and(|document| Resource::parse(&document).is_ok())
}

fn goal(service: &Service) -> Option<Goal> {
    let settings = Settings::with_defaults(Owner::new("kubernetes", None), &ResourceGroup::new("s", "rg"));
    let service = intent::parse(service, &settings)?;
    service.warnings.iter().for_each(|warning| assert_printable(&warning.message));
    Some(service.goal)
}

fn assert_printable(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?}");
}

#[test]
fn each_target_reaches_its_parser() {
    let targets: [fn(&[u8]) -> bool; 4] = [config, manifests, annotations, arm_documents];
    let samples = [
        include_str!("../../testdata/config/azure.yaml"),
        include_str!("../../testdata/manifests/healthy.yaml"),
        "azure-allowed-ip-ranges=192.0.2.0/24,x",
        r#"{"id": "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/loadBalancers/a", "properties": {}}"#,
    ];
    for (target, sample) in targets.into_iter().zip(samples) {
        assert!(target(sample.as_bytes()) && !target(b"azure-load-balancer-internal=[: {"), "{sample}");
    }
}
