//! Restrictions hold where traffic lands, reach no further than their Service, and wait for nothing.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::rig::{INTERNAL, Rig, annotated, on_port};
use super::security::{DENY_ALL, INSIDER, NO_FLOATING_IP, OUTSIDER, admits, restricted};
use crate::model::{Family, Kind, Protocol, ServiceKey};
use crate::simulator::json::{children, merge};
use crate::simulator::{Fault, ScaleSet, Vm};

pub const INVALID: (&str, &str) = ("azure-load-balancer-tcp-idle-timeout", "soon");
const PAUSED: (&str, &str) = ("azlb/paused", "true");
pub const HA_PORTS: (&str, &str) = ("azure-load-balancer-enable-high-availability-ports", "true");
pub const STRANGER: &str = "198.51.100.7";

pub fn ranges(ranges: &[&str]) -> Value {
    json!({"spec": {"loadBalancerSourceRanges": ranges}})
}

fn node_port(rig: &Rig, key: &ServiceKey) -> u16 {
    rig.cluster.get(key).unwrap().spec.unwrap().ports.unwrap()[0].node_port.unwrap() as u16
}

fn node_addresses(rig: &Rig) -> Vec<IpAddr> {
    rig.cluster.nodes().iter().filter_map(|node| node.address(Family::V4)).collect()
}

fn rules(rig: &Rig) -> Vec<Value> {
    children(&rig.azure.get(&rig.settings.security_group).unwrap(), "securityRules").to_vec()
}

fn passes(rig: &Rig, source: IpAddr, destination: IpAddr, port: u16) -> bool {
    rig.azure.passes(&rig.settings.security_group, source, destination, port)
}

pub async fn assert_settled(rig: &mut Rig) {
    rig.azure.clear_calls();
    rig.start().await;
    rig.settle().await;
    rig.assert_no_writes();
}

