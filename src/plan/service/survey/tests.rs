use super::{Obstacle, Survey};
use crate::config::PoolKind;
use crate::inventory::{Inventory, Reader};
use crate::plan::service::fixture::Scene;

#[test]
fn nothing_is_surveyed_before_each_load_balancer_is_read() {
    let (scene, inventory) = (Scene::new(PoolKind::Nics), Inventory::default());
    let azure = Reader::new(&inventory);
    assert_eq!(Survey::new(&scene.settings, &scene.cluster, &azure).err(), Some(Obstacle::Unknown(None)));
    let wanted: Vec<String> = azure.take_wanted().iter().map(ToString::to_string).collect();
    assert!(wanted.contains(&"load balancer kubernetes-internal".to_owned()), "{wanted:?}");
}

#[test]
fn an_address_leads_to_its_frontend_and_its_maker() {
    let mut scene = Scene::new(PoolKind::Nics);
    scene.serve("web", serde_json::json!({}));
    let (address, base) = (scene.service("web").published[0], scene.service("web").base);
    let found = scene.ask(|survey| {
        let maker = survey.creator(survey.public_ip_by_address.get(&address)?)?;
        Some((survey.frontend_by_address.get(&address)?.frontend.base?, maker.base))
    });
    assert_eq!(found, Some((base, base)));
}
