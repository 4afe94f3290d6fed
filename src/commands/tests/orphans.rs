use serde_json::json;

use super::{Stage, assert_says, diff, drawn};
use crate::commands::orphans::Search;
use crate::commands::page::Page;
use crate::commands::snapshot::Snapshot;
use crate::config::PoolKind;
use crate::model::{Kind, Node, Owner, Provider};
use crate::simulator::{Fault, ScaleSet, service};

impl Stage {
    async fn search(&self) -> Search<'_> {
        Search::make(&self.settings, &*self.arm, Some(&self.snapshot().await)).await.unwrap()
    }

    async fn delete_orphans(&self) {
        let agreed = self.search().await.orphans;
        self.search().await.delete(&agreed, &mut Page::new(false)).await.unwrap();
    }

    fn mentions(&self, text: &str) -> bool {
        self.azure.ids().iter().filter_map(|id| self.azure.get(id)).any(|it| it.to_string().contains(text))
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_orphans_go_and_no_other_change_is_made() {
    let (stage, _) = Stage::with_vms(2);
    let (kept, lost) = (stage.serving("kept", json!({})).await, stage.serving("lost", json!({})).await);
    let address = stage.cluster.ingress(&lost)[0].to_string();
    stage.cluster.force_delete(&lost);
    stage.cluster.merge(&kept, json!({"spec": {"ports": [{"port": 81}]}}));
    stage.cluster.create(service("new", json!({})));

    let (search, writes) = (stage.search().await, stage.azure.writes());
    assert_says(
        &drawn(|page| search.draw(page)),
        &[&format!("Service default/lost left behind at {address}"), "1 orphan."],
    );
    let preview = search.preview(&*stage.arm).await.unwrap();
    assert_eq!((preview.summary.releases, stage.azure.writes()), (1, writes), "{}", diff(&preview));

    stage.delete_orphans().await;
    assert_eq!(stage.azure.writes() - writes, preview.writes.len());
    assert!(stage.search().await.orphans.is_empty() && !stage.mentions(&address));
    assert_eq!(stage.azure.list(Kind::PublicIp).len(), 1);
    assert_eq!(stage.azure.listeners().iter().map(|it| it.port).collect::<Vec<_>>(), [80]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_bears_only_the_name_of_a_vanished_service_goes_with_it() {
    let (mut stage, _) = Stage::with_vms(2);
    (stage.settings.several_balancers, stage.settings.pool_kind) = (true, PoolKind::Addresses);
    stage.serving("kept", json!({})).await;
    let lost = stage.serving("lost", json!({"spec": {"externalTrafficPolicy": "Local"}})).await;
    stage.cluster.force_delete(&lost);
    assert!(stage.mentions("backendAddressPools/default-lost"));
    stage.delete_orphans().await;
    assert!(!stage.mentions("backendAddressPools/default-lost") && stage.azure.listeners().len() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_retained_address_is_spared_and_is_no_finding() {
    let (stage, _) = Stage::with_vms(1);
    let key = stage.serving("web", json!({"metadata": {"annotations": {"azlb/reclaim-policy": "Retain"}}})).await;
    let address = stage.cluster.ingress(&key)[0];
    stage.cluster.force_delete(&key);
    stage.delete_orphans().await;
    assert!(stage.azure.list(Kind::LoadBalancer).is_empty());
    let search = stage.search().await;
    assert_says(
        &drawn(|page| search.draw(page)),
        &[&format!("Spared: {address} is retained for default/web"), "No orphans."],
    );
}

#[tokio::test(start_paused = true)]
async fn an_address_that_a_service_came_back_for_stays() {
    for annotations in [json!({}), json!({"azlb/paused": "true"})] {
        let (stage, _) = Stage::with_vms(1);
        stage.cluster.force_delete(&stage.serving("web", json!({})).await);
        let agreed = stage.search().await.orphans;
        assert_eq!(agreed.len(), 1);
        stage.cluster.create(service("web", json!({"metadata": {"annotations": annotations}})));
        stage.search().await.delete(&agreed, &mut Page::new(false)).await.unwrap();
        assert_eq!(stage.azure.list(Kind::PublicIp).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn what_vanished_after_the_question_stays() {
    let (stage, _) = Stage::with_vms(1);
    let (first, second) = (stage.serving("first", json!({})).await, stage.serving("second", json!({})).await);
    stage.cluster.force_delete(&first);
    let agreed = stage.search().await.orphans;
    stage.cluster.force_delete(&second);
    stage.search().await.delete(&agreed, &mut Page::new(false)).await.unwrap();
    let left: Vec<_> = stage.search().await.orphans.into_iter().filter_map(|orphan| orphan.service).collect();
    assert_eq!(left, ["default/second"]);
}

#[tokio::test(start_paused = true)]
async fn another_clusters_context_is_refused() {
    for kind in [PoolKind::Nics, PoolKind::Addresses] {
        let (mut stage, nodes) = Stage::with_vms(1);
        stage.settings.pool_kind = kind;
        stage.serving("web", json!({})).await;
        // Its node even has the same address.
        let vm = stage.azure.group().sibling("staging").resource(Kind::Vm, "other");
        let node = Node { name: "other".into(), provider: Provider::Azure(vm), ..nodes[0].clone() };
        let wrong = Snapshot { nodes: vec![node], ..Snapshot::default() };
        let error = Search::make(&stage.settings, &*stage.arm, Some(&wrong)).await.err().unwrap();
        assert_says(&error.to_string(), &["is a Node of this cluster", "--context"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_gone_leaves_nothing() {
    let stage = Stage::new(Owner::new("prod", None));
    stage.cluster.apply_node(stage.azure.add_instance(&stage.azure.add_scale_set(ScaleSet::named("workers"))));
    let before = stage.azure.ids();
    stage.serving("web", json!({})).await;
    let prefix = "service.beta.kubernetes.io/azure";
    let link = json!({format!("{prefix}-load-balancer-internal"): "true", format!("{prefix}-pls-create"): "true"});
    stage.serving("admin", json!({"metadata": {"annotations": link}})).await;

    let search = async || Search::make(&stage.settings, &*stage.arm, None).await.unwrap();
    let first = search().await;
    assert_says(&drawn(|page| first.draw(page)), &["still have members (instance workers/0)", "2 orphans."]);
    search().await.delete(&first.orphans, &mut Page::new(false)).await.unwrap();
    assert_eq!(stage.azure.ids(), before);
    assert!(!stage.mentions("loadBalancers") && !stage.mentions("k8s-azure-lb"));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_tried_again_and_a_denial_is_an_error() {
    let (stage, _) = Stage::with_vms(1);
    stage.cluster.force_delete(&stage.serving("web", json!({})).await);
    let agreed = stage.search().await.orphans;
    stage.azure.inject(Fault::refuse(403, "AuthorizationFailed").writes().kind(Kind::PublicIp).times(1));
    stage.azure.inject(Fault::refuse(409, "AnotherOperationInProgress").writes().kind(Kind::LoadBalancer).times(2));
    let error = stage.search().await.delete(&agreed, &mut Page::new(false)).await.unwrap_err();
    assert_says(&error.to_string(), &["cannot write public IP", "AuthorizationFailed"]);
    stage.delete_orphans().await;
    assert!(stage.azure.list(Kind::PublicIp).is_empty() && stage.azure.list(Kind::LoadBalancer).is_empty());
}
