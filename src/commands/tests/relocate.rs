//! azlb without a class stands in for the cluster's default controller, whose names, tags and finalizer it has.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Stage, assert_says};
use crate::cluster::{ClusterError, Editor};
use crate::commands::relocate::{Mover, Step, check};
use crate::config::{Policy, Settings};
use crate::controller::Controller;
use crate::model::{Kind, Owner, Protocol, ServiceKey, is_private};
use crate::simulator::{FakeCluster, Vm, service};

const CLASS: &str = "azlb/standard";
const PREFIX: &str = "service.beta.kubernetes.io";
const LONG: Duration = Duration::from_secs(120);

#[async_trait]
impl Editor for FakeCluster {
    async fn service(&self, key: &ServiceKey) -> Result<Option<Service>, ClusterError> {
        Ok(self.get(key))
    }

    async fn merge(&self, key: &ServiceKey, patch: &Value, dry_run: bool) -> Result<(), ClusterError> {
        if patch["metadata"]["resourceVersion"] != json!(self.get(key).unwrap().resource_version()) {
            return Err(ClusterError::Outdated);
        }
        if !dry_run {
            FakeCluster::merge(self, key, patch.clone());
        }
        Ok(())
    }
}

/// Both controllers run until the test's end.
async fn two_controllers(services: &[(&str, Value)]) -> (Stage, Vec<ServiceKey>) {
    under_policy(Policy::default(), services).await
}

async fn under_policy(policy: Policy, services: &[(&str, Value)]) -> (Stage, Vec<ServiceKey>) {
    let mut stage = Stage::new(Owner::new("prod", None));
    stage.azure.configure(|it| it.write_time = Duration::from_secs(1)..=Duration::from_secs(3));
    stage.cluster.apply_node(stage.azure.add_vm(Vm { dual_stack: true, ..Vm::named("vm") }));
    let plain = stage.settings.clone();
    stage.settings = Settings::with_defaults(Owner::new("prod", Some(CLASS)), &stage.azure.group());
    stage.settings.public_ip_group = stage.azure.group().sibling("azlb");
    stage.settings.subnet = Some("services".to_owned());
    stage.settings.policy = policy;
    stage.azure.add_group(&stage.settings.public_ip_group);
    for settings in [plain, stage.settings.clone()] {
        tokio::spawn(Controller::new(settings, stage.arm.clone(), Arc::new(stage.cluster.clone())).run());
    }
    let keys = services.iter().map(|(name, patch)| stage.cluster.create(service(name, patch.clone()))).collect();
    sleep(LONG).await;
    (stage, keys)
}

impl Stage {
    /// One run of the command, which is killed after so many writes. Says whether it came to its end.
    async fn relocate(&self, keys: &[ServiceKey], to_class: bool, writes: usize) -> Result<bool, String> {
        let mover = Mover::new(&self.cluster, &*self.arm, &self.settings, to_class);
        let mut parties = check(&mover, &self.snapshot().await, keys).await.map_err(|error| error.to_string())?;
        let (began, mut written) = (Instant::now(), 0);
        while written < writes {
            match mover.step(&mut parties).await.map_err(|error| error.to_string())? {
                Step::Done => return Ok(true),
                Step::Did(_) => written += 1,
                Step::Waits(what) if began.elapsed() > LONG => return Err(what),
                Step::Waits(_) => sleep(Duration::from_millis(250)).await,
            }
        }
        Ok(false)
    }

    /// All that a move must keep.
    fn essence(&self, key: &ServiceKey) -> (Option<String>, Value, Vec<IpAddr>, Option<String>) {
        let mut object = self.cluster.get(key).unwrap();
        object.spec.as_mut().unwrap().load_balancer_class = None;
        let ranges = object.annotations().get(&format!("{PREFIX}/load-balancer-source-ranges")).cloned();
        (object.uid(), json!(object.spec), self.cluster.ingress(key), ranges)
    }

    fn assert_served(&self, key: &ServiceKey, class: Option<&str>) {
        let object = self.cluster.get(key).unwrap();
        let spec = object.spec.clone().unwrap();
        assert_eq!(spec.load_balancer_class.as_deref(), class);
        assert_eq!(object.finalizers(), [Owner::new("prod", class).finalizer()]);
        assert!(!object.annotations().contains_key("azlb/move"));
        let (address, port) = (self.cluster.ingress(key)[0], spec.ports.unwrap()[0].port as u16);
        let client = if is_private(address) { [10, 9, 9, 9] } else { [192, 0, 2, 9] };
        assert!(!self.azure.reach(address, Protocol::Tcp, port, client.into()).is_empty(), "{key} is down");
    }
}

fn annotated(key: &str, value: &str, spec: Value) -> Value {
    json!({"metadata": {"annotations": {format!("{PREFIX}/{key}"): value}}, "spec": spec})
}

