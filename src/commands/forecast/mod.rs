//! The whole way that the controller would go, found by running the planner against a copy of Azure.

mod membership;
mod nodes;
mod parts;
mod projection;
mod unknowns;

use std::collections::BTreeSet;

pub use self::nodes::NodeForecast;
use self::projection::Projection;
pub use self::unknowns::Unknowns;
use super::driver::{Course, DriveError, Driver};
use crate::azure::ArmClient;
use crate::controller::Observer;
use crate::inventory::Read;
use crate::plan::Write;

pub struct Forecast {
    pub course: Course,
    pub unknowns: Unknowns,
    /// What somebody else was writing, so that the forecast could not see past it.
    pub changing: BTreeSet<Read>,
}

impl Forecast {
    /// Reads through `arm`, and never writes through it. `unknowns` holds the stand-ins that the Services already have.
    pub async fn make(
        observer: Observer<'_>,
        arm: &dyn ArmClient,
        unknowns: Unknowns,
        permits: impl Fn(&Write) -> bool,
    ) -> Result<Self, DriveError> {
        let projection = Projection::new(arm, observer.cluster.nodes.values().cloned().collect(), unknowns);
        let mut driver = Driver::new(observer, &projection);
        let course = driver.converge(permits).await?;
        let changing = driver.changing;
        Ok(Self { course, changing, unknowns: projection.into_unknowns() })
    }
}
