//! `status`: the controllers, their roles, every Service and Azure's limits, on one page.

mod report;
mod table;

use std::time::Duration;

use clap::Args;

use self::report::Row;
pub use self::report::{Controller, Report};
pub use self::table::draw;
use super::directory::{Directory, SessionFlags};
use super::driver::{DriveError, Driver};
use super::outcome::{Failure, Outcome};
use super::output::{self, Format};
use super::roles::{Identity, Needs};
use super::session::Session;
use super::snapshot::Snapshot;
use crate::azure::HttpArmClient;
use crate::cluster::{Extras, Published};
use crate::config::Settings;
use crate::plan::explain::{self, Inspection};

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager status
  cloud-controller-manager status -o json | jq '.controllers[].services[] | select(.state != \"Ready\")'

The exit status is 0 without findings, 1 with findings, and 2 after an error or if Azure could not be read.";

#[derive(Args, Clone, Debug)]
pub struct StatusArgs {
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: SessionFlags,
}

pub async fn run(args: &StatusArgs) -> Result<Outcome, Failure> {
    let directory = Directory::read(&args.flags).await?;
    let snapshot =
        Snapshot::read(&directory.client, Extras { endpoint_slices: true, ..Extras::default() }, None).await?;
    let published: Vec<Option<&Published>> = match &directory.controllers[..] {
        [] => vec![None],
        // One cloud config cannot be right for several.
        [_, _, ..] if args.flags.names_cloud_config() => vec![directory.pick(|class| class.is_none())?],
        all => all.iter().map(Some).collect(),
    };
    let mut controllers = Vec::new();
    for published in published {
        let config = args.flags.config(published).await?;
        let settings = config.settings.clone();
        let mut controller = Controller::of(published, settings.owner.class());
        controller.problems.extend(config.disabled.then(|| "Its cloud config sets disableCloudProvider.".to_owned()));
        match Session::connect(config, Some(directory.client.clone()), published).await {
            Ok(session) => {
                let identity = session.controller_identity();
                examine(&mut controller, &settings, &session.arm, identity, &snapshot).await;
            }
            Err(error) => list_services(&mut controller, &settings, &snapshot, Err(error.to_string())),
        }
        controllers.push(controller);
    }
    let known = directory.controllers.iter().map(Published::class);
    let served: Vec<_> = controllers.iter().map(|it| it.class.as_deref()).chain(known).collect();
    let unserved = report::unserved(&snapshot, &served, !args.flags.is_selective());
    let report = Report { version: 1, controllers, unserved };
    output::present(args.output, &report, draw)?;
    Ok(report.outcome())
}

/// Fills in all that Azure has to tell.
pub async fn examine(
    controller: &mut Controller,
    settings: &Settings,
    arm: &HttpArmClient,
    identity: impl Future<Output = Result<Identity, String>>,
    snapshot: &Snapshot,
) {
    let _status = output::Status::show("Reading Azure…");
    let needs = Needs::of_controller(settings, &snapshot.nodes).narrowed(settings, &snapshot.services);
    let roles = async { needs.gaps(arm, identity.await?).await.map_err(|error| error.to_string()) };
    let (gaps, inspection) = tokio::join!(roles, inspect(settings, arm, snapshot));
    match gaps {
        Ok(gaps) => controller.missing_roles = gaps,
        Err(why) => controller.roles_unchecked = Some(why),
    }
    list_services(controller, settings, snapshot, inspection.map_err(|error| error.to_string()));
}

async fn inspect(settings: &Settings, arm: &HttpArmClient, snapshot: &Snapshot) -> Result<Inspection, DriveError> {
    let mut driver = Driver::new(snapshot.observer_with_endpoints(settings), arm);
    driver.patience = Duration::ZERO;
    for unread in driver.read_subnet_groups().await {
        output::note(format_args!("warning: a subnet's security group was not judged: {unread}"));
    }
    let inspection = driver.ask(|seen| explain::inspect(seen.settings, &seen.cluster, &seen.inventory)).await?;
    inspection.ok_or(DriveError::Changing)
}

fn list_services(
    controller: &mut Controller,
    settings: &Settings,
    snapshot: &Snapshot,
    inspection: Result<Inspection, String>,
) {
    let endpoints = snapshot.ready_endpoints();
    let rows = report::services(snapshot, settings).map(|(object, service)| {
        let reach = inspection.as_ref().ok().and_then(|it| it.services.get(&service.key));
        let lacks_pods = Snapshot::lacks_pods(object, endpoints.get(&service.key).copied());
        Row::of(&service, reach, lacks_pods, inspection.is_ok())
    });
    controller.services = rows.collect();
    controller.services.sort_by(|a, b| a.service.cmp(&b.service));
    match inspection {
        Ok(inspection) => controller.limits = inspection.limits,
        Err(why) => controller.azure_unread = Some(why),
    }
}
