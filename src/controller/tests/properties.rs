//! Properties of single plans, over generated clusters.

use std::collections::BTreeSet;

use futures::{FutureExt, StreamExt};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use super::rig::{Rig, annotated};
use crate::cluster::{Change, Cluster, Delta};
use crate::controller::{Observer, extras};
use crate::inventory::{Answer, Read};
use crate::model::{ArmError, Document, EXCLUDE_LABEL, Kind};
use crate::plan::{Action, Plan, Progress};
use crate::simulator::ScaleSet;
use crate::simulator::json::merge;

const KINDS: [Kind; 8] = [
    Kind::LoadBalancer,
    Kind::PublicIp,
    Kind::SecurityGroup,
    Kind::Nic,
    Kind::Vm,
    Kind::Instance,
    Kind::ScaleSet,
    Kind::Subnet,
];

#[derive(Clone, Debug)]
struct Scenario {
    address_pools: bool,
    /// Each Service at first, and what it becomes. `None` deletes it.
    services: Vec<(Value, Option<Value>)>,
    seed: u64,
}

fn services() -> impl Strategy<Value = Value> {
    (prop::array::uniform5(any::<bool>()), prop::collection::btree_set(80..84_u16, 1..3)).prop_map(|(flags, ports)| {
        let [internal, restricted, denies, on_nodes, local] = flags;
        let flag = |is_set| if is_set { "true" } else { "" };
        let mut patch = annotated(&[
            ("azure-load-balancer-internal", flag(internal)),
            ("azure-deny-all-except-load-balancer-source-ranges", flag(denies)),
            ("azure-disable-load-balancer-floating-ip", flag(on_nodes)),
        ]);
        patch["spec"] = json!({
            "ports": ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port})).collect::<Value>(),
            "loadBalancerSourceRanges": restricted.then_some(["192.0.2.0/24", "10.200.0.0/16"]),
            "externalTrafficPolicy": if local { "Local" } else { "Cluster" },
        });
        patch
    })
}

/// Runs a property on a cluster whose first Services are served, with the controller stopped.
fn check(property: impl AsyncFn(Rig, &Scenario)) {
    let changes = prop::collection::vec((services(), prop::option::weighted(0.7, services())), 1..4);
    let scenarios = (any::<bool>(), changes, any::<u64>()).prop_map(|(address_pools, services, seed)| Scenario {
        address_pools,
        services,
        seed,
    });
    let config = Config { cases: 24, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&scenarios, |scenario| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut rig = if scenario.address_pools { Rig::new().with_address_pools() } else { Rig::new() };
            rig.add_scale_set(ScaleSet::named("main"), 2);
            scenario
                .services
                .iter()
                .enumerate()
                .for_each(|(number, (first, _))| drop(rig.create(&format!("s{number}"), first.clone())));
            rig.settle().await;
            rig.stop().await;
            property(rig, &scenario).await;
        });
        Ok(())
    });
    outcome.unwrap();
}

fn change(rig: &Rig, scenario: &Scenario) {
    for (key, (_, then)) in rig.cluster.services().iter().zip(&scenario.services) {
        then.clone().map_or_else(|| rig.cluster.delete(key), |patch| rig.cluster.merge(key, patch));
    }
    rig.cluster.update_node("w1", |node| drop(node.labels.insert(EXCLUDE_LABEL.into(), String::new())));
    rig.add_vm("w3");
}

/// The plan once everything is read. `lens` is how each document is seen, and `None` fails its read.
fn look(rig: &Rig, reversed: bool, lens: impl Fn(Kind, Option<Value>) -> Option<Option<Value>>) -> Plan {
    let mut observer = Observer::new(&rig.settings);
    let mut changes = rig.cluster.watch(extras(&rig.settings));
    while let Some(Some(mut change)) = changes.next().now_or_never() {
        match &mut change {
            Change::Services(Delta::Listed(items)) if reversed => items.reverse(),
            Change::Nodes(Delta::Listed(items)) if reversed => items.reverse(),
            _ => {}
        }
        observer.take(change);
    }
    let failure = || ArmError::new(403, "AuthorizationFailed", "");
    loop {
        let plan = observer.plan(usize::MAX);
        let fetches = observer.inventory.begin_reads(&plan.reads);
        if fetches.is_empty() {
            return plan;
        }
        for fetch in fetches {
            let answer = match &fetch.read {
                Read::Resource(id) => Answer::of_get(
                    id,
                    lens(id.kind(), rig.azure.get(id)).map(|it| it.map(Document::from)).ok_or_else(failure),
                ),
                Read::List(list) => {
                    let items = rig
                        .azure
                        .list(list.kind())
                        .into_iter()
                        .filter_map(|item| lens(list.kind(), Some(item))?.map(Document::from));
                    Answer::of_list(lens(list.kind(), None).map(|_| items.collect()).ok_or_else(failure))
                }
                Read::Zones => Answer::Zones(Vec::new()),
                Read::Status(_) => panic!("the Service planner reads no status"),
            };
            observer.inventory.finish_read(fetch, answer);
        }
    }
}