#[tokio::test(start_paused = true)]
async fn a_denial_covers_an_instance_without_a_node_and_no_other_port() {
    let mut rig = Rig::empty();
    let set = rig.add_scale_set(ScaleSet::named("main"), 2);
    let key = rig.serve("db", restricted(80, &[INTERNAL, DENY_ALL, NO_FLOATING_IP])).await;
    assert_eq!(rig.served_by(&key), rig.nodes());
    rig.azure.add_instance(&set);
    assert!(!admits(&rig, rig.address(&key), 80, OUTSIDER));
    let nodes = node_addresses(&rig);
    assert!(passes(&rig, nodes[0], nodes[1], 10250));
    assert_settled(&mut rig).await;
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn ha_ports_are_restricted_at_the_frontend_whatever_the_annotation_says() {
    let mut rig = Rig::new();
    let key = rig.serve("db", restricted(80, &[INTERNAL, DENY_ALL, NO_FLOATING_IP, HA_PORTS])).await;
    let address = rig.address(&key);
    assert!(admits(&rig, address, 80, INSIDER));
    assert!(!admits(&rig, address, 80, OUTSIDER) && !admits(&rig, address, 22, OUTSIDER));
}

#[tokio::test(start_paused = true)]
async fn internal_ipv6_is_restricted_on_the_nodes_even_with_ha_ports() {
    for (extra, is_served) in [(&[][..], true), (&[HA_PORTS], true), (&[HA_PORTS, INVALID], false)] {
        let mut rig = Rig::empty();
        rig.cluster.apply_node(rig.azure.add_vm(Vm { dual_stack: true, ..Vm::named("w1") }));
        let node = rig.cluster.nodes()[0].address(Family::V6).unwrap();
        let IpAddr::V6(near) = node else { panic!("{node}") };
        let [insider, outsider] =
            [1 << 20, 2 << 20].map(|it| std::net::Ipv6Addr::from(near.to_bits() + it).to_string());
        let mut patch = annotated(&[&[INTERNAL], &extra[..extra.len().min(1)]].concat());
        patch["spec"] = json!({"ipFamilies": ["IPv6"], "loadBalancerSourceRanges": [format!("{insider}/128")]});
        let key = rig.serve("db", patch).await;
        let address = rig.address(&key);
        assert!(admits(&rig, address, 80, &outsider));

        rig.cluster.merge(&key, annotated(&[&[DENY_ALL], extra].concat()));
        rig.time_until(|rig| {
            assert!(!is_served || admits(rig, address, 80, &insider));
            !admits(rig, address, 80, &outsider)
        })
        .await;
        rig.settle().await;
        assert_eq!((rig.is_ready(&key), admits(&rig, address, 80, &insider)), (is_served, is_served));
        assert!(!admits(&rig, address, 80, &outsider) && !admits(&rig, address, 22, &outsider));
        if extra == [HA_PORTS] {
            rig.assert_warns(&key, "serves only the ports in spec.ports");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_denial_of_all_the_nodes_ports_is_replaced_and_the_port_never_opens() {
    for aside in [None, Some(INVALID), Some(PAUSED)] {
        let mut rig = Rig::new();
        let key = rig.serve("db", restricted(80, &[INTERNAL, DENY_ALL, NO_FLOATING_IP])).await;
        let other = rig.serve("other", annotated(&[INTERNAL, NO_FLOATING_IP])).await;
        rig.stop().await;
        rig.cluster.merge(&key, annotated(aside.as_slice()));
        let (address, nodes) = (rig.address(&key), node_addresses(&rig));
        rig.azure.edit(&rig.settings.security_group, |group| {
            let rules = group["properties"]["securityRules"].as_array_mut().unwrap();
            rules.retain(|rule| rule["name"].as_str().unwrap().contains("_allow_"));
            rules.push(json!({"name": "k8s-azure-lb_deny-all_IPv4", "properties": {
                "priority": 4095, "direction": "Inbound", "access": "Deny", "protocol": "*",
                "sourceAddressPrefix": "*", "sourcePortRange": "*",
                "destinationAddressPrefixes": nodes, "destinationPortRange": "*",
            }}));
        });
        rig.start().await;
        rig.time_until(|rig| {
            assert!(!admits(rig, address, 80, OUTSIDER), "{aside:?}");
            passes(rig, nodes[0], nodes[1], 10250)
        })
        .await;
        rig.settle().await;
        assert!(admits(&rig, address, 80, INSIDER) && !admits(&rig, address, 80, OUTSIDER), "{aside:?}");
        assert!(admits(&rig, rig.address(&other), 80, OUTSIDER));
        assert_eq!(rules(&rig).len(), 3, "{aside:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn another_clusters_denial_stays_and_does_not_shut_out_the_same_node_port_here() {
    let mut rig = Rig::new();
    let key = rig.serve("db", annotated(&[INTERNAL, NO_FLOATING_IP])).await;
    let name = format!("k8s-azure-lb_deny_IPv4_a{}_00000000", "1".repeat(31));
    let rule = json!({"name": name, "properties": {
        "priority": 4095, "direction": "Inbound", "access": "Deny", "protocol": "*",
        "sourceAddressPrefix": "*", "sourcePortRange": "*",
        "destinationAddressPrefix": "0.0.0.0/0", "destinationPortRange": node_port(&rig, &key).to_string(),
    }});
    rig.azure.edit(&rig.settings.security_group, |group| {
        group["properties"]["securityRules"].as_array_mut().unwrap().push(rule)
    });
    rig.wait(70).await;
    assert_eq!(rig.served_by(&key), rig.nodes());
    rig.remove(&key).await;
    assert_eq!(Vec::from_iter(rules(&rig).iter().map(|rule| rule["name"].clone())), [json!(name)]);
}

#[tokio::test(start_paused = true)]
async fn a_full_group_opens_no_machine_between_the_nodes() {
    let mut rig = Rig::empty().with_address_pools();
    let set = rig.add_scale_set(ScaleSet::named("main"), 0);
    for _ in 0..100 {
        rig.cluster.apply_node(rig.azure.add_instance(&set));
        rig.azure.add_instance(&set);
    }
    let keys: Vec<_> = (0..41).map(|it| rig.create(&format!("s{it}"), annotated(&[NO_FLOATING_IP]))).collect();
    rig.settle().await;
    assert!(keys.iter().all(|key| rig.is_ready(key)));
    let (nodes, stranger) = (node_addresses(&rig), STRANGER.parse().unwrap());
    let IpAddr::V4(first) = nodes[0] else { panic!() };
    let between = IpAddr::V4((first.to_bits() + 1).into());
    let ports: Vec<u16> = keys.iter().map(|key| node_port(&rig, key)).collect();
    assert!(!nodes.contains(&between) && !passes(&rig, stranger, between, ports[0]));

    // One Service's pause keeps no other's port open in the rule that they share.
    rig.create("s41", annotated(&[NO_FLOATING_IP]));
    rig.cluster.merge(&keys[0], annotated(&[PAUSED]));
    rig.cluster.merge(&keys[1], annotated(&[INVALID]));
    rig.cluster.merge(&keys[1], ranges(&["192.0.2.0/24"]));
    rig.cluster.delete(&keys[2]);
    for _ in 0..100 {
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        assert!([0, 3].iter().all(|it| passes(&rig, stranger, nodes[0], ports[*it])));
    }
    assert!([1, 2].iter().all(|it| !passes(&rig, stranger, nodes[0], ports[*it])));
    assert!(rig.cluster.get(&keys[2]).is_none() && admits(&rig, rig.address(&keys[1]), 80, "192.0.2.1"));
    assert_settled(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn ranges_narrow_but_do_not_widen_while_a_service_is_invalid() {
    for path in [&[][..], &[NO_FLOATING_IP]] {
        let mut rig = Rig::new();
        let key = rig.serve("web", annotated(path)).await;
        let address = rig.address(&key);
        rig.cluster.merge(&key, annotated(&[INVALID]));
        rig.cluster.merge(&key, ranges(&["192.0.2.0/24"]));
        rig.settle().await;
        assert!(admits(&rig, address, 80, "192.0.2.200") && !admits(&rig, address, 80, STRANGER));
        rig.cluster.merge(&key, ranges(&["192.0.2.0/25", "198.51.100.0/24"]));
        rig.settle().await;
        assert!(admits(&rig, address, 80, "192.0.2.1"));
        assert!(!admits(&rig, address, 80, "192.0.2.200") && !admits(&rig, address, 80, STRANGER));
        assert_settled(&mut rig).await;
        rig.cluster.merge(&key, annotated(&[PAUSED]));
        rig.cluster.merge(&key, ranges(&["203.0.113.0/24"]));
        assert_settled(&mut rig).await;
        rig.cluster.merge(&key, annotated(&[(PAUSED.0, "")]));
        rig.remove(&key).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_applies_while_a_service_is_invalid_or_its_port_is_taken() {
    for (path, is_invalid) in [(&[INTERNAL][..], true), (&[INTERNAL], false), (&[INTERNAL, NO_FLOATING_IP], true)] {
        let mut rig = Rig::new();
        let pinned = |port| {
            let mut patch = annotated(&[path, &[("azure-load-balancer-ipv4", "10.0.9.1")]].concat());
            merge(&mut patch, on_port(port));
            patch
        };
        let key = rig.serve("db", pinned(80)).await;
        rig.serve("sibling", pinned(81)).await;
        let mut patch = restricted(80, &[DENY_ALL, if is_invalid { INVALID } else { INTERNAL }]);
        if !is_invalid {
            patch["spec"]["ports"] = json!([{"name": "a", "port": 80}, {"name": "b", "port": 81}]);
        }
        patch["spec"].as_object_mut().unwrap().retain(|field, _| !is_invalid || field != "ports");
        rig.cluster.merge(&key, patch);
        rig.settle().await;
        let address = rig.address(&key);
        assert!(!rig.is_ready(&key) && admits(&rig, address, 81, OUTSIDER));
        assert!(admits(&rig, address, 80, INSIDER) && !admits(&rig, address, 80, OUTSIDER), "{path:?}");
        assert_settled(&mut rig).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_range_is_revoked_though_the_new_ones_do_not_fit_or_are_refused() {
    let many = (0..4001).map(|number| format!("100.64.{}.{}/32", number / 100, number % 100 * 2));
    for mut new in [Vec::from_iter(many), vec!["203.0.113.0/24".to_owned()]] {
        let mut rig = Rig::new();
        let key = rig.serve("web", ranges(&["192.0.2.0/24", "198.51.100.0/24"])).await;
        rig.azure.inject(Fault::refuse(400, "Unexplained").writes().body("203.0.113.0/24").always());
        new.push("192.0.2.0/24".to_owned());
        rig.cluster.merge(&key, json!({"spec": {"loadBalancerSourceRanges": new}}));
        rig.settle().await;
        assert!(admits(&rig, rig.address(&key), 80, "192.0.2.1") && !admits(&rig, rig.address(&key), 80, STRANGER));
        rig.serve("other", on_port(81)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_orphans_port_closes_once_another_service_has_its_node_port() {
    let mut rig = Rig::new();
    let mut patch = annotated(&[NO_FLOATING_IP]);
    patch["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]});
    let key = rig.serve("web", patch).await;
    let (address, port) = (rig.address(&key), node_port(&rig, &key));
    rig.cluster.force_delete(&key);
    assert_settled(&mut rig).await;
    rig.create("db", json!({"spec": {"type": "NodePort", "ports": [{"port": 5432, "nodePort": port}]}}));
    rig.settle().await;
    assert!(!passes(&rig, STRANGER.parse().unwrap(), node_addresses(&rig)[0], port));
    assert!(rig.azure.reach(address, Protocol::Tcp, 80, INSIDER.parse().unwrap()).is_empty());
    assert!(admits(&rig, address, 81, STRANGER));
    assert_settled(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_removed_port_closes_while_its_service_is_invalid_or_azure_refuses_its_new_port() {
    for aside in [Some(INVALID), None] {
        let mut rig = Rig::new();
        let ports =
            |ports: [u16; 2]| json!({"spec": {"ports": ports.map(|it| json!({"name": format!("p{it}"), "port": it}))}});
        let open = |rig: &Rig| Vec::from_iter(rig.azure.listeners().iter().map(|it| it.port));
        let key = rig.serve("web", ports([80, 81])).await;
        rig.azure.inject(Fault::refuse(400, "Unexplained").writes().kind(Kind::LoadBalancer).body("60011").always());
        rig.cluster.merge(&key, annotated(aside.as_slice()));
        rig.cluster.merge(&key, ports([80, 60011]));
        rig.settle().await;
        assert_eq!(open(&rig), [80], "{aside:?}");
        assert_eq!(rig.served_by(&key), rig.nodes());
        if aside.is_some() {
            rig.cluster.merge(&key, annotated(&[INTERNAL]));
            rig.settle().await;
            assert!(open(&rig).is_empty());
        }
        rig.remove(&key).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_service_closes_though_azure_refuses_its_first_range() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(400, "Unexplained").writes().body("203.0.113.0/24").always());
    rig.cluster.merge(&key, ranges(&["203.0.113.0/24"]));
    rig.settle().await;
    assert!(!admits(&rig, rig.address(&key), 80, STRANGER));
    rig.assert_warns(&key, "Unexplained");
}

#[tokio::test(start_paused = true)]
async fn a_public_rule_closes_though_the_internal_load_balancer_refuses_its_service() {
    let mut rig = Rig::new();
    rig.serve("other", on_port(81)).await;
    let key = rig.serve("web", json!({})).await;
    rig.azure.inject(Fault::refuse(400, "SubnetIsFull").writes().path("kubernetes-internal").always());
    rig.cluster.merge(&key, annotated(&[INTERNAL]));
    rig.settle().await;
    assert_eq!(Vec::from_iter(rig.azure.listeners().iter().map(|it| it.port)), [81]);
}

#[tokio::test(start_paused = true)]
async fn the_nodes_stay_denied_while_a_wrong_setting_hides_a_services_rules() {
    let mut rig = Rig::new();
    let key = rig.serve("web", restricted(80, &[DENY_ALL, NO_FLOATING_IP])).await;
    let before = rules(&rig);
    rig.settings.balancers[0].name = "mistyped".to_owned();
    assert_settled(&mut rig).await;
    rig.assert_warns(&key, "loadBalancerName");
    assert_eq!(rules(&rig), before);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_does_not_fit_the_security_group_is_told_of() {
    let mut rig = Rig::new();
    let key = rig.serve("web", annotated(&[NO_FLOATING_IP])).await;
    let full = Vec::from_iter((0..3999).map(|it| format!("100.64.{}.{}", it / 256, it % 256)));
    let mut theirs = rules(&rig).remove(0);
    let properties = json!({"priority": 100, "destinationAddressPrefixes": full});
    merge(&mut theirs, json!({"name": "theirs", "id": null, "properties": properties}));
    let group = rig.settings.security_group.clone();
    rig.azure.edit(&group, |it| it["properties"]["securityRules"].as_array_mut().unwrap().push(theirs));
    rig.wait(60).await;
    rig.azure.add_vm(Vm::named("gap"));
    rig.add_vm("w3");
    rig.settle().await;
    rig.assert_warns(&key, "its new nodes do not fit");
}

#[tokio::test(start_paused = true)]
async fn ha_ports_narrow_to_the_listed_ports_while_a_service_is_invalid() {
    for access in [&[INTERNAL][..], &[INTERNAL, DENY_ALL]] {
        let mut rig = Rig::new();
        let key = rig.serve("db", restricted(80, &[access, &[HA_PORTS]].concat())).await;
        let address = rig.address(&key);
        let mut patch = annotated(&[INVALID, (HA_PORTS.0, "false")]);
        patch["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 53, "protocol": "UDP"}]});
        rig.cluster.merge(&key, patch);
        let open = |rig: &Rig| Vec::from_iter(rig.azure.listeners().iter().map(|it| (it.protocol, it.port)));
        rig.time_until(|rig| {
            assert!(admits(rig, address, 80, INSIDER));
            open(rig).iter().all(|(_, port)| *port != 0)
        })
        .await;
        rig.settle().await;
        assert_eq!(open(&rig), [(Protocol::Tcp, 80), (Protocol::Udp, 53)]);
        assert!(admits(&rig, address, 80, INSIDER) && !admits(&rig, address, 22, INSIDER));
        assert_settled(&mut rig).await;
        rig.cluster.merge(&key, annotated(&[(INVALID.0, "4")]));
        rig.settle().await;
        assert!(rig.is_ready(&key) && rig.address(&key) == address);
    }
}

#[tokio::test(start_paused = true)]
async fn ha_ports_over_ipv6_close_for_a_denial_while_the_service_is_refused() {
    let mut rig = Rig::empty();
    rig.cluster.apply_node(rig.azure.add_vm(Vm { dual_stack: true, ..Vm::named("w1") }));
    let mut patch = restricted(80, &[INTERNAL, HA_PORTS]);
    patch["spec"]["ipFamilyPolicy"] = "RequireDualStack".into();
    let key = rig.serve("db", patch).await;
    let all_ports = |rig: &Rig| {
        Vec::from_iter(rig.azure.listeners().iter().filter(|it| it.port == 0).map(|it| Family::of(it.address)))
    };
    assert_eq!(all_ports(&rig).len(), 2);
    rig.azure.inject(Fault::refuse(400, "Unexplained").writes().kind(Kind::LoadBalancer).body("-60011").always());
    let mut patch = annotated(&[DENY_ALL]);
    patch["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 60011}]});
    rig.cluster.merge(&key, patch);
    rig.settle().await;
    assert_eq!(all_ports(&rig), [Family::V4]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_remainder_of_ha_ports_costs_no_listed_port_and_holds_up_no_other_service() {
    for fault in [Fault::refuse(400, "Unexplained"), Fault::fail_operation("InternalServerError")] {
        let mut rig = Rig::new();
        let key = rig.serve("db", annotated(&[INTERNAL, HA_PORTS])).await;
        rig.azure.inject(fault.writes().kind(Kind::LoadBalancer).body("-60011").always());
        let mut patch = annotated(&[INVALID, (HA_PORTS.0, "false")]);
        patch["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 60011}]});
        rig.cluster.merge(&key, patch);
        rig.azure.clear_calls();
        for _ in 0..100 {
            rig.wait(3).await;
            assert!(admits(&rig, rig.address(&key), 80, INSIDER));
        }
        assert!(!admits(&rig, rig.address(&key), 22, INSIDER) && rig.writes().len() < 40, "{:?}", rig.writes());
        rig.create("other", annotated(&[INTERNAL]));
        rig.time_until(|rig| rig.azure.listeners().len() == 2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_part_of_a_range_that_is_still_allowed_stays_open_though_another_entry_is_refused() {
    let mut rig = Rig::new();
    let key = rig.serve("web", ranges(&["192.0.2.0/24"])).await;
    rig.azure.inject(Fault::refuse(400, "Unexplained").writes().body("203.0.113.0/24").always());
    rig.cluster.merge(&key, ranges(&["192.0.2.0/25", "203.0.113.0/24"]));
    rig.settle().await;
    assert!(admits(&rig, rig.address(&key), 80, "192.0.2.1") && !admits(&rig, rig.address(&key), 80, "192.0.2.200"));
}

#[tokio::test(start_paused = true)]
async fn ranges_narrow_while_a_service_waits_for_an_address_or_its_other_family() {
    for wish in [annotated(&[("azure-pip-name", "missing")]), json!({"spec": {"ipFamilyPolicy": "RequireDualStack"}})] {
        let mut rig = Rig::new();
        let key = rig.serve("web", json!({})).await;
        rig.azure.inject(Fault::refuse(400, "PublicIPCountLimitReached").writes().path("-IPv6").always());
        rig.cluster.merge(&key, wish);
        rig.settle().await;
        rig.cluster.merge(&key, ranges(&["192.0.2.0/24"]));
        rig.settle().await;
        assert!(!rig.is_ready(&key));
        assert!(admits(&rig, rig.address(&key), 80, "192.0.2.1") && !admits(&rig, rig.address(&key), 80, STRANGER));
    }
}
