//! With the simulator.

use std::collections::BTreeMap;

use azlb::k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use azlb::testing::{Azure, Fault, ScaleSet, Vm};
use azlb::{Cluster, Error, Outcome, Settings, plan, reconcile};

use crate::service;

struct World {
    azure: Azure,
    settings: Settings,
    cluster: Cluster,
}

impl World {
    fn new() -> Self {
        let azure = Azure::new();
        let cluster = Cluster::new([service("web")], [azure.add_vm(Vm::named("w1").nic("7f3a"))]);
        Self { settings: Settings::from_cloud_config(&azure.cloud_config()).unwrap(), azure, cluster }
    }

    async fn reconcile(&mut self) -> BTreeMap<String, Outcome> {
        reconcile(&self.settings, self.azure.client(), &mut self.cluster).await.unwrap()
    }

    fn nodes_behind(&self, outcome: &Outcome) -> Vec<String> {
        assert!(outcome.is_ready(), "{outcome:#?}");
        Vec::from_iter(self.azure.reach([192, 0, 2, 1].into(), (outcome.addresses()[0], 80).into()))
    }

    fn delete_first_service(&mut self) {
        self.cluster.services[0].metadata.deletion_timestamp = Some(Time(Default::default()));
    }
}

#[tokio::test]
async fn a_service_is_served_left_alone_and_released() {
    let mut world = World::new();
    world.cluster.nodes.extend(world.azure.add_scale_set(ScaleSet::named("main").instances(2)));
    world.cluster.nodes.extend(world.azure.add_scale_set(ScaleSet::named("flex").flexible()));
    let before = world.azure.resources();
    let served = world.reconcile().await;
    assert_eq!(world.nodes_behind(&served["default/web"]).len(), 4);
    assert_eq!(served["default/web"].finalizer.as_deref(), Some("service.kubernetes.io/load-balancer-cleanup"));

    let writes = world.azure.writes();
    assert_eq!(world.reconcile().await, served);
    assert_eq!(world.azure.writes(), writes);
    let plan = plan(&world.settings, world.azure.client(), &world.cluster).await.unwrap();
    assert_eq!(plan["writes"], serde_json::json!([]));

    world.delete_first_service();
    assert_eq!(world.reconcile().await["default/web"], Outcome::default());
    assert!(world.cluster.services.is_empty());
    assert_eq!(world.azure.resources(), before);
}

#[tokio::test(start_paused = true)]
async fn a_later_service_shares_nothing_with_an_earlier_one() {
    let mut world = World::new();
    world.reconcile().await;
    world.cluster.services.push(service("api"));
    let outcomes = world.reconcile().await;
    assert_eq!(world.nodes_behind(&outcomes["default/api"]), ["w1"]);
    assert_ne!(outcomes["default/api"].addresses(), outcomes["default/web"].addresses());
    let node_port = |at: usize| world.cluster.services[at].spec.clone().unwrap().ports.unwrap()[0].node_port;
    assert_ne!(node_port(0), node_port(1));
}

#[tokio::test(start_paused = true)]
async fn a_dying_vm_holds_nobody_up() {
    let mut world = World::new();
    let dying = world.azure.add_vm(Vm::named("w2"));
    world.azure.begin_deleting(&dying);
    world.cluster.nodes.push(dying.clone());
    let outcomes = world.reconcile().await;
    assert_eq!(world.nodes_behind(&outcomes["default/web"]), ["w1"]);
    world.azure.finish_deleting(&dying);
    assert_eq!(world.reconcile().await, outcomes);
    assert!(world.azure.writes().iter().all(|id| id.name() != "w2-nic"));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_is_remembered_between_calls() {
    let mut world = World::new();
    world.cluster.nodes.push(world.azure.add_vm(Vm::named("w2")));
    world.reconcile().await;
    world.cluster.nodes.pop();
    let outcomes = world.reconcile().await;
    assert_eq!(world.nodes_behind(&outcomes["default/web"]), ["w1"]);
}

#[tokio::test(start_paused = true)]
async fn passing_faults_are_waited_out() {
    let mut world = World::new();
    world.cluster.nodes.push(world.azure.add_vm(Vm::named("w2")));
    world.azure.inject(Fault::lose_reply().path("publicIPAddresses"));
    world.azure.inject(Fault::fail_operation("InternalServerError").path("loadBalancers"));
    world.azure.inject(Fault::refuse(500, "InternalServerError").path("w2-nic").writes());
    let outcomes = world.reconcile().await;
    assert_eq!(world.nodes_behind(&outcomes["default/web"]), ["w1", "w2"]);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_fault_keeps_the_finalizer() {
    let mut world = World::new();
    world.reconcile().await;
    world.delete_first_service();
    world.azure.inject(Fault::refuse(409, "ScopeLocked").path("publicIPAddresses").writes().always());
    let web = &world.reconcile().await["default/web"];
    assert!(web.finalizer.is_some() && web.warnings.iter().any(|it| it.message.contains("ScopeLocked")), "{web:#?}");
    world.azure.clear_faults();
    assert_eq!(world.reconcile().await["default/web"].finalizer, None);
}

#[tokio::test(start_paused = true)]
async fn flags_reach_the_plan_and_the_controller() {
    let mut world = World::new();
    world.settings = Settings::with_flags(&world.azure.cloud_config(), ["--forbid-public-services"]).unwrap();
    let plan = plan(&world.settings, world.azure.client(), &world.cluster).await.unwrap();
    assert_eq!(plan["services"][0]["outcome"], "failed");
    assert_eq!(world.reconcile().await["default/web"].warnings[0].reason, "PublicServiceForbidden");
    assert!(world.azure.writes().is_empty());
}

#[tokio::test]
async fn mistakes_are_named() {
    let mut world = World::new();
    let refusal = |text: &str, flag: &str| Settings::with_flags(text, [flag]).unwrap_err().to_string();
    assert!(refusal("{}", "--v=0").contains("subscriptionId"));
    assert!(refusal(&world.azure.cloud_config(), "--cluster-nam=a").contains("--cluster-nam"));
    assert!(refusal(&world.azure.cloud_config(), "--default-annotation=azlb/paused=true").contains("azlb/paused"));

    world.cluster.services.push(service("web"));
    let error = reconcile(&world.settings, world.azure.client(), &mut world.cluster).await.unwrap_err();
    assert!(matches!(error, Error::Cluster(text) if text.contains("default/web")));
}

#[tokio::test(start_paused = true)]
async fn only_a_plan_of_internal_services_does_without_the_security_group() {
    let mut world = World::new();
    world.azure.inject(Fault::refuse(403, "AuthorizationFailed").path("networkSecurityGroups").always());
    assert!(matches!(plan(&world.settings, world.azure.client(), &world.cluster).await, Err(Error::Read { .. })));

    let internal = "--default-annotation=service.beta.kubernetes.io/azure-load-balancer-internal=true";
    world.settings = Settings::with_flags(&world.azure.cloud_config(), [internal]).unwrap();
    let plan = plan(&world.settings, world.azure.client(), &world.cluster).await.unwrap();
    assert_eq!(plan["services"][0]["outcome"], "ready", "{plan:#}");
    assert!(world.reconcile().await["default/web"].is_ready());
}
