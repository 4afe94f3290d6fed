use crate::config::PoolKind;
use crate::intent::Goal;
use crate::model::Kind;
use crate::plan::service::fixture::Scene;
use crate::plan::service::stages;
use crate::plan::write::Action;

#[test]
fn the_last_service_deletes_its_load_balancer_or_leaves_it_a_frontend() {
    for is_preconfigured in [false, true] {
        let mut scene = Scene::new(PoolKind::Nics);
        scene.serve("web", serde_json::json!({}));
        (scene.service("web").goal, scene.settings.preconfigured.public) = (Goal::Release, is_preconfigured);
        let writes = scene.ask(|survey| stages::run(survey, 0).answers.writes);
        let write = writes.into_iter().find(|write| write.attempt.id.kind() == Kind::LoadBalancer).unwrap();
        let parts = match write.action {
            Action::Put(body) => {
                let spec = &body.parse::<serde_json::Value>().unwrap()["properties"];
                Some(["frontendIPConfigurations", "loadBalancingRules"].map(|it| spec[it].as_array().unwrap().len()))
            }
            _ => None,
        };
        assert_eq!(parts, is_preconfigured.then_some([1, 0]));
    }
}
