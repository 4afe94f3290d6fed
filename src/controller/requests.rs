//! Sends the planner's reads and writes to ARM.

use serde_json::Value;

use crate::azure::ArmClient;
use crate::config::Settings;
use crate::inventory::{Answer, Read, StatusRead};
use crate::model::resource::Pool;
use crate::model::{ArmError, Document, Precondition, ResourceId};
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

/// Writes a pool without reading its load balancer, and returns the pool as Azure has it then, if that can be read.
///
/// With `planned_on`, the write goes ahead only if the pool is still that, and under the ETag that it has now.
pub async fn write_pool(
    arm: &dyn ArmClient,
    id: &ResourceId,
    body: &Document,
    mut precondition: Precondition,
    planned_on: Option<Document>,
) -> Result<Option<Pool>, ArmError> {
    let read = async || arm.get(id).await.map(|found| found.and_then(Pool::at_rest));
    if let Some(planned_on) = planned_on {
        let same = read().await?.filter(|(pool, _)| content(&pool.raw) == content(&planned_on));
        let outdated = || ArmError::new(412, "PreconditionFailed", "The pool has changed since it was read.");
        precondition = Precondition::Unchanged(same.and_then(|(_, meta)| meta.etag).ok_or_else(outdated)?);
    }
    arm.put(id, body, &precondition).await?;
    Ok(read().await.ok().flatten().map(|(pool, _)| pool))
}

fn content(pool: &Document) -> Value {
    fn drop_etags(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.remove("etag");
                fields.values_mut().for_each(drop_etags);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_etags),
            _ => {}
        }
    }
    let mut content = pool.parse().unwrap_or_default();
    drop_etags(&mut content);
    content
}
