//! `demo --nodes`: Nodes join, and then lose their machines.

use std::time::Duration;

use ipnet::IpNet;
use tokio::time::sleep;

use super::stage::{Stage, heading};
use crate::azure::ArmClient;
use crate::commands::outcome::{Failure, Outcome};
use crate::commands::page::{FAINT, PLAIN, Page, counted, joined};
use crate::commands::plan;
use crate::config::{Controllers, Lifecycle, Ranges, Routes};
use crate::model::resource::{Resource, RouteTable, View};
use crate::model::{Kind, Node, Owner, Provider, ResourceId, Taint};
use crate::simulator::Vm;

const SECOND: Duration = Duration::from_secs(1);

pub async fn play(page: &mut Page) -> Result<Outcome, Failure> {
    let mut stage = Stage::new(Owner::new("demo", None));
    let (pods, table): (IpNet, _) =
        ("10.244.0.0/16".parse()?, stage.azure.group().resource(Kind::RouteTable, "routes"));
    stage.settings.controllers = Controllers {
        services: true,
        initialise: Some(300 * SECOND),
        lifecycle: Some(Lifecycle { grace: Duration::ZERO, ..Lifecycle::every(5 * SECOND) }),
        ranges: Some(Ranges { pools: vec![(pods, 24)], service_ranges: Vec::new(), sized_by_tags: false }),
        routes: Some(Routes {
            table: Some(table.clone()),
            cluster_ranges: vec![pods],
            period: 10 * SECOND,
            wait: Routes::WAIT,
        }),
    };
    stage.azure.configure(|behaviour| behaviour.write_time = 2 * SECOND..=4 * SECOND);
    let machines = ["worker-1", "worker-10", "worker-2"].map(|name| stage.azure.add_vm(Vm::named(name)));
    for machine in &machines {
        let mut node = Node { provider: Provider::Unset, addresses: Vec::new(), ..machine.clone() };
        node.detail.taints.push(Taint::new(Taint::UNINITIALISED, "NoSchedule"));
        stage.cluster.apply_node(node);
    }
    page.line(FAINT, "This is azlb's real control loop. Azure, the cluster and the clock are simulated.");
    heading(page, "1. Three kubelets register, and there is no route table yet. The plan:".to_owned());
    plan::draw(page, &plan::make(&stage.settings, &*stage.arm, stage.snapshot().await, Vec::new()).await?);

    let scene = async |_| {
        sleep(40 * SECOND).await;
        let nodes = machines.iter().filter_map(|machine| stage.cluster.node(&machine.name));
        let available = nodes.filter(|node| node.detail.has_network == Some(true)).map(|node| node.name);
        let writes = counted(stage.azure.writes(), "write");
        heading(
            page,
            format!("2. After {writes} to Azure and 30 s for it to take effect, {} take pods:", joined(available)),
        );
        draw_routes(page, &stage, &table).await?;

        heading(page, "3. All three go silent. One machine is being deleted, one is stopped, and one runs:".to_owned());
        machines[0].vm().into_iter().for_each(|vm| stage.azure.begin_deleting(vm));
        machines[2].vm().into_iter().for_each(|vm| stage.azure.deallocate(vm));
        for node in machines.iter().filter_map(|machine| stage.cluster.node(&machine.name)) {
            stage.cluster.apply_node(Node { ready: false, ..node });
        }
        let before = stage.cluster.node_edits().len();
        sleep(30 * SECOND).await;
        for (edit, _) in stage.cluster.node_edits().drain(before..) {
            page.line(PLAIN, format!("{} {}", edit.name, edit.action));
        }
        draw_routes(page, &stage, &table).await
    };
    stage.with_controller(scene).await?;
    Ok(Outcome::Clean)
}

async fn draw_routes(page: &mut Page, stage: &Stage, id: &ResourceId) -> Result<(), Failure> {
    let table = Resource::parse_as(id, &stage.arm.get(id).await?.ok_or("the route table was not made")?)?;
    for route in RouteTable::of(&table).into_iter().flat_map(|table| &table.routes) {
        page.line(PLAIN, format!("route {}: {} via {}", route.name, joined(route.prefix), joined(route.hop)));
    }
    Ok(())
}
