//! The control loop on the mock of the ARM client. Any call that a test does not expect fails it.

use std::sync::Arc;
use std::time::Duration;

use mockall::Sequence;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::rig::Rig;
use crate::azure::MockArmClient;
use crate::controller::Controller;
use crate::model::{ArmError, Kind, Precondition, ResourceId};
use crate::simulator::json::merge;
use crate::simulator::{ScaleSet, Vm};

/// A mock that reads what `web` left in the simulator.
struct Mocked {
    rig: Rig,
    arm: MockArmClient,
    order: Sequence,
}

impl Mocked {
    async fn serving(mut rig: Rig) -> Self {
        rig.serve("web", json!({})).await;
        rig.stop().await;
        Self { rig, arm: MockArmClient::new(), order: Sequence::new() }
    }

    /// Expects one conditional write, after those expected so far.
    fn expect_put(&mut self, expected: ResourceId, check: impl Fn(&Value) + Send + 'static) {
        let azure = self.rig.azure.clone();
        let is_it = move |id: &ResourceId, _: &_, precondition: &Precondition| {
            *id == expected && matches!(precondition, Precondition::Unchanged(_))
        };
        self.arm.expect_put().withf(is_it).once().in_sequence(&mut self.order).returning(move |id, body, _| {
            let body: Value = body.parse().unwrap();
            check(&body);
            match id.kind() {
                Kind::Pool => drop(azure.insert(id, body)),
                _ => azure.edit(id, |it| merge(it, body)),
            }
            Ok(())
        });
    }

    async fn run(mut self) {
        let (for_get, for_list) = (self.rig.azure.clone(), self.rig.azure.clone());
        self.arm.expect_get().returning(move |id| Ok(for_get.get(id).map(Into::into)));
        self.arm
            .expect_list()
            .returning(move |list| Ok(for_list.list(list.kind()).into_iter().map(Into::into).collect()));
        self.arm.expect_spare_writes().return_const(100_usize);
        let controller =
            Controller::new(self.rig.settings.clone(), Arc::new(self.arm), Arc::new(self.rig.cluster.clone()));
        timeout(Duration::from_secs(130), controller.run()).await.unwrap_err();
    }
}

fn joins_the_pool(body: &Value) {
    assert!(body.to_string().contains("loadBalancers/kubernetes/backendAddressPools/kubernetes"), "{body:#}");
}

fn holds_only(field: &'static str) -> impl Fn(&Value) {
    move |body| {
        joins_the_pool(body);
        assert_eq!(body["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), [field]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_vm_joins_through_the_nic_that_refers_to_it() {
    let mut it = Mocked::serving(Rig::new()).await;
    it.rig.azure.add_vm(Vm { nic: "w3-nic".into(), ..Vm::named("stranger") });
    it.rig.cluster.apply_node(it.rig.azure.add_vm(Vm {
        nic: "eth0".into(),
        secondary_nics: vec!["storage".into()],
        ..Vm::named("w3")
    }));
    it.expect_put(it.rig.id(Kind::Nic, "eth0"), joins_the_pool);
    it.run().await;
}

#[tokio::test(start_paused = true)]
async fn dying_machines_get_no_write() {
    let it = Mocked::serving(Rig::new()).await;
    it.rig.add_vm("w3");
    it.rig.azure.begin_deleting(&it.rig.vm_of("w3"));
    it.rig.azure.finish_deleting(&it.rig.vm_of("w1"));
    it.run().await;
}

#[tokio::test(start_paused = true)]
async fn a_uniform_scale_set_gets_its_model_and_then_its_instance() {
    let mut it = Mocked::serving(Rig::new()).await;
    let set = it.rig.add_scale_set(ScaleSet::named("main"), 1);
    it.expect_put(set, holds_only("virtualMachineProfile"));
    it.expect_put(it.rig.vm_of("main000002"), holds_only("networkProfileConfiguration"));
    it.run().await;
}

#[tokio::test(start_paused = true)]
async fn a_flexible_scale_set_gets_its_model_and_then_its_nic() {
    let mut it = Mocked::serving(Rig::new()).await;
    let before = it.rig.azure.ids();
    let set = it.rig.add_scale_set(ScaleSet { flexible: true, ..ScaleSet::named("flex") }, 1);
    let nic = it.rig.azure.ids().into_iter().find(|id| id.kind() == Kind::Nic && !before.contains(id)).unwrap();
    it.expect_put(set, holds_only("virtualMachineProfile"));
    it.expect_put(nic, joins_the_pool);
    it.run().await;
}

#[tokio::test(start_paused = true)]
async fn an_address_joins_through_the_pools_own_url() {
    for rig in [Rig::new().with_address_pools(), Rig::new().with_two_balancers()] {
        let mut it = Mocked::serving(rig).await;
        it.rig.add_vm("w3");
        it.expect_put(it.rig.id(Kind::LoadBalancer, "kubernetes").child("backendAddressPools", "kubernetes"), |body| {
            let entries = body["properties"]["loadBalancerBackendAddresses"].as_array().unwrap();
            assert_eq!(entries.iter().map(|entry| &entry["name"]).collect::<Vec<_>>(), ["w1", "w2", "w3"]);
            assert!(body["properties"]["virtualNetwork"]["id"].is_string());
        });
        it.run().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dual_stack_vm_joins_both_pools_in_one_write() {
    let mut rig = Rig::empty();
    let add = |rig: &Rig, name| rig.cluster.apply_node(rig.azure.add_vm(Vm { dual_stack: true, ..Vm::named(name) }));
    add(&rig, "w1");
    rig.serve("six", json!({"spec": {"ipFamilies": ["IPv6"]}})).await;
    let mut it = Mocked::serving(rig).await;
    add(&it.rig, "w2");
    it.expect_put(it.rig.id(Kind::Nic, "w2-nic"), |body| {
        assert_eq!(body.to_string().matches("/backendAddressPools/").count(), 2)
    });
    it.run().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_deletes_nothing_and_releases_no_finalizer() {
    for kind in [Kind::LoadBalancer, Kind::PublicIp] {
        let mut it = Mocked::serving(Rig::new()).await;
        let (cluster, error) = (it.rig.cluster.clone(), ArmError::new(500, "InternalServerError", ""));
        cluster.delete(&cluster.services()[0]);
        it.arm.expect_get().withf(move |id| id.kind() == kind).return_const(Err(error.clone()));
        it.arm.expect_list().withf(move |list| list.kind() == kind).return_const(Err(error));
        if kind == Kind::PublicIp {
            // The deleted Service stops serving all the same.
            it.expect_put(it.rig.id(Kind::LoadBalancer, "kubernetes"), |body| {
                assert_eq!(body["properties"]["loadBalancingRules"], json!([]));
                assert!(body["properties"]["frontendIPConfigurations"][0].is_object());
            });
        }
        it.run().await;
        assert_eq!(cluster.services().len(), 1);
    }
}
