use serde_json::json;

use super::{Found, held, is_ours, orphans};
use crate::config::PoolKind;
use crate::intent::Recorded;
use crate::model::{Kind, Record, Role};
use crate::plan::service::fixture::{Scene, with};

#[test]
fn a_public_ip_is_ours_by_its_name_and_its_tags_together() {
    let generated = format!("kubernetes-a{}", "1".repeat(31));
    let tagged = |cluster: &str| json!({"k8s-azure-service": "default/gone", "k8s-azure-cluster-name": cluster});
    for (name, tags, expected) in [
        (&*generated, tagged("kubernetes"), true),
        (&*generated, tagged("other"), false),
        (&*generated, json!({"k8s-azure-cluster-name": "kubernetes"}), false),
        ("shop", tagged("kubernetes"), false),
    ] {
        let scene = Scene::new(PoolKind::Nics);
        scene.azure.insert(&scene.id(Kind::PublicIp, name), json!({"sku": {"name": "Standard"}, "tags": tags}));
        let answer = scene.ask(|survey| survey.public_ips.first().map(|ip| is_ours(survey, Found::PublicIp(ip))));
        assert_eq!(answer, Some(expected), "{name} {tags}");
    }
}

#[test]
fn a_lost_record_is_built_again_and_naming_is_not_owning() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("maker", json!({}));
    scene.apply("sharer", json!({"spec": {"ports": [{"port": 81}]}}));
    let address = scene.service("maker").published[0].to_string();
    scene.serve("sharer", with("azure-load-balancer-ipv4", &address));
    let stored = ["maker", "sharer"].map(|name| std::mem::replace(&mut scene.service(name).record, Recorded::Absent));
    let built = scene.ask(|survey| Vec::from_iter(held::find(survey).into_iter().map(|case| case.record)));
    let roles: Vec<Vec<Role>> = built.iter().map(|record| record.held.values().copied().collect()).collect();
    assert_eq!(roles, [[Role::Owner; 2], [Role::Sharer; 2]]);
    let with_port = |(record, port)| Recorded::Present(Record { ports: [format!("Tcp/{port}")].into(), ..record });
    assert_eq!(Vec::from_iter(built.into_iter().zip([80, 81]).map(with_port)), stored);
}

#[test]
fn what_a_vanished_service_left_is_an_orphan() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", json!({}));
    let find = |scene: &Scene| scene.ask(|survey| orphans::find(survey, &held::find(survey))).unwrap();
    assert_eq!(find(&scene), []);
    scene.cluster.services.clear();
    let [orphan] = &find(&scene)[..] else { panic!("there is not one orphan") };
    assert_eq!((orphan.service.as_deref(), orphan.parts.len()), (Some("default/web"), 4));
}
