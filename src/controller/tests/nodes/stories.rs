//! Seeded stories of machines that come, stop and go, among faults, other people's edits and crashes.
//!
//! The promises are checked against the simulator's own state, ten times in each simulated second.
//!
//! ```text
//! AZLB_SEEDS=0..2000 cargo test --release --lib nodes::stories
//! ```

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use super::*;
use crate::cluster::Nodes;
use crate::model::{NodeAction, NodeEdit};
use crate::simulator::FakeCluster;

const STEPS: usize = 25;
/// From a change in Azure until a controller must have seen it, if its reads work: a period, a read and a patch.
const NOTICE: Duration = Duration::from_secs(12);

struct Machine {
    /// As it would register.
    node: Node,
    exists: bool,
    /// `None` while it runs.
    stopped: Option<Instant>,
    /// When it last stopped being off.
    started: Option<Instant>,
}

struct Story {
    rig: Rig,
    random: Rng,
    sets: [ResourceId; 2],
    dual_stack: bool,
    machines: BTreeMap<String, Machine>,
    checked_edits: usize,
    /// Somebody else has emptied the table, so Nodes that were available have no route through no fault of azlb's.
    robbed: Vec<String>,
    told: Vec<String>,
}

impl Story {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let dual_stack = random.bool();
        // Few ranges, so that they are reused and run out.
        let rig = rig(&[("10.244.0.0/21", 24), V6][..1 + usize::from(dual_stack)]);
        let sets = [("uniform", false), ("flexible", true)].map(|(name, flexible)| {
            rig.azure.add_scale_set(ScaleSet { flexible, dual_stack, ..ScaleSet::named(name) })
        });
        let firewall =
            json!({"name": "firewall", "properties": {"addressPrefix": "10.244.0.0/21", "nextHopType": "None"}});
        rig.azure.insert(&table(&rig.azure), json!({"properties": {"routes": [firewall]}}));
        let lag = Duration::from_secs(random.u64(..2) * 20);
        rig.azure.configure(|behaviour| behaviour.list_lag = lag);
        Self {
            rig,
            random,
            sets,
            dual_stack,
            machines: BTreeMap::new(),
            checked_edits: 0,
            robbed: Vec::new(),
            told: Vec::new(),
        }
    }

    fn join(&mut self) -> String {
        let azure = &self.rig.azure;
        let node = match self.sets.get(self.random.usize(..3)) {
            Some(set) => azure.add_instance(set),
            None => azure.add_vm(Vm { dual_stack: self.dual_stack, ..Vm::named(&format!("w{}", self.machines.len())) }),
        };
        self.rig.cluster.apply_node(if self.random.bool() { uninitialised(&node) } else { node.clone() });
        let name = node.name.clone();
        self.machines.insert(name.clone(), Machine { node, exists: true, stopped: None, started: None });
        format!("{name} joins")
    }

    async fn step(&mut self) -> String {
        let (azure, cluster) = (self.rig.azure.clone(), self.rig.cluster.clone());
        let live = cluster.nodes().into_iter().filter(|node| self.machines[&node.name].exists && node.vm().is_some());
        let Some(Node { name, .. }) = self.random.choice(live.collect::<Vec<_>>()) else { return self.join() };
        let machine = self.machines.get_mut(&name).unwrap();
        let (vm, choice) = (machine.node.vm().unwrap().clone(), self.random.u8(..14));
        let set_ready = |ready| cluster.update_node(&name, |node| node.ready = ready);
        match choice {
            0 => set_ready(false),
            1 => {
                azure.deallocate(&vm);
                machine.stopped = Some(Instant::now());
                set_ready(false);
            }
            2 => {
                azure.start(&vm);
                machine.started = machine.stopped.take().map(|_| Instant::now()).or(machine.started);
                set_ready(self.random.bool());
            }
            3 => {
                if self.random.bool() {
                    azure.begin_deleting(&vm)
                } else {
                    azure.finish_deleting(&vm)
                }
                machine.exists = false;
                set_ready(false);
            }
            4 => {
                machine.exists = false;
                cluster.delete_node(&name);
            }
            5 => {
                // ARM denies a living machine, for fewer checks than a deletion takes.
                if !self.told.iter().any(|told| told.starts_with("5 ") && told.ends_with(&name)) {
                    azure.inject(
                        Fault::refuse(404, "ResourceNotFound").path(&format!("{vm}")).method(Method::GET).times(2),
                    );
                    set_ready(false);
                }
            }
            6 => {
                let faults = [
                    Fault::refuse(500, "InternalServerError").times(8),
                    Fault::refuse(403, "AuthorizationFailed").times(4),
                    Fault::refuse(400, "RouteLimitReached").writes().times(2),
                    Fault::lose_reply(),
                    Fault::fail_operation("InternalServerError"),
                    Fault::fail_and_revert("InternalServerError"),
                ];
                azure.inject(self.random.choice(faults).unwrap());
            }
            7 => (if self.random.bool() { FakeCluster::fail_patches } else { FakeCluster::lose_patch_replies })(
                &cluster, 3,
            ),
            8 => self.rig.start().await,
            9 if !azure.is_busy(&table(&azure)) => {
                self.robbed = cluster.nodes().into_iter().map(|node| node.name).collect();
                azure.edit(&table(&azure), |table| table["properties"]["routes"].as_array_mut().unwrap().truncate(1));
            }
            _ => return self.join(),
        }
        format!("{choice} at {name}")
    }

    async fn watch(&mut self, time: Duration) -> Result<(), String> {
        let ends = Instant::now() + time;
        while Instant::now() < ends {
            sleep(Duration::from_millis(100)).await;
            self.check()?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<(), String> {
        let (nodes, routes, edits) = (self.rig.cluster.nodes(), routes(&self.rig.azure), self.rig.cluster.node_edits());
        for (edit, _) in edits[self.checked_edits..].iter().filter(|(_, applied_to)| applied_to.is_some()) {
            let machine = &self.machines[&edit.name];
            let was_off = machine.stopped.is_some() || machine.started.is_some_and(|at| at.elapsed() < NOTICE);
            match edit.action {
                NodeAction::Delete if machine.exists => return Err(format!("the live Node {} was deleted", edit.name)),
                NodeAction::ShutDown(_) if !was_off => {
                    return Err(format!("the running {} is out of service", edit.name));
                }
                _ => {}
            }
        }
        self.checked_edits = edits.len();
        let ranges: Vec<&IpNet> = nodes.iter().flat_map(|node| &node.detail.pod_ranges).collect();
        if (0..ranges.len()).any(|i| ranges[..i].iter().any(|it| it.contains(ranges[i]) || ranges[i].contains(*it))) {
            return Err(format!("ranges overlap: {ranges:?}"));
        }
        for node in
            nodes.iter().filter(|node| node.detail.has_network == Some(true) && !self.robbed.contains(&node.name))
        {
            if !is_routed(&routes, node, &self.machines[&node.name].node) {
                return Err(format!("{} is available without its route", node.name));
            }
        }
        routes.contains_key("10.244.0.0/21").then_some(()).ok_or("the firewall's route is gone".to_owned())
    }

    fn check_settled(&mut self) -> Result<(), String> {
        self.robbed.clear();
        self.check()?;
        let (nodes, routes) = (self.rig.cluster.nodes(), routes(&self.rig.azure));
        let ranged: Vec<&Node> = nodes.iter().filter(|node| !node.needs_ranges()).collect();
        for node in &nodes {
            let machine = &self.machines[&node.name];
            let is_right = machine.exists
                && node.provider == machine.node.provider
                && node.has_taint(Taint::OUT_OF_SERVICE) == machine.stopped.is_some()
                && if node.needs_ranges() { ranged.len() == 8 } else { node.detail.has_network == Some(true) };
            is_right.then_some(()).ok_or_else(|| format!("not settled: {node:?}"))?;
        }
        let wanted = 1 + ranged.iter().map(|node| node.detail.pod_ranges.len()).sum::<usize>();
        (routes.len() == wanted).then_some(()).ok_or_else(|| format!("stale routes: {routes:?}"))
    }

    async fn play(&mut self) -> Result<(), String> {
        self.rig.start().await;
        for _ in 0..STEPS {
            let told = self.step().await;
            self.told.push(told);
            let longest = if self.random.bool() { 1500 } else { 20_000 };
            let time = Duration::from_millis(self.random.u64(..longest));
            self.watch(time).await?;
        }
        self.rig.azure.clear_faults();
        self.rig.cluster.fail_patches(0);
        self.watch(Duration::from_secs(180)).await?;
        self.check_settled()?;
        let writes = |rig: &Rig| (rig.writes().len(), rig.cluster.node_edits().len());
        let before = writes(&self.rig);
        self.rig.wait(90).await;
        (writes(&self.rig) == before).then_some(()).ok_or("a settled cluster was written to".to_owned())
    }
}

#[test]
fn no_story_breaks_a_promise() {
    let seeds = std::env::var("AZLB_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = seeds.split_once("..").expect("AZLB_SEEDS is a range, such as 0..1000");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut story = Story::new(seed);
            let verdict = story.play().await;
            assert_eq!(verdict, Ok(()), "seed {seed}: {:?}\n{}", story.told, warnings(&story.rig));
        });
    }
}

#[tokio::test(start_paused = true)]
async fn the_checks_can_fail() {
    let mut story = Story::new(0);
    (0..2).for_each(|_| drop(story.join()));
    story.rig.wait(60).await;
    assert_eq!(story.check_settled(), Ok(()));
    story.rig.stop().await;
    let (cluster, nodes) = (story.rig.cluster.clone(), story.rig.cluster.nodes());
    story
        .rig
        .azure
        .edit(&table(&story.rig.azure), |table| drop(table["properties"]["routes"].as_array_mut().unwrap().pop()));
    assert!(story.check().unwrap_err().contains("without its route"));
    cluster.update_node(&nodes[0].name, |node| node.detail.pod_ranges.clone_from(&nodes[1].detail.pod_ranges));
    assert!(story.check().unwrap_err().contains("overlap"));
    cluster.edit_node(&NodeEdit::new(&nodes[1], NodeAction::Delete)).await.unwrap();
    assert!(story.check().unwrap_err().contains("was deleted"));
}
