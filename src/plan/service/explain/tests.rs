use crate::config::PoolKind;
use crate::model::{Kind, ServiceKey};
use crate::plan::service::fixture::Scene;

#[test]
fn a_trace_follows_the_address_to_the_nodes() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", serde_json::json!({}));
    let key = ServiceKey::new("default", "web");
    let entrances = scene.read(|inventory| super::trace(&scene.settings, &scene.cluster, inventory, &key));
    let [entrance] = &entrances[..] else { panic!("there is not one entrance") };
    assert_eq!(
        (entrance.address, &entrance.balancer),
        (Some(scene.service("web").published[0]), &scene.id(Kind::LoadBalancer, "kubernetes"))
    );
    assert_eq!(entrance.routes[0].port, "80/TCP");
    assert_eq!(entrance.backends[0].seats.iter().filter(|seat| seat.seating.is_member()).count(), 2);
}
