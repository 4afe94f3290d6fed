//! `plan`: what the controller would change in Azure, and why.

mod diff;
mod overlay;
mod report;
mod skipped;

use std::path::PathBuf;

use clap::Args;
use k8s_openapi::api::core::v1::Service;

pub use self::diff::{draw, draw_outline, draw_steps};
pub use self::report::Report;
pub use self::skipped::Classes;
use super::directory::{Directory, SessionFlags};
use super::driver::DriveError;
use super::forecast::{Forecast, NodeForecast};
use super::outcome::{Failure, Outcome};
use super::output::{self, Format};
use super::session::Session;
use super::snapshot::Snapshot;
use super::{class, manifests};
use crate::azure::ArmClient;
use crate::cluster::Published;
use crate::config::Settings;

pub const EXAMPLES: &str = "\
Examples:
  What would azlb change if it took over now?
    cloud-controller-manager plan --cloud-config=azure.json --cluster-name=prod

  What would applying this manifest change?
    cloud-controller-manager plan -f service.yaml -n shop

  Stop a pipeline before it releases an address:
    cloud-controller-manager plan -f deploy/ -o json | jq -e '.summary.releases == 0'

The exit status is 0 if Azure matches the Services, 1 if it does not, and 2 after an error.";

#[derive(Args, Clone, Debug)]
pub struct PlanArgs {
    /// Plan as if this manifest, directory or standard input (-) were applied; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", num_args = 1..)]
    files: Vec<PathBuf>,
    /// The namespace of manifests that name none [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME", requires = "files")]
    namespace: Option<String>,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: SessionFlags,
}

pub async fn run(args: &PlanArgs) -> Result<Outcome, Failure> {
    let manifests = manifests::read(&args.files, &mut std::io::stdin())?;
    if manifests.is_empty() && !args.files.is_empty() {
        output::note("warning: the manifests hold no Service");
    }
    let directory = Directory::read(&args.flags).await?;
    let namespace = args.namespace.as_deref().unwrap_or(directory.client.default_namespace());
    let unapplied = manifests::services(manifests, namespace)?;
    let named = unapplied.iter().find_map(class::of);
    let session = Session::open(&directory, directory.pick(|class| class == named)?).await?;
    let snapshot = session.snapshot().await?;
    // Of several controllers, only a manifest's class says which one is meant.
    let is_evident = directory.controllers.len() == 1 || session.controller.is_some() && !unapplied.is_empty();
    let classes = Classes {
        planned: session.settings.owner.class(),
        is_certain: is_evident || args.flags.names_class(),
        served: directory.controllers.iter().map(Published::class).collect(),
    };
    // An error, so that no JSON is printed for a pipeline to pass.
    classes.judge_replaced(&unapplied, &snapshot.services)?;
    let notes = [classes.judge_manifests(&unapplied)?, classes.judge_cluster(&snapshot.services)?];
    notes.iter().flatten().for_each(output::note);
    let status = output::Status::show("Reading Azure…");
    let report = make(&session.settings, &session.arm, snapshot, unapplied).await?;
    drop(status);
    output::present(args.output, &report, draw)?;
    Ok(Outcome::of(report.has_findings()))
}

pub async fn make(
    settings: &Settings,
    arm: &dyn ArmClient,
    mut snapshot: Snapshot,
    unapplied: Vec<Service>,
) -> Result<Report, DriveError> {
    let unknowns = overlay::apply(&mut snapshot.services, unapplied);
    let nodes = NodeForecast::make(settings, arm, &mut snapshot).await?;
    Ok(Report::of(&Forecast::make(snapshot.observer(settings), arm, unknowns, |_| true).await?).with_nodes(nodes))
}
