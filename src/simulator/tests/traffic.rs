use super::*;
use crate::model::Protocol;

impl Rig {
    async fn open() -> Self {
        let rig = Self::serving().await;
        rig.put(&rig.nsg(), security_group(&[json!({})])).await.unwrap();
        rig
    }

    fn reached(&self) -> Vec<String> {
        let [address, source] = ["203.0.113.1", "192.0.2.1"].map(|address| address.parse().unwrap());
        Vec::from_iter(self.azure.reach(address, Protocol::Tcp, 80, source))
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_security_rule_that_applies_decides() {
    let rig = Rig::serving().await;
    rig.add_member("a").await;
    let cases = [
        (vec![], false),
        (vec![json!({ "destinationAddressPrefix": "203.0.113.1" })], true),
        (vec![json!({ "destinationAddressPrefix": "10.0.1.1" })], false),
        (vec![json!({ "sourceAddressPrefix": "192.0.2.0/24", "destinationPortRanges": ["70-90"] })], true),
        (vec![json!({ "sourceAddressPrefix": "198.51.100.0/24" })], false),
        (vec![json!({ "protocol": "Udp" })], false),
        (vec![json!({}), json!({ "access": "Deny" })], true),
        (vec![json!({}), json!({ "access": "Deny", "priority": 100 })], false),
    ];
    for (rules, open) in cases {
        rig.put(&rig.nsg(), security_group(&rules)).await.unwrap();
        assert_eq!(rig.reached() == ["a"], open, "{rules:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_floating_ip_the_security_group_sees_the_nodes_address_and_port() {
    let rig = Rig::open().await;
    rig.add_member("a").await;
    rig.add_member("b").await;
    let translated = json!({ "enableFloatingIP": false, "backendPort": 30080 });
    rig.change(&rig.lb(), "/properties/loadBalancingRules/0/properties", translated).await.unwrap();
    assert!(rig.reached().is_empty());
    let rule = json!({ "destinationAddressPrefix": "10.0.1.2", "destinationPortRanges": ["30080"] });
    rig.put(&rig.nsg(), security_group(&[rule])).await.unwrap();
    assert_eq!(rig.reached(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_shows_in_reads_but_not_in_traffic() {
    let rig = Rig::open().await;
    rig.add_member("a").await;
    rig.azure.inject(Fault::fail_operation("InternalServerError"));
    assert_refused(rig.put(&rig.nsg(), security_group(&[])).await, "InternalServerError");
    assert_eq!(rig.field(&rig.nsg(), "securityRules"), json!([]));
    assert_eq!(rig.reached(), ["a"]);
    rig.change(&rig.nsg(), "", json!({})).await.unwrap();
    assert!(rig.reached().is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_new_instances_follow_the_model() {
    for flexible in [false, true] {
        let rig = Rig::open().await;
        let set = rig.azure.add_scale_set(ScaleSet { flexible, ..ScaleSet::named("set") });
        rig.azure.add_instance(&set);
        rig.join(&set).await.unwrap();
        let new = rig.azure.add_instance(&set);
        assert_eq!(rig.reached(), ["set000001"]);
        rig.azure.deallocate(new.vm().unwrap());
        assert!(rig.reached().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn addresses_are_written_only_through_the_pool() {
    let rig = Rig::open().await;
    let entries = [("a", "None"), ("b", "Down")].map(|(name, state)| {
        let address = rig.azure.add_vm(Vm::named(name)).addresses[0];
        json!({ "name": name, "properties": { "ipAddress": address, "adminState": state } })
    });
    let network = link(rig.subnet().root().as_str());
    let pool = json!({ "properties": { "virtualNetwork": network, "loadBalancerBackendAddresses": entries } });
    rig.change(&rig.lb(), "/properties/backendAddressPools/0", pool.clone()).await.unwrap();
    assert!(rig.reached().is_empty());
    rig.put(&rig.pool(), pool).await.unwrap();
    rig.put(&rig.lb(), rig.balancer()).await.unwrap();
    assert_eq!(rig.reached(), ["a"]);
    assert_refused(
        rig.join(&rig.id(Kind::Nic, "a-nic")).await,
        "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
    );
}

#[tokio::test(start_paused = true)]
async fn migration_turns_nics_into_addresses() {
    let rig = Rig::open().await;
    rig.add_member("a").await;
    assert_refused(rig.put(&rig.pool(), json!({})).await, "ModificationOfNICIpConfigBackendPoolNotSupported");
    rig.client.post(&rig.lb(), "migrateToIpBased", &json!({ "pools": ["pool"] }).into()).await.unwrap();
    assert_eq!(rig.field(&rig.pool(), "backendIPConfigurations"), Value::Null);
    assert_eq!(rig.reached(), ["a"]);
}
