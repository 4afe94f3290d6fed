use serde_json::json;

use crate::config::PoolKind;
use crate::model::Kind;
use crate::plan::service::fixture::{Scene, cases, with};
use crate::plan::service::{pools, security};

/// Whether the only Service's rules wait, how many rules close, and whether the group is written.
fn look(scene: &Scene) -> (bool, usize, bool) {
    scene.ask(|survey| {
        let cases = cases(survey);
        let step = security::plan(survey, &cases, &pools::plan(survey, &cases).value);
        (step.value.holds_rules_of(&cases[0]), step.value.closings.len(), !step.writes.is_empty())
    })
}

#[test]
fn a_restricted_services_rules_wait_for_its_denial() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.apply("db", with("azure-load-balancer-internal", "true"));
    scene.apply("db", with("azure-deny-all-except-load-balancer-source-ranges", "true"));
    scene.apply("db", json!({"spec": {"loadBalancerSourceRanges": ["10.1.0.0/16"]}}));
    scene.advance(&[Kind::LoadBalancer]);
    assert_eq!(look(&scene), (true, 0, true));
    scene.advance(&[Kind::SecurityGroup]);
    assert_eq!(look(&scene), (false, 0, false));
}

#[test]
fn an_invalid_service_loses_only_a_port_that_it_has_removed() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", json!({}));
    scene.apply("web", with("azure-load-balancer-tcp-idle-timeout", "ten"));
    assert_eq!(look(&scene), (false, 0, false));
    scene.apply("web", json!({"spec": {"ports": [{"port": 443}]}}));
    assert_eq!(look(&scene).1, 1);
}
