//! Mistakes that people make in manifests, and what is said of them.

use serde_json::{Value, json};

use crate::intent::review;
use crate::model::Owner;
use crate::simulator::service;

fn said(annotations: impl IntoIterator<Item = (String, &'static str)>, spec: Value) -> String {
    let annotations = annotations.into_iter().map(|(key, value)| (format!("service.beta.kubernetes.io/{key}"), value));
    let object = service("web", json!({"metadata": {"annotations": Value::from_iter(annotations)}, "spec": spec}));
    let findings = review(&object, &Owner::new("kubernetes", None), None, &Default::default()).unwrap();
    findings.iter().map(|it| format!("{:?} {}: {}\n", it.severity, it.key, it.message)).collect()
}

#[test]
fn a_public_service_cannot_have_a_private_address() {
    let pin = json!({"loadBalancerIP": "10.224.9.1"});
    assert!(said([], pin.clone()).starts_with("Error spec.loadBalancerIP: 10.224.9.1 is private"));
    assert!(said([("azure-load-balancer-ipv4".into(), "192.168.0.9")], json!({})).contains("ipv4: 192.168.0.9 is"));
    assert_eq!(said([("azure-load-balancer-internal".into(), "true")], pin.clone()), "");
    assert!(!said([("azure-pip-name".into(), "shop")], pin).contains("Error"));
}

#[test]
fn local_policy_is_named_where_it_voids_an_annotation() {
    let said = said([("port_80_health-probe_request-path".into(), "/ping")], json!({"externalTrafficPolicy": "Local"}));
    assert!(said.contains("externalTrafficPolicy Local") && said.contains("port_80_health-probe_port"), "{said}");
}

#[test]
fn a_slip_is_found_among_many_unknown_keys() {
    let noise = (0..1000).map(|number| (format!("azure-{number:05}"), ""));
    let slips = [("azure-load-balancer-intrenal".into(), "true"), ("port_8080_no_lb_rul".into(), "true")];
    let said = said(noise.chain(slips), json!({}));
    assert!(said.starts_with("Error service.beta.kubernetes.io/azure-load-balancer-intrenal"));
    assert!(said.contains("the nearest is service.beta.kubernetes.io/port_8080_no_lb_rule"));
}
