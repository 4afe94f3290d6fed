//! Azure removes a load balancer's last frontend only together with the load balancer.

use http::Method;
use serde_json::json;

use super::rig::{INTERNAL, PIN, RETAIN, Rig, annotated, on_port};
use crate::model::Kind;
use crate::simulator::json::children;
use crate::simulator::{Fault, ScaleSet};

#[track_caller]
fn assert_no_refused_write(rig: &Rig) {
    let refused: Vec<String> = rig.writes().into_iter().filter(|it| it.contains("DeletingAllIpConfigs")).collect();
    assert_eq!(refused, Vec::<String>::new());
}

fn add_foreign_pool(rig: &Rig) {
    rig.azure.edit(&rig.id(Kind::LoadBalancer, "kubernetes"), |it| {
        it["properties"]["backendAddressPools"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "theirs", "properties": {}}));
    });
}

#[tokio::test(start_paused = true)]
async fn the_last_service_takes_an_address_of_any_origin_along() {
    for origin in ["restored", "retained", "shared"] {
        let mut rig = Rig::empty();
        rig.add_scale_set(ScaleSet::named("main"), 2);
        let mut key = rig.serve("web", annotated(if origin == "retained" { &[RETAIN] } else { &[] })).await;
        if origin == "restored" {
            rig.cluster.restore(&key);
        } else {
            let maker = key;
            let pin = annotated(&[(PIN, &rig.address(&maker).to_string())]);
            key = if origin == "shared" { rig.serve("api", on_port(81)).await } else { maker.clone() };
            rig.cluster.merge(&key, if origin == "shared" { pin } else { json!({}) });
            rig.settle().await;
            rig.remove(&maker).await;
            if origin == "retained" {
                rig.create("web", json!({}));
            }
        }
        rig.settle().await;
        assert!(rig.is_ready(&key), "{origin}");
        rig.remove(&key).await;
        rig.assert_nothing_left();
        assert_no_refused_write(&rig);
    }
}

#[tokio::test(start_paused = true)]
async fn a_frontend_that_has_to_stay_goes_when_another_arrives() {
    for is_preconfigured in [true, false] {
        let mut rig = Rig::new();
        let key = rig.serve("web", json!({})).await;
        let address = rig.address(&key).to_string();
        if is_preconfigured {
            rig.settings.preconfigured.public = true
        } else {
            add_foreign_pool(&rig)
        }
        rig.start().await;
        rig.remove(&key).await;
        rig.assert_warns(&key, &address);
        assert_eq!((rig.azure.listeners().len(), rig.azure.list(Kind::PublicIp).len()), (0, 1));

        rig.start().await;
        let next = rig.serve("api", json!({})).await;
        let [ip] = &rig.azure.list(Kind::PublicIp)[..] else { panic!("the old address was forgotten") };
        assert_eq!(ip["properties"]["ipAddress"], rig.address(&next).to_string());
        assert_eq!(children(&rig.azure.list(Kind::LoadBalancer)[0], "frontendIPConfigurations").len(), 1);
        assert!(rig.cluster.memory().services.leftovers.is_empty());
        assert_no_refused_write(&rig);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_turns_internal_is_ready_though_its_old_frontend_stays() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    add_foreign_pool(&rig);
    rig.cluster.merge(&key, annotated(&[INTERNAL]));
    rig.wait(70).await;
    assert!(rig.is_ready(&key), "{:?}", rig.cluster.condition(&key));
    assert_eq!(rig.azure.listeners().len(), 1);
    rig.serve("api", on_port(81)).await;
    assert_eq!(rig.azure.list(Kind::PublicIp).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lock_keeps_the_finalizer_but_not_the_port() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL])).await;
    rig.azure.inject(Fault::refuse(409, "ScopeLocked").method(Method::DELETE).always());
    rig.cluster.delete(&key);
    rig.wait(5).await;
    assert!(rig.azure.listeners().is_empty() && rig.cluster.get(&key).is_some());
    rig.assert_warns(&key, "ScopeLocked");
    rig.azure.clear_faults();
    rig.wait(70).await;
    assert!(rig.cluster.get(&key).is_none());
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn the_last_service_does_not_wait_for_one_that_needs_its_quota() {
    let mut rig = Rig::new();
    let old = rig.serve("old", json!({})).await;
    rig.azure.inject(Fault::refuse(400, "PublicIPCountLimitReached").method(Method::PUT).kind(Kind::PublicIp).always());
    rig.create("new", on_port(81));
    rig.settle().await;
    rig.remove(&old).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_meets_another_operation_is_not_blamed_on_a_dying_instance() {
    let mut rig = Rig::empty().with_address_pools();
    rig.add_scale_set(ScaleSet::named("main"), 2);
    let key = rig.serve("web", annotated(&[INTERNAL])).await;
    rig.azure.begin_deleting(&rig.vm_of("main000001"));
    rig.start().await;
    rig.settle().await;
    // The rules close after the first refusal, so it is the second that finds nothing else to write.
    rig.azure.inject(Fault::refuse(409, "AnotherOperationInProgress").method(Method::DELETE).times(2));
    rig.cluster.merge(&key, annotated(&[(INTERNAL.0, "")]));
    rig.settle().await;
    assert!(rig.is_ready(&key));
    assert_eq!(rig.azure.list(Kind::LoadBalancer).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_address_that_outlasts_its_service_is_not_retained_against_its_last_word() {
    let mut rig = Rig::new();
    let key = rig.serve("web", annotated(&[RETAIN])).await;
    add_foreign_pool(&rig);
    rig.stop().await;
    rig.cluster.merge(&key, annotated(&[(RETAIN.0, "")]));
    rig.remove(&key).await;
    rig.serve("api", json!({})).await;
    assert_eq!(rig.azure.list(Kind::PublicIp).len(), 1);
}
