//! With mockall's expectations.

use std::sync::Arc;
use std::time::Duration;

use azlb::testing::{Azure, Vm};
use azlb::{ArmClient, ArmError, Cluster, Collection, Error, MockArmClient, Precondition, Settings, plan, reconcile};
use mockall::predicate::eq;

use crate::service;

/// Reads what the simulator holds. Any write that a test does not expect fails it.
fn reading(azure: &Azure) -> MockArmClient {
    let (mut arm, for_get, for_list) = (MockArmClient::new(), azure.clone(), azure.clone());
    arm.expect_get().returning(move |id| Ok(for_get.get(id)));
    arm.expect_list().returning(move |list| {
        Ok(for_list.resources().iter().filter(|id| list.contains(id)).filter_map(|id| for_list.get(id)).collect())
    });
    arm.expect_zones().return_const(Ok(Vec::new()));
    arm.expect_spare_writes().return_const(usize::MAX);
    arm
}

fn cluster() -> (Azure, Settings, Cluster) {
    let azure = Azure::new();
    let cluster = Cluster::new([service("web")], [azure.add_vm(Vm::named("w1"))]);
    let settings = Settings::from_cloud_config(&azure.cloud_config()).unwrap();
    (azure, settings, cluster)
}

#[tokio::test]
async fn a_plan_only_reads() {
    let (azure, settings, cluster) = cluster();
    let plan = plan(&settings, Arc::new(reading(&azure)), &cluster).await.unwrap();
    assert_eq!(plan["version"], 1);
    assert_eq!(plan["summary"]["create"], 2, "the public IP and the load balancer: {plan:#}");
    assert_eq!(plan["services"][0]["service"], "default/web");
    assert_eq!(plan["services"][0]["outcome"], "ready");
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_the_services_warning() {
    let (azure, settings, mut cluster) = cluster();
    let mut arm = reading(&azure);
    arm.expect_put()
        .withf(|id, _, precondition| {
            id.as_str().contains("/publicIPAddresses/") && *precondition == Precondition::Absent
        })
        .times(1..)
        .return_const(Err(ArmError::new(400, "PublicIPCountLimitReached", "Ask for more.")));
    let web = &reconcile(&settings, Arc::new(arm), &mut cluster).await.unwrap()["default/web"];
    assert!(!web.is_ready() && web.addresses().is_empty() && web.finalizer.is_some());
    assert_eq!(web.warnings[0].reason, "SyncLoadBalancerFailed");
    assert!(web.warnings[0].message.contains("PublicIPCountLimitReached"));
}

#[tokio::test(start_paused = true)]
async fn a_mock_that_forgets_its_writes_still_comes_to_rest() {
    let (azure, settings, mut cluster) = cluster();
    let mut arm = reading(&azure);
    arm.expect_put().times(1..20).return_const(Ok(()));
    assert!(!reconcile(&settings, Arc::new(arm), &mut cluster).await.unwrap()["default/web"].is_ready());
}

#[tokio::test]
async fn a_failed_read_comes_back_whole() {
    let (_, settings, cluster) = cluster();
    let denied = ArmError::new(403, "AuthorizationFailed", "No.")
        .with_detail("LinkedAuthorizationFailed", "Nor that.")
        .with_request_id("42")
        .with_retry_after(Duration::from_secs(3));
    let mut arm = MockArmClient::new();
    arm.expect_get().return_const(Err(denied.clone()));
    arm.expect_list().return_const(Err(denied));
    let Err(Error::Read { source, .. }) = plan(&settings, Arc::new(arm), &cluster).await else { panic!("it planned") };
    assert_eq!((source.status(), source.code(), source.request_id()), (Some(403), "AuthorizationFailed", Some("42")));
    assert_eq!(source.detail_codes(), ["LinkedAuthorizationFailed"]);
    assert_eq!(source.retry_after(), Some(Duration::from_secs(3)));
    assert!(source.message().contains("Nor that.") && !source.was_accepted());
}

#[tokio::test]
async fn a_collection_can_be_expected_and_asked_for() {
    let everywhere: Collection = "/subscriptions/s/providers/Microsoft.Network/loadBalancers".parse().unwrap();
    let in_group: Collection =
        "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/loadBalancers".parse().unwrap();
    let id = format!("{in_group}/a").parse().unwrap();
    assert!(everywhere.contains(&id) && in_group.contains(&id));
    for text in ["", id.as_str(), "/subscriptions/../providers/a/b", "/subscriptions/s/providers/a/b?x=1"] {
        assert_eq!(text.parse::<Collection>().unwrap_err().text(), text);
    }

    let mut arm = MockArmClient::new();
    arm.expect_list().with(eq(in_group.clone())).once().return_const(Ok(Vec::new()));
    assert!(arm.list(&in_group.as_str().to_uppercase().parse().unwrap()).await.unwrap().is_empty());
}
