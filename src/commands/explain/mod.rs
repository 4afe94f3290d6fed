//! `explain`: the path from a Service's address to each node, as Azure holds it now.

mod remedies;
mod tree;

use std::collections::BTreeMap;

use clap::Args;

pub use self::tree::draw;
use super::driver::Driver;
use super::outcome::{Failure, Outcome};
use super::output;
use super::page::Page;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::azure::ArmClient;
use crate::config::{CommandFlags, Settings};
use crate::intent::{self, Goal};
use crate::model::{Problem, ResourceId, ServiceKey, printable};
use crate::plan::explain::{self, Entrance, Passage, Seat, Seating};
use crate::plan::{Progress, Verdict};

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager explain shop/web --cloud-config=azure.json --cluster-name=prod
  cloud-controller-manager explain web -n shop --cloud-config=azure.json --cluster-name=prod --azure-cli

The exit status is 0 if Azure matches the Service and carries its traffic, 1 if not, and 2 after an error.";

#[derive(Args, Clone, Debug)]
pub struct ExplainArgs {
    /// The Service
    #[arg(value_name = "[NAMESPACE/]NAME")]
    service: String,
    /// The Service's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    flags: CommandFlags,
}

pub struct Explanation {
    verdict: Verdict,
    entrances: Vec<Entrance>,
    security_group: ResourceId,
    /// `externalTrafficPolicy: Local`
    local: bool,
    ready_endpoints: usize,
    /// For each node, why a probe would find it unfit.
    unfit: BTreeMap<String, &'static str>,
    advice: Vec<Problem>,
}

pub async fn run(args: &ExplainArgs) -> Result<Outcome, Failure> {
    let (namespace, name) = match (args.service.split_once('/'), args.namespace.as_deref()) {
        (Some((own, _)), Some(flag)) if own != flag => {
            return Err(
                format!("{:?} is not in the namespace {flag:?} that -n names; leave one out", args.service).into()
            );
        }
        (Some((namespace, name)), _) => (Some(namespace), name),
        (None, flag) => (flag, args.service.as_str()),
    };
    let session = Session::open(&args.flags).await?;
    let key = ServiceKey::new(&session.namespace(namespace).await?, name);
    let explanation = make(&session.settings, &session.arm, &session.snapshot_with_endpoints().await?, &key).await?;
    let mut page = Page::new(output::colour());
    draw(&mut page, &explanation);
    output::print(page)?;
    Ok(Outcome::of(explanation.has_findings()))
}

pub async fn make(
    settings: &Settings,
    arm: &dyn ArmClient,
    snapshot: &Snapshot,
    key: &ServiceKey,
) -> Result<Explanation, Failure> {
    let observer = snapshot.observer(settings);
    let object = snapshot.services.iter().find(|object| intent::key_of(object) == *key);
    let (Some(object), Some(service)) = (object, observer.cluster.services.get(key)) else {
        let namesake = observer.cluster.services.keys().find(|other| other.name() == key.name());
        let hint = namesake.map_or("kubectl get services --all-namespaces lists them".into(), |it| format!("try {it}"));
        return Err(printable(&format!("the cluster has no LoadBalancer Service {key}; {hint}")).into());
    };
    let class = object.spec.as_ref().and_then(|spec| spec.load_balancer_class.as_ref());
    if service.goal == Goal::Foreign {
        let flag =
            class.map_or("leave out --load-balancer-class".into(), |it| format!("pass --load-balancer-class={it}"));
        return Err(printable(&format!("Service {key} is another controller's; if that is azlb too, {flag}")).into());
    }
    let local = service.intent().is_some_and(|intent| intent.local);

    let _status = output::Status::show("Reading Azure…");
    let mut driver = Driver::new(observer, arm);
    let entrances = driver.ask(|seen| explain::trace(seen.settings, &seen.cluster, &seen.inventory, key)).await?;
    let verdict = driver.plan().await?.verdicts.into_iter().find(|verdict| verdict.key == *key);

    let slices = || snapshot.slices.iter().filter(|slice| slice.service == *key);
    let unfit = snapshot.nodes.iter().filter_map(|node| {
        let has_endpoint = slices().any(|slice| slice.nodes.get(&node.name) == Some(&true));
        let why = match (node.ready, local && !has_endpoint) {
            (false, _) => "its Node is not Ready",
            (true, true) => "it fails the probe, as it has no ready endpoint",
            (true, false) => return None,
        };
        Some((node.name.clone(), why))
    });
    Ok(Explanation {
        verdict: verdict.ok_or("the planner gave the Service no verdict. Please report this")?,
        entrances,
        security_group: settings.security_group.clone(),
        local,
        ready_endpoints: slices().map(|slice| slice.ready_endpoints).sum(),
        unfit: unfit.collect(),
        advice: intent::advice(object, settings),
    })
}

impl Explanation {
    /// Whether something is wrong in Azure. Pods and advice do not count.
    pub fn has_findings(&self) -> bool {
        !matches!(self.verdict.progress, Progress::Ready | Progress::Paused)
            || self
                .passages()
                .any(|it| matches!(it, Passage::Denied { .. } | Passage::DeniedByDefault | Passage::Widened(_)))
            || self.entrances.iter().flat_map(|it| &it.backends).any(|it| !it.seats.iter().any(takes_connections))
    }

    fn passages(&self) -> impl Iterator<Item = &Passage> {
        self.entrances.iter().flat_map(|it| &it.routes).flat_map(|it| &it.gates).map(|gate| &gate.passage)
    }
}

fn takes_connections(seat: &Seat) -> bool {
    seat.seating.is_member() && seat.seating != Seating::Drained
}
