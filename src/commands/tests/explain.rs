use serde_json::{Value, json};

use super::{Stage, assert_says, drawn};
use crate::commands::explain::{ask_azure, draw, make};
use crate::model::{EXCLUDE_LABEL, EndpointSlice, Kind, ServiceKey};
use crate::simulator::{Fault, Vm, service};

impl Stage {
    /// Whether there are findings, and the text.
    async fn explain(&self, key: &ServiceKey) -> (bool, String) {
        let mut explanation = make(&self.settings, &*self.arm, &self.snapshot().await, key).await.unwrap();
        ask_azure(&mut explanation, &self.arm).await;
        (explanation.has_findings(), drawn(|page| draw(page, &explanation)))
    }

    pub fn add_security_rule(&self, name: &str, priority: u16, access: &str, source: &str) {
        let rule = json!({"name": name, "properties": {
            "priority": priority, "access": access, "direction": "Inbound", "protocol": "*", "sourcePortRange": "*",
            "sourceAddressPrefix": source, "destinationAddressPrefix": "*", "destinationPortRange": "1-1024",
        }});
        let add = |group: &mut Value| group["properties"]["securityRules"].as_array_mut().unwrap().push(rule);
        self.azure.edit(&self.settings.security_group, add);
    }
}

#[tokio::test(start_paused = true)]
async fn each_node_has_its_reason_and_many_share_a_line() {
    let (stage, nodes) = Stage::with_vms(12);
    let exclude =
        |name| stage.cluster.update_node(name, |node| _ = node.labels.insert(EXCLUDE_LABEL.into(), "".into()));
    exclude("vm-0");
    let key = stage.serving("web", json!({})).await;
    exclude("vm-1");
    stage.azure.begin_deleting(nodes[2].vm().unwrap());
    stage.azure.finish_deleting(nodes[3].vm().unwrap());
    stage.cluster.delete_node("vm-3");
    stage.cluster.apply_node(stage.azure.add_vm(Vm::named("late")));
    let (has_findings, said) = stage.explain(&key).await;
    assert!(!has_findings, "{said}");
    assert_says(
        &said,
        &[
            "pool prod: 10 of 12 nodes",
            "in 8 nodes (vm-10, vm-11, vm-4 and 5 more)",
            &format!("out vm-0: it has the label {EXCLUDE_LABEL}"),
            &format!("in vm-1 through NIC vm-1-nic, though it has the label {EXCLUDE_LABEL}"),
            "in vm-2 through NIC vm-2-nic, though its VM is being deleted",
            "in NIC vm-3-nic: a NIC without a VM",
            "out late: it is eligible, and has yet to join",
            "No endpoint is ready",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn a_foreign_rule_that_comes_first_is_named() {
    let (stage, _) = Stage::with_vms(1);
    let key = stage.serving("web", json!({})).await;
    stage.add_security_rule("too-late", 4000, "Deny", "*");
    stage.add_security_rule("one-range", 300, "Deny", "198.51.100.0/24");
    let (has_findings, said) = stage.explain(&key).await;
    assert!(!has_findings && !said.contains("too-late"), "{said}");
    assert_says(&said, &["denies a part of Internet by one-range (priority 300)"]);

    stage.add_security_rule("lockdown", 200, "Deny", "Internet");
    let (has_findings, said) = stage.explain(&key).await;
    assert!(has_findings);
    assert_says(&said, &["DENIES Internet by lockdown (priority 200), which shadows k8s-azure-lb_allow", "Narrow it"]);
}

#[tokio::test(start_paused = true)]
async fn a_foreign_rule_that_undoes_source_ranges_is_named() {
    let (stage, _) = Stage::with_vms(1);
    let no_floating_ip = json!({"service.beta.kubernetes.io/azure-disable-load-balancer-floating-ip": "true"});
    let spec = json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]});
    let direct = stage.serving("direct", json!({"metadata": {"annotations": no_floating_ip}, "spec": spec})).await;
    let web = stage.serving("web", json!({"spec": spec})).await;
    stage.add_security_rule("open", 4000, "Allow", "*");
    let (has_findings, said) = stage.explain(&web).await;
    assert!(has_findings);
    assert_says(&said, &["allows 192.0.2.0/24 by k8s-azure-lb", "ALLOWS all of Internet by open"]);
    let (has_findings, said) = stage.explain(&direct).await;
    assert!(!has_findings, "{said}");
    assert_says(&said, &["rule 80/TCP to node port 30001", "allows 192.0.2.0/24 by k8s-azure-lb"]);
}

#[tokio::test(start_paused = true)]
async fn an_adopted_address_needs_a_pin() {
    let (stage, _) = Stage::with_vms(1);
    let key = stage.serving("web", json!({})).await;
    assert!(!stage.explain(&key).await.1.contains("azure-pip-name"));
    stage.cluster.restore(&key);
    stage.serve().await;
    let name = stage.azure.list(Kind::PublicIp)[0]["name"].as_str().unwrap().to_owned();
    let pin = format!("kubectl -n default annotate service web service.beta.kubernetes.io/azure-pip-name={name}");
    let said = stage.explain(&key).await.1;
    assert!(said.lines().any(|line| line.trim() == pin), "{said}");
}

