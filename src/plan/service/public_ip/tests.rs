use serde_json::json;

use super::PublicIps;
use crate::config::PoolKind;
use crate::intent::Goal;
use crate::model::Kind;
use crate::plan::service::decide::leaving;
use crate::plan::service::fixture::{Scene, cases};
use crate::plan::service::security::Security;

fn look(scene: &Scene) -> (PublicIps, usize) {
    scene.ask(|survey| {
        let cases = cases(survey);
        let step = super::plan(survey, &cases, &leaving::find(survey, &cases), &Security::default());
        (step.value, step.writes.iter().filter(|write| write.attempt.deletes).count())
    })
}

#[test]
fn no_frontend_takes_a_public_ip_before_it_exists() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.apply("web", json!({}));
    scene.advance(&[]);
    assert_eq!(look(&scene).0.unready.len(), 1);
    scene.advance(&[Kind::PublicIp]);
    assert_eq!(look(&scene).0.unready.len(), 0);
}

#[test]
fn a_public_ip_goes_after_its_frontend_unless_it_is_retained() {
    for retain in [false, true] {
        let mut scene = Scene::new(PoolKind::Nics);
        scene.serve("web", json!({}));
        (scene.service("web").goal, scene.service("web").retain) = (Goal::Release, retain);
        let (ips, deletions) = look(&scene);
        assert_eq!((ips.to_delete.len(), deletions), (usize::from(!retain), 0));
        scene.advance(&[Kind::LoadBalancer, Kind::SecurityGroup]);
        assert_eq!(look(&scene).1, usize::from(!retain));
    }
}
