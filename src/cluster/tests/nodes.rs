use super::*;
use crate::cluster::*;
use crate::model::{NodeAction, NodeEdit, Taint};

async fn send(action: NodeAction, line: &str) -> (Value, Result<(), ClusterError>) {
    let (client, mut server) = scripted();
    let edit = NodeEdit { name: "w1".to_owned(), uid: "u".to_owned(), version: "7".to_owned(), action };
    let sent = tokio::spawn(async move { KubeCluster::new(client, None).edit_node(&edit).await });
    let call = server.expect(line).await;
    let body = call.body.clone();
    call.refuse(409, json!([]));
    (body, sent.await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_node_is_given_up_only_as_it_was_seen() {
    let (body, result) = send(NodeAction::Delete, "DELETE /api/v1/nodes/w1").await;
    assert_eq!(body["preconditions"], json!({ "uid": "u", "resourceVersion": "7" }));
    assert_eq!(result, Err(ClusterError::Outdated));

    let theirs = Taint { time_added: Some("2025-01-01T00:00:00Z".to_owned()), ..Taint::new("theirs", "NoExecute") };
    let (body, _) = send(NodeAction::ShutDown(vec![theirs]), "PATCH /api/v1/nodes/w1?").await;
    let taints = json!([{ "key": "theirs", "effect": "NoExecute", "timeAdded": "2025-01-01T00:00:00Z" }]);
    assert_eq!(body, json!({ "metadata": { "uid": "u", "resourceVersion": "7" }, "spec": { "taints": taints } }));
}
