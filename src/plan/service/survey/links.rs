//! Finds private link services.

use super::balancer::Balancer;
use super::obstacle::Obstacle;
use crate::config::Settings;
use crate::intent::Service;
use crate::inventory::Reader;
use crate::model::resource::PrivateLinkService;
use crate::model::{Kind, ResourceGroup};

pub fn group_of(settings: &Settings, service: &Service) -> ResourceGroup {
    let default = &settings.private_link_group;
    service.selection.private_link_group.as_ref().map_or_else(|| default.clone(), |name| default.sibling(name))
}

/// Where the identity may not list them, ARM still refuses to remove a frontend that has one.
pub fn list(azure: &Reader, group: &ResourceGroup) -> Result<(), Obstacle> {
    let collection = group.collection(Kind::PrivateLink);
    if azure.may_not_list(&collection) {
        return Ok(());
    }
    azure.listed(&collection).map_err(|error| Obstacle::unlisted(&collection, error))
}

pub fn all<'a>(azure: &Reader<'a>) -> Vec<&'a PrivateLinkService> {
    azure.all(Kind::PrivateLink).collect()
}

pub fn on_balancer<'a>(
    settings: &Settings,
    azure: &Reader<'a>,
    balancer: &Balancer,
) -> Result<Option<&'a PrivateLinkService>, Obstacle> {
    list(azure, &settings.private_link_group)?;
    let link = all(azure).into_iter().find(|link| link.frontends.iter().any(|id| id.is_inside(&balancer.id)));
    Ok(link.inspect(|link| _ = azure.known::<PrivateLinkService>(&link.meta.id)))
}
