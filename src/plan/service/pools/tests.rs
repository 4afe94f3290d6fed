use serde_json::json;

use crate::config::PoolKind;
use crate::model::Kind;
use crate::plan::service::fixture::{Scene, cases};

#[test]
fn rules_stay_on_the_old_pool_until_the_new_one_has_a_member() {
    let mut scene = Scene::new(PoolKind::Addresses);
    scene.serve("web", json!({}));
    scene.cluster.nodes.get_mut("w1").unwrap().labels.insert("edge".into(), "true".into());
    scene.apply("web", json!({"metadata": {"annotations": {"azlb/node-selector": "edge=true"}}}));
    let own = scene.service("web").base.to_string();
    let needed = |scene: &Scene| {
        scene.ask(|survey| {
            let cases = cases(survey);
            let (pools, target) = (super::plan(survey, &cases).value, cases[0].target()?);
            Some(Vec::from_iter(pools.needed(cases[0].id, &target.fronts[0]).map(str::to_owned)))
        })
    };
    scene.advance(&[Kind::LoadBalancer]);
    assert_eq!(needed(&scene).unwrap(), [&own, "kubernetes"]);
    scene.advance(&[Kind::Pool]);
    assert_eq!(needed(&scene).unwrap(), [own]);
}
