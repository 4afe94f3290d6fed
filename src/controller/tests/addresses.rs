//! An address outlives mistakes.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::model::{Kind, Owner};
use crate::simulator::json::{children, children_mut};
use crate::simulator::{Fault, ScaleSet};

#[tokio::test(start_paused = true)]
async fn a_deleted_load_balancer_comes_back_with_its_addresses() {
    for restarts in [false, true] {
        let mut rig = Rig::new();
        let keys = [rig.create("db", annotated(&[INTERNAL])), rig.serve("web", json!({})).await];
        let addresses = keys.each_ref().map(|key| rig.address(key));
        ["kubernetes", "kubernetes-internal"]
            .iter()
            .for_each(|name| rig.azure.remove(&rig.id(Kind::LoadBalancer, name)));
        if restarts {
            rig.start().await;
        }
        rig.wait(70).await;
        assert_eq!(keys.each_ref().map(|key| rig.address(key)), addresses);
        keys.iter().for_each(|key| rig.assert_served_by(key, &["w1", "w2"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_setting_changes_nothing_and_is_named() {
    let mistakes: [fn(&mut Rig); 5] = [
        |rig| rig.settings.owner = Owner::new("misspelt", None),
        |rig| (rig.settings.owner, rig.settings.balancers[0].name) = (Owner::new("misspelt", None), "misspelt".into()),
        |rig| rig.settings.balancers[0].name = "other".into(),
        |rig| rig.settings.balancer_group = rig.azure.group().sibling("other"),
        |rig| {
            (rig.settings.balancer_group, rig.settings.public_ip_group) =
                (rig.azure.group().sibling("typo"), rig.azure.group().sibling("typo"))
        },
    ];
    for (number, mistake) in mistakes.into_iter().enumerate() {
        let mut rig = Rig::new();
        rig.azure.add_group(&rig.azure.group().sibling("other"));
        let keys = [rig.create("db", annotated(&[INTERNAL])), rig.serve("web", json!({})).await];
        let addresses = keys.each_ref().map(|key| rig.address(key));
        mistake(&mut rig);
        rig.azure.clear_calls();
        rig.start().await;
        rig.wait(70).await;
        assert_eq!(rig.writes(), Vec::<String>::new(), "mistake {number}");
        assert_eq!(keys.each_ref().map(|key| rig.address(key)), addresses);
        keys.iter().for_each(|key| rig.assert_warns(key, "--cluster-name"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_load_balancer_name_releases_no_finalizer() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL])).await;
    rig.settings.balancers[0].name = "other".into();
    rig.start().await;
    rig.cluster.delete(&key);
    rig.settle().await;
    assert!(rig.cluster.get(&key).is_some());
    rig.assert_warns(&key, "loadBalancerName");
}

#[tokio::test(start_paused = true)]
async fn a_retained_address_is_released_once_the_policy_is_lifted() {
    let mut rig = Rig::new();
    let retain = annotated(&[("azlb/reclaim-policy", "Retain")]);
    let key = rig.serve("web", retain).await;
    let address = rig.address(&key);
    rig.remove(&key).await;
    let other = rig.serve("other/web", json!({})).await;
    let key = rig.serve("web", json!({})).await;
    assert_eq!(rig.address(&key), address);
    rig.remove(&key).await;
    rig.remove(&other).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn pinning_the_present_address_changes_nothing() {
    for internal in [&[][..], &[INTERNAL]] {
        let mut rig = Rig::new();
        let key = rig.serve("web", annotated(internal)).await;
        let address = rig.address(&key).to_string();
        rig.azure.clear_calls();
        for pin in [address.as_str(), ""] {
            rig.cluster.merge(&key, annotated(&[("azure-load-balancer-ipv4", pin)]));
            rig.settle().await;
        }
        rig.assert_no_writes();
        assert!(rig.is_ready(&key));
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_replacement_keeps_the_old_address_until_it_is_made() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let old = rig.address(&key);
    rig.cluster.merge(&key, annotated(&[("azure-pip-name", "later")]));
    rig.wait(5).await;
    rig.assert_warns(&key, "later");
    assert_eq!(rig.address(&key), old);
    rig.assert_served_by(&key, &["w1", "w2"]);

    let new = rig.add_public_ip("later");
    rig.settle().await;
    assert_eq!(rig.address(&key).to_string(), new);
    rig.assert_served_by(&key, &["w1", "w2"]);
    assert_eq!(rig.azure.list(Kind::PublicIp).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_deletion_keeps_the_finalizer() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.azure.inject(
        Fault::refuse(400, "PublicIPAddressCannotBeDeleted").method(Method::DELETE).kind(Kind::PublicIp).always(),
    );
    rig.cluster.delete(&key);
    rig.settle().await;
    rig.assert_warns(&key, "PublicIPAddressCannotBeDeleted");
    rig.azure.clear_faults();
    rig.wait(70).await;
    assert!(rig.cluster.get(&key).is_none());
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_vanished_service_keeps_everything() {
    let mut rig = Rig::new();
    let no_floating_ip = annotated(&[("azure-disable-load-balancer-floating-ip", "true")]);
    let gone = [rig.create("gone", no_floating_ip), rig.serve("lost", json!({})).await];
    let listeners = rig.azure.listeners();
    gone.iter().for_each(|key| rig.cluster.force_delete(key));
    let key = rig.serve("web", on_port(81)).await;
    rig.remove(&key).await;
    rig.start().await;
    rig.wait(70).await;
    assert_eq!(rig.azure.listeners(), listeners);
    for it in listeners {
        assert_eq!(rig.azure.reach(it.address, it.protocol, it.port, "192.0.2.1".parse().unwrap()), rig.nodes());
    }
}

#[tokio::test(start_paused = true)]
async fn a_private_link_goes_with_its_frontend_and_its_connections_first() {
    let mut rig = Rig::empty();
    rig.add_scale_set(ScaleSet::named("main"), 1);
    let key =
        rig.serve("db", annotated(&[INTERNAL, ("azure-pls-create", "true"), ("azure-pls-name", "partner")])).await;
    let link = rig.id(Kind::PrivateLink, "partner");
    rig.azure.insert(&link.child("privateEndpointConnections", "customer"), json!({"properties": {}}));
    rig.cluster.merge(&key, annotated(&[("azure-pls-fqdns", "db.example")]));
    rig.settle().await;
    assert_eq!(rig.azure.get(&link).unwrap()["properties"]["fqdns"], json!(["db.example"]));
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn shared_rules_of_an_old_release_lose_only_our_address() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    let (id, address) = (rig.settings.security_group.clone(), rig.address(&key));
    rig.azure.edit(&id, |group| {
        let rule = &mut children_mut(group, "securityRules")[0];
        rule["name"] = json!("shared-TCP-80-Internet");
        rule["properties"]["destinationAddressPrefix"] = json!(null);
        rule["properties"]["destinationAddressPrefixes"] = json!([address, "198.51.100.7"]);
    });
    rig.wait(70).await;
    rig.assert_served_by(&key, &["w1", "w2"]);
    rig.remove(&key).await;
    let group = rig.azure.get(&id).unwrap();
    let [rule] = children(&group, "securityRules") else { panic!("{group:#}") };
    assert_eq!(rule["properties"]["destinationAddressPrefix"], "198.51.100.7");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_cluster_name_serves_no_new_service_either() {
    let mut rig = Rig::new();
    rig.serve("db", annotated(&[INTERNAL])).await;
    rig.settings.owner = Owner::new("misspelt", None);
    rig.azure.clear_calls();
    rig.start().await;
    let new = rig.create("new", json!({}));
    rig.settle().await;
    rig.assert_no_writes();
    rig.assert_warns(&new, "--cluster-name");
}

#[tokio::test(start_paused = true)]
async fn a_restore_finds_an_address_that_no_list_shows() {
    let mut rig = Rig::new();
    rig.azure.configure(|it| it.list_lag = Duration::from_secs(1200));
    let key = rig.serve("web", json!({})).await;
    let address = rig.address(&key);
    rig.stop().await;
    rig.cluster.restore(&key);
    rig.azure.inject(Fault::refuse(503, "ServiceUnavailable").path("publicIPAddresses/").times(6));
    rig.settle().await;
    assert_eq!(rig.address(&key), address);
}

#[tokio::test(start_paused = true)]
async fn the_policy_at_deletion_decides() {
    let mut rig = Rig::new();
    let key = rig.serve("web", annotated(&[("azlb/reclaim-policy", "Retain")])).await;
    rig.stop().await;
    rig.cluster.merge(&key, annotated(&[("azlb/reclaim-policy", "Delete")]));
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_private_address_that_was_changed_by_hand_comes_back() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL])).await;
    let address = rig.address(&key);
    rig.azure.edit(&rig.id(Kind::LoadBalancer, "kubernetes-internal"), |it| {
        let spec = &mut children_mut(it, "frontendIPConfigurations")[0]["properties"];
        (spec["privateIPAllocationMethod"], spec["privateIPAddress"]) = (json!("Static"), json!("10.0.9.9"));
    });
    rig.wait(70).await;
    assert_eq!(rig.address(&key), address);
    rig.assert_served_by(&key, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn another_clusters_entries_for_our_subnet_and_additional_address_stay() {
    let mut rig = Rig::new();
    let theirs = [("1", 600, "10.0.0.0/16"), ("2", 601, "198.51.100.7")].map(|(name, priority, destination)| {
        json!({"name": format!("k8s-azure-lb_allow_IPv4_{name}"), "properties": {
            "priority": priority, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
            "sourceAddressPrefix": "Internet", "destinationAddressPrefix": destination, "destinationPortRange": "443",
        }})
    });
    let id = rig.settings.security_group.clone();
    rig.azure.edit(&id, |group| group["properties"]["securityRules"] = json!(theirs));
    let before = rig.azure.get(&id).unwrap();
    let key = rig.serve("web", annotated(&[("azure-additional-public-ips", "198.51.100.7")])).await;
    rig.remove(&key).await;
    let names = |group: &serde_json::Value| {
        children(group, "securityRules").iter().map(|it| it["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names(&rig.azure.get(&id).unwrap()), names(&before));
}

#[tokio::test(start_paused = true)]
async fn an_address_that_another_class_made_for_the_same_uid_is_left_alone() {
    let mut rig = Rig::new();
    let key = rig.create("web", json!({}));
    let theirs =
        rig.id(Kind::PublicIp, &Owner::new("kubernetes", Some("azlb/standard")).public_ip(rig.base(&key), None, false));
    let tags = json!({"azlb-cluster-name": "kubernetes", "azlb-service": "default/web"});
    let made = rig.azure.insert(
        &theirs,
        json!({"sku": {"name": "Standard"}, "tags": tags, "properties": {"publicIPAllocationMethod": "Static"}}),
    );
    rig.settle().await;
    assert!(rig.is_ready(&key));
    rig.remove(&key).await;
    assert_eq!(rig.azure.list(Kind::PublicIp), [made]);
}

#[tokio::test(start_paused = true)]
async fn a_paused_services_failed_address_blocks_nobody() {
    let mut rig = Rig::new();
    let paused = rig.serve("paused", json!({})).await;
    rig.cluster.merge(&paused, annotated(&[("azlb/paused", "true")]));
    let id = rig.id(Kind::PublicIp, &format!("kubernetes-{}", rig.base(&paused)));
    let tags = rig.azure.get(&id).unwrap()["tags"].clone();
    rig.azure.mark_failed(&id);
    rig.serve("web", json!({})).await;
    assert_eq!(rig.azure.get(&id).unwrap()["tags"], tags);
    rig.assert_served_by(&paused, &["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn a_paused_services_failed_address_keeps_no_node_out() {
    let mut rig = Rig::new().with_address_pools();
    let (paused, web) = (rig.create("paused", json!({})), rig.serve("web", json!({})).await);
    rig.cluster.merge(&paused, annotated(&[("azlb/paused", "true")]));
    rig.azure.mark_failed(&rig.id(Kind::PublicIp, &format!("kubernetes-{}", rig.base(&paused))));
    rig.add_vm("w3");
    rig.settle().await;
    rig.assert_served_by(&web, &["w1", "w2", "w3"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_moves_away_from_its_failed_address() {
    let mut rig = Rig::new();
    // A restricted Service gets its new frontend beside the old one.
    let restricted = json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}});
    let (web, address) = (rig.serve("web", restricted).await, rig.add_public_ip("mine"));
    rig.azure.mark_failed(&rig.id(Kind::PublicIp, &format!("kubernetes-{}", rig.base(&web))));
    rig.cluster.merge(&web, annotated(&[("azure-pip-name", "mine")]));
    rig.settle().await;
    assert_eq!(rig.address(&web).to_string(), address);
    assert_eq!(rig.azure.list(Kind::PublicIp).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_address_that_only_a_pin_kept_goes_with_the_pin() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", json!({})).await;
    let (pin, invalid) = ("azure-load-balancer-ipv4", "azure-load-balancer-tcp-idle-timeout");
    rig.azure.inject(Fault::refuse(400, "Unexplained").writes().kind(Kind::LoadBalancer).always());
    let heir = rig.create("heir", on_port(81));
    rig.cluster.merge(&heir, annotated(&[(pin, &rig.address(&maker).to_string())]));
    rig.settle().await;
    rig.cluster.merge(&heir, annotated(&[(invalid, "soon")]));
    rig.azure.clear_faults();
    rig.remove(&maker).await;
    assert_eq!(rig.azure.list(Kind::PublicIp).len(), 1);
    rig.cluster.merge(&heir, annotated(&[(pin, ""), (invalid, ""), INTERNAL]));
    rig.settle().await;
    assert!(rig.is_ready(&heir) && rig.azure.list(Kind::PublicIp).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_maker_that_came_back_to_its_shared_address_keeps_it_in_a_restore() {
    let mut rig = Rig::new();
    let maker = rig.serve("maker", json!({})).await;
    let address = rig.address(&maker);
    let sharer = rig.create("sharer", on_port(81));
    rig.cluster.merge(&sharer, annotated(&[("azure-load-balancer-ipv4", &address.to_string())]));
    rig.settle().await;
    for internal in ["true", ""] {
        rig.cluster.merge(&maker, annotated(&[(INTERNAL.0, internal)]));
        rig.settle().await;
    }
    rig.cluster.restore(&maker);
    rig.settle().await;
    assert_eq!(rig.address(&maker), address);
}
