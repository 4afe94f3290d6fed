//! The controller on a mocked ARM client, with a NIC whose name says nothing and a VM that is being deleted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use azlb::{Cluster, Document, MockArmClient, ResourceId, Settings, reconcile};
use serde_json::{Value, from_value, json};

const CLOUD_CONFIG: &str = r#"{"subscriptionId": "00000000-0000-4000-8000-000000000001", "resourceGroup": "rg",
    "location": "eastus", "vnetName": "vnet", "subnetName": "nodes", "securityGroupName": "nsg"}"#;

fn id(path: &str) -> String {
    format!("/subscriptions/00000000-0000-4000-8000-000000000001/resourceGroups/rg/providers/Microsoft.{path}")
}

fn machine(vm: &str, nic: &str, state: &str) -> [(String, Value); 2] {
    let (vm, nic) = (id(&format!("Compute/virtualMachines/{vm}")), id(&format!("Network/networkInterfaces/{nic}")));
    let ips = json!([{"name": "ip", "properties": {"primary": true}}]);
    [
        (vm.clone(), json!({"provisioningState": state, "networkProfile": {"networkInterfaces": [{"id": nic}]}})),
        (nic, json!({"virtualMachine": {"id": vm}, "ipConfigurations": ips})),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let network = [
        (id("Network/networkSecurityGroups/nsg"), json!({"securityRules": []})),
        (id("Network/virtualNetworks/vnet/subnets/nodes"), json!({"addressPrefix": "10.0.0.0/16"})),
    ];
    let mut azure = BTreeMap::<ResourceId, Document>::new();
    for (id, properties) in [network, machine("w1", "7f3a", "Succeeded"), machine("w2", "w2-nic", "Deleting")].concat()
    {
        azure.insert(id.parse()?, json!({"id": id, "properties": properties}).into());
    }
    let azure = Arc::new(Mutex::new(azure));

    let mut arm = MockArmClient::new();
    let (for_get, for_list) = (azure.clone(), azure.clone());
    arm.expect_get().returning(move |id| Ok(for_get.lock().unwrap().get(id).cloned()));
    arm.expect_list().returning(move |list| {
        Ok(for_list.lock().unwrap().iter().filter(|(id, _)| list.contains(id)).map(|(_, it)| it.clone()).collect())
    });
    arm.expect_zones().return_const(Ok(Vec::new()));
    arm.expect_spare_writes().return_const(usize::MAX);
    // One write makes the load balancer, and one has w1's NIC join it. Any other, as to w2's NIC, would panic.
    for name in ["kubernetes-internal", "7f3a"] {
        let azure = azure.clone();
        arm.expect_put().withf(move |id, _, _| id.name() == name).once().returning(move |id, body, _| {
            println!("PUT {id}");
            let mut stored: Value = body.parse().unwrap();
            stored["id"] = id.as_str().into();
            azure.lock().unwrap().insert(id.clone(), stored.into());
            Ok(())
        });
    }

    let service = from_value(json!({
        "metadata": {"name": "web", "annotations": {"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}},
        "spec": {"type": "LoadBalancer", "loadBalancerIP": "10.0.0.9", "ports": [{"port": 80}]},
    }))?;
    let node = |name: &str| {
        let provider_id = format!("azure://{}", id(&format!("Compute/virtualMachines/{name}")));
        from_value(json!({"metadata": {"name": name}, "spec": {"providerID": provider_id}}))
    };
    let mut cluster = Cluster::new([service], [node("w1")?, node("w2")?]);

    let outcomes = reconcile(&Settings::from_cloud_config(CLOUD_CONFIG)?, Arc::new(arm), &mut cluster).await?;
    let web = &outcomes["default/web"];
    assert!(web.is_ready() && web.warnings.is_empty(), "{web:#?}");
    println!("default/web is served at {}", web.addresses()[0]);
    Ok(())
}
