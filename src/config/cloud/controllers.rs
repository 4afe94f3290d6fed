//! The keys of the node and route controllers. Each is read only if its controller runs.

use std::time::Duration;

use super::field::Section;
use crate::config::{CommonFlags, Controllers, Routes, names};
use crate::model::{Kind, ResourceGroup};

/// `network` is `resourceGroup` in the network subscription.
pub fn read(root: &Section<'_>, flags: &CommonFlags, network: &ResourceGroup) -> Controllers {
    let seconds = |key| {
        let seconds = root.field(key).whole_number::<i32>("use a whole number of seconds");
        seconds.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0)))
    };
    let mut controllers = flags.chosen_controllers();
    if let Some(lifecycle) = &mut controllers.lifecycle {
        lifecycle.grace = seconds("nodeInstanceNotFoundGracePeriodInSeconds").unwrap_or(lifecycle.grace);
    }
    if let Some(routes) = &mut controllers.routes {
        let group = root.field("routeTableResourceGroup").parsed(names::resource_group).unwrap_or(network.name());
        let name = root.field("routeTableName").parsed(names::resource_name);
        routes.table = name.map(|name| network.sibling(group).resource(Kind::RouteTable, name));
        routes.wait = seconds("routeUpdateWaitingInSeconds").filter(|wait| !wait.is_zero()).unwrap_or(Routes::WAIT);
        // Upstream serves Services in this state too, so it is no reason to stop.
        if name.is_none() {
            root.report.warn(
                "routeTableName is missing, so no Node gets a route; set it, or pass --configure-cloud-routes=false",
            );
        }
    }
    controllers
}
