//! What the controller tells of things that no plan can mend.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::rig::{INTERNAL, Rig, annotated};
use crate::cluster::Severity;
use crate::config::Settings;
use crate::model::{Owner, ServiceKey};
use crate::simulator::service;

const TWO_RESYNCS: Duration = Duration::from_secs(130);

fn events(rig: &Rig, key: &ServiceKey, is_meant: impl Fn(&str, Severity) -> bool) -> Vec<String> {
    let all = rig.cluster.events().into_iter().filter(|it| it.key == *key && is_meant(it.reason, it.severity));
    all.map(|event| format!("{}: {}", event.reason, event.message)).collect()
}

#[tokio::test(start_paused = true)]
async fn somebody_elses_rule_is_named_once_and_costs_no_request() {
    let ranges = json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}});
    for (patch, priority, access, source, expected) in [
        (json!({}), 100, "Deny", "Internet", Some("TrafficBlocked: Rule theirs")),
        (json!({}), 4096, "Deny", "*", Some("keeps Azure's probes from port 30001")),
        (annotated(&[INTERNAL]), 4096, "Deny", "VirtualNetwork", Some("keeps VirtualNetwork from port 80")),
        (ranges, 4000, "Allow", "*", Some("SourceRangesUndone")),
        (json!({}), 4096, "Deny", "Internet", None),
        (json!({}), 100, "Deny", "198.51.100.0/24", None),
    ] {
        let mut rig = Rig::new();
        let key = rig.cluster.create(service("web", patch));
        rig.start().await;
        sleep(TWO_RESYNCS).await;
        let rule = json!({"name": "theirs", "properties": {
            "priority": priority, "access": access, "direction": "Inbound", "protocol": "*", "sourcePortRange": "*",
            "sourceAddressPrefix": source, "destinationAddressPrefix": "*", "destinationPortRange": "*",
        }});
        let add = |group: &mut Value| group["properties"]["securityRules"].as_array_mut().unwrap().push(rule);
        rig.azure.edit(&rig.settings.security_group, add);
        let writes = rig.azure.writes();
        sleep(TWO_RESYNCS).await;
        let warnings = events(&rig, &key, |_, severity| severity == Severity::Warning);
        assert_eq!((warnings.len(), rig.azure.writes()), (usize::from(expected.is_some()), writes), "{warnings:?}");
        assert!(expected.is_none_or(|text| warnings[0].contains(text)), "{warnings:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_released_address_is_named() {
    let mut rig = Rig::new();
    let key = rig.cluster.create(service("web", json!({})));
    rig.start().await;
    let mut addresses = Vec::new();
    for internal in ["true", "false", "false"] {
        sleep(TWO_RESYNCS).await;
        addresses.extend(rig.cluster.ingress(&key));
        rig.cluster.merge(&key, annotated(&[(INTERNAL.0, internal)]));
    }
    let told = events(&rig, &key, |reason, _| reason == "ReleasedAddress");
    assert_eq!(told.len(), 2, "{told:?}");
    assert!(told.iter().zip(addresses).all(|(event, address)| event.contains(&address.to_string())), "{told:?}");
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_class_gets_a_warning() {
    let mut rig = Rig::new();
    rig.settings = Settings::with_defaults(Owner::new("kubernetes", Some("azlb/standard")), &rig.azure.group());
    let create = |(name, class)| rig.cluster.create(service(name, json!({"spec": {"loadBalancerClass": class}})));
    let keys = [("slip", "azlb/standrad"), ("other", "azlb/edge")].map(create);
    rig.start().await;
    sleep(TWO_RESYNCS).await;
    assert_eq!(keys.map(|key| events(&rig, &key, |reason, _| reason == "MisspeltClass").len()), [1, 0]);
}
