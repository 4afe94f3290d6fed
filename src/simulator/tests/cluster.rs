use futures::{FutureExt, StreamExt};

use super::*;
use crate::cluster::{Change, Cluster, ClusterError, Delta, Extras, FinalizerEdit, ServicePatch};
use crate::model::ServiceKey;

fn patch(cluster: &FakeCluster, key: &ServiceKey, finalizer: FinalizerEdit) -> ServicePatch {
    let metadata = cluster.get(key).unwrap().metadata;
    ServicePatch {
        record: None,
        key: key.clone(),
        uid: metadata.uid.unwrap(),
        resource_version: metadata.resource_version,
        finalizer: Some(finalizer),
        ingress: Some(vec!["203.0.113.1".parse().unwrap()]),
        condition: None,
    }
}

#[tokio::test]
async fn a_finalizer_holds_a_deleted_service() {
    let cluster = FakeCluster::new(1);
    let key = cluster.create(service("web", json!({})));
    cluster.patch_service(&patch(&cluster, &key, FinalizerEdit::Add("a".into()))).await.unwrap();
    cluster.delete(&key);
    let late = cluster.patch_service(&patch(&cluster, &key, FinalizerEdit::Add("b".into()))).await;
    assert!(matches!(late, Err(ClusterError::Failed(_))));
    cluster.patch_service(&patch(&cluster, &key, FinalizerEdit::Remove("a".into()))).await.unwrap();
    assert_eq!(cluster.get(&key), None);
}

#[tokio::test]
async fn a_patch_fails_on_a_changed_or_restored_service() {
    let cluster = FakeCluster::new(1);
    let key = cluster.create(service("web", json!({})));
    let stale = patch(&cluster, &key, FinalizerEdit::Add("a".into()));
    cluster.merge(&key, json!({ "metadata": { "labels": { "a": "b" } } }));
    assert_eq!(cluster.patch_service(&stale).await, Err(ClusterError::Outdated));
    let unconditional = ServicePatch { resource_version: None, ..stale };
    cluster.patch_service(&unconditional).await.unwrap();
    cluster.restore(&key);
    assert_eq!(cluster.patch_service(&unconditional).await, Err(ClusterError::Outdated));
}

#[tokio::test]
async fn defaults_come_and_go_with_the_type() {
    let cluster = FakeCluster::new(1);
    let spec = json!({ "externalTrafficPolicy": "Local", "ipFamilyPolicy": "RequireDualStack" });
    let key = cluster.create(service("web", json!({ "spec": spec })));
    cluster.patch_service(&patch(&cluster, &key, FinalizerEdit::Add("a".into()))).await.unwrap();
    let spec = json!(cluster.get(&key).unwrap().spec);
    assert_eq!(spec["ports"], json!([{ "port": 80, "protocol": "TCP", "nodePort": 30002 }]));
    assert_eq!(spec["healthCheckNodePort"], 30001);
    assert_eq!(spec["ipFamilies"], json!(["IPv4", "IPv6"]));

    cluster.merge(&key, json!({ "spec": { "type": "ClusterIP" } }));
    assert_eq!(json!(cluster.get(&key).unwrap().spec)["ports"], json!([{ "port": 80, "protocol": "TCP" }]));
    assert!(cluster.ingress(&key).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watch_lists_first_and_again_after_a_disconnection() {
    let cluster = FakeCluster::new(1);
    let mut changes = cluster.watch(Extras::default());
    assert!(matches!(changes.next().await, Some(Change::Memory(Ok(_)))));
    assert!(matches!(changes.next().await, Some(Change::Services(Delta::Listed(all))) if all.is_empty()));
    assert!(matches!(changes.next().await, Some(Change::Nodes(Delta::Listed(_)))));
    cluster.disconnect();
    cluster.create(service("web", json!({})));
    cluster.delay_watches(std::time::Duration::from_secs(5));
    cluster.reconnect();
    assert!(changes.next().now_or_never().is_none());
    assert!(matches!(changes.next().await, Some(Change::Services(Delta::Listed(all))) if all.len() == 1));
}
