//! The commands on the simulator, beside the real control loop.

mod check;
mod demo;
mod directory;
mod explain;
mod golden;
mod nodes;
mod orphans;
mod plan;
mod relocate;
mod status;

use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use super::demo::Stage;
use super::page::Page;
use super::plan::Report;
use crate::model::{Node, Owner, ServiceKey};
use crate::simulator::{Vm, service};

impl Stage {
    /// With the VMs `vm-0` and so on.
    fn with_vms(count: usize) -> (Self, Vec<Node>) {
        let stage = Self::new(Owner::new("prod", None));
        let nodes: Vec<Node> = (0..count).map(|n| stage.azure.add_vm(Vm::named(&format!("vm-{n}")))).collect();
        nodes.iter().for_each(|node| stage.cluster.apply_node(node.clone()));
        (stage, nodes)
    }

    /// Runs a controller until it has nothing left to do, and stops it.
    async fn serve(&self) {
        self.with_controller(async |_| self.settle(&[]).await).await;
    }

    async fn serving(&self, name: &str, patch: Value) -> ServiceKey {
        let key = self.cluster.create(service(name, patch));
        self.serve().await;
        assert!(self.cluster.condition(&key).is_some_and(|it| it.ready), "{:?}", self.cluster.condition(&key));
        key
    }

    /// Also checks that planning writes nothing.
    async fn plan(&self, unapplied: Vec<Service>) -> Report {
        let writes = self.azure.writes();
        let report = super::plan::make(&self.settings, &*self.arm, self.snapshot().await, unapplied).await.unwrap();
        assert_eq!(self.azure.writes(), writes);
        report
    }
}

fn drawn(draw: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::new(false);
    draw(&mut page);
    page.to_string()
}

fn diff(report: &Report) -> String {
    drawn(|page| super::plan::draw(page, report))
}

/// Passes over line breaks and the tree's stems.
#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    let flat = |text: &str| text.split_whitespace().filter(|word| *word != "│").collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(flat(text).contains(&flat(phrase)), "{phrase:?} is missing in:\n{text}");
    }
}
