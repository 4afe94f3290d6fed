//! Sends the planner's reads and writes to ARM.

use crate::azure::ArmClient;
use crate::config::Settings;
use crate::inventory::{Answer, Read, StatusRead};
use crate::model::{ArmError, Precondition, ResourceId};
use crate::plan::Action;

pub async fn perform_read(arm: &dyn ArmClient, settings: &Settings, read: &Read) -> Answer {
    match read {
        Read::Resource(id) => Answer::of_get(id, arm.get(id).await),
        Read::List(collection) => Answer::of_list(arm.list(collection).await),
        Read::Status(StatusRead::Any(id) | StatusRead::ByName(id)) => Answer::of_get(id, arm.get_with_status(id).await),
        Read::Status(StatusRead::List(machines)) => Answer::of_list(arm.list_statuses(machines).await),
        Read::Zones => {
            let zones = arm.zones(settings.public_ip_group.subscription(), &settings.location).await;
            zones.map_or_else(Answer::Failed, Answer::Zones)
        }
    }
}

pub async fn perform_write(
    arm: &dyn ArmClient,
    id: &ResourceId,
    action: &Action,
    precondition: &Precondition,
) -> Result<(), ArmError> {
    match action {
        Action::Put(body) => arm.put(id, body, precondition).await,
        Action::Delete => arm.delete(id, precondition).await,
        Action::Post(name, body) => arm.post(&id.root(), name, body).await,
    }
}
