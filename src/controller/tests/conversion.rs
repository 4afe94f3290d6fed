//! Changing a pool between NICs and addresses.

use std::time::Duration;

use serde_json::json;

use super::rig::{INTERNAL, Rig, annotated, on_port};
use crate::config::PoolKind;
use crate::model::{Kind, ServiceKey};
use crate::simulator::{Fault, ScaleSet, Vm};

fn mixed() -> Rig {
    let rig = Rig::new();
    rig.add_scale_set(ScaleSet::named("main"), 2);
    rig.add_scale_set(ScaleSet::named("idle"), 0);
    rig.add_scale_set(ScaleSet { flexible: true, ..ScaleSet::named("flex") }, 1);
    let group = Some(rig.azure.group().sibling("far"));
    rig.cluster.apply_node(rig.azure.add_vm(Vm { group, secondary_nics: vec!["storage".into()], ..Vm::named("far") }));
    rig
}

/// Runs the controller, and checks all the while that every node serves every Service.
async fn watch(rig: &mut Rig, keys: &[ServiceKey], seconds: u64) {
    for _ in 0..seconds {
        rig.wait(1).await;
        keys.iter().for_each(|key| assert_eq!(rig.served_by(key), rig.nodes(), "{key} after {:#?}", rig.writes()));
    }
}

async fn switch(rig: &mut Rig, kind: PoolKind) {
    rig.stop().await;
    rig.settings.pool_kind = kind;
    rig.azure.clear_calls();
}

#[track_caller]
fn assert_converted(rig: &Rig) {
    let by_nic = rig.settings.pool_kind == PoolKind::Nics;
    for balancer in rig.azure.list(Kind::LoadBalancer) {
        let pools = balancer["properties"]["backendAddressPools"].as_array().unwrap();
        assert_eq!(pools.iter().map(|pool| &pool["name"]).collect::<Vec<_>>(), ["kubernetes"]);
        assert_eq!(pools[0]["properties"]["backendIPConfigurations"].is_array(), by_nic);
    }
    let machines = json!([Kind::Nic, Kind::Instance, Kind::ScaleSet].map(|kind| rig.azure.list(kind)));
    assert_eq!(machines.to_string().contains("/backendAddressPools/"), by_nic);
}

#[tokio::test(start_paused = true)]
async fn every_node_serves_throughout_both_changes() {
    for use_api in [false, true] {
        let mut rig = mixed();
        rig.settings.use_migration_api = use_api;
        let mut on_nodes = annotated(&[("azure-disable-load-balancer-floating-ip", "true")]);
        on_nodes["spec"] = on_port(81)["spec"].take();
        let keys = [
            rig.serve("web", json!({})).await,
            rig.serve("api", on_nodes).await,
            rig.serve("db", annotated(&[INTERNAL])).await,
        ];
        let addresses = keys.each_ref().map(|key| rig.address(key));
        for kind in [PoolKind::Addresses, PoolKind::Nics] {
            switch(&mut rig, kind).await;
            watch(&mut rig, &keys, 50).await;
            assert_converted(&rig);
            assert!(keys.iter().all(|key| rig.is_ready(key)));
            assert_eq!(keys.each_ref().map(|key| rig.address(key)), addresses);
        }
        for key in &keys {
            rig.remove(key).await;
        }
        rig.assert_nothing_left();
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_at_any_moment_loses_no_node() {
    let mut rig = mixed();
    let keys = [rig.serve("web", json!({})).await];
    for kind in [PoolKind::Addresses, PoolKind::Nics] {
        switch(&mut rig, kind).await;
        for _ in 0..60 {
            rig.start().await;
            watch(&mut rig, &keys, 1).await;
        }
        assert_converted(&rig);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_step_loses_no_node_and_can_be_finished_or_undone() {
    let kinds = [PoolKind::Nics, PoolKind::Addresses];
    for (path, from, goes_on) in ["w1-nic", "virtualMachineScaleSets/main", "backendAddressPools"]
        .into_iter()
        .flat_map(|path| [(path, 0, true), (path, 0, false), (path, 1, true), (path, 1, false)])
    {
        let mut rig = mixed();
        rig.settings.pool_kind = kinds[from];
        let mut keys = vec![rig.serve("web", json!({})).await];
        switch(&mut rig, kinds[1 - from]).await;
        rig.azure.inject(Fault::refuse(403, "AuthorizationFailed").writes().path(path).always());
        watch(&mut rig, &keys, 30).await;
        rig.assert_warns(&keys[0], "AuthorizationFailed");
        keys.push(rig.serve("new", on_port(81)).await);
        rig.azure.clear_faults();
        if !goes_on {
            switch(&mut rig, kinds[from]).await;
        }
        watch(&mut rig, &keys, 130).await;
        assert_converted(&rig);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_service_can_go_halfway() {
    let mut rig = Rig::new();
    let key = rig.serve("web", json!({})).await;
    switch(&mut rig, PoolKind::Addresses).await;
    rig.azure.inject(Fault::refuse(409, "ScopeLocked").writes().path("w1-nic").always());
    rig.settle().await;
    rig.assert_warns(&key, "kubernetes_interim");
    rig.remove(&key).await;
    rig.assert_nothing_left();
}

#[tokio::test(start_paused = true)]
async fn a_paused_service_keeps_the_pool_as_it_is() {
    let mut rig = Rig::new();
    let keys = [rig.serve("web", json!({})).await, rig.serve("api", on_port(81)).await];
    rig.cluster.merge(&keys[1], annotated(&[("azlb/paused", "true")]));
    switch(&mut rig, PoolKind::Addresses).await;
    watch(&mut rig, &keys, 20).await;
    rig.assert_no_writes();
    rig.assert_warns(&keys[0], "is paused");
    rig.cluster.merge(&keys[1], annotated(&[("azlb/paused", "")]));
    watch(&mut rig, &keys, 30).await;
    assert_converted(&rig);
}

#[tokio::test(start_paused = true)]
async fn a_migration_that_ends_after_its_reply_is_asked_for_once() {
    let mut rig = mixed();
    let keys = [rig.serve("web", json!({})).await];
    rig.azure.configure(|it| it.migration_time = Duration::from_secs(200));
    rig.settings.use_migration_api = true;
    switch(&mut rig, PoolKind::Addresses).await;
    watch(&mut rig, &keys, 190).await;
    assert_eq!(rig.writes().len(), 1);
    watch(&mut rig, &keys, 100).await;
    assert_converted(&rig);
}
