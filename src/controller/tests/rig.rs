//! A simulated Azure, a fake cluster, and a controller that can be stopped and started.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::azure::HttpArmClient;
use crate::cluster::Severity;
use crate::config::{BalancerConfig, PoolKind, Settings};
use crate::controller::Controller;
use crate::model::{Base, Kind, Owner, Protocol, ResourceId, ServiceKey};
use crate::simulator::{Azure, FakeCluster, ScaleSet, Vm, service};
use crate::telemetry::Telemetry;

pub struct Rig {
    pub azure: Azure,
    pub cluster: FakeCluster,
    pub settings: Settings,
    pub paused: watch::Sender<bool>,
    pub dry_run: bool,
    telemetry: Telemetry,
    task: Option<JoinHandle<()>>,
}

/// A patch that sets annotations. Keys without a slash get upstream's prefix.
pub fn annotated(pairs: &[(&str, &str)]) -> Value {
    let key = |key: &str| if key.contains('/') { key.to_owned() } else { format!("service.beta.kubernetes.io/{key}") };
    let value = |value: &str| if value.is_empty() { Value::Null } else { value.into() };
    json!({"metadata": {"annotations": pairs.iter().map(|(k, v)| (key(k), value(v))).collect::<Value>()}})
}

pub const PIN: &str = "azure-load-balancer-ipv4";
pub const RETAIN: (&str, &str) = ("azlb/reclaim-policy", "Retain");
pub const INTERNAL: (&str, &str) = ("azure-load-balancer-internal", "true");

pub fn on_port(port: usize) -> Value {
    json!({"spec": {"ports": [{"port": port}]}})
}

impl Rig {
    /// Without machines. Each write takes a second, and every limit applies.
    pub fn empty() -> Self {
        // Retries have jitter.
        fastrand::seed(1);
        let azure = Azure::new(0);
        azure.configure(|it| {
            it.write_time = Duration::from_secs(1)..=Duration::from_secs(1);
            it.poll_after = Some(1);
            it.latency = Duration::from_millis(10)..=Duration::from_millis(10);
            (it.subscription_limits, it.provider_limits) = (true, true);
        });
        let settings = Settings::with_defaults(Owner::new("kubernetes", None), &azure.group());
        Self {
            azure,
            cluster: FakeCluster::new(0),
            settings,
            paused: watch::Sender::new(false),
            dry_run: false,
            telemetry: Telemetry::default(),
            task: None,
        }
    }

    /// With the VMs `w1` and `w2`.
    pub fn new() -> Self {
        let rig = Self::empty();
        rig.add_vm("w1");
        rig.add_vm("w2");
        rig
    }

    pub fn with_address_pools(mut self) -> Self {
        self.settings.pool_kind = PoolKind::Addresses;
        self
    }

    /// `kubernetes` for the scale set `main`, and `edge` for the scale set of that name.
    pub fn with_two_balancers(mut self) -> Self {
        let config = |(name, set): (&str, &str)| BalancerConfig {
            primary_vm_set: Some(set.into()),
            ..BalancerConfig::open(name)
        };
        self.settings.balancers = [("kubernetes", "main"), ("edge", "edge")].map(config).into();
        self.settings.several_balancers = true;
        self.with_address_pools()
    }

    pub fn add_vm(&self, name: &str) {
        self.cluster.apply_node(self.azure.add_vm(Vm::named(name)));
    }

    pub fn add_scale_set(&self, set: ScaleSet, instances: usize) -> ResourceId {
        let id = self.azure.add_scale_set(set);
        (0..instances).for_each(|_| self.cluster.apply_node(self.azure.add_instance(&id)));
        id
    }

