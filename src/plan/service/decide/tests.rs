use serde_json::json;

use crate::config::PoolKind;
use crate::plan::service::case::{Course, Why};
use crate::plan::service::fixture::{Scene, cases, with};
use crate::plan::service::survey::Obstacle;

#[test]
fn a_service_is_served_only_once_its_record_is_stored() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.apply("web", json!({}));
    scene.service("web").has_finalizer = true;
    let look =
        |scene: &Scene| scene.ask(|survey| cases(survey).pop().map(|case| (case.is_active(), case.wanted.held.len())));
    assert_eq!(look(&scene), Some((false, 2)));
    scene.step(&[]);
    assert_eq!(look(&scene), Some((true, 2)));
}

#[test]
fn a_port_stays_with_the_service_that_has_it() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", json!({}));
    let address = scene.service("web").published[0].to_string();
    scene.apply("api", with("azure-load-balancer-ipv4", &address));
    let refusals = scene.ask(|survey| {
        let refusal = |course| match course {
            Course::Keep(Why::Obstacle(Obstacle::Refused(problem))) => {
                Some(problem.message.contains("Service default/web"))
            }
            _ => None,
        };
        Vec::from_iter(cases(survey).into_iter().map(|case| refusal(case.course)))
    });
    assert_eq!(refusals, [Some(true), None]);
}
