//! Default annotations, the ban on public Services, and life without a right on the security group.

use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated};
use crate::config::Policy;
use crate::intent::check_defaults;
use crate::model::{Kind, Labels, Protocol, ServiceKey, is_private};
use crate::simulator::Fault;

const RANGES: &str = "azure-allowed-ip-ranges";
const DENIES: (&str, &str) = ("azure-deny-all-except-load-balancer-source-ranges", "true");
const PUBLIC: (&str, &str) = ("azure-load-balancer-internal", "false");

fn labels(pairs: &[(&str, &str)]) -> Labels {
    serde_json::from_value(annotated(pairs)["metadata"]["annotations"].take()).unwrap()
}

async fn lay_down(rig: &mut Rig, defaults: &[(&str, &str)], forbids_public: bool) {
    rig.settings.policy = Policy { defaults: labels(defaults), forbids_public };
    check_defaults(&rig.settings.policy, Some(&rig.settings)).unwrap();
    rig.azure.clear_calls();
    rig.start().await;
    rig.settle().await;
}

fn admits(rig: &Rig, key: &ServiceKey, source: &str) -> bool {
    !rig.azure.reach(rig.address(key), Protocol::Tcp, 80, source.parse().unwrap()).is_empty()
}

fn deny_security_group(rig: &Rig) {
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").kind(Kind::SecurityGroup).always());
}

#[tokio::test(start_paused = true)]
async fn a_default_makes_new_services_internal_and_moves_no_public_address() {
    let mut rig = Rig::new();
    let (old, taken_over) = (rig.serve("old", json!({})).await, rig.serve("taken-over", json!({})).await);
    rig.stop().await;
    rig.cluster.update(&taken_over, |it| it.status.as_mut().unwrap().conditions = None);
    lay_down(&mut rig, &[INTERNAL, ("azure-load-balancer-enable-high-availability-ports", "false")], false).await;
    rig.assert_no_writes();
    rig.assert_warns(&old, "stays public");

    let new = rig.serve("new", json!({})).await;
    assert!(is_private(rig.address(&new)) && rig.warnings(&new).is_empty());
    rig.add_public_ip("shop");
    for (name, annotation) in [("asks", PUBLIC), ("names", ("azure-pip-name", "shop"))] {
        let key = rig.serve(name, annotated(&[annotation])).await;
        assert!(!is_private(rig.address(&key)));
    }

    rig.cluster.merge(&old, annotated(&[INTERNAL]));
    rig.settle().await;
    assert!(is_private(rig.address(&old)));
}

