//! `orphans`: what vanished Services left behind, and its removal on request.
//!
//! Each orphan gets a stand-in Service that is being deleted, and the planner releases that like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};

use clap::Args;

use super::directory::{Directory, SessionFlags};
use super::driver::Driver;
use super::forecast::{Forecast, Unknowns};
use super::outcome::{Failure, Outcome};
use super::output;
use super::page::{ALARM, GOOD, NOTICE, PLAIN, Page, STRONG, counted, joined, sample};
use super::plan::{Report, draw_steps};
use super::session::Session;
use super::snapshot::Snapshot;
use crate::azure::ArmClient;
use crate::config::Settings;
use crate::intent::{Recorded, Service};
use crate::inventory::{Inventory, Reader};
use crate::model::resource::PublicIp;
use crate::model::{Kind, Leftover, ResourceId, ServiceKey, printable, tag};
use crate::plan::explain::{self, Census};
use crate::plan::{Orphan, Progress, Write};

pub const EXAMPLES: &str = "\
Examples:
  List them:
    cloud-controller-manager orphans

  Show the deletions, ask, and delete:
    cloud-controller-manager orphans --delete

  Clean up after a cluster that no longer exists:
    cloud-controller-manager orphans --cloud-config=azure.json --cluster-name=old --cluster-is-gone --delete

The exit status is 0 if no orphan is left, 1 if some are, and 2 after an error.";

#[derive(Args, Clone, Debug)]
pub struct OrphansArgs {
    /// Delete them, after asking
    #[arg(long)]
    delete: bool,
    /// Do not ask
    #[arg(short, long, requires = "delete")]
    yes: bool,
    /// Count every Service as vanished, and do not connect to Kubernetes
    #[arg(long, requires = "cloud_config")]
    cluster_is_gone: bool,
    #[command(flatten)]
    flags: SessionFlags,
}

pub async fn run(args: &OrphansArgs) -> Result<Outcome, Failure> {
    if args.delete && !args.yes && !io::stdin().is_terminal() {
        return Err("--delete asks before it deletes, and there is no terminal to answer; add --yes".into());
    }
    let session = if args.cluster_is_gone {
        Session::without_cluster(&args.flags).await?
    } else {
        let directory = Directory::read(&args.flags).await?;
        Session::open(&directory, directory.pick(|class| class.is_none())?).await?
    };
    let look = async || -> Result<Search, Failure> {
        let snapshot = if args.cluster_is_gone { None } else { Some(session.snapshot().await?) };
        Search::make(&session.settings, &session.arm, snapshot.as_ref()).await
    };
    let (search, mut page) = (look().await?, Page::new(output::colour()));
    search.draw(&mut page);
    if !args.delete || search.orphans.is_empty() {
        output::print(page)?;
        return Ok(Outcome::of(!search.orphans.is_empty()));
    }
    page.blank();
    draw_steps(&mut page, &search.preview(&session.arm).await?);
    output::print(page)?;
    if !args.yes && !is_confirmed()? {
        output::note("Nothing was deleted.");
        return Ok(Outcome::Findings);
    }

    let mut page = Page::new(output::colour());
    look().await?.delete(&search.orphans, &mut page).await?;
    let left = look().await?.orphans.len();
    match left {
        0 => page.line(GOOD, "No orphan is left."),
        _ => page.line(NOTICE, format!("{} left. Run orphans again to see what.", counted(left, "orphan"))),
    }
    output::print(page)?;
    Ok(Outcome::of(left > 0))
}

fn is_confirmed() -> io::Result<bool> {
    output::note("\nA released address cannot be had back. Type yes to delete:");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}

/// One look at the cluster and then at Azure.
pub struct Search<'a> {
    driver: Driver<'a>,
    pub orphans: Vec<Orphan>,
    census: Census,
}

impl<'a> Search<'a> {
    /// Without a snapshot, the cluster is taken to be gone.
    pub async fn make(
        settings: &'a Settings,
        arm: &'a dyn ArmClient,
        snapshot: Option<&Snapshot>,
    ) -> Result<Self, Failure> {
        let _status = output::Status::show("Reading Azure…");
        let mut driver = Driver::new(snapshot.unwrap_or(&Snapshot::default()).observer(settings), arm);
        let orphans = driver.plan().await?.orphans.ok_or("Azure is still being written; try again")?;
        let mut census = Census::default();
        if !orphans.is_empty() {
            census = driver.ask(|seen| explain::census(seen.settings, &seen.cluster, &seen.inventory)).await?;
        }
        if snapshot.is_some() && census.nodes.is_empty() && !census.strangers.is_empty() {
            let message = format!(
                "no member of the load balancers' pools ({}) is a Node of this cluster, so the Services that seem to \
                 have vanished are probably another cluster's. Check --context, --cloud-config and --cluster-name. If \
                 the cluster no longer exists, pass --cluster-is-gone",
                sample(&Vec::from_iter(&census.strangers))
            );
            return Err(printable(&message).into());
        }
        Ok(Self { driver, orphans, census })
    }

