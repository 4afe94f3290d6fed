use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::*;
use crate::cluster::events::QUEUE_LENGTH;
use crate::cluster::live::CONCURRENT_PATCHES;
use crate::cluster::*;
use crate::model::{Condition, ServiceKey};

const PATCH: &str = "PATCH /api/v1/namespaces/default/services/web/status";
const NEW_EVENT: &str = "POST /api/v1/namespaces/default/events";

fn cluster(rate: Option<Rate>) -> (Arc<KubeCluster>, Server) {
    let (client, server) = scripted();
    (Arc::new(KubeCluster::new(client, rate)), server)
}

pub fn empty_patch() -> ServicePatch {
    let key = ServiceKey::new("default", "web");
    ServicePatch {
        key,
        uid: "u".to_owned(),
        resource_version: None,
        finalizer: None,
        ingress: None,
        condition: None,
        record: None,
    }
}

fn start(cluster: &Arc<KubeCluster>, patch: ServicePatch) -> JoinHandle<Result<(), ClusterError>> {
    let cluster = cluster.clone();
    tokio::spawn(async move { cluster.patch_service(&patch).await })
}

fn event(severity: Severity, message: &str) -> ServiceEvent {
    let ServicePatch { key, uid, .. } = empty_patch();
    ServiceEvent { key, uid, severity, reason: "Reason", message: message.to_owned() }
}

#[tokio::test(start_paused = true)]
async fn a_patch_names_only_what_is_ours() {
    let (cluster, mut server) = cluster(None);
    let patch = ServicePatch {
        resource_version: Some("7".to_owned()),
        finalizer: Some(FinalizerEdit::Remove("ours".to_owned())),
        ingress: Some(Vec::new()),
        condition: Some(ConditionEdit::Remove),
        ..empty_patch()
    };
    start(&cluster, patch);
    let expected = json!({
        "metadata": { "uid": "u", "resourceVersion": "7", "$deleteFromPrimitiveList/finalizers": ["ours"] },
        "status": {
            "loadBalancer": { "ingress": null },
            "conditions": [{ "type": "LoadBalancerReady", "$patch": "delete" }],
        },
    });
    assert_eq!(server.expect(PATCH).await.accept(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_condition_fits_the_limit_and_is_dated_only_on_a_transition() {
    let (cluster, mut server) = cluster(None);
    for transition in [true, false] {
        let condition = Condition { ready: false, reason: "Refused".to_owned(), message: "é".repeat(20_000) };
        start(
            &cluster,
            ServicePatch { condition: Some(ConditionEdit::Set { condition, transition }), ..empty_patch() },
        );
        let sent = &server.expect(PATCH).await.accept()["status"]["conditions"][0];
        assert!((32_760..=32_768).contains(&sent["message"].as_str().unwrap().len()));
        assert_eq!(sent.get("lastTransitionTime").is_some(), transition);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_service_is_told_from_a_failure() {
    let (cluster, mut server) = cluster(None);
    for (code, field, reason, outdated) in [
        (404, "", "", true),
        (409, "", "", true),
        (422, "metadata.uid", "FieldValueInvalid", true),
        (422, "metadata.finalizers", "FieldValueForbidden", true),
        (422, "status.loadBalancer.ingress", "FieldValueForbidden", true),
        (422, "metadata.finalizers", "FieldValueInvalid", false),
        (403, "", "", false),
    ] {
        let patched = start(&cluster, empty_patch());
        server.expect(PATCH).await.refuse(code, json!([{ "field": field, "reason": reason }]));
        let expected = if outdated { ClusterError::Outdated } else { ClusterError::Failed("refused".to_owned()) };
        assert_eq!(patched.await.unwrap(), Err(expected), "{code} {field}");
    }
}

#[tokio::test(start_paused = true)]
async fn patches_are_bounded_in_number_and_in_time() {
    let (cluster, mut server) = cluster(None);
    let mut patches: Vec<_> = (0..=CONCURRENT_PATCHES).map(|_| start(&cluster, empty_patch())).collect();
    let mut unanswered = Vec::new();
    for _ in 0..CONCURRENT_PATCHES {
        unanswered.push(server.expect(PATCH).await);
    }
    assert!(server.is_quiet().await);
    server.expect(PATCH).await.accept();
    assert_eq!(patches.pop().unwrap().await.unwrap(), Ok(()));
    assert!(patches.pop().unwrap().await.unwrap().unwrap_err().to_string().contains("did not reply"));
}

#[tokio::test(start_paused = true)]
async fn a_given_rate_paces_what_exceeds_the_burst() {
    let (cluster, mut server) = cluster(Some(Rate { per_second: 2., burst: 3 }));
    let (began, mut sent_at) = (Instant::now(), Vec::new());
    let _patches: Vec<_> = (0..5).map(|_| start(&cluster, empty_patch())).collect();
    for _ in 0..5 {
        server.expect(PATCH).await.accept();
        sent_at.push(began.elapsed().as_millis());
    }
    assert_eq!(sent_at, [0, 0, 0, 500, 1000]);
}

#[tokio::test(start_paused = true)]
async fn normal_events_wait_for_patches_and_never_crowd_out_a_warning() {
    let (cluster, mut server) = cluster(None);
    start(&cluster, empty_patch());
    let patch = server.expect(PATCH).await;
    cluster.record(event(Severity::Normal, "oldest"));
    cluster.record(event(Severity::Warning, "trouble"));
    (0..QUEUE_LENGTH).for_each(|number| cluster.record(event(Severity::Normal, &number.to_string())));

    let warning = server.expect(NEW_EVENT).await.accept();
    assert_eq!([&warning["type"], &warning["source"]["component"]], ["Warning", "service-controller"]);
    assert!(server.is_quiet().await);
    patch.accept();
    assert_eq!(server.expect(NEW_EVENT).await.accept()["message"], "0");
}

#[tokio::test(start_paused = true)]
async fn repeats_raise_the_count_even_after_a_failure_or_expiry() {
    let (cluster, mut server) = cluster(None);
    let repeat = || cluster.record(event(Severity::Warning, "trouble"));
    repeat();
    repeat();
    server.expect(NEW_EVENT).await.refuse(500, json!([]));
    let created = server.expect(NEW_EVENT).await.accept();
    assert_eq!(created["count"], 2);

    let update = format!("PATCH /api/v1/namespaces/default/events/{}", created["metadata"]["name"].as_str().unwrap());
    repeat();
    assert_eq!(server.expect(&update).await.accept()["count"], 3);
    repeat();
    server.expect(&update).await.refuse(404, json!([]));
    assert_eq!(server.expect(NEW_EVENT).await.accept()["count"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_config_map_that_is_refused_is_given_up_and_one_that_fails_is_not() {
    for (code, is_given_up) in [(400, true), (403, true), (422, true), (500, false)] {
        let (client, mut server) = scripted();
        let lease = LeaseName { namespace: "kube-system".into(), name: "azlb".into() };
        let cluster = KubeCluster::new(client, None).remembering(&lease);
        let saving = tokio::spawn(async move { cluster.save_memory(&Default::default()).await });
        server.expect("PATCH /api/v1/namespaces/kube-system/configmaps/azlb-memory").await.refuse(code, json!([]));
        assert_eq!(matches!(saving.await.unwrap().unwrap_err(), MemoryError::Unusable(_)), is_given_up, "{code}");
    }
}
