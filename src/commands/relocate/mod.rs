//! `move`: hands Services from the cluster's default controller to azlb's class, or back, and keeps their addresses.

mod journal;
mod mover;
mod preflight;

use std::time::Duration;

use clap::{ArgGroup, Args};
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep};

pub use self::mover::{Mover, Party, Step};
pub use self::preflight::check;
use super::directory::{Directory, SessionFlags, troubles};
use super::outcome::{Failure, Outcome};
use super::page::{FAINT, GOOD, NOTICE, PLAIN, Page, STRONG, joined};
use super::roles::{Identity, Needs};
use super::session::Session;
use super::snapshot::Snapshot;
use super::{output, target};
use crate::config::{Settings, duration};
use crate::model::{Kind, Node, ServiceKey};

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager move shop/web --to-class --dry-run
  cloud-controller-manager move shop/web --to-class
  cloud-controller-manager move shop/dns-tcp shop/dns-udp --out-of-class

The Service is unreachable while it changes hands. If the command is stopped, run it again.
The exit status is 0 once the Service is served, 1 if the time ran out first, and 2 after an error.";

const GLANCE: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Debug)]
#[command(group(ArgGroup::new("way").required(true).args(["to_class", "out_of_class"])))]
pub struct MoveArgs {
    /// The Service, and all that share its address
    #[arg(value_name = "[NAMESPACE/]NAME", required = true)]
    services: Vec<String>,
    /// From the cluster's default controller to azlb
    #[arg(long)]
    to_class: bool,
    /// From azlb to the cluster's default controller
    #[arg(long)]
    out_of_class: bool,
    /// Check everything, show the steps, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the controllers
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,
    /// The Services' namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    flags: SessionFlags,
}

pub async fn run(args: &MoveArgs) -> Result<Outcome, Failure> {
    let directory = Directory::read(&args.flags).await?;
    let key = |text: &String| target::key(text, args.namespace.as_deref(), directory.client.default_namespace());
    let mut keys: Vec<ServiceKey> = args.services.iter().map(key).collect::<Result<_, _>>()?;
    keys.sort();
    keys.dedup();
    let session = Session::open(&directory, directory.pick(|class| class.is_some())?).await?;
    if session.settings.owner.class().is_none() {
        return Err("this controller serves no class; pass --load-balancer-class or --controller".into());
    }
    let mover = Mover::new(&directory.client, &session.arm, &session.settings, args.to_class);
    let snapshot = session.snapshot().await?;
    let mut parties = check(&mover, &snapshot, &keys).await?;
    if parties.is_empty() {
        output::print(format_args!("Nothing to do: {} serves {} already.\n", mover::name(&mover.to), joined(&keys)))?;
        return Ok(Outcome::Clean);
    }
    // Once a Service is down, going on is always better than stopping.
    if parties.iter().all(|party| party.journal.stash.is_none()) {
        if let Some(trouble) = session.controller.iter().flat_map(troubles).next() {
            return Err(format!("azlb could not do its part: {trouble}").into());
        }
        check_roles(&session, &parties, &snapshot, args.to_class).await?;
    }
    for party in &parties {
        mover.rehearse(party).await?;
    }
    output::show(|page| draw_outlook(page, &mover, &parties, args.dry_run))?;
    if !args.dry_run && !carry_out(&mover, &mut parties, args.timeout).await? {
        let back = if args.to_class { "--out-of-class" } else { "--to-class" };
        output::note(format_args!("The time ran out. Run the command again to go on, or with {back} to turn back."));
        return Ok(Outcome::Findings);
    }
    output::show(|page| draw_result(page, &mover, &parties, args.dry_run))?;
    Ok(Outcome::Clean)
}

/// Says whether the move came to its end.
async fn carry_out(mover: &Mover<'_>, parties: &mut [Party], timeout: Duration) -> Result<bool, Failure> {
    let (began, mut last) = (Instant::now(), Step::Done);
    while began.elapsed() < timeout {
        let step = mover.step(parties).await.map_err(|error| format!("{error}. Run the command again to go on"))?;
        let (style, text) = match &step {
            Step::Done => return Ok(true),
            Step::Did(text) => (PLAIN, text),
            Step::Waits(text) => (FAINT, text),
        };
        if step != last {
            // A terminal that has gone is no reason to leave a Service down.
            output::show(|page| page.wrapped(&format!("{:4} s  ", began.elapsed().as_secs()), "        ", style, text))
                .ok();
        }
        if matches!(step, Step::Waits(_)) {
            sleep(GLANCE).await;
        }
        last = step;
    }
    Ok(false)
}

