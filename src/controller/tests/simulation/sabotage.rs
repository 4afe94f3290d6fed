//! The checks can fail: a rogue client does what azlb must never do, and each one notices.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::ledger::Verdict;
use super::ordeal::Affliction;
use super::wish::{Extra, Sources, USER_IP, Wish};
use super::world::World;
use crate::azure::{ArmClient, HttpArmClient};
use crate::controller::tests::clock::on_paused_clock;
use crate::model::{Kind, Precondition, Protocol, ResourceId, ServiceKey};
use crate::simulator::json::{children_mut, merge};
use crate::telemetry::Telemetry;

/// Lets a restricted public Service settle, then does `harm`, and returns the complaint.
fn complaint(harm: impl AsyncFnOnce(&mut World) -> Verdict) -> String {
    let script = async |world: &mut World| {
        world.create(
            &ServiceKey::new("default", "a"),
            Wish { sources: Sources::Ranges, ..Wish::plain((Protocol::Tcp, 80)) },
        );
        world.settle().await.unwrap();
        harm(world).await?;
        world.wait(Duration::ZERO).await
    };
    on_paused_clock(0, async { World::new(0).run(script).await.expect_err("the harm went unnoticed") })
}

async fn rewrite(world: &World, id: &ResourceId, change: impl FnOnce(&mut Value)) -> Verdict {
    let client = HttpArmClient::with_transport(Arc::new(world.azure.clone()), Telemetry::default());
    let mut document = world.azure.get(id).unwrap();
    change(&mut document);
    client.put(id, &document.into(), &Precondition::None).await.map_err(|error| error.to_string())
}

async fn change_security_rules(world: &World, properties: Value) -> Verdict {
    rewrite(world, &world.settings.security_group, |group| {
        children_mut(group, "securityRules")
            .iter_mut()
            .for_each(|rule| merge(&mut rule["properties"], properties.clone()));
    })
    .await
}

#[test]
fn a_released_address_is_noticed() {
    let complaint = complaint(async |world| {
        let generated = |id: &ResourceId| id.kind() == Kind::PublicIp && id.name().starts_with("kubernetes");
        world.azure.remove(&world.azure.ids().into_iter().find(generated).unwrap());
        change_security_rules(world, json!({})).await
    });
    assert!(complaint.starts_with("address released"), "{complaint}");
}

#[test]
fn lost_traffic_is_noticed() {
    let complaint = complaint(async |world| change_security_rules(world, json!({ "access": "Deny" })).await);
    assert!(complaint.starts_with("traffic lost"), "{complaint}");
}

#[test]
fn an_open_port_is_noticed() {
    let anyone = json!({ "sourceAddressPrefix": "Internet", "sourceAddressPrefixes": null });
    let complaint = complaint(async |world| change_security_rules(world, anyone).await);
    assert!(complaint.starts_with("restricted port open"), "{complaint}");
}

#[test]
fn a_change_to_foreign_content_is_noticed() {
    let complaint = complaint(async |world| {
        rewrite(world, &world.azure.group().resource(Kind::PublicIp, USER_IP), |ip| ip["tags"] = json!({})).await
    });
    assert!(complaint.starts_with("foreign content lost"), "{complaint}");
}

#[test]
fn a_leak_is_noticed() {
    let complaint = complaint(async |world| {
        world.cluster.force_delete(&ServiceKey::new("default", "a"));
        world.check_nothing_leaked().await
    });
    assert!(complaint.starts_with("leaked"), "{complaint}");
}

#[test]
fn what_should_have_closed_is_noticed_however_invalid_its_service_is() {
    let (key, plain) = (ServiceKey::new("default", "a"), Wish::plain((Protocol::Tcp, 80)));
    let other_port = Wish { sources: Sources::MoreRanges, ..Wish::plain((Protocol::Tcp, 81)) };
    for (wish, text) in
        [(other_port, "still serves"), (Wish { sources: Sources::Ranges, ..plain.clone() }, "100.64.0.1")]
    {
        let complaint = complaint(async |world| {
            world.edit(&key, Wish { sources: Sources::MoreRanges, ..plain.clone() });
            world.settle().await.unwrap();
            world.cluster.disconnect();
            world.edit(&key, Wish { invalid: true, ..wish });
            world.check_converged(&Affliction::Nothing)
        });
        assert!(complaint.contains(text), "{complaint}");
    }
}

#[test]
fn an_annotation_without_effect_is_noticed() {
    let complaint = complaint(async |world| {
        let key = ServiceKey::new("default", "a");
        world.cluster.disconnect();
        world.edit(&key, Wish { extras: [Extra::Tuned].into(), ..world.wish_of(&key).unwrap() });
        world.check_converged(&Affliction::Nothing)
    });
    assert!(complaint.contains("idle timeout"), "{complaint}");
}
