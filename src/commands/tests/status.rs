use serde_json::json;
use uuid::Uuid;

use super::{Stage, assert_says, drawn};
use crate::commands::outcome::Outcome;
use crate::commands::roles::{Identity, Needs};
use crate::commands::status::{Controller, Report, draw, examine};
use crate::model::{EndpointSlice, Kind};
use crate::simulator::service;

const PRINCIPAL: Uuid = Uuid::from_u128(7);

impl Stage {
    async fn status(&self, identity: Identity) -> (Report, String) {
        let mut controller = Controller::of(None, None);
        examine(&mut controller, &self.settings, &self.arm, async { Ok(identity) }, &self.snapshot().await).await;
        let report = Report { version: 1, controllers: vec![controller], unserved: Vec::new() };
        let text = drawn(|page| draw(page, &report));
        (report, text)
    }
}

#[tokio::test(start_paused = true)]
async fn every_service_has_its_state_and_why() {
    let (stage, _) = Stage::with_vms(3);
    stage.azure.assign_role(None, stage.azure.group().as_str(), &["*"], &[]);
    stage.serving("shop/web", json!({"spec": {"ports": [{"port": 8080}]}})).await;
    let writes = stage.azure.writes();
    let (report, said) = stage.status(Identity::Caller(None)).await;
    assert_eq!((report.outcome(), stage.azure.writes()), (Outcome::Clean, writes), "{said}");
    assert_says(&said, &["Roles complete", "shop/web 203.0.113.1 Ready 3/3", "rules per node 1/300 frontends 1/600"]);

    let local = json!({"spec": {"externalTrafficPolicy": "Local", "ports": [{"port": 8081}]}});
    let key = stage.serving("shop/local", local).await;
    let nodes = [("vm-0".to_owned(), true)].into();
    stage.cluster.apply_slice(EndpointSlice { name: "a".into(), service: key, nodes, ready_endpoints: 1 });
    stage.serving("shop/empty", json!({"spec": {"selector": {"app": "none"}, "ports": [{"port": 8082}]}})).await;
    stage.cluster.create(service("shop/lost", json!({"spec": {"loadBalancerIP": "192.0.2.7"}})));
    stage.serving("shop/db", json!({})).await;
    stage.cluster.create(service("shop/new", json!({})));
    stage.add_security_rule("corp-deny", 100, "Deny", "Internet");
    let (report, said) = stage.status(Identity::Caller(None)).await;
    assert_eq!(report.outcome(), Outcome::Findings);
    let phrases = [
        "Blocked 3/3 rule corp-deny (priority 100) in nsg",
        "Down 3/3 no endpoint is ready",
        "Ready 1/3",
        "shop/lost - Failed - ",
        "shop/new - Pending -",
    ];
    assert_says(&said, &phrases);
    let json = json!(report);
    assert_eq!(json["controllers"][0]["services"][0]["state"], "Blocked");
    assert_eq!(json["controllers"][0]["limits"][0], json!({"limit": "rules_per_node", "used": 4, "most": 300}));
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_near_is_a_finding() {
    let (stage, _) = Stage::with_vms(1);
    let ports: Vec<_> = (1000..1240).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    stage.serving("many", json!({"spec": {"ports": ports}})).await;
    let (report, said) = stage.status(Identity::Caller(None)).await;
    assert_eq!(report.outcome(), Outcome::Findings);
    assert_says(&said, &["rules per node 240/300 (!)", "Roles not checked: AuthorizationFailed"]);
}

#[tokio::test(start_paused = true)]
async fn the_controllers_missing_actions_come_with_their_az_line() {
    let (stage, _) = Stage::with_vms(1);
    let (group, principal) = (stage.azure.group(), PRINCIPAL.to_string());
    stage.azure.assign_role(None, group.as_str(), &["*"], &[]);
    let but = ["microsoft.network/networksecuritygroups/w*"];
    stage.azure.assign_role(Some(&principal), group.as_str(), &["Microsoft.Network/*", "*/read"], &but);
    let (report, said) = stage.status(Identity::Other(PRINCIPAL)).await;
    assert_eq!((report.outcome(), report.controllers[0].missing_roles.len()), (Outcome::Findings, 1));
    let scope = stage.settings.security_group.folded();
    let line = format!(
        "{principal} --assignee-principal-type ServicePrincipal --role 'Network Contributor' --scope '{scope}'"
    );
    assert_says(&said, &["MISSING networkSecurityGroups/write on nsg", &line]);

    stage.azure.assign_role(Some(&principal), scope, &["Microsoft.*/*Groups/*"], &[]);
    assert_eq!(stage.status(Identity::Other(PRINCIPAL)).await.0.outcome(), Outcome::Clean);
}

#[tokio::test(start_paused = true)]
async fn the_shipped_roles_hold_all_that_a_class_needs() {
    let (mut stage, nodes) = Stage::with_vms(1);
    stage.settings.pool_kind = crate::config::PoolKind::Addresses;
    for file in std::fs::read_dir("deploy/azure").unwrap() {
        let role: serde_json::Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let actions: Vec<&str> = role["Actions"].as_array().unwrap().iter().filter_map(|it| it.as_str()).collect();
        stage.azure.assign_role(None, stage.azure.group().as_str(), &actions, &[]);
    }
    let gaps = Needs::of_controller(&stage.settings, &nodes).gaps(&stage.arm, Identity::Caller(None)).await;
    assert_eq!(gaps.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn without_azure_the_clusters_word_is_shown_and_is_no_success() {
    let (stage, _) = Stage::with_vms(1);
    stage.serving("web", json!({})).await;
    stage.azure.inject(crate::simulator::Fault::refuse(403, "AuthorizationFailed").kind(Kind::LoadBalancer).always());
    let (report, said) = stage.status(Identity::Caller(None)).await;
    assert_eq!(report.outcome(), Outcome::Failed);
    assert_says(&said, &["Azure NOT READ", "default/web 203.0.113.1 Ready -"]);
}
