use crate::config::PoolKind;
use crate::model::Kind;
use crate::plan::service::fixture::{Scene, cases};
use crate::plan::service::stages;

#[test]
fn machines_join_as_far_as_there_is_room() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.apply("web", serde_json::json!({}));
    scene.advance(&[Kind::PublicIp, Kind::LoadBalancer, Kind::SecurityGroup]);
    assert!(scene.ask(|survey| cases(survey)[0].is_active()) && scene.service("web").published.is_empty());
    for room in 0..3 {
        let found = scene.ask(|survey| {
            let findings = stages::run(survey, room);
            (findings.answers.writes.len(), findings.members.is_rationed)
        });
        assert_eq!(found, (room, room < 2));
    }
}
