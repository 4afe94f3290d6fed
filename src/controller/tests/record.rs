//! What a Service holds is stored before it is made, and leads a successor to it.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::closed::INVALID;
use super::rig::{INTERNAL, PIN, RETAIN, Rig, annotated, on_port};
use crate::model::{Kind, Record, ServiceKey};
use crate::simulator::Fault;

const GROUP: &str = "azure-load-balancer-resource-group";

fn record(rig: &Rig, key: &ServiceKey) -> Record {
    let service = rig.cluster.get(key).unwrap();
    let stored = service.status.unwrap().conditions.unwrap().into_iter().find(|it| it.type_ == "azlb/record").unwrap();
    Record::read(&stored.message, &service.metadata.uid.unwrap()).unwrap().unwrap()
}

fn set_record(rig: &Rig, key: &ServiceKey, text: Option<&str>) {
    rig.cluster.update(key, |service| {
        let conditions = service.status.as_mut().unwrap().conditions.as_mut().unwrap();
        conditions.retain_mut(|it| it.type_ != "azlb/record" || text.map(|text| it.message = text.into()).is_some());
    });
}

#[tokio::test(start_paused = true)]
async fn nothing_is_made_before_it_is_in_the_record() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let before = record(&rig, &key);
    let other = rig.azure.group().sibling("other");
    rig.azure.add_group(&other);
    rig.azure.clear_calls();
    rig.cluster.fail_patches(usize::MAX);
    rig.cluster.merge(&key, annotated(&[(GROUP, "other")]));
    rig.settle().await;
    rig.assert_no_writes();
    rig.cluster.fail_patches(0);
    rig.wait(70).await;
    let after = record(&rig, &key);
    assert_eq!((before.held.len(), after.held.len()), (2, 2));
    assert!(after.of_kind(Kind::PublicIp).all(|id| id.is_in(&other)));
}

