//! The process may die after any write, and the next one leaks nothing.

use std::time::Duration;

use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::model::{Kind, ServiceKey};
use crate::simulator::Fault;

const GROUP: &str = "azure-load-balancer-resource-group";
const RETAIN: (&str, &str) = ("azlb/reclaim-policy", "Retain");

/// Plays a story once for each write that its `change` causes, with a crash after that write.
async fn crash_after_each_write(
    prepare: impl AsyncFn(&mut Rig) -> ServiceKey,
    change: impl Fn(&Rig, &ServiceKey),
    check: impl Fn(&Rig, &ServiceKey),
) {
    for writes in 1.. {
        let mut rig = Rig::new();
        let key = prepare(&mut rig).await;
        rig.azure.clear_calls();
        change(&rig, &key);
        let began = tokio::time::Instant::now();
        rig.time_until(|rig| rig.azure.writes() >= writes || began.elapsed() > Duration::from_secs(25)).await;
        if rig.azure.writes() < writes {
            return assert!(writes > 2, "the change caused too few writes to show anything");
        }
        rig.stop().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        rig.settle().await;
        check(&rig, &key);
    }
}

fn lag_lists(rig: &Rig) {
    rig.azure.configure(|it| it.list_lag = Duration::from_secs(1200));
}

#[tokio::test(start_paused = true)]
async fn an_address_in_a_group_that_the_service_no_longer_names_is_released() {
    let prepare = async |rig: &mut Rig| {
        rig.azure.add_group(&rig.azure.group().sibling("far"));
        rig.serve("web", annotated(&[(GROUP, "far")])).await
    };
    for (next, addresses) in [(&[(GROUP, "")][..], 1), (&[(GROUP, ""), INTERNAL], 0)] {
        let check = |rig: &Rig, key: &ServiceKey| {
            rig.assert_served_by(key, &["w1", "w2"]);
            assert!(rig.is_ready(key), "{:?}", rig.cluster.condition(key));
            assert_eq!(rig.azure.list(Kind::PublicIp).len(), addresses, "{:#?}", rig.writes());
            let [balancer] = &rig.azure.list(Kind::LoadBalancer)[..] else { panic!("{:#?}", rig.writes()) };
            assert!(!balancer["tags"].to_string().contains("azlb-"), "{}", balancer["tags"]);
        };
        crash_after_each_write(prepare, |rig, key| rig.cluster.merge(key, annotated(next)), check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_adopted_address_that_no_list_shows_is_released() {
    let prepare = async |rig: &mut Rig| {
        lag_lists(rig);
        let key = rig.serve("web", json!({})).await;
        rig.cluster.restore(&key);
        rig.settle().await;
        key
    };
    let check = |rig: &Rig, key: &ServiceKey| {
        assert!(rig.cluster.get(key).is_none());
        rig.assert_nothing_left();
    };
    crash_after_each_write(prepare, |rig, key| rig.cluster.delete(key), check).await;
}

#[tokio::test(start_paused = true)]
async fn a_retained_address_stays_retained_until_its_new_service_has_it() {
    let prepare = async |rig: &mut Rig| {
        lag_lists(rig);
        let key = rig.serve("web", annotated(&[RETAIN])).await;
        rig.remove(&key).await;
        key
    };
    let check = |rig: &Rig, key: &ServiceKey| {
        assert!(rig.is_ready(key));
        for ip in rig.azure.list(Kind::PublicIp) {
            let is_attached = ip["properties"]["ipConfiguration"].is_object();
            assert_eq!(ip["tags"]["azlb-retained-for"].is_null(), is_attached, "{ip:#}");
        }
    };
    crash_after_each_write(prepare, |rig, _| drop(rig.create("web", json!({}))), check).await;
}

#[tokio::test(start_paused = true)]
async fn an_address_whose_frontend_is_a_sharers_goes_with_both_services() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", annotated(&[RETAIN])).await;
    let address = rig.address(&maker).to_string();
    rig.cluster.merge(&maker, annotated(&[INTERNAL]));
    rig.settle().await;
    let sharer = rig.create("sharer", on_port(81));
    rig.cluster.merge(&sharer, annotated(&[("azure-load-balancer-ipv4", &address)]));
    rig.cluster.merge(&maker, annotated(&[(RETAIN.0, "Delete")]));
    rig.settle().await;
    assert_eq!(rig.address(&sharer).to_string(), address);
    rig.cluster.delete(&maker);
    rig.remove(&sharer).await;
    assert!(rig.cluster.get(&maker).is_none());
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_failed_just_before_a_crash_is_made_again() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.cluster.restore(&key);
    rig.settle().await;
    let other = rig.serve("api", on_port(81)).await;
    rig.azure.inject(Fault::fail_operation("InternalServerError").kind(Kind::LoadBalancer));
    rig.cluster.delete(&key);
    rig.time_until(|rig| rig.azure.list(Kind::LoadBalancer)[0]["properties"]["provisioningState"] == "Failed").await;
    rig.start().await;
    rig.settle().await;
    assert!(rig.cluster.get(&key).is_none());
    rig.remove(&other).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_note_that_leads_nowhere_holds_nobody_up() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let (id, base) = (rig.id(Kind::LoadBalancer, "kubernetes"), rig.base(&key));
    let lookalike = format!("azlb-leaving-{base}-old");
    let vanished = format!("azlb-leaving-a{}", "0".repeat(31));
    let tags = json!({&lookalike: "x", format!("azlb-leaving-{base}"): "a?b/../c,gone,far/gone", vanished: "gone"});
    rig.azure.edit(&id, |it| it["tags"] = tags);
    rig.wait(70).await;
    assert!(rig.is_ready(&key));
    rig.serve("api", on_port(81)).await;
    assert_eq!(rig.azure.get(&id).unwrap()["tags"], json!({lookalike: "x"}));
}

#[tokio::test(start_paused = true)]
async fn a_second_address_that_was_never_published_or_listed_is_released() {
    let mut rig = Rig::new();
    lag_lists(&rig);
    let key = rig.serve("web", json!({})).await;
    rig.cluster.merge(&key, json!({"spec": {"ipFamilies": ["IPv4", "IPv6"], "ipFamilyPolicy": "RequireDualStack"}}));
    rig.time_until(|rig| rig.azure.list(Kind::PublicIp).len() == 2 && !rig.is_ready(&key)).await;
    rig.stop().await;
    rig.remove(&key).await;
    rig.assert_nothing_left();
}
