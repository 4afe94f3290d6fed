//! The library as a user's tests meet it.

mod mocked;
mod simulated;

use azlb::k8s_openapi::api::core::v1::Service;
use serde_json::{from_value, json};

fn service(name: &str) -> Service {
    from_value(json!({"metadata": {"name": name}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})).unwrap()
}