    /// One that a user made. Returns its address.
    pub fn add_public_ip(&self, name: &str) -> String {
        let body = json!({"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}});
        self.azure.insert(&self.id(Kind::PublicIp, name), body)["properties"]["ipAddress"].as_str().unwrap().to_owned()
    }

    pub fn vm_of(&self, node: &str) -> ResourceId {
        self.cluster.nodes().iter().find(|it| it.name == node).unwrap().vm().unwrap().clone()
    }

    pub fn nodes(&self) -> BTreeSet<String> {
        self.cluster.nodes().into_iter().map(|node| node.name).collect()
    }

    pub fn id(&self, kind: Kind, name: &str) -> ResourceId {
        self.azure.group().resource(kind, name)
    }

    pub fn client(&self) -> HttpArmClient {
        HttpArmClient::with_transport(Arc::new(self.azure.clone()), Telemetry::default())
    }

    /// Kills the controller, as a crash would.
    pub async fn stop(&mut self) {
        if let Some(task) = self.task.take() {
            task.abort();
            assert!(task.await.unwrap_err().is_cancelled(), "the controller panicked");
        }
    }

    pub async fn start(&mut self) {
        self.stop().await;
        let controller =
            Controller::new(self.settings.clone(), Arc::new(self.client()), Arc::new(self.cluster.clone()));
        self.task = Some(tokio::spawn(
            Controller {
                paused: self.paused.subscribe(),
                dry_run: self.dry_run,
                telemetry: self.telemetry.clone(),
                ..controller
            }
            .run(),
        ));
    }

    pub async fn wait(&mut self, seconds: u64) {
        if self.task.is_none() {
            self.start().await;
        }
        sleep(Duration::from_secs(seconds)).await;
        assert!(!self.task.as_ref().unwrap().is_finished(), "the controller stopped");
        assert_eq!(self.telemetry.objections(), 0, "the guard objected");
    }

    /// Long enough for any work, and too short for a resync to help.
    pub async fn settle(&mut self) {
        self.wait(25).await;
    }

    /// How long it takes until something holds.
    pub async fn time_until(&self, holds: impl Fn(&Self) -> bool) -> Duration {
        let began = Instant::now();
        while !holds(self) {
            assert!(began.elapsed() < Duration::from_secs(1800), "it never held");
            sleep(Duration::from_millis(100)).await;
        }
        began.elapsed()
    }

    pub fn create(&self, name: &str, patch: Value) -> ServiceKey {
        self.cluster.create(service(name, patch))
    }

    /// Creates a Service, and checks that it becomes ready.
    pub async fn serve(&mut self, name: &str, patch: Value) -> ServiceKey {
        let key = self.create(name, patch);
        self.settle().await;
        assert!(self.is_ready(&key), "{:?}", self.cluster.condition(&key));
        key
    }

    /// Deletes a Service, and checks that it is released.
    pub async fn remove(&mut self, key: &ServiceKey) {
        self.cluster.delete(key);
        self.settle().await;
        assert!(self.cluster.get(key).is_none(), "{:?}", self.cluster.condition(key));
    }

    pub fn base(&self, key: &ServiceKey) -> Base {
        Base::from_uid(&self.cluster.get(key).unwrap().metadata.uid.unwrap())
    }

    pub fn is_ready(&self, key: &ServiceKey) -> bool {
        self.cluster.condition(key).is_some_and(|condition| condition.ready)
    }

    pub fn address(&self, key: &ServiceKey) -> IpAddr {
        self.cluster.ingress(key)[0]
    }

    /// The nodes that take a connection to a Service's first port.
    pub fn served_by(&self, key: &ServiceKey) -> BTreeSet<String> {
        let port = self.cluster.get(key).unwrap().spec.unwrap().ports.unwrap()[0].port as u16;
        let source = |address: IpAddr| if address.to_string().starts_with("10.") { "10.200.0.1" } else { "192.0.2.1" };
        let address = self.cluster.ingress(key).into_iter().next();
        address.map(|it| self.azure.reach(it, Protocol::Tcp, port, source(it).parse().unwrap())).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_served_by(&self, key: &ServiceKey, nodes: &[&str]) {
        assert_eq!(
            self.served_by(key),
            nodes.iter().map(ToString::to_string).collect(),
            "{:?}",
            self.cluster.condition(key)
        );
    }

    pub fn warnings(&self, key: &ServiceKey) -> Vec<String> {
        let events = self.cluster.events().into_iter().filter(|it| it.key == *key && it.severity == Severity::Warning);
        events.map(|event| event.message).collect()
    }

    #[track_caller]
    pub fn assert_warns(&self, key: &ServiceKey, text: &str) {
        let warnings = self.warnings(key);
        assert!(warnings.iter().any(|warning| warning.contains(text)), "no {text:?} in {warnings:#?}");
    }

    pub fn writes(&self) -> Vec<String> {
        self.azure.calls().iter().filter(|call| call.is_write()).map(ToString::to_string).collect()
    }

    #[track_caller]
    pub fn assert_no_writes(&self) {
        assert_eq!(self.writes(), Vec::<String>::new());
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let group = self.azure.get(&self.settings.security_group).unwrap();
        let left = [Kind::LoadBalancer, Kind::PublicIp, Kind::PrivateLink].map(|kind| self.azure.list(kind)).concat();
        assert_eq!((left, &group["properties"]["securityRules"]), (Vec::new(), &json!([])));
    }
}