    pub fn draw(&self, page: &mut Page) {
        for Orphan { base, service, addresses, parts } in &self.orphans {
            let name = service
                .as_ref()
                .map_or_else(|| format!("A Service whose UID gave {base}"), |it| format!("Service {it}"));
            let at = if addresses.is_empty() { String::new() } else { format!(" at {}", joined(addresses)) };
            page.line(STRONG, format!("{name} left behind{at}:"));
            parts.iter().for_each(|part| page.line(PLAIN, format!("  {}", describe(part))));
        }
        let observer = &self.driver.observer;
        let is_live = |name: &str| observer.cluster.services.keys().any(|key| key.as_str() == name);
        for ip in Reader::new(&observer.inventory).all::<PublicIp>(Kind::PublicIp) {
            let names: Vec<&str> = ip.meta.tags.list(tag::RETAINED_FOR).collect();
            let is_idle = !names.is_empty() && !names.iter().any(|name| is_live(name));
            if let Some(address) =
                ip.address.filter(|_| is_idle && observer.settings.owner.is_cluster_of(&ip.meta.tags))
            {
                page.line(
                    PLAIN,
                    format!("Spared: {address} is retained for {} ({})", joined(names), ip.meta.id.label()),
                );
            }
        }
        for memory in observer.cluster.memory.iter().map(|memory| &memory.services) {
            for (key, ids) in memory.retained.iter().filter(|(key, _)| !is_live(key.as_str())) {
                for id in ids.iter().filter(|id| id.kind() != Kind::PublicIp) {
                    page.line(PLAIN, format!("Spared: {} is retained for {key}", describe(id)));
                }
            }
            for Leftover { service, held } in memory.leftovers.values() {
                let parts = joined(held.ids().map(describe));
                page.line(NOTICE, format!("Waiting: {service} left {parts}, until another frontend arrives there"));
            }
        }
        if self.census.nodes.is_empty() && !self.census.strangers.is_empty() {
            let members = sample(&Vec::from_iter(&self.census.strangers));
            page.paragraph(
                ALARM,
                format!("The pools still have members ({members}). Be sure that the cluster is gone."),
            );
        }
        match self.orphans.len() {
            0 => page.line(GOOD, "No orphans."),
            count => page.line(STRONG, format!("{}.", counted(count, "orphan"))),
        }
    }

    /// The writes that `delete` would make.
    pub async fn preview(&self, arm: &dyn ArmClient) -> Result<Report, Failure> {
        let _status = output::Status::show("Reading Azure…");
        let mut observer = self.driver.observer.clone();
        stand_in(&mut observer.cluster.services, &self.orphans);
        // The forecast's copy of Azure has to read for itself what it is going to change.
        observer.inventory = Inventory::default();
        Ok(Report::of(&Forecast::make(observer, arm, Unknowns::default(), |write| serves(&self.orphans, write)).await?))
    }

    /// Deletes only what an earlier search found too. A Service that is created during a search can pass for vanished
    /// in that one, but not in the next.
    pub async fn delete(mut self, agreed: &[Orphan], page: &mut Page) -> Result<(), Failure> {
        let _status = output::Status::show("Deleting…");
        self.orphans.retain(|orphan| {
            agreed.iter().any(|it| it.base == orphan.base && orphan.parts.iter().all(|part| it.parts.contains(part)))
        });
        stand_in(&mut self.driver.observer.cluster.services, &self.orphans);
        let course = self.driver.converge(|write| serves(&self.orphans, write)).await?;
        for key in self.orphans.iter().map(|orphan| stand_in_for(orphan).key) {
            let Some(ending) = course.endings.get(&key) else { continue };
            let failure = if let Progress::Failed(problem) = &ending.progress { Some(problem) } else { None };
            for problem in ending.warnings.iter().chain(failure) {
                page.wrapped("", "  ", ALARM, format!("{key}: {}", problem.message));
            }
        }
        page.line(PLAIN, format!("Made {}.", counted(course.steps.iter().flatten().count(), "write")));
        Ok(())
    }
}

fn stand_in_for(orphan: &Orphan) -> Service {
    Service::stand_in("(orphan)", orphan.base, Recorded::Absent)
}

/// Sets the live Services aside, so that what they have is kept and what they want is left to the controller.
fn stand_in(services: &mut BTreeMap<ServiceKey, Service>, orphans: &[Orphan]) {
    services.values_mut().for_each(|service| service.paused = true);
    services.extend(orphans.iter().map(stand_in_for).map(|service| (service.key.clone(), service)));
}

fn serves(orphans: &[Orphan], write: &Write) -> bool {
    let attempt = &write.attempt;
    let holders: BTreeSet<ResourceId> = orphans.iter().flat_map(|it| &it.parts).map(ResourceId::root).collect();
    let is_caused =
        !attempt.causes.is_empty() && attempt.causes.keys().all(|base| orphans.iter().any(|it| it.base == *base));
    match attempt.id.kind() {
        // A stand-in makes every public IP of its name look like its own, spared ones included.
        Kind::PublicIp => is_caused && holders.contains(&attempt.id),
        // Scale sets have to let go of a load balancer that the orphans leave empty.
        kind if kind.is_machine() => attempt.lanes.iter().all(|balancer| holders.contains(balancer)),
        _ => is_caused,
    }
}

fn describe(part: &ResourceId) -> String {
    let Some(balancer) = part.parent() else { return part.label() };
    let noun = match part.as_str().rsplit('/').nth(1) {
        Some("frontendIPConfigurations") => "frontend",
        Some("loadBalancingRules") => "rule",
        Some("probes") => "probe",
        _ => "pool",
    };
    format!("{noun} {} on {}", part.name(), balancer.label())
}
