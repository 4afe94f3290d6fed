//! The command line. Without a subcommand it runs the controller.

mod check;
mod class;
#[cfg(feature = "demo")]
mod demo;
mod directory;
mod driver;
mod explain;
mod forecast;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod given;
mod manifests;
mod orphans;
mod outcome;
mod output;
mod page;
mod plan;
mod process;
mod relocate;
mod roles;
mod serve;
mod session;
mod setup;
mod snapshot;
mod status;
mod target;
#[cfg(test)]
mod tests;
mod uninstall_check;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

pub use self::driver::DriveError;
use self::given::Given;
use self::outcome::{Failure, Outcome};
pub use self::plan::make as make_plan;
use self::process::{BINARY, block_on};
pub use self::snapshot::Snapshot;
use crate::config::{CommonFlags, Flags, normalize_arguments};

const EXAMPLES: &str = "\
Examples:
  See it work, without Azure or a cluster (not in the container image):
    cloud-controller-manager demo

  Run the controller in place of cloud-provider-azure's service controller:
    cloud-controller-manager --cloud-config=/etc/kubernetes/azure.json --cluster-name=prod --controllers=service

  Log what it would do, and write nothing:
    cloud-controller-manager --cloud-config=azure.json --cluster-name=prod --controllers=service --dry-run";

/// Makes Azure load balancers match a Kubernetes cluster's LoadBalancer Services.
///
/// Without a command, it runs the controller.
#[derive(Parser)]
#[command(name = BINARY, version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch azlb serve Services on a simulated Azure; needs no account and no cluster
    #[cfg(feature = "demo")]
    #[command(after_help = demo::EXAMPLES)]
    Demo(demo::DemoArgs),
    /// Show the controller, its roles, every Service and Azure's limits; writes nothing
    #[command(after_help = status::EXAMPLES)]
    Status(Box<status::StatusArgs>),
    /// Show what the controller would change in Azure, and why; writes nothing
    #[command(after_help = plan::EXAMPLES)]
    Plan(Box<plan::PlanArgs>),
    /// Find mistakes in Service manifests, without a cluster or Azure
    #[command(after_help = check::EXAMPLES)]
    Check(Box<check::CheckArgs>),
    /// Follow a Service's traffic from its address to each node; writes nothing
    #[command(after_help = explain::EXAMPLES)]
    Explain(Box<explain::ExplainArgs>),
    /// List what vanished Services left behind in Azure, and delete it on request
    #[command(after_help = orphans::EXAMPLES)]
    Orphans(Box<orphans::OrphansArgs>),
    /// Move Services between the cluster's default controller and azlb's class, with their addresses
    #[command(after_help = relocate::EXAMPLES)]
    Move(Box<relocate::MoveArgs>),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(cloud-controller-manager completions bash)")]
    Completions {
        /// The shell that will read them
        shell: Shell,
    },
    /// List the Services that keep the Helm chart from being uninstalled
    #[command(hide = true)]
    UninstallCheck(Box<CommonFlags>),
}

impl Command {
    fn run(self) -> Result<Outcome, Failure> {
        match self {
            #[cfg(feature = "demo")]
            Self::Demo(args) => demo::run(&args),
            Self::Plan(args) => block_on(plan::run(&args)),
            Self::Check(args) => check::run(&args, &mut io::stdin(), &mut io::stdout(), &mut io::stderr()),
            Self::Explain(args) => block_on(explain::run(&args)),
            Self::Orphans(args) => block_on(orphans::run(&args)),
            Self::Status(args) => block_on(status::run(&args)),
            Self::Move(args) => block_on(relocate::run(&args)),
            Self::Completions { shell } => completions(shell),
            Self::UninstallCheck(flags) => block_on(uninstall_check::run(&flags)),
        }
    }
}

/// Runs the `cloud-controller-manager` program with this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    let cli = Cli::parse_from(normalize_arguments(std::env::args_os()));
    let Some(command) = cli.command else { return serve::run(&cli.flags, cli.given.to_publish()) };
    match command.run() {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            output::note(format_args!("error: {error}"));
            ExitCode::from(Outcome::Failed as u8)
        }
    }
}

fn completions(shell: Shell) -> Result<Outcome, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), BINARY, &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(Outcome::Clean)
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
}
