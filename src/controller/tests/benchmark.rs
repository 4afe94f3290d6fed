//! The cost of one plan, in time and in memory, as rules and nodes grow.

use std::sync::Arc;
use std::time::Duration;

use criterion::{BatchSize, Criterion};
use futures::StreamExt;
use peak_alloc::PeakAlloc;
use serde_json::{Value, json};

use crate::azure::HttpArmClient;
use crate::cluster::Cluster;
use crate::config::{PoolKind, Settings};
use crate::controller::{Controller, Observer, extras, perform_read};
use crate::model::{Kind, Owner};
use crate::simulator::{Azure, FakeCluster, ScaleSet, service};
use crate::telemetry::Telemetry;

// Counting would slow the everyday tests down.
#[cfg_attr(not(debug_assertions), global_allocator)]
static HEAP: PeakAlloc = PeakAlloc;

/// Each has its own frontend, of which Azure allows 600. More rules than this become more ports per Service.
const MOST_SERVICES: usize = 500;
const MORE_THAN_ANY_CACHE: usize = 128 << 20;
const RULES_AND_NODES: [(usize, usize); 5] = [(50, 50), (500, 50), (1500, 50), (50, 500), (50, 5000)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Settled,
    /// Every frontend, rule, probe and security rule has to be written.
    Adding,
    /// Every Service has been deleted.
    Removing,
}

impl Work {
    fn arrange(self, azure: &Azure, cluster: &FakeCluster, settings: &Settings) {
        match self {
            Self::Settled => {}
            Self::Adding => {
                azure.remove(&azure.group().resource(Kind::LoadBalancer, "kubernetes"));
                azure.edit(&settings.security_group, |group| group["properties"]["securityRules"] = json!([]));
            }
            Self::Removing => cluster.services().iter().for_each(|key| cluster.delete(key)),
        }
    }
}

fn client(azure: &Azure) -> HttpArmClient {
    HttpArmClient::with_transport(Arc::new(azure.clone()), Telemetry::default())
}

async fn settle(azure: &Azure, settings: &Settings, rules: usize, nodes: usize) -> FakeCluster {
    let cluster = FakeCluster::new(0);
    let set = azure.add_scale_set(ScaleSet::named("main"));
    (0..nodes).for_each(|_| cluster.apply_node(azure.add_instance(&set)));
    let ports = rules.div_ceil(MOST_SERVICES);
    for number in 0..rules / ports {
        // Half of the Services share their ports, and so one security rule.
        let first = if number % 2 == 0 { 80 } else { 1000 + number * ports };
        let each = (0..ports).map(|port| json!({"name": format!("p{port}"), "port": first + port}));
        cluster.create(service(&format!("s{number}"), json!({"spec": {"ports": each.collect::<Value>()}})));
    }
    let controller = Controller::new(settings.clone(), Arc::new(client(azure)), Arc::new(cluster.clone()));
    let all_served = async {
        while !cluster.services().iter().all(|key| cluster.condition(key).is_some_and(|it| it.ready)) {
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
    };
    tokio::select! {
        () = controller.run() => unreachable!("the controller never stops"),
        () = all_served => cluster,
    }
}

async fn observe<'s>(azure: &Azure, cluster: &FakeCluster, settings: &'s Settings) -> Observer<'s> {
    let (mut observer, mut changes, arm) = (Observer::new(settings), cluster.watch(extras(settings)), client(azure));
    while !observer.is_complete() {
        observer.take(changes.next().await.expect("a watch never ends"));
    }
    loop {
        let plan = observer.plan(0);
        if plan.reads.is_empty() {
            return observer;
        }
        for fetch in observer.inventory.begin_reads(&plan.reads) {
            let answer = perform_read(&arm, settings, &fetch.read).await;
            observer.inventory.finish_read(fetch, answer);
        }
    }
}

fn plan(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let mut ballast = vec![0_u8; MORE_THAN_ANY_CACHE];
    for work in [Work::Settled, Work::Adding, Work::Removing] {
        for (rules, nodes) in RULES_AND_NODES {
            let azure = Azure::new(0);
            let defaults = Settings::with_defaults(Owner::new("kubernetes", None), &azure.group());
            let settings = Settings { pool_kind: PoolKind::Addresses, ..defaults };
            let prepare = || {
                let cluster = runtime.block_on(settle(&azure, &settings, rules, nodes));
                work.arrange(&azure, &cluster, &settings);
                let mut observer = runtime.block_on(observe(&azure, &cluster, &settings));
                let expected = if work == Work::Settled { 0 } else { 2 };
                assert_eq!(
                    observer.plan(0).writes.len(),
                    expected,
                    "work takes the load balancer and the security group"
                );
                observer
            };
            let (name, mut observer) = (format!("{work:?}, {rules} rules, {nodes} nodes"), None);
            criterion.bench_function(&name, |bencher| {
                let observer = observer.get_or_insert_with(prepare);
                bencher.iter_batched(|| evict_caches(&mut ballast), |()| observer.plan(0), BatchSize::PerIteration);
            });
            let Some(mut observer) = observer else { continue };
            let (before, per_plan) = (HEAP.current_usage(), one_plan(&mut observer));
            drop(observer);
            let kept = before - HEAP.current_usage();
            println!("{name}: {} KiB kept, {} KiB more during a plan\n", kept / 1024, per_plan / 1024);
        }
    }
}

/// In a tight loop a small cluster stays in the processor's cache and a large one does not, which says nothing about
/// the planner. A controller plans between waits.
fn evict_caches(ballast: &mut [u8]) {
    ballast.iter_mut().step_by(64).for_each(|byte| *byte = byte.wrapping_add(1));
    std::hint::black_box(ballast);
}

/// Returns the memory that it takes. It keeps its symbol, so that Callgrind can count its instructions.
#[inline(never)]
fn one_plan(observer: &mut Observer) -> usize {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    observer.plan(0);
    HEAP.peak_usage() - before
}

/// The variable `CASES` takes a regular expression.
#[test]
#[ignore = "a benchmark; docs/performance.md has its command"]
fn planner() {
    let criterion = Criterion::default().sample_size(20).warm_up_time(Duration::from_secs(1));
    let cases = std::env::var("CASES").unwrap_or_default();
    plan(&mut criterion.measurement_time(Duration::from_secs(2)).with_filter(cases));
}
