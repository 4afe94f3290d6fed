use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use super::assert_says;
use crate::commands::demo::play;
use crate::commands::outcome::Outcome;
use crate::commands::page::{Page, WIDTH};
use crate::simulator::service;

async fn demo(own: Option<Vec<Service>>) -> (Outcome, String) {
    let mut page = Page::new(false);
    (play(&mut page, own).await.unwrap(), page.to_string())
}

#[tokio::test(start_paused = true)]
async fn the_tour_fits_one_screen_and_repeats_exactly() {
    let (outcome, said) = demo(None).await;
    assert_eq!(outcome, Outcome::Clean);
    assert!(said.lines().count() <= 45 && said.lines().all(|line| line.chars().count() <= WIDTH), "{said}");
    assert_says(&said, &["simulated", "worker-2 through NIC worker-3-nic", "its VM is being deleted", " 0 writes."]);
    assert_eq!(said, demo(None).await.1);
}

#[tokio::test(start_paused = true)]
async fn own_services_are_served_or_say_why_not() {
    let services = vec![
        service("both", json!({"spec": {"ipFamilyPolicy": "RequireDualStack"}})),
        service("pinned", json!({"spec": {"loadBalancerIP": "nonsense"}})),
        service("theirs", json!({"spec": {"loadBalancerClass": "example.com/lb"}})),
        service("inside", json!({"spec": {"type": "ClusterIP"}})),
    ];
    let (outcome, said) = demo(Some(services)).await;
    assert_eq!(outcome, Outcome::Findings);
    assert_eq!(said.matches("80/TCP reaches worker-1, worker-2").count(), 2, "{said}");
    assert_says(&said, &["default/pinned is not served", "another class: default/theirs"]);

    let classed = service("web", json!({"spec": {"loadBalancerClass": "azlb/standard"}}));
    let (outcome, said) = demo(Some(vec![classed])).await;
    assert_eq!(outcome, Outcome::Clean);
    assert_says(&said, &["load balancer demo-azlb-standard", "worker-1 through address 10.0.1.1"]);
    assert!(play(&mut Page::new(false), Some(Vec::new())).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn what_manifests_name_is_made_up() {
    let prefix = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/publicIPPrefixes/edge";
    let internal = ("load-balancer-internal", "true");
    let wishes: [&[(&str, &str)]; 6] = [
        &[("pip-name", "shop"), ("load-balancer-resource-group", "addresses")],
        &[("load-balancer-ipv4", "192.0.2.7")],
        &[("pip-prefix-id", prefix)],
        &[internal, ("load-balancer-internal-subnet", "ingress"), ("pls-create", "true")],
        &[internal, ("load-balancer-internal-subnet", "ingress"), ("load-balancer-ipv4", "172.16.4.1")],
        &[internal, ("load-balancer-ipv4", "10.240.0.25")],
    ];
    let services = wishes.iter().enumerate().map(|(number, wish)| {
        let annotations = wish.iter().map(|(key, value)| (format!("service.beta.kubernetes.io/azure-{key}"), *value));
        service(&format!("s{number}"), json!({"metadata": {"annotations": serde_json::Value::from_iter(annotations)}}))
    });
    let (outcome, said) = demo(Some(services.collect())).await;
    assert_eq!(outcome, Outcome::Clean, "{said}");
    assert_says(&said, &["public IP shop", "192.0.2.7 ready", "172.16.4.1 ready", "10.240.0.25 ready"]);
}
