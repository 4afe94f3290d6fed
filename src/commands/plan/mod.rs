//! `plan`: what the controller would change in Azure, and why.

mod diff;
mod overlay;
mod report;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::Service;

pub use self::diff::{draw, draw_outline, draw_steps};
pub use self::report::Report;
use super::driver::DriveError;
use super::forecast::Forecast;
use super::manifests;
use super::outcome::{Failure, Outcome};
use super::output;
use super::page::Page;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::azure::ArmClient;
use crate::config::{CommandFlags, Settings};

pub const EXAMPLES: &str = "\
Examples:
  What would azlb change if it took over now?
    cloud-controller-manager plan --cloud-config=azure.json --cluster-name=prod

  What would applying this manifest change?
    cloud-controller-manager plan --cloud-config=azure.json --cluster-name=prod -f service.yaml -n shop

  Stop a pipeline before it releases an address:
    cloud-controller-manager plan --cloud-config=azure.json -f deploy/ -o json | jq -e '.summary.releases == 0'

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
    flags: CommandFlags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: &PlanArgs) -> Result<Outcome, Failure> {
    let manifests = manifests::read(&args.files, &mut std::io::stdin())?;
    if manifests.is_empty() && !args.files.is_empty() {
        output::note("warning: the manifests hold no Service");
    }
    let session = Session::open(&args.flags).await?;
    let unapplied = manifests::services(manifests, &session.namespace(args.namespace.as_deref()).await?)?;
    let report = make(&session.settings, &session.arm, session.snapshot().await?, unapplied).await?;
    match args.output {
        Format::Json => output::print(format_args!("{}\n", serde_json::to_string_pretty(&report)?))?,
        Format::Text => {
            let mut page = Page::new(output::colour());
            draw(&mut page, &report);
            output::print(page)?;
        }
    }
    Ok(Outcome::of(report.has_findings()))
}

pub async fn make(
    settings: &Settings,
    arm: &dyn ArmClient,
    mut snapshot: Snapshot,
    unapplied: Vec<Service>,
) -> Result<Report, DriveError> {
    let unknowns = overlay::apply(&mut snapshot.services, unapplied);
    Ok(Report::of(&Forecast::make(snapshot.observer(settings), arm, unknowns, |_| true).await?))
}