#[tokio::test(start_paused = true)]
async fn the_record_leads_to_an_address_that_neither_name_nor_list_shows() {
    let mut rig = Rig::new();
    rig.azure.configure(|it| it.list_lag = Duration::from_secs(1200));
    let key = rig.serve("web", json!({})).await;
    rig.cluster.restore(&key);
    rig.settle().await;
    rig.azure.inject(Fault::refuse(409, "ScopeLocked").method(Method::DELETE).kind(Kind::PublicIp).always());
    rig.cluster.delete(&key);
    rig.settle().await;
    assert!(rig.azure.list(Kind::LoadBalancer).is_empty());
    rig.azure.clear_faults();
    rig.start().await;
    rig.settle().await;
    assert!(rig.cluster.get(&key).is_none());
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_service_that_names_a_forbidden_group_is_released_with_its_own_address() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").path("resourceGroups/mistyped/").always());
    rig.cluster.merge(&key, annotated(&[(GROUP, "mistyped")]));
    rig.settle().await;
    rig.assert_warns(&key, "mistyped");
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_newer_record_keeps_the_service_until_it_is_removed() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let before = record(&rig, &key);
    rig.azure.clear_calls();
    set_record(&rig, &key, Some(r#"{"version":3}"#));
    rig.settle().await;
    rig.assert_warns(&key, "format 3");
    set_record(&rig, &key, None);
    rig.settle().await;
    assert!(rig.is_ready(&key));
    assert_eq!(record(&rig, &key), before);
    rig.assert_no_writes();
}

#[tokio::test(start_paused = true)]
async fn an_additional_address_that_was_never_published_leaves_the_security_rules() {
    const ADDITIONAL: &str = "azure-additional-public-ips";
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let is_admitted = |rig: &Rig| rig.azure.list(Kind::SecurityGroup)[0].to_string().contains("198.18.9.9");
    rig.cluster.merge(&key, annotated(&[(ADDITIONAL, "198.18.9.9")]));
    rig.time_until(is_admitted).await;
    rig.stop().await;
    assert_eq!(rig.cluster.ingress(&key).len(), 1);
    rig.cluster.merge(&key, annotated(&[(ADDITIONAL, "")]));
    rig.settle().await;
    assert!(!is_admitted(&rig) && record(&rig, &key).additional.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_address_that_a_paused_service_inherits_is_released_though_it_never_used_it() {
    let mut rig = Rig::new();
    let (maker, heir) = (rig.serve("maker", json!({})).await, rig.serve("heir", on_port(81)).await);
    let pin = |address: &str| annotated(&[(PIN, address)]);
    rig.cluster.merge(&heir, annotated(&[("azlb/paused", "true")]));
    rig.cluster.merge(&heir, pin(&rig.address(&maker).to_string()));
    rig.remove(&maker).await;
    rig.cluster.merge(&heir, pin(""));
    rig.cluster.merge(&heir, annotated(&[("azlb/paused", "")]));
    rig.settle().await;
    rig.remove(&heir).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn two_addresses_that_a_service_inherits_by_naming_them_are_both_released() {
    let mut rig = Rig::new();
    let makers = [rig.serve("one", json!({})).await, rig.serve("two", json!({})).await];
    let heir = rig.create("heir", on_port(81));
    for maker in &makers {
        rig.cluster.merge(&heir, annotated(&[(PIN, &rig.address(maker).to_string())]));
        rig.settle().await;
        rig.remove(maker).await;
        rig.cluster.merge(&heir, annotated(&[INVALID]));
    }
    rig.cluster.merge(&heir, annotated(&[(PIN, ""), (INVALID.0, ""), INTERNAL]));
    rig.settle().await;
    rig.remove(&heir).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn an_address_stays_azlbs_though_the_write_that_hands_it_to_a_paused_service_fails() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", json!({})).await;
    rig.serve("other", on_port(82)).await;
    let heir = rig.create("heir", on_port(81));
    let pin = (PIN, &*rig.address(&maker).to_string());
    rig.cluster.merge(&heir, annotated(&[("azlb/paused", "true"), pin]));
    rig.azure.inject(Fault::refuse(500, "InternalServerError").writes().kind(Kind::PublicIp).times(4));
    rig.cluster.merge(&maker, annotated(&[INTERNAL]));
    rig.wait(60).await;
    rig.cluster.merge(&heir, annotated(&[("azlb/paused", "")]));
    rig.settle().await;
    for key in rig.cluster.services() {
        rig.remove(&key).await;
    }
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn an_adopted_private_address_stays_when_its_maker_is_a_load_balancer_again() {
    let mut rig = Rig::new();
    let (maker, heir) = (rig.serve("maker", annotated(&[INTERNAL])).await, rig.create("heir", on_port(81)));
    let address = rig.address(&maker);
    rig.cluster.merge(&heir, annotated(&[INTERNAL, (PIN, &address.to_string())]));
    let steps = [
        (&maker, json!({"spec": {"type": "ClusterIP"}})),
        (&heir, annotated(&[(PIN, "")])),
        (&maker, json!({"spec": {"type": "LoadBalancer"}})),
    ];
    for (key, patch) in steps {
        rig.settle().await;
        rig.cluster.merge(key, patch);
    }
    rig.settle().await;
    assert!(rig.is_ready(&maker) && rig.is_ready(&heir));
    assert_eq!(rig.address(&heir), address);
}

#[tokio::test(start_paused = true)]
async fn a_released_service_that_another_finalizer_keeps_costs_no_patch() {
    for place in [(INTERNAL.0, "true"), (INTERNAL.0, "")] {
        let mut rig = Rig::new();
        let key = rig.serve("web", annotated(&[place, RETAIN])).await;
        let address = rig.address(&key);
        rig.cluster.update(&key, |it| it.metadata.finalizers.get_or_insert_default().push("example.com/hold".into()));
        rig.cluster.delete(&key);
        rig.settle().await;
        assert_eq!(rig.cluster.get(&key).unwrap().metadata.finalizers.unwrap(), ["example.com/hold"]);
        let patches = rig.cluster.patches().len();
        rig.wait(70).await;
        rig.start().await;
        rig.settle().await;
        assert_eq!(rig.cluster.patches().len(), patches);
        rig.cluster.force_delete(&key);
        rig.serve("web", annotated(&[place])).await;
        assert_eq!(rig.address(&key), address);
    }
}