fn plainly(rig: &Rig) -> Plan {
    look(rig, false, |_, document| Some(document))
}

fn decisions(plan: &Plan) -> BTreeSet<String> {
    let writes = plan
        .writes
        .iter()
        .flat_map(|write| write.changes.iter().map(|change| format!("{} {change}", write.attempt.id)));
    writes.chain(plan.verdicts.iter().map(|verdict| format!("{verdict:?}"))).map(|line| line.to_lowercase()).collect()
}

/// Reverses every list of named parts, and puts every ID in capitals.
fn garble(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.reverse();
            items.iter_mut().for_each(garble);
        }
        Value::Object(fields) => {
            fields.entry("id").and_modify(|id| *id = id.as_str().map(str::to_uppercase).into());
            fields.values_mut().for_each(garble);
        }
        _ => {}
    }
}

#[test]
fn applying_a_plan_leaves_nothing_to_do() {
    check(async |mut rig, scenario| {
        change(&rig, scenario);
        assert!(!plainly(&rig).writes.is_empty());
        rig.settle().await;
        let plan = plainly(&rig);
        assert!(
            plan.writes.is_empty() && plan.verdicts.iter().all(|it| it.progress == Progress::Ready),
            "{:#?}",
            decisions(&plan)
        );
    });
}

#[test]
fn order_and_letter_case_change_no_decision() {
    check(async |rig, scenario| {
        change(&rig, scenario);
        let garbled = look(&rig, true, |_, mut document| {
            document.iter_mut().for_each(garble);
            Some(document)
        });
        assert_eq!(decisions(&garbled), decisions(&plainly(&rig)));
    });
}

#[test]
fn foreign_content_is_in_every_write() {
    check(async |rig, scenario| {
        change(&rig, scenario);
        let plan = look(&rig, false, |_, mut document| {
            let foreign = json!({"novelty": 1, "tags": {"theirs": "kept"}, "properties": {"novelty": {"deep": [1]}}});
            document.iter_mut().for_each(|document| merge(document, foreign.clone()));
            Some(document)
        });
        // Compute keeps what a write leaves out, and a pool is only a part.
        let replaces = |kind: Kind| !kind.is_compute() && kind != Kind::Pool;
        for write in plan
            .writes
            .iter()
            .filter(|write| rig.azure.get(&write.attempt.id).is_some() && replaces(write.attempt.id.kind()))
        {
            let Action::Put(body) = &write.action else { continue };
            let body: Value = body.parse().unwrap();
            let kept = [&body["novelty"], &body["tags"]["theirs"], &body["properties"]["novelty"]];
            assert_eq!(kept, [&json!(1), &json!("kept"), &json!({"deep": [1]})], "{write}");
        }
    });
}

#[test]
fn not_knowing_is_never_a_reason_to_write() {
    check(async |rig, scenario| {
        for (round, unread) in KINDS.into_iter().enumerate() {
            let mask = scenario.seed >> (8 * round) & 0xff | 1 << round;
            let fails = |kind| KINDS.iter().position(|it| *it == kind).is_some_and(|bit| mask >> bit & 1 == 1);
            for plan in [
                look(&rig, false, |kind, document| (!fails(kind)).then_some(document)),
                look(&rig, false, |kind, document| (kind != unread).then_some(document)),
            ] {
                assert!(plan.writes.is_empty(), "{:#?}", decisions(&plan));
            }
        }
    });
}

#[test]
fn not_knowing_releases_no_finalizer_and_no_address() {
    check(async |mut rig, _| {
        // With the finalizers held back, everything else is already gone.
        rig.cluster.services().iter().for_each(|key| rig.cluster.delete(key));
        rig.cluster.fail_patches(usize::MAX);
        for _ in 0..12 {
            for unread in [Kind::LoadBalancer, Kind::PublicIp, Kind::SecurityGroup] {
                let plan = look(&rig, false, |kind, document| (kind != unread).then_some(document));
                let releases =
                    plan.writes.iter().any(|write| write.attempt.deletes && write.attempt.id.kind() == Kind::PublicIp);
                // Its record shows that an internal Service has no public IP, and it has no security rule unless restricted.
                let is_internal = |key| rig.cluster.ingress(key).iter().all(|it| it.to_string().starts_with("10."));
                let is_open = |key| rig.cluster.get(key).unwrap().spec.unwrap().load_balancer_source_ranges.is_none();
                let needs_not = |key| unread == Kind::PublicIp || unread == Kind::SecurityGroup && is_open(key);
                let mut released = plan.verdicts.iter().filter(|it| it.progress == Progress::Released);
                assert!(
                    !releases && released.all(|it| needs_not(&it.key) && is_internal(&it.key)),
                    "{:#?}",
                    decisions(&plan)
                );
            }
            rig.wait(1).await;
        }
        assert!(plainly(&rig).verdicts.iter().all(|verdict| verdict.progress == Progress::Released));
    });
}
