//! A mistake opens nothing, and what is another controller's stays as it is.

use std::net::IpAddr;

use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated};
use crate::model::{Kind, Protocol};

const RANGES: &str = "azure-allowed-ip-ranges";
const MISSPELT: &str = "azure-loadbalancer-internal";
const THEIRS: [u8; 4] = [192, 0, 2, 9];

#[tokio::test(start_paused = true)]
async fn only_the_valid_entries_of_a_list_may_connect() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    for (ranges, admitted) in [
        ("192.0.2.0/24,198.51.100.7", [true, false]),
        ("192.0.2.1/24,198.51.100.0/24", [false, true]),
        ("nobody,fd00::/64", [false, false]),
        ("nobody", [false, false]),
    ] {
        rig.cluster.merge(&key, annotated(&[(RANGES, ranges)]));
        rig.settle().await;
        let admits =
            |source: &str| !rig.azure.reach(rig.address(&key), Protocol::Tcp, 80, source.parse().unwrap()).is_empty();
        assert_eq!(["192.0.2.7", "198.51.100.7"].map(admits), admitted, "{ranges}");
    }
    rig.assert_warns(&key, "\"nobody\" is not a range");
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_restriction_gives_nothing_new_and_takes_nothing_away() {
    let mut rig = Rig::new();
    let old = rig.serve("old", annotated(&[INTERNAL])).await;
    rig.cluster.merge(&old, annotated(&[(INTERNAL.0, ""), (MISSPELT, "true")]));
    let new = rig.create("new", annotated(&[(MISSPELT, "true")]));
    rig.settle().await;
    assert!(rig.azure.list(Kind::PublicIp).is_empty() && rig.cluster.ingress(&new).is_empty());
    rig.assert_served_by(&old, &["w1", "w2"]);
    rig.assert_warns(&old, INTERNAL.0);

    rig.cluster.merge(&new, annotated(&[INTERNAL, (MISSPELT, "")]));
    rig.settle().await;
    rig.assert_served_by(&new, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn only_an_internal_service_needs_a_subnet() {
    let mut rig = Rig::new();
    rig.settings.subnet = None;
    let internal = rig.create("db", annotated(&[INTERNAL]));
    rig.serve("web", json!({})).await;
    rig.assert_warns(&internal, "subnetName");
}

#[tokio::test(start_paused = true)]
async fn another_class_keeps_the_common_finalizer() {
    let mut rig = Rig::new();
    let finalizers = [rig.settings.owner.finalizer()];
    let key =
        rig.create("theirs", json!({"metadata": {"finalizers": finalizers}, "spec": {"loadBalancerClass": "other"}}));
    rig.settle().await;
    rig.cluster.delete(&key);
    rig.settle().await;
    assert_eq!(rig.cluster.patches(), []);
}

#[tokio::test(start_paused = true)]
async fn the_next_controllers_address_outlasts_the_cleanup() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.stop().await;
    rig.cluster.merge(&key, json!({"spec": {"type": "ClusterIP"}}));
    rig.cluster.merge(&key, json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": "other"}}));
    rig.cluster.merge(&key, json!({"status": {"loadBalancer": {"ingress": [{"ip": IpAddr::from(THEIRS)}]}}}));
    rig.settle().await;
    rig.assert_nothing_left();
    assert!(rig.cluster.get(&key).unwrap().metadata.finalizers.unwrap_or_default().is_empty());
    assert_eq!((rig.cluster.ingress(&key), rig.cluster.condition(&key)), (vec![THEIRS.into()], None));
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_reclaim_policy_retains() {
    for misspelt in ["azlb/reclaim", "azlb/reclaimPolicy", "azbl/reclaim-policy"] {
        let mut rig = Rig::new();
        let key = rig.serve("web", annotated(&[(misspelt, "Retain")])).await;
        rig.assert_warns(&key, "retains the address meanwhile");
        let address = rig.address(&key);
        rig.remove(&key).await;
        let key = rig.serve("web", annotated(&[("example.com/backups", "Retain")])).await;
        assert_eq!(rig.address(&key), address);
        rig.remove(&key).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_key_moves_no_service_off_its_address() {
    let mut rig = Rig::new();
    rig.add_public_ip("mine");
    let key = rig.serve("web", annotated(&[("azure-pip-name", "mine")])).await;
    let address = rig.address(&key);
    rig.cluster.merge(&key, annotated(&[("azure-pip-name", ""), ("azure-pip-nmae", "mine")]));
    rig.settle().await;
    assert_eq!((rig.address(&key), rig.is_ready(&key)), (address, false));
    rig.assert_warns(&key, "azure-pip-nmae looks meant to choose one");
    rig.assert_served_by(&key, &["w1", "w2"]);

    // A key that is no slip stops no move, and a slip does not stop the Service from becoming internal.
    rig.cluster.merge(&key, annotated(&[("azure-pip-nmae", ""), ("azure-load-balancer-sku", "standard")]));
    rig.settle().await;
    assert!(rig.is_ready(&key) && rig.address(&key) != address);
    rig.cluster.merge(&key, annotated(&[("azure-pip-nmae", "mine"), INTERNAL]));
    rig.settle().await;
    assert!(rig.is_ready(&key));

    // With nothing to lose, the key is only pointed out.
    rig.serve("new", annotated(&[("azure-pip-nmae", "mine")])).await;
}
