//! `demo`: the real control loop on a simulated Azure. Its clock jumps over every wait, so each run is the same.

pub(super) mod nodes;
mod scenery;
mod stage;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use k8s_openapi::api::core::v1::Service;

pub use self::stage::Stage;
use self::stage::heading;
use super::outcome::{Failure, Outcome};
use super::page::{ALARM, FAINT, GOOD, PLAIN, Page, counted, joined, sample};
use super::{class, explain, manifests, output, plan};
use crate::intent::{self, Intent};
use crate::model::{EndpointSlice, Family, Kind, Node, Owner, ServiceKey};
use crate::simulator::{Call, Vm};

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager demo
  cloud-controller-manager demo -f service.yaml
  cloud-controller-manager demo --nodes

The exit status is 0 if every Service was served, 1 if not, and 2 after an error.";

const SERVICES: &str = include_str!("../../../testdata/demo/services.yaml");
const EDIT: &str = include_str!("../../../testdata/demo/edit.yaml");

/// Each VM with its NIC. The last VM is being deleted, and another's NIC is named after it.
const MACHINES: [(&str, &str); 3] = [("worker-1", "worker-1-nic"), ("worker-2", "worker-3-nic"), ("worker-3", "nic-7")];

#[derive(Args, Clone, Debug)]
pub struct DemoArgs {
    /// Serve the Services of this manifest, directory or standard input (-) instead; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Watch Nodes, pod ranges and routes instead
    #[arg(long, conflicts_with = "files")]
    nodes: bool,
}

pub fn run(args: &DemoArgs) -> Result<Outcome, Failure> {
    let own = manifests::services(manifests::read(&args.files, &mut std::io::stdin())?, "default")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    let mut page = Page::new(output::colour());
    let outcome = if args.nodes {
        runtime.block_on(nodes::play(&mut page))?
    } else {
        runtime.block_on(play(&mut page, (!args.files.is_empty()).then_some(own)))?
    };
    output::print(page)?;
    Ok(outcome)
}

pub(super) async fn play(page: &mut Page, own: Option<Vec<Service>>) -> Result<Outcome, Failure> {
    let is_tour = own.is_none();
    let (owner, services, others) = choose(own.map_or_else(|| embedded(SERVICES), Ok)?)?;
    let stage = Stage::new(owner);
    let nodes = build_machines(&stage);
    let made = scenery::build(&stage, &services);
    let keys: Vec<ServiceKey> = services.into_iter().map(|service| stage.cluster.create(service)).collect();
    keys.iter().for_each(|key| run_pods(&stage, key, &nodes));
    page.line(FAINT, "This is azlb's real control loop. Azure, the cluster and the clock are simulated.");
    if !made.is_empty() {
        page.paragraph(FAINT, format!("Made up, as the manifests name them: {}.", sample(&made)));
    }
    if !others.is_empty() {
        page.paragraph(PLAIN, format!("Left to the controller of another class: {}.", joined(others)));
    }

    heading(page, format!("1. Services arrive on {}: {}. The plan:", counted(nodes.len(), "VM"), sample(&keys)));
    let report = plan::make(&stage.settings, &*stage.arm, stage.snapshot().await, Vec::new()).await?;
    (if is_tour { plan::draw_outline } else { plan::draw })(page, &report);

    stage
        .with_controller(async |resync| {
            let ready = stage.settle(&keys).await;
            heading(page, format!("2. The controller makes {}:", counted(stage.azure.writes(), "write")));
            draw_addresses(page, &stage, &keys, &ready, &nodes);

            heading(
                page,
                format!("3. explain {}. A NIC is named after another VM, and that VM is being deleted:", keys[0]),
            );
            explain::draw(page, &explain::make(&stage.settings, &*stage.arm, &stage.snapshot().await, &keys[0]).await?);

            if is_tour {
                heading(
                    page,
                    "4. plan -f shows what a manifest would do, here one in which shop/dns drops TCP:".to_owned(),
                );
                let edited = plan::make(&stage.settings, &*stage.arm, stage.snapshot().await, embedded(EDIT)?).await?;
                plan::draw_steps(page, &edited);
            }

            let before = stage.azure.calls().len();
            tokio::time::sleep(resync).await;
            let (writes, reads): (Vec<Call>, _) = stage.azure.calls().drain(before..).partition(Call::is_write);
            let (number, reads, writes) =
                (4 + usize::from(is_tour), counted(reads.len(), "read"), counted(writes.len(), "write"));
            heading(page, format!("{number}. Another {resync:?}, with a full pass over Azure: {reads}, {writes}."));
            Ok(Outcome::of(ready.len() < keys.len()))
        })
        .await
}

