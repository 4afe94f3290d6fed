//! `explain`: the path from a Service's address to each node, as Azure holds it now.

mod explanation;
mod json;
mod remedies;
mod tree;

use std::collections::BTreeMap;

use clap::Args;
use futures::stream::{self, StreamExt};

pub use self::explanation::Explanation;
pub use self::tree::draw;
use super::directory::{Directory, SessionFlags, troubles};
use super::driver::Driver;
use super::outcome::{Failure, Outcome};
use super::output::{self, Format};
use super::session::Session;
use super::snapshot::Snapshot;
use super::{class, target};
use crate::azure::{ArmClient, HttpArmClient};
use crate::cluster::Editor;
use crate::config::Settings;
use crate::intent::{self, Goal};
use crate::model::{ResourceId, ServiceKey, misspelt_class, printable};
use crate::plan::explain;

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager explain shop/web
  cloud-controller-manager explain web -n shop -o json

The exit status is 0 if Azure matches the Service and some node can serve it, 1 if not, and 2 after an error.";

/// Each call counts as a write in ARM's quota.
const MOST_HEALTH_CALLS: usize = 10;

#[derive(Args, Clone, Debug)]
pub struct ExplainArgs {
    /// The Service
    #[arg(value_name = "[NAMESPACE/]NAME")]
    service: String,
    /// The Service's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The format of the explanation
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    flags: SessionFlags,
}

pub async fn run(args: &ExplainArgs) -> Result<Outcome, Failure> {
    let directory = Directory::read(&args.flags).await?;
    let key = target::key(&args.service, args.namespace.as_deref(), directory.client.default_namespace())?;
    let object = if directory.controllers.len() > 1 { directory.client.service(&key).await? } else { None };
    let session = Session::open(&directory, directory.pick(|it| it == object.as_ref().and_then(class::of))?).await?;
    let mut explanation =
        make(&session.settings, &session.arm, &session.snapshot_with_endpoints().await?, &key).await?;
    explanation.troubles.extend(session.controller.iter().flat_map(troubles));
    ask_azure(&mut explanation, &session.arm).await;
    output::present(args.output, &explanation, draw)?;
    Ok(Outcome::of(explanation.has_findings()))
}

/// Adds what Azure's probes have found, where it will tell.
pub async fn ask_azure(explanation: &mut Explanation, arm: &HttpArmClient) {
    let _status = output::Status::show("Asking Azure for the probes' results…");
    let rules: Vec<ResourceId> = explanation.routes().filter(|it| it.probe.is_some()).map(|it| it.id.clone()).collect();
    if rules.len() > MOST_HEALTH_CALLS {
        explanation.unchecked.push(format!("Azure's verdict on the nodes, past the first {MOST_HEALTH_CALLS} rules"));
    }
    let calls = rules.into_iter().take(MOST_HEALTH_CALLS).map(async |rule| (arm.rule_health(&rule).await, rule));
    let (mut answers, mut failure) = (stream::iter(calls).buffered(MOST_HEALTH_CALLS), None);
    while let Some((answer, rule)) = answers.next().await {
        match answer {
            Ok(members) => drop(explanation.health.insert(rule, members)),
            Err(error) => failure = Some(format!("Azure's verdict on the nodes: {error}")),
        }
    }
    explanation.unchecked.extend(failure);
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
    if service.goal == Goal::Foreign {
        let class = class::of(object);
        let flag = format!("pass --load-balancer-class={}", class.unwrap_or_default());
        let why = class.and_then(|it| misspelt_class(it, settings.owner.class().unwrap_or(class::USUAL)));
        let why = why.unwrap_or(format!("it is another controller's; if that is azlb too, {flag}"));
        return Err(printable(&format!("cannot explain {key}: {why}")).into());
    }
    let condition = service.condition.clone();
    let local = service.intent().is_some_and(|intent| intent.local);

    let _status = output::Status::show("Reading Azure…");
    let mut driver = Driver::new(observer, arm);
    let unread = driver.read_subnet_groups().await;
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
    let ready_endpoints = snapshot.ready_endpoints().get(key).copied();
    let addresses = snapshot.nodes.iter().flat_map(|node| node.addresses.iter().map(|it| (*it, node.name.clone())));
    Ok(Explanation {
        condition,
        troubles: Vec::new(),
        verdict: verdict.ok_or("the planner gave the Service no verdict. Please report this")?,
        entrances,
        local,
        ready_endpoints: ready_endpoints.unwrap_or(0),
        lacks_pods: Snapshot::lacks_pods(object, ready_endpoints),
        unfit: unfit.collect(),
        node_names: addresses.collect(),
        health: BTreeMap::new(),
        unchecked: unread.iter().map(|error| format!("a subnet's security group: {error}")).collect(),
        advice: intent::advice(object, settings),
    })
}
