use serde_json::json;

use super::remove;
use crate::config::PoolKind;
use crate::intent::Goal;
use crate::model::Kind;
use crate::plan::service::decide::leaving;
use crate::plan::service::fixture::{Scene, cases, with};

#[test]
fn any_link_holds_its_frontend_and_only_ours_is_deleted() {
    for (cluster, deletions) in [("kubernetes", 1), ("other", 0)] {
        let mut scene = Scene::new(PoolKind::Nics);
        scene.serve("db", with("azure-load-balancer-internal", "true"));
        let name = scene.service("db").base.to_string();
        let frontend = scene.id(Kind::LoadBalancer, "kubernetes-internal").child("frontendIPConfigurations", &name);
        let link = json!({
            "tags": {"k8s-azure-cluster-name": cluster},
            "properties": {"loadBalancerFrontendIpConfigurations": [{"id": frontend}]},
        });
        scene.azure.insert(&scene.id(Kind::PrivateLink, "partner"), link);
        scene.service("db").goal = Goal::Release;
        let found = scene.ask(|survey| {
            let cases = cases(survey);
            let step = remove::plan(survey, &cases, &leaving::find(survey, &cases));
            (step.value.holding.len(), step.writes.len(), step.states[0].is_troubled())
        });
        assert_eq!(found, (1, deletions, deletions == 0));
    }
}
