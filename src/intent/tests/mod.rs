mod access;
mod addresses;
mod arbitrary;
mod goals;
mod page;
mod rules;
mod slips;
mod warnings;

use k8s_openapi::api::core::v1::Service as Object;
use serde_json::{Value, json};

use super::finding::Severity;
use super::spec::UNALLOCATED;
use super::*;
use crate::config::{PoolKind, Settings};
use crate::model::{Owner, Problem, ResourceId};

const BASE: &str = "a0f8b2c1e11114222833344445555666";
const INTERNAL: (&str, &str) = ("azure-load-balancer-internal", "true");

/// A live Service with port 80, and the cluster that it is in.
struct Case {
    object: Value,
    settings: Settings,
}

fn settings(class: Option<&str>) -> Settings {
    let id: ResourceId =
        "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/loadBalancers/a".parse().unwrap();
    Settings::with_defaults(Owner::new("kubernetes", class), &id.group())
}

fn port(number: u16, protocol: &str) -> Value {
    json!({"name": format!("p{number}"), "port": number, "protocol": protocol, "nodePort": 30000 + number})
}

/// A key without a slash gets upstream's prefix.
fn case(annotations: &[(&str, &str)]) -> Case {
    let key = |key: &str| if key.contains('/') { key.to_owned() } else { format!("service.beta.kubernetes.io/{key}") };
    let annotations: Value = annotations.iter().map(|(name, value)| (key(name), *value)).collect();
    let object = json!({
        "metadata": {"name": "web", "uid": "0f8b2c1e-1111-4222-8333-444455556666", "annotations": annotations},
        "spec": {"type": "LoadBalancer", "ports": [port(80, "TCP")]},
    });
    Case { object, settings: settings(None) }
}

impl Case {
    fn spec(mut self, field: &str, value: Value) -> Self {
        self.object["spec"][field] = value;
        self
    }

    fn metadata(mut self, field: &str, value: Value) -> Self {
        self.object["metadata"][field] = value;
        self
    }

    fn local(self) -> Self {
        self.spec("externalTrafficPolicy", json!("Local")).spec("healthCheckNodePort", json!(32000))
    }

    fn address_pools(mut self) -> Self {
        self.settings.pool_kind = PoolKind::Addresses;
        self
    }

    fn typed(&self) -> Object {
        serde_json::from_value(self.object.clone()).unwrap()
    }

    fn service(&self) -> Service {
        parse(&self.typed(), &self.settings).unwrap()
    }

    #[track_caller]
    fn intent(&self) -> Intent {
        match self.service().goal {
            Goal::Serve(intent) => *intent,
            other => panic!("not served: {other:?}"),
        }
    }

    /// The intent of a Service that earns no warning.
    #[track_caller]
    fn clean(&self) -> Intent {
        assert_eq!(self.service().warnings, []);
        self.intent()
    }

    #[track_caller]
    fn refused(&self, words: &[&str]) -> Problem {
        let Goal::Invalid(invalid) = self.service().goal else { panic!("not refused: {}", self.object) };
        assert_mentions(&invalid.problem, words);
        invalid.problem
    }

    /// The intent of a Service that earns exactly one warning.
    #[track_caller]
    fn warned(&self, words: &[&str]) -> Intent {
        let warnings = self.service().warnings;
        assert_eq!(warnings.len(), 1, "{warnings:?} for {}", self.object);
        assert_mentions(&warnings[0], words);
        self.intent()
    }
}

#[track_caller]
fn assert_mentions(problem: &Problem, words: &[&str]) {
    for word in words {
        assert!(problem.message.contains(word), "{word} is missing in: {}", problem.message);
    }
}