#[tokio::test(start_paused = true)]
async fn endpoints_and_advice_are_shown() {
    let (stage, _) = Stage::with_vms(2);
    let key = stage.serving("local", json!({"spec": {"externalTrafficPolicy": "Local"}})).await;
    let nodes = [("vm-0".to_owned(), true), ("vm-1".to_owned(), false)].into();
    stage.cluster.apply_slice(EndpointSlice { name: "a".into(), service: key.clone(), nodes, ready_endpoints: 3 });
    let phrases = ["3 ready endpoints", "vm-1-nic: it fails the probe", "What to do: nothing"];
    assert_says(&stage.explain(&key).await.1, &phrases);

    let key = stage.serving("nginx", json!({"spec": {"ports": [{"port": 80, "appProtocol": "http"}]}})).await;
    assert_says(&stage.explain(&key).await.1, &["probe HTTP on node port 30003 at /", "404"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_not_served_says_why() {
    let (stage, _) = Stage::with_vms(1);
    let key = stage.cluster.create(service("shop/web", json!({"spec": {"loadBalancerIP": "192.0.2.7"}})));
    let (has_findings, said) = stage.explain(&key).await;
    assert!(has_findings);
    assert_says(&said, &["It has no frontend", "no public IP with the address 192.0.2.7"]);

    let other = stage.cluster.create(service("other", json!({"spec": {"loadBalancerClass": "azlb/standard"}})));
    for (key, hint) in [(ServiceKey::new("default", "web"), "try shop/web"), (other, "class=azlb/standard")] {
        let error = make(&stage.settings, &*stage.arm, &stage.snapshot().await, &key).await.err().unwrap();
        assert_says(&error.to_string(), &[hint]);
    }
}

#[tokio::test(start_paused = true)]
async fn azures_verdict_on_each_node_is_shown_where_it_may_ask() {
    let (stage, nodes) = Stage::with_vms(2);
    let key = stage.serving("web", json!({})).await;
    let (has_findings, said) = stage.explain(&key).await;
    assert!(!has_findings);
    assert_says(
        &said,
        &["The controller says: Ready", "Not checked: Azure's verdict on the nodes: AuthorizationFailed"],
    );

    stage.azure.set_health(nodes[0].addresses[0], "Down_Probe_TcpProbeTimeout");
    stage.azure.set_health(nodes[1].addresses[0], "Up_Probe_Success");
    let (has_findings, said) = stage.explain(&key).await;
    assert!(!has_findings);
    assert_says(&said, &["Azure finds vm-0 DOWN: Down_Probe_TcpProbeTimeout", "Azure finds vm-1 up"]);

    stage.azure.set_health(nodes[1].addresses[0], "Down_Probe_TcpProbeTimeout");
    let mut explanation = make(&stage.settings, &*stage.arm, &stage.snapshot().await, &key).await.unwrap();
    ask_azure(&mut explanation, &stage.arm).await;
    let json = json!(explanation);
    assert_eq!(json["healthy"], false);
    assert_eq!(json["frontends"][0]["rules"][0]["health"][1]["node"], "vm-1");
    assert_says(json["remedies"][0]["text"].as_str().unwrap(), &["every node down", "TCP on node port 30001"]);
}

#[tokio::test(start_paused = true)]
async fn the_subnets_group_has_its_say_on_clients_and_probes() {
    let (stage, _) = Stage::with_vms(1);
    let key = stage.serving("web", json!({})).await;
    let group = stage.azure.group().resource(Kind::SecurityGroup, "landing-zone");
    let rule = |priority: u16, access: &str, source: &str| {
        json!({"name": format!("r{priority}"), "properties": {
            "priority": priority, "access": access, "direction": "Inbound", "protocol": "*", "sourcePortRange": "*",
            "sourceAddressPrefix": source, "destinationAddressPrefix": "*", "destinationPortRange": "*",
        }})
    };
    let attach = |subnet: &mut Value| subnet["properties"]["networkSecurityGroup"]["id"] = group.as_str().into();
    stage.azure.edit(&stage.settings.subnet_id(None).unwrap(), attach);
    let (clients, rest) = (rule(100, "Allow", "Internet"), rule(4096, "Deny", "*"));
    for (rules, is_blocked, expected) in [
        (json!([]), true, "No rule in security group landing-zone admits Internet to port 80"),
        (json!([rule(100, "Allow", "198.51.100.0/24")]), false, "allows only a part of Internet"),
        (json!([clients, rest]), true, "keeps Azure's probes from port 30001"),
        (json!([clients, rule(200, "Allow", "168.63.129.16"), rest]), false, "landing-zone allows Internet by r100"),
    ] {
        stage.azure.insert(&group, json!({"properties": {"securityRules": rules}}));
        let (has_findings, said) = stage.explain(&key).await;
        assert_eq!(has_findings, is_blocked, "{said}");
        assert_says(&said, &[expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_no_success_when_no_node_can_serve() {
    let (stage, _) = Stage::with_vms(1);
    let empty = stage.serving("empty", json!({"spec": {"selector": {"app": "none"}}})).await;
    let web = stage.serving("web", json!({})).await;
    assert_eq!((stage.explain(&empty).await.0, stage.explain(&web).await.0), (true, false));
    stage.cluster.update_node("vm-0", |node| node.ready = false);
    assert!(stage.explain(&web).await.0);
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_not_to_be_waited_for() {
    let (stage, _) = Stage::with_vms(1);
    stage.azure.inject(Fault::refuse(403, "AuthorizationFailed").writes().kind(Kind::SecurityGroup).always());
    let key = stage.cluster.create(service("web", json!({})));
    stage.serve().await;
    let (has_findings, said) = stage.explain(&key).await;
    assert!(has_findings && !said.contains("Wait"), "{said}");
    assert_says(said.lines().next().unwrap(), &["The controller says: SyncLoadBalancerFailed"]);
}