fn embedded(text: &str) -> Result<Vec<Service>, Failure> {
    Ok(manifests::services(manifests::read(&["-".into()], &mut text.as_bytes())?, "default")?)
}

/// One controller serves one class: that of the first Service that azlb could serve. Also returns those left out.
fn choose(mut services: Vec<Service>) -> Result<(Owner, Vec<Service>, Vec<ServiceKey>), Failure> {
    let class = |service: &Service| class::of(service).map(str::to_owned);
    services.retain(class::is_load_balancer);
    let served = services.iter().map(class).find(|class| class.as_deref().is_none_or(class::is_azlb));
    let served =
        served.ok_or("the manifests hold no Service of type LoadBalancer without a class or of an azlb/ class")?;
    let (ours, others): (Vec<_>, Vec<_>) = services.into_iter().partition(|service| class(service) == served);
    Ok((Owner::new("demo", served.as_deref()), ours, others.iter().map(intent::key_of).collect()))
}

fn build_machines(stage: &Stage) -> Vec<Node> {
    let seconds = |least, most| Duration::from_secs(least)..=Duration::from_secs(most);
    stage.azure.configure(|behaviour| {
        behaviour.write_time = seconds(2, 4);
        behaviour.write_time_by_kind.insert(Kind::LoadBalancer, seconds(6, 9));
    });
    let add =
        |(name, nic): (&str, &str)| stage.azure.add_vm(Vm { nic: nic.into(), dual_stack: true, ..Vm::named(name) });
    let nodes = MACHINES.map(add);
    nodes.last().and_then(Node::vm).into_iter().for_each(|vm| stage.azure.begin_deleting(vm));
    nodes.iter().for_each(|node| stage.cluster.apply_node(node.clone()));
    nodes.into()
}

/// One on each node but the last.
fn run_pods(stage: &Stage, service: &ServiceKey, nodes: &[Node]) {
    let nodes: BTreeMap<_, _> = nodes.iter().rev().skip(1).map(|node| (node.name.clone(), true)).collect();
    let (name, ready_endpoints) = (service.name().to_owned(), nodes.len());
    stage.cluster.apply_slice(EndpointSlice { name, service: service.clone(), nodes, ready_endpoints });
}

fn draw_addresses(
    page: &mut Page,
    stage: &Stage,
    keys: &[ServiceKey],
    ready: &BTreeMap<ServiceKey, Duration>,
    nodes: &[Node],
) {
    let width = keys.iter().map(|key| key.as_str().chars().count()).max().unwrap_or(0);
    for key in keys {
        let name = format!("{:width$}  ", key.as_str());
        let service = stage.cluster.get(key).and_then(|object| intent::parse(&object, &stage.settings));
        let (Some(took), Some(intent)) = (ready.get(key), service.as_ref().and_then(|it| it.intent())) else {
            let why = stage.cluster.condition(key).map(|condition| condition.message).unwrap_or_default();
            page.wrapped(&name, "  ", ALARM, format!("is not served: {why}"));
            continue;
        };
        for address in stage.cluster.ingress(key) {
            let timing = format!("ready after {:2} s; {}", took.as_secs(), reach(stage, intent, address, nodes));
            page.spans(&[(PLAIN, &name), (GOOD, &format!("{address:15}  ")), (PLAIN, &timing)]);
        }
    }
}

/// Where the simulated Azure takes a connection to the Service's first port, from a source that it admits.
fn reach(stage: &Stage, intent: &Intent, address: IpAddr, nodes: &[Node]) -> String {
    let family = Family::of(address);
    let stranger = match family {
        Family::V4 => Ipv4Addr::new(192, 0, 2, 1).into(),
        Family::V6 => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1).into(),
    };
    let mut listed = intent.access.iter().flat_map(|access| &access.ranges).map(|range| range.addr());
    let neighbour = nodes.first().filter(|_| intent.is_internal()).and_then(|node| node.address(family));
    let source = listed.find(|it| Family::of(*it) == family).or(neighbour).unwrap_or(stranger);
    let Some(port) = intent.ports.first() else { return String::new() };
    let reached = stage.azure.reach(address, port.protocol, port.port, source);
    let reached = if reached.is_empty() { format!("no node from {source}") } else { joined(reached) };
    format!("{}/{} reaches {reached}", port.port, port.protocol)
}
