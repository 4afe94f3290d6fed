use serde_json::json;

use crate::config::PoolKind;
use crate::model::Kind;
use crate::plan::service::fixture::{Scene, cases};

fn needed(scene: &Scene) -> Option<Vec<String>> {
    scene.ask(|survey| {
        let cases = cases(survey);
        let (pools, target) = (super::plan(survey, &cases).value, cases[0].target()?);
        Some(Vec::from_iter(pools.needed(cases[0].id, &target.fronts[0]).map(str::to_owned)))
    })
}

#[test]
fn rules_stay_on_the_old_pool_until_the_new_one_has_a_member() {
    let mut scene = Scene::new(PoolKind::Addresses);
    scene.serve("web", json!({}));
    scene.cluster.nodes.get_mut("w1").unwrap().labels.insert("edge".into(), "true".into());
    scene.apply("web", json!({"metadata": {"annotations": {"azlb/node-selector": "edge=true"}}}));
    let own = scene.service("web").base.to_string();
    scene.advance(&[Kind::LoadBalancer]);
    assert_eq!(needed(&scene).unwrap(), [&own, "kubernetes"]);
    scene.advance(&[Kind::Pool]);
    assert_eq!(needed(&scene).unwrap(), [own]);
}

#[test]
fn rules_do_not_return_to_a_pool_that_has_missed_a_node() {
    let selector = |value| json!({"metadata": {"annotations": {"azlb/node-selector": value}}});
    let everything = [Kind::LoadBalancer, Kind::Pool, Kind::SecurityGroup];
    let mut scene = Scene::new(PoolKind::Addresses);
    let late = scene.cluster.nodes.remove("w2").unwrap();
    scene.serve("web", json!({}));
    scene.apply("web", selector(json!("!retired")));
    scene.advance(&everything);
    scene.cluster.nodes.insert("w2".into(), late);
    scene.advance(&everything);
    let own = scene.service("web").base.to_string();

    scene.apply("web", selector(json!(null)));
    assert_eq!(needed(&scene).unwrap(), ["kubernetes", &own]);
    scene.advance(&everything);
    assert_eq!(needed(&scene).unwrap(), ["kubernetes"]);
}
