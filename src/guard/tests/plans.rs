//! What an objection does to a plan, and the objections to a release.

use std::collections::BTreeSet;

use super::scene::*;
use crate::guard::enforce;
use crate::inventory::Reader;
use crate::model::{Base, Kind, Memory, ServiceKey};
use crate::plan::{Plan, Progress, Verdict};

#[test]
fn an_objection_holds_one_service_back_and_lets_the_rest_go_on() {
    let scene = Scene::new();
    let bad = scene.put(&public(), |it| remove(it, RULES, WEB));
    let good = scene.put(&id(Kind::SecurityGroup, "nsg"), |_| ());
    let (mut inventory, mut plan) = (scene.inventory(), Plan { writes: vec![bad, good], ..Plan::default() });
    enforce(&scene.settings, &scene.cluster, &mut inventory, &mut plan);
    assert_eq!(plan.writes.iter().map(|write| write.attempt.id.kind()).collect::<Vec<_>>(), [Kind::SecurityGroup]);
    let bases = |names: &[&str]| names.iter().filter_map(|it| Base::leading(it)).collect::<BTreeSet<_>>();
    let azure = Reader::new(&inventory);
    assert!(!azure.is_resting(&public()));
    assert_eq!(azure.batch(&public(), &bases(&[WEB, API, DB])), bases(&[API, DB]));
}

#[test]
fn an_objection_to_a_closing_holds_only_that_back() {
    let scene = Scene::new();
    let (mut bad, rule) = (scene.put(&public(), |it| remove(it, RULES, WEB)), format!("{WEB}-tcp-80"));
    bad.attempt.closings.push(public().child(RULES, &rule));
    let (mut inventory, mut plan) = (scene.inventory(), Plan { writes: vec![bad], ..Plan::default() });
    enforce(&scene.settings, &scene.cluster, &mut inventory, &mut plan);
    let (azure, all) =
        (Reader::new(&inventory), BTreeSet::from_iter([WEB, API, DB].into_iter().filter_map(Base::leading)));
    assert!(azure.is_resting(&public().child(RULES, &rule)) && !azure.is_resting(&public()));
    assert_eq!(azure.batch(&public(), &all), all);
}

/// What becomes of a verdict that releases `web`.
fn release(scene: &Scene) -> String {
    let key = ServiceKey::new("default", "web");
    let verdict = Verdict { key, progress: Progress::Released, ingress: None, record: None, warnings: Vec::new() };
    let mut plan = Plan { verdicts: vec![verdict], ..Plan::default() };
    enforce(&scene.settings, &scene.cluster, &mut scene.inventory(), &mut plan);
    format!("{:?}", plan.verdicts[0].progress)
}

#[test]
fn no_finalizer_goes_while_anything_remains() {
    let mut scene = Scene::new();
    scene.cluster.memory = Some(Memory::default());
    assert!(release(&scene).contains("not going"));
    assert!(release(scene.edit("web", deleted())).contains("leave the rule"));
    scene.change(&public(), |it| remove(it, RULES, WEB)).record("web", public().child(FRONTENDS, WEB));
    assert!(release(&scene).contains("leave the frontend"));
    scene.change(&public(), |it| remove(it, FRONTENDS, WEB));
    assert!(release(&scene).contains("leave public IP"));
    assert_eq!(release(scene.edit("web", annotated("azlb/reclaim-policy", "Retain"))), "Released");
}