#[tokio::test(start_paused = true)]
async fn a_default_that_goes_makes_no_service_public() {
    for later in [&[][..], &[PUBLIC]] {
        let mut rig = Rig::new();
        lay_down(&mut rig, &[INTERNAL], false).await;
        let silent = rig.serve("silent", json!({})).await;
        let says_so = rig.serve("says-so", annotated(&[INTERNAL])).await;
        lay_down(&mut rig, later, false).await;
        rig.assert_no_writes();
        rig.assert_warns(&silent, "keeps its private address");
        assert!(rig.is_ready(&silent) && rig.warnings(&says_so).is_empty());

        rig.cluster.merge(&silent, annotated(&[PUBLIC]));
        rig.cluster.merge(&says_so, annotated(&[(INTERNAL.0, "")]));
        let new = rig.serve("new", json!({})).await;
        assert!([silent, says_so, new].iter().all(|key| !is_private(rig.address(key))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_private_address_that_looks_public_stays_private() {
    let mut rig = Rig::new();
    let subnet = rig.id(Kind::VirtualNetwork, "vnet").child("subnets", "odd");
    rig.azure.insert(&subnet, json!({"properties": {"addressPrefixes": ["11.0.0.0/24"]}}));
    rig.settings.subnet = Some("odd".into());
    lay_down(&mut rig, &[INTERNAL], false).await;
    let web = rig.serve("web", json!({})).await;
    rig.start().await;
    rig.settle().await;
    assert!(rig.address(&web).to_string().starts_with("11.") && rig.azure.list(Kind::PublicIp).is_empty());
}

#[tokio::test(start_paused = true)]
async fn default_sources_yield_to_a_services_own() {
    let mut rig = Rig::new();
    lay_down(&mut rig, &[(RANGES, "192.0.2.0/24"), ("azure-pls-visibility", "*")], false).await;
    let plain = rig.serve("plain", json!({})).await;
    let own = rig.serve("own", json!({"spec": {"loadBalancerSourceRanges": ["198.51.100.0/24"]}})).await;
    assert!(admits(&rig, &plain, "192.0.2.1") && !admits(&rig, &plain, "198.51.100.1"));
    assert!(admits(&rig, &own, "198.51.100.1") && !admits(&rig, &own, "192.0.2.1"));
    assert_eq!([rig.warnings(&plain), rig.warnings(&own)].concat(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_ban_refuses_new_public_addresses_and_keeps_old_ones() {
    let mut rig = Rig::new();
    let (old, inner) = (rig.serve("old", json!({})).await, rig.serve("inner", annotated(&[INTERNAL])).await);
    lay_down(&mut rig, &[], true).await;
    let new = rig.create("new", annotated(&[PUBLIC]));
    rig.cluster.merge(&inner, annotated(&[PUBLIC]));
    rig.settle().await;
    rig.assert_no_writes();
    for key in [&new, &inner] {
        assert_eq!(rig.cluster.condition(key).unwrap().reason, "PublicServiceForbidden");
    }
    rig.assert_served_by(&inner, &["w1", "w2"]);

    rig.cluster.merge(&old, json!({"spec": {"ports": [{"port": 443}]}}));
    rig.settle().await;
    rig.assert_served_by(&old, &["w1", "w2"]);
    rig.assert_warns(&old, "keeps its address");
    for key in [old, new, inner] {
        rig.remove(&key).await;
    }
    rig.assert_nothing_left();
}

#[test]
fn a_bad_default_is_named() {
    let mistakes: [(&[(&str, &str)], &str); 8] = [
        (&[("azure-load-balancer-internal", "yes please")], "yes please"),
        (&[("azure-load-balancer-tcp-idle-timeot", "5")], "azure-load-balancer-tcp-idle-timeout"),
        (&[("example.com/team", "shop")], "example.com/team"),
        (&[(RANGES, "10.0.0.0/8,everyone")], "everyone"),
        (&[INTERNAL, ("azure-pip-tags", "team")], "azure-pip-tags"),
        (&[("azure-pls-proxy-protocol", "v2")], "v2"),
        (&[("azure-pip-name", "shop")], "only one Service"),
        (&[("azure-load-balancer-internal-subnet", "edge")], "subnetName"),
    ];
    for (defaults, clue) in mistakes {
        let error = check_defaults(&Policy { defaults: labels(defaults), forbids_public: false }, None).unwrap_err();
        assert!(error.to_string().contains(clue), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn internal_services_need_no_right_on_the_security_group() {
    let mut rig = Rig::new();
    deny_security_group(&rig);
    let restricted = rig.create("restricted", annotated(&[INTERNAL, (RANGES, "10.200.0.0/16")]));
    let denying = rig.create("denying", annotated(&[INTERNAL, (RANGES, "10.201.0.0/16"), DENIES]));
    let public = rig.create("public", json!({}));
    let (web, api) = (rig.serve("web", annotated(&[INTERNAL])).await, rig.serve("api", annotated(&[INTERNAL])).await);
    rig.assert_served_by(&web, &["w1", "w2"]);
    assert!(rig.warnings(&web).is_empty());
    for key in [&restricted, &denying, &public] {
        assert!(!rig.is_ready(key));
        rig.assert_warns(key, "AuthorizationFailed");
    }
    rig.start().await;
    rig.remove(&web).await;
    rig.assert_served_by(&api, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn a_restricted_service_is_not_released_while_its_security_rules_are_out_of_sight() {
    let mut rig = Rig::new();
    let web = rig.serve("web", annotated(&[INTERNAL, (RANGES, "10.200.0.0/16"), DENIES])).await;
    deny_security_group(&rig);
    rig.start().await;
    rig.cluster.delete(&web);
    rig.settle().await;
    assert!(rig.cluster.get(&web).is_some());
    rig.azure.clear_faults();
    rig.wait(120).await;
    rig.assert_nothing_left();
}
