//! No object fails a list, however little of it decodes.

use super::*;
use crate::cluster::LeaseName;
use crate::cluster::election::Leases;
use crate::cluster::slim::{Slim, SlimNamespace, SlimNode, SlimService, SlimSlice};
use crate::config::Settings;
use crate::intent::{self, Goal, Limits};
use crate::model::{Owner, ResourceGroup};

/// The API server takes it, and no `Timestamp` holds it.
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

fn reduced<K: Slim>(object: &Value) -> K::Reduced {
    serde_json::from_str::<K>(&object.to_string()).unwrap().reduce().unwrap()
}

fn service(spec: Value, status: Value) -> intent::Service {
    let settings = Settings::with_defaults(Owner::new("kubernetes", None), &ResourceGroup::new("s", "rg"));
    let metadata = json!({ "name": "web", "finalizers": [settings.owner.finalizer()] });
    let object = reduced::<SlimService>(&json!({ "metadata": metadata, "spec": spec, "status": status }));
    intent::parse(&object, &settings).unwrap()
}

#[test]
fn a_condition_needs_no_time() {
    let conditions = json!([
        { "type": "Seen", "status": "True", "lastTransitionTime": END_OF_TIME },
        { "type": "LoadBalancerReady", "status": "True", "lastTransitionTime": null },
    ]);
    let service =
        service(json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }] }), json!({ "conditions": conditions }));
    assert!(service.intent().is_some() && service.condition.unwrap().ready);
}

#[test]
fn a_service_that_does_not_decode_keeps_all_that_it_has() {
    for (spec, status) in [
        (json!({ "type": "LoadBalancer", "ports": [{ "port": "http" }] }), json!({})),
        (json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }] }), json!({ "loadBalancer": { "ingress": 1 } })),
        (json!([]), json!({})),
    ] {
        let Goal::Invalid(invalid) = service(spec.clone(), status).goal else { panic!("not kept: {spec}") };
        assert_eq!(invalid.limits, Limits::default());
    }
    let theirs = json!({ "type": "LoadBalancer", "loadBalancerClass": "example.com/other", "ports": 1 });
    assert_eq!(service(theirs, json!({})).goal, Goal::Foreign);
}

#[test]
fn nodes_slices_and_namespaces_outlast_odd_fields() {
    let taints = json!([{ "key": "ToBeDeletedByClusterAutoscaler", "timeAdded": END_OF_TIME }]);
    let labels = json!({ "kubernetes.io/service-name": "web" });
    let object = json!({
        "metadata": { "namespace": "ns", "name": "odd", "labels": labels, "creationTimestamp": END_OF_TIME },
        "spec": { "taints": taints },
        "status": { "addresses": null, "conditions": [{ "type": "Ready", "status": "True", "lastHeartbeatTime": 1 }] },
        "endpoints": [{ "nodeName": "a", "conditions": null }],
    });
    let node = reduced::<SlimNode>(&object);
    assert!(node.ready && node.leaving);
    assert_eq!(reduced::<SlimSlice>(&object).ready_endpoints, 1);
    assert_eq!(reduced::<SlimNamespace>(&object).name, "odd");
}

#[tokio::test]
async fn a_lease_may_be_renewed_at_the_end_of_time() {
    let (client, mut server) = scripted();
    let name = LeaseName { namespace: "ns".into(), name: "azlb".into() };
    let answer = async {
        let spec = json!({ "holderIdentity": "other", "renewTime": "9999-12-31T23:59:59.000000Z" });
        let metadata = json!({ "name": "azlb", "managedFields": [{ "time": END_OF_TIME }] });
        server.expect("GET").await.answer(json!({ "metadata": metadata, "spec": spec }));
    };
    let (lease, ()) = tokio::join!(Leases::get(&client, &name), answer);
    let spec = lease.unwrap().unwrap().spec.unwrap();
    assert!(spec.holder_identity.is_some() && spec.renew_time.unwrap().0 > k8s_openapi::jiff::Timestamp::now());
}
