//! One trouble is its own: what hangs, is refused or is throttled holds up nothing else.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::azure::{ArmClient, Transport};
use crate::model::{Kind, ServiceKey};
use crate::simulator::{Fault, ScaleSet};

const SECOND: Duration = Duration::from_secs(1);

fn create_many(rig: &Rig, count: usize) -> Vec<ServiceKey> {
    (0..count).map(|number| rig.create(&format!("s{number}"), on_port(1000 + number))).collect()
}

async fn time_to_serve(rig: &Rig, name: &str, patch: serde_json::Value) -> Duration {
    let key = rig.create(name, patch);
    rig.time_until(|rig| rig.is_ready(&key)).await
}

async fn time_to_restrict(rig: &Rig, key: &ServiceKey) -> Duration {
    rig.cluster.merge(key, json!({"spec": {"loadBalancerSourceRanges": ["198.51.100.0/24"]}}));
    rig.time_until(|rig| rig.served_by(key).is_empty()).await
}

#[tokio::test(start_paused = true)]
async fn a_machine_write_that_runs_for_an_hour_holds_no_service_or_node() {
    for kind in [Kind::Instance, Kind::Nic, Kind::ScaleSet] {
        let mut rig = Rig::new();
        rig.settings.instance_batch = Some(1);
        let web = rig.serve("web", json!({})).await;
        rig.azure.clear_calls();
        rig.azure.configure(|it| _ = it.write_time_by_kind.insert(kind, 3600 * SECOND..=3600 * SECOND));
        rig.add_vm("w3");
        rig.add_scale_set(ScaleSet::named("set"), 2);
        rig.time_until(|rig| rig.azure.writes_to(kind) > 0).await;
        rig.azure.configure(|it| it.write_time_by_kind.clear());
        assert!(time_to_serve(&rig, "api", on_port(81)).await < 15 * SECOND, "{kind:?}");
        rig.settle().await;
        assert_eq!(rig.served_by(&web).len(), if kind == Kind::ScaleSet { 5 } else { 4 }, "{kind:?}");
        assert_eq!(rig.warnings(&web).iter().any(|it| it.contains("unusually long")), kind != Kind::ScaleSet);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_are_never_answered_hold_no_other() {
    let mut rig = Rig::new();
    let web = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::silence().kind(Kind::PublicIp).method(Method::PUT).times(20));
    create_many(&rig, 20);
    rig.wait(1).await;
    assert!(time_to_restrict(&rig, &web).await < 2 * SECOND);
    assert!(time_to_serve(&rig, "db", annotated(&[INTERNAL])).await < 8 * SECOND);
    assert!(time_to_serve(&rig, "api", on_port(81)).await < 8 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn refused_addresses_delay_no_restriction_ask_seldom_and_recover_quickly() {
    let mut rig = Rig::new();
    let web = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(400, "PublicIPCountLimitReached").kind(Kind::PublicIp).writes().always());
    let keys = create_many(&rig, 50);
    rig.wait(1).await;
    assert!(time_to_restrict(&rig, &web).await < 2 * SECOND);
    rig.azure.clear_calls();
    rig.wait(20).await;
    assert!(rig.azure.writes() <= 11, "{} writes in 20 s", rig.azure.writes());

    rig.azure.clear_faults();
    rig.wait(15).await;
    assert!(keys.iter().all(|key| rig.is_ready(key)));
}

#[tokio::test(start_paused = true)]
async fn services_that_a_load_balancer_refuses_delay_no_other() {
    let mut rig = Rig::new();
    rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(400, "BadPort").kind(Kind::LoadBalancer).body("-TCP-10").always());
    let keys = create_many(&rig, 30);
    for (name, port) in [("early", 81), ("late", 82)] {
        rig.wait(40).await;
        assert!(time_to_serve(&rig, name, on_port(port)).await < 3 * SECOND);
    }
    keys.iter().for_each(|key| rig.assert_warns(key, "BadPort"));
    assert!(rig.azure.writes_to(Kind::LoadBalancer) < 70, "{:#?}", rig.writes());
}

#[tokio::test(start_paused = true)]
async fn those_that_waited_for_a_whole_load_balancer_go_in_one_write() {
    for seconds in [5, 30, 900] {
        let mut rig = Rig::new();
        rig.serve("web", json!({})).await;
        rig.azure.inject(Fault::refuse(403, "RequestDisallowedByPolicy").kind(Kind::LoadBalancer).writes().always());
        let keys = create_many(&rig, 30);
        rig.wait(seconds).await;
        keys.iter().for_each(|key| rig.assert_warns(key, "RequestDisallowedByPolicy"));
        rig.azure.clear_faults();
        rig.azure.clear_calls();
        assert!(rig.time_until(|rig| keys.iter().all(|key| rig.is_ready(key))).await < 15 * SECOND);
        assert_eq!(rig.azure.writes_to(Kind::LoadBalancer), 1, "after {seconds} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_whose_part_fails_the_operation_is_taken_out_and_waits_alone() {
    for (code, is_first) in [("BadRule", false), ("BadRule", true), ("InternalServerError", false)] {
        let mut rig = Rig::new();
        if !is_first {
            rig.serve("web", json!({})).await;
        }
        rig.azure.inject(Fault::fail_operation(code).kind(Kind::LoadBalancer).body("-TCP-666").always());
        let bad = rig.create("bad", on_port(666));
        let good = create_many(&rig, 5);
        rig.wait(120).await;
        good.iter().for_each(|key| rig.assert_served_by(key, &["w1", "w2"]));
        rig.assert_warns(&bad, code);
        assert!(rig.cluster.ingress(&bad).is_empty());
        assert!(time_to_serve(&rig, "api", on_port(81)).await < 6 * SECOND, "{code}");

        for key in rig.cluster.services() {
            rig.cluster.delete(&key);
        }
        rig.settle().await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_part_that_a_crash_left_behind_is_taken_out_too() {
    let mut rig = Rig::new();
    let web = rig.serve("web", json!({})).await;
    rig.azure.clear_calls();
    rig.azure.inject(Fault::fail_operation("BadRule").kind(Kind::LoadBalancer).body("-TCP-666").always());
    let bad = rig.create("bad", on_port(666));
    rig.time_until(|rig| rig.azure.writes_to(Kind::LoadBalancer) > 0).await;
    rig.start().await;
    assert!(time_to_serve(&rig, "api", on_port(81)).await < 30 * SECOND);
    rig.settle().await;
    rig.assert_warns(&bad, "BadRule");
    rig.assert_served_by(&web, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_record_tells_a_failing_port_from_those_that_serve() {
    let mut rig = Rig::new();
    let web = rig.serve("web", json!({})).await;
    rig.azure.clear_calls();
    rig.azure.inject(Fault::fail_operation("BadRule").kind(Kind::LoadBalancer).body("-TCP-666").always());
    rig.cluster.merge(&web, json!({"spec": {"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 666}]}}));
    rig.time_until(|rig| rig.azure.writes_to(Kind::LoadBalancer) > 0).await;
    rig.start().await;
    assert!(time_to_serve(&rig, "api", on_port(81)).await < 30 * SECOND);
    rig.assert_served_by(&web, &["w1", "w2"]);
    rig.settle().await;
    rig.assert_warns(&web, "BadRule");
}

#[tokio::test(start_paused = true)]
async fn a_service_that_only_its_owner_can_mend_costs_no_request() {
    let mut rig = Rig::new();
    rig.serve("web", json!({})).await;
    rig.create("bad", annotated(&[("azure-load-balancer-tcp-idle-timeout", "ten")]));
    rig.wait(1).await;
    rig.azure.clear_calls();
    rig.settle().await;
    assert_eq!(rig.azure.calls().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_scale_set_holds_no_other() {
    let rig = Rig::empty();
    let [busy, calm] = ["busy", "calm"].map(|name| rig.azure.add_scale_set(ScaleSet::named(name)));
    for _ in 0..40 {
        let request = http::Request::get(format!("https://management.example{busy}?api-version=1"));
        rig.azure.send(request.body(Default::default()).unwrap()).await.unwrap();
    }
    let (client, began) = (rig.client(), tokio::time::Instant::now());
    let other = async {
        tokio::time::sleep(SECOND).await;
        client.get(&calm).await.unwrap();
        began.elapsed()
    };
    let (_, took) = tokio::join!(client.get(&busy), other);
    assert!(took < 2 * SECOND && began.elapsed() > 4 * SECOND, "{took:?} of {:?}", began.elapsed());
}
