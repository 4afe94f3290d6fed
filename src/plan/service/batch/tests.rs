use serde_json::json;

use super::{Batch, Before, Part};
use crate::config::PoolKind;
use crate::intent::Goal;
use crate::model::Kind;
use crate::plan::service::decide::leaving;
use crate::plan::service::fixture::{Scene, cases};
use crate::plan::service::private_link::Links;
use crate::plan::service::security::Security;
use crate::plan::service::{pools, public_ip};

fn public_batch(scene: &Scene) -> Batch {
    scene.ask(|survey| {
        let (cases, security) = (cases(survey), &Security::default());
        let (leaving, pools) = (&leaving::find(survey, &cases), &pools::plan(survey, &cases).value);
        let public_ips = &public_ip::plan(survey, &cases, leaving, security).value;
        super::plan(survey, &cases, &Before { leaving, pools, security, public_ips, links: &Links::default() })
            .value
            .remove(0)
    })
}

#[test]
fn waiting_services_share_one_write() {
    let mut scene = Scene::new(PoolKind::Nics);
    ["api", "web"].into_iter().for_each(|name| scene.apply(name, json!({})));
    scene.advance(&[Kind::PublicIp]);
    let batch = public_batch(&scene);
    assert_eq!((batch.by_case.len(), batch.edits().filter(|edit| edit.adds(Part::Frontend)).count()), (2, 2));
}

#[test]
fn one_frontend_is_held_back_when_all_are_to_go() {
    let mut scene = Scene::new(PoolKind::Nics);
    ["api", "web"].into_iter().for_each(|name| scene.serve(name, json!({})));
    for (name, held_back) in [("api", 0), ("web", 1)] {
        scene.service(name).goal = Goal::Release;
        let batch = public_batch(&scene);
        let removed = batch.edits().filter(|edit| edit.part == Part::Frontend).count();
        assert_eq!((removed, batch.held_back.len(), batch.retires), (1, held_back, held_back == 1));
    }
}