#[tokio::test(start_paused = true)]
async fn a_move_that_is_killed_after_any_write_loses_nothing() {
    let restricted = json!({"spec": {
        "ipFamilyPolicy": "RequireDualStack", "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["192.0.2.0/24"],
    }});
    let bare = annotated(
        "load-balancer-source-ranges",
        "192.0.2.0/24",
        json!({
            "loadBalancerClass": CLASS, "allocateLoadBalancerNodePorts": false,
        }),
    );
    let internal = annotated("azure-load-balancer-internal", "true", json!({}));
    for (patch, to_class, steps) in [(restricted, true, 6), (bare, false, 5), (internal, true, 4)] {
        for kill in 1..=steps + 1 {
            let (stage, keys) = two_controllers(&[("web", patch.clone())]).await;
            let (before, addresses) = (stage.essence(&keys[0]), stage.azure.list(Kind::PublicIp).len());
            assert_eq!(stage.relocate(&keys, to_class, kill).await, Ok(kill > steps), "{patch} after {kill}");
            sleep(LONG).await;
            assert_eq!(stage.relocate(&keys, to_class, usize::MAX).await, Ok(true));
            sleep(LONG).await;
            stage.assert_served(&keys[0], to_class.then_some(CLASS));
            let mut after = stage.essence(&keys[0]);
            if before.1["ports"][0]["nodePort"].is_null() {
                // The fake cluster keeps a node port that the real one frees.
                after.1["ports"] = before.1["ports"].clone();
            }
            assert_eq!((after, stage.azure.list(Kind::PublicIp).len()), (before, addresses), "after {kill}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_can_be_turned_round_after_any_write() {
    for kill in 1..=5 {
        let (stage, keys) =
            two_controllers(&[("web", json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}))]).await;
        let before = stage.essence(&keys[0]);
        assert_eq!(stage.relocate(&keys, true, kill).await, Ok(false));
        assert_eq!(stage.relocate(&keys, false, usize::MAX).await, Ok(true), "after {kill}");
        sleep(LONG).await;
        stage.assert_served(&keys[0], None);
        assert_eq!(stage.essence(&keys[0]), before, "after {kill}");
    }
}

#[tokio::test(start_paused = true)]
async fn sharers_move_together_or_not_at_all() {
    let (stage, mut keys) = two_controllers(&[("web", json!({}))]).await;
    let address = stage.cluster.ingress(&keys[0]);
    let sharer = annotated("azure-load-balancer-ipv4", &address[0].to_string(), json!({"ports": [{"port": 81}]}));
    keys.push(stage.cluster.create(service("api", sharer)));
    sleep(LONG).await;
    assert_says(&stage.relocate(&keys[..1], true, 1).await.unwrap_err(), &["add default/api to the command"]);
    for _ in 0..4 {
        assert_eq!(stage.relocate(&keys, true, 1).await, Ok(false));
    }
    assert_says(&stage.relocate(&keys[1..], true, 1).await.unwrap_err(), &["add default/web to the command"]);
    while !stage.relocate(&keys, true, 1).await.unwrap() {}
    for key in &keys {
        stage.assert_served(key, Some(CLASS));
        assert_eq!(stage.cluster.ingress(key), address);
    }
}

#[tokio::test(start_paused = true)]
async fn what_could_not_arrive_is_refused_before_any_write() {
    let link = json!({"metadata": {"annotations": {
        format!("{PREFIX}/azure-load-balancer-internal"): "true", format!("{PREFIX}/azure-pls-create"): "true",
    }}});
    let cases = [
        ("link", link, "azure-pls-create"),
        ("paused", json!({"metadata": {"annotations": {"azlb/paused": "true"}}}), "it is paused"),
        ("waiting", json!({"spec": {"loadBalancerIP": "192.0.2.7"}}), "no IPv4 address yet"),
        ("inside", json!({"spec": {"type": "ClusterIP"}}), "not of type LoadBalancer"),
        ("other", json!({"spec": {"loadBalancerClass": "example.com/lb"}}), "neither end"),
    ];
    let (stage, keys) = two_controllers(&cases.clone().map(|(name, patch, _)| (name, patch))).await;
    for (key, (.., expected)) in keys.iter().zip(cases) {
        let before = stage.cluster.get(key);
        assert_says(&stage.relocate(std::slice::from_ref(key), true, 1).await.unwrap_err(), &[expected]);
        assert_eq!(stage.cluster.get(key), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_only_a_default_restricts_stays_closed_out_of_the_class() {
    for name in ["azure-allowed-ip-ranges", "load-balancer-source-ranges"] {
        let defaults = [(format!("{PREFIX}/{name}"), "192.0.2.0/24".to_owned())].into();
        let policy = Policy { defaults, ..Policy::default() };
        let (stage, keys) = under_policy(policy, &[("web", json!({"spec": {"loadBalancerClass": CLASS}}))]).await;
        assert_eq!(stage.relocate(&keys, false, 20).await, Ok(true));
        sleep(LONG).await;
        stage.assert_served(&keys[0], None);
        let address = stage.cluster.ingress(&keys[0])[0];
        assert!(stage.azure.reach(address, Protocol::Tcp, 80, [198, 51, 100, 9].into()).is_empty(), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_public_service_is_not_moved_into_a_class_that_forbids_it() {
    let (stage, keys) = under_policy(Policy { forbids_public: true, ..Policy::default() }, &[("web", json!({}))]).await;
    assert_says(&stage.relocate(&keys, true, 1).await.unwrap_err(), &["forbids new public Services"]);
    stage.assert_served(&keys[0], None);
}