/// Whether the new owner may use the addresses. Where Azure will not tell, the move goes on, as it can be turned back.
async fn check_roles(session: &Session, parties: &[Party], snapshot: &Snapshot, to_class: bool) -> Result<(), Failure> {
    let mut needs = if to_class { Needs::of_controller(&session.settings, &snapshot.nodes) } else { Needs::default() };
    add_addresses(&mut needs, &session.settings, parties);
    let identity =
        if to_class { session.controller_identity().await } else { aks_identity(session, &snapshot.nodes).await };
    let gaps = match identity {
        Ok(identity) => needs.gaps(&session.arm, identity).await.map_err(|error| error.to_string()),
        Err(why) => Err(why),
    };
    match gaps {
        Ok(gaps) if gaps.is_empty() => Ok(()),
        Ok(gaps) => {
            let lines = gaps.iter().map(|gap| format!("\n  {}:\n    {}", gap.summary(), gap.remedy));
            Err(format!("the new owner's roles lack{}", lines.collect::<String>()).into())
        }
        Err(why) => {
            output::note(format_args!("warning: the new owner's roles were not checked: {why}"));
            Ok(())
        }
    }
}

fn add_addresses(needs: &mut Needs, settings: &Settings, parties: &[Party]) {
    for Party { journal, .. } in parties {
        journal.public_ips.iter().for_each(|id| needs.add(id, Kind::PublicIp, "read join/action"));
        let subnet = journal.subnet.as_deref().and_then(|name| settings.subnet_id(Some(name)));
        subnet.iter().for_each(|id| needs.add(id.as_str(), Kind::Subnet, "read join/action"));
    }
}

async fn aks_identity(session: &Session, nodes: &[Node]) -> Result<Identity, String> {
    let group = nodes.iter().find_map(Node::vm).ok_or("no Node names its machine")?.group();
    let principal = session.arm.aks_principal(&group).await.map_err(|error| error.to_string())?;
    principal.map(Identity::Other).ok_or(format!("no AKS cluster with a managed identity manages {}", group.name()))
}

fn draw_outlook(page: &mut Page, mover: &Mover<'_>, parties: &[Party], dry_run: bool) {
    let (from, to) = (mover::name(&mover.from), mover::name(&mover.to));
    for Party { key, journal, .. } in parties {
        page.paragraph(STRONG, format!("{key} at {} moves from {from} to {to}.", joined(&journal.addresses)));
    }
    if dry_run {
        page.paragraph(
            PLAIN,
            format!(
                "The move would pin each address, take the old owner's tags off its public IP, change the type to \
             NodePort, wait for {from} to let go, and change the type back. From NodePort on, nothing is reachable \
             until {to} has published the address."
            ),
        );
    }
    if parties.iter().any(|party| party.journal.public_ips.is_empty()) {
        page.paragraph(NOTICE, "A private address is free during the gap, so add no nodes meanwhile.");
    }
    page.paragraph(NOTICE, "Keep Argo CD or Flux from syncing the Service until its manifest is changed.");
}

fn draw_result(page: &mut Page, mover: &Mover<'_>, parties: &[Party], dry_run: bool) {
    let since = parties.iter().filter_map(|party| Some(party.journal.stash.as_ref()?.since.0)).min();
    match since {
        _ if dry_run => page.line(GOOD, "Nothing was changed."),
        Some(since) => {
            page.line(GOOD, format!("Moved. The gap was {} s.", Timestamp::now().duration_since(since).as_secs()))
        }
        None => page.line(GOOD, "It stays where it was, and there was no gap."),
    }
    for Party { key, journal, .. } in parties {
        page.blank();
        page.line(STRONG, format!("# The change to the manifest of {key}"));
        page.line(PLAIN, "metadata:");
        page.line(PLAIN, "  annotations:");
        journal.pins.iter().for_each(|(key, value)| page.line(PLAIN, format!("    {key}: {value:?}")));
        page.line(PLAIN, "spec:");
        page.line(PLAIN, format!("  loadBalancerClass: {}", mover.to.class().unwrap_or("null  # remove it")));
    }
}
