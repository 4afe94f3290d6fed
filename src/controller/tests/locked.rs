//! Ports close while a load balancer cannot be written, or something cannot be read.

use serde_json::{Value, json};

use super::closed::{HA_PORTS, INVALID, STRANGER, assert_settled, ranges};
use super::rig::{INTERNAL, PIN, Rig, annotated, on_port};
use super::security::{DENY_ALL, INSIDER, NO_FLOATING_IP, OUTSIDER, admits, restricted};
use crate::model::{Kind, Protocol};
use crate::simulator::Fault;
use crate::simulator::json::{children, merge};

fn lock(rig: &Rig) {
    rig.azure.inject(Fault::refuse(409, "ScopeLocked").kind(Kind::LoadBalancer).writes().always());
}

fn with_ports(annotations: &[(&str, &str)], ports: &[(&str, u16)]) -> Value {
    let port = |(protocol, port): &(&str, u16)| json!({"name": format!("{protocol}{port}").to_lowercase(), "protocol": protocol, "port": port});
    let mut patch = annotated(annotations);
    patch["spec"] = json!({"ports": Value::from_iter(ports.iter().map(port))});
    patch
}

#[tokio::test(start_paused = true)]
async fn the_security_group_closes_what_a_locked_load_balancer_cannot() {
    for path in [&[][..], &[NO_FLOATING_IP]] {
        let mut rig = Rig::new();
        let mut both = annotated(path);
        both["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]});
        let (idle, invalid) = (rig.serve("idle", both.clone()).await, rig.serve("invalid", both).await);
        let deleted = rig.serve("deleted", annotated(&[&[INTERNAL], path].concat())).await;
        let address = rig.address(&deleted);
        assert!(admits(&rig, address, 80, INSIDER));

        lock(&rig);
        rig.cluster.update(&idle, |it| {
            it.metadata
                .annotations
                .get_or_insert_default()
                .insert("service.beta.kubernetes.io/port_81_no_lb_rule".into(), "true".into());
        });
        rig.cluster.merge(&invalid, annotated(&[INVALID]));
        rig.cluster.update(&invalid, |it| it.spec.as_mut().unwrap().ports.as_mut().unwrap().truncate(1));
        rig.cluster.delete(&deleted);
        for _ in 0..2 {
            rig.settle().await;
            for address in [&idle, &invalid].map(|key| rig.address(key)) {
                assert!(
                    admits(&rig, address, 80, STRANGER) && !admits(&rig, address, 81, STRANGER),
                    "{address} {path:?}"
                );
            }
            assert!(!admits(&rig, address, 80, INSIDER), "{path:?}");
            rig.start().await;
        }

        rig.azure.clear_faults();
        [idle, invalid].iter().for_each(|key| rig.cluster.delete(key));
        rig.wait(90).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_removed_port_closes_while_the_others_cannot_be_rerouted() {
    let faults = [|| Fault::refuse(409, "ScopeLocked"), || Fault::fail_operation("InternalServerError")];
    for (fault, (before, after)) in faults.into_iter().flat_map(|it| [(it, ("", "true")), (it, ("true", ""))]) {
        let mut rig = Rig::new();
        let mut both = annotated(&[(NO_FLOATING_IP.0, before)]);
        both["spec"] = json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]});
        let key = rig.serve("web", both).await;
        let address = rig.address(&key);
        rig.azure.inject(fault().writes().kind(Kind::LoadBalancer).always());
        rig.cluster.merge(&key, annotated(&[(NO_FLOATING_IP.0, after), ("port_81_no_lb_rule", "true")]));
        rig.wait(90).await;
        assert!(admits(&rig, address, 80, STRANGER) && !admits(&rig, address, 81, STRANGER), "{before:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ranges_narrow_while_a_rule_cannot_be_rerouted() {
    for (before, after) in [("", "true"), ("true", "")] {
        let mut rig = Rig::new();
        let key = rig.serve("web", annotated(&[(NO_FLOATING_IP.0, before)])).await;
        lock(&rig);
        let mut patch = annotated(&[(NO_FLOATING_IP.0, after)]);
        merge(&mut patch, ranges(&["192.0.2.0/24"]));
        rig.cluster.merge(&key, patch);
        rig.settle().await;
        assert!(admits(&rig, rig.address(&key), 80, "192.0.2.1") && !admits(&rig, rig.address(&key), 80, STRANGER));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_service_stops_serving_while_its_address_cannot_be_read() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    rig.stop().await;
    rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").path("publicIPAddresses").always());
    rig.cluster.delete(&key);
    rig.settle().await;
    assert_eq!(rig.azure.listeners(), []);
    rig.azure.clear_faults();
    rig.wait(400).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_removed_internal_port_closes_and_its_twin_of_another_protocol_does_not() {
    for extra in [&[][..], &[NO_FLOATING_IP], &[INVALID], &[NO_FLOATING_IP, INVALID], &[HA_PORTS]] {
        let mut rig = Rig::new();
        let (valid, all) = (
            Vec::from_iter(extra.iter().copied().filter(|it| *it != INVALID)),
            [("TCP", 80), ("UDP", 80), ("TCP", 81)],
        );
        let key = rig.serve("db", with_ports(&[&[INTERNAL], &valid[..]].concat(), &all)).await;
        let address = rig.address(&key);
        lock(&rig);
        rig.cluster.merge(&key, annotated(&[extra, &[(HA_PORTS.0, "false")]].concat()));
        rig.cluster.update(&key, |it| it.spec.as_mut().unwrap().ports.as_mut().unwrap().truncate(1));
        let open = |rig: &Rig| {
            let is_open =
                |(protocol, port)| !rig.azure.reach(address, protocol, port, INSIDER.parse().unwrap()).is_empty();
            [(Protocol::Tcp, 80), (Protocol::Udp, 80), (Protocol::Tcp, 81)].map(is_open)
        };
        rig.time_until(|rig| {
            assert!(open(rig)[0], "{extra:?}");
            open(rig) == [true, false, false]
        })
        .await;
        rig.start().await;
        for _ in 0..100 {
            rig.wait(1).await;
            assert_eq!(open(&rig), [true, false, false], "{extra:?}");
        }

        rig.azure.clear_faults();
        rig.cluster.merge(&key, with_ports(&[(INVALID.0, "4")], &all));
        rig.wait(90).await;
        assert_eq!(open(&rig), [true; 3], "{extra:?}");
        assert_settled(&mut rig).await;
        rig.remove(&key).await;
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_service_closes_beside_a_sharer_whose_security_rules_are_the_operators() {
    let mut rig = Rig::new();
    let pinned = [INTERNAL, (PIN, "10.0.9.1")];
    let key = rig.serve("db", annotated(&pinned)).await;
    let mut patch = annotated(&[&pinned[..], &[("azure-disable-load-balancer-nsg-rule", "true")]].concat());
    merge(&mut patch, on_port(81));
    let sharer = rig.serve("sharer", patch).await;
    lock(&rig);
    rig.cluster.delete(&key);
    rig.settle().await;
    assert!(!admits(&rig, rig.address(&sharer), 80, INSIDER) && admits(&rig, rig.address(&sharer), 81, INSIDER));
}

#[tokio::test(start_paused = true)]
async fn ports_close_while_another_load_balancer_cannot_be_read() {
    for path in [&[][..], &[NO_FLOATING_IP]] {
        let mut rig = Rig::new();
        let (deleted, narrowed) = (rig.serve("old", annotated(path)).await, rig.serve("web", annotated(path)).await);
        let patch = restricted(80, &[&[INTERNAL, DENY_ALL], path].concat());
        let unseen = rig.serve("db", patch).await;
        let [old, web, db] = [&deleted, &narrowed, &unseen].map(|key| rig.address(key));
        rig.stop().await;
        rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").path("kubernetes-internal").always());
        rig.cluster.delete(&deleted);
        rig.cluster.merge(&narrowed, ranges(&["192.0.2.0/24"]));
        rig.wait(90).await;
        assert!(!admits(&rig, old, 80, STRANGER) && rig.cluster.get(&deleted).is_some());
        assert!(admits(&rig, web, 80, "192.0.2.1") && !admits(&rig, web, 80, STRANGER));
        assert!(admits(&rig, db, 80, INSIDER) && !admits(&rig, db, 80, OUTSIDER));
        rig.azure.clear_faults();
        rig.wait(400).await;
        assert!(rig.cluster.get(&deleted).is_none() && rig.is_ready(&narrowed));
    }
}

#[tokio::test(start_paused = true)]
async fn the_node_port_of_an_invalid_service_is_denied_only_until_its_rule_has_gone() {
    let mut rig = Rig::new();
    let key = rig.serve("db", with_ports(&[INTERNAL, NO_FLOATING_IP], &[("TCP", 80), ("TCP", 81)])).await;
    let count = |rig: &Rig| children(&rig.azure.get(&rig.settings.security_group).unwrap(), "securityRules").len();
    lock(&rig);
    rig.cluster.merge(&key, with_ports(&[INVALID], &[("TCP", 80)]));
    rig.settle().await;
    assert_eq!(count(&rig), 2);
    rig.azure.clear_faults();
    rig.wait(90).await;
    assert_eq!((count(&rig), rig.azure.listeners().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn ha_ports_stay_narrowed_while_their_annotation_is_unreadable() {
    let mut rig = Rig::new();
    let mut patch = restricted(80, &[INTERNAL, HA_PORTS]);
    merge(&mut patch, with_ports(&[], &[("TCP", 80), ("TCP", 81)]));
    let key = rig.serve("db", patch).await;
    lock(&rig);
    for value in ["false", "flase"] {
        rig.cluster.merge(&key, with_ports(&[INVALID, (HA_PORTS.0, value)], &[("TCP", 80)]));
        rig.settle().await;
        assert_eq!([22, 80, 81].map(|port| admits(&rig, rig.address(&key), port, INSIDER)), [false, true, false]);
    }
}
