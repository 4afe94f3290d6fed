//! Plays stories on this release, and saves the states that it leaves.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::state::{self, SETTLED, State, directory};
use crate::controller::tests::rig::{INTERNAL, Rig, annotated, on_port};
use crate::model::{Kind, ServiceKey};
use crate::simulator::Stage;
use crate::simulator::json::merge;

const RETAIN: (&str, &str) = ("azlb/reclaim-policy", "Retain");
const NO_FLOATING_IP: (&str, &str) = ("azure-disable-load-balancer-floating-ip", "true");
const RANGES: (&str, &str) =
    ("azure-allowed-ip-ranges", "198.51.100.0/24,10.200.0.0/16,2001:db8:aa::/48,fd00:0:0:aa::/64");
const DENY: (&str, &str) = ("azure-deny-all-except-load-balancer-source-ranges", "true");
const PIN: &str = "azure-load-balancer-ipv4";
const GROUP: &str = "azure-load-balancer-resource-group";
const PREFIX: &str = "azure-pip-prefix-id";

struct Story {
    rig: Rig,
    /// The state that the text so far ends in.
    saved: State,
    text: String,
}

fn key(name: &str) -> ServiceKey {
    ServiceKey::new("default", name)
}

fn dual_stack() -> Value {
    json!({ "spec": { "ipFamilies": ["IPv4", "IPv6"], "ipFamilyPolicy": "RequireDualStack" } })
}

impl Story {
    /// Adds a Service. Call [`Self::begin`] after the last.
    fn with(&self, name: &str, port: usize, annotations: &[(&str, &str)]) -> &Self {
        let mut patch = json!({ "spec": { "loadBalancerClass": self.rig.settings.owner.class() } });
        merge(&mut patch, on_port(port));
        merge(&mut patch, annotated(annotations));
        self.rig.create(name, patch);
        self
    }

    fn address(&self, name: &str) -> String {
        self.rig.address(&key(name)).to_string()
    }

    fn save(&mut self, heading: &str, state: State) {
        self.text += &format!("\n## {heading}\n{}", state.lines_since(&self.saved));
        self.saved = state;
    }

    async fn begin(&mut self) {
        self.rig.wait(70).await;
        for key in self.rig.cluster.services().iter().filter(|key| self.rig.cluster.condition(key).is_some()) {
            let condition = self.rig.cluster.condition(key).unwrap();
            assert!(condition.ready || condition.reason == "Paused", "{key}: {condition:?}");
        }
        self.save(SETTLED, State::of(&self.rig.azure, &self.rig.cluster));
    }

    /// Saves the state after each write that `change` causes, and the settled one.
    async fn then(&mut self, what: &str, change: impl FnOnce(&Self)) {
        let states = Arc::new(Mutex::new(Vec::new()));
        let (seen, cluster) = (states.clone(), self.rig.cluster.clone());
        self.rig.azure.after_write(move |azure, id, stage| {
            if stage == Stage::Accepted {
                seen.lock().unwrap().push((id.label(), State::of(azure, &cluster)));
            }
        });
        change(self);
        self.rig.wait(70).await;
        let states = std::mem::take(&mut *states.lock().unwrap());
        for (written, state) in states.into_iter().take_while(|(_, state)| !state.has_balancer_without_frontend()) {
            self.save(&format!("{what}: after a write to {written}"), state);
        }
        self.begin().await;
    }

    async fn edit(&mut self, what: &str, name: &str, patch: Value) {
        self.then(what, |it| it.rig.cluster.merge(&key(name), patch)).await;
    }

    async fn delete(&mut self, name: &str) {
        self.then(&format!("{name} is deleted"), |it| it.rig.cluster.delete(&key(name))).await;
    }

    async fn restore(&mut self, name: &str) {
        self.then(&format!("{name} is restored"), |it| it.rig.cluster.restore(&key(name))).await;
    }
}

async fn tell(name: &str, setup: &str, script: impl AsyncFnOnce(&mut Story)) {
    let rig = state::rig(setup);
    let mut story = Story { saved: State::of(&rig.azure, &rig.cluster), rig, text: format!("# {setup}\n") };
    script(&mut story).await;
    story.rig.stop().await;
    let folder = directory().join(std::env::var("AZLB_FORMAT").expect("AZLB_FORMAT names a new folder"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("{name}.txt")), story.text).unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "writes the folder testdata/upgrade/$AZLB_FORMAT"]
async fn save_states() {
    Box::pin(public_addresses()).await;
    Box::pin(shared_addresses()).await;
    Box::pin(access_and_links()).await;
    Box::pin(pools()).await;
}

async fn public_addresses() {
    tell("plain", "NIC pools", async |it| {
        it.then("web is created", |it| _ = it.with("web", 80, &[("azure-dns-label-name", "web")])).await;
        it.edit("web turns internal", "web", annotated(&[INTERNAL, ("azure-dns-label-name", "")])).await;
        it.delete("web").await;
    })
    .await;
    tell("retained", "NIC pools", async |it| {
        it.with("other", 70, &[]).with("web", 80, &[RETAIN]);
        it.begin().await;
        it.delete("web").await;
        it.then("web returns without Retain", |it| _ = it.with("web", 80, &[])).await;
        it.delete("web").await;
    })
    .await;
    tell("restored", "NIC pools", async |it| {
        it.with("other", 70, &[]).with("web", 80, &[]).with("api", 81, &[]);
        it.begin().await;
        it.restore("web").await;
        it.delete("web").await;
        it.restore("api").await;
        it.edit("api turns internal", "api", annotated(&[INTERNAL])).await;
        it.restore("other").await;
        it.delete("other").await;
    })
    .await;
    tell("prefixed", "NIC pools", async |it| {
        let block = it.rig.id(Kind::PublicIpPrefix, "block");
        it.rig.azure.insert(&block, json!({ "properties": { "ipPrefix": "198.18.7.0/30" } }));
        it.with("other", 70, &[]).with("web", 80, &[(PREFIX, block.as_str())]).with("api", 81, &[]);
        it.begin().await;
        it.edit("api moves into the prefix", "api", annotated(&[(PREFIX, block.as_str())])).await;
        it.edit("web leaves the prefix", "web", annotated(&[(PREFIX, "")])).await;
        it.delete("api").await;
    })
    .await;
    tell("other-group", "NIC pools", async |it| {
        it.with("other", 70, &[]).with("web", 80, &[(GROUP, "far")]).with("api", 81, &[(GROUP, "far")]);
        it.begin().await;
        it.edit("web moves to the cluster's group", "web", annotated(&[(GROUP, "")])).await;
        it.edit("api turns internal", "api", annotated(&[(GROUP, ""), INTERNAL])).await;
    })
    .await;
    tell("pinned", "NIC pools", async |it| {
        let own = json!({ "sku": { "name": "Standard" }, "properties": { "publicIPAllocationMethod": "Static" } });
        it.rig.azure.insert(&it.rig.id(Kind::PublicIp, "users-own"), own);
        it.with("other", 70, &[]).with("web", 80, &[]).with("db", 81, &[INTERNAL, (PIN, "10.0.0.50")]);
        it.begin().await;
        it.edit("web names the user's address", "web", annotated(&[("azure-pip-name", "users-own")])).await;
        it.edit("db is pinned elsewhere", "db", annotated(&[(PIN, "10.0.0.60")])).await;
        it.restore("db").await;
        it.delete("web").await;
        it.delete("db").await;
    })
    .await;
    tell("dual-stack", "NIC pools", async |it| {
        it.with("web", 80, &[]).with("db", 81, &[INTERNAL]);
        it.rig.cluster.merge(&key("db"), dual_stack());
        it.begin().await;
        it.edit("web gains IPv6", "web", dual_stack()).await;
        it.restore("web").await;
        it.edit("web loses IPv6", "web", json!({ "spec": { "ipFamilyPolicy": "SingleStack" } })).await;
        it.delete("db").await;
    })
    .await;
}

async fn shared_addresses() {
    for (name, setup, kind) in [
        ("shared", "NIC pools", &[][..]),
        ("shared-internal", "NIC pools", &[INTERNAL]),
        ("shared-in-a-class", "a class", &[]),
    ] {
        tell(name, setup, async |it| {
            it.with("other", 70, kind).with("maker", 80, kind);
            it.rig.settle().await;
            let address = it.address("maker");
            let sharing = [kind, &[(PIN, &address), RANGES]].concat();
            it.with("second", 81, &sharing).with("third", 82, &sharing);
            it.begin().await;
            it.delete("maker").await;
            it.edit("second turns into a ClusterIP", "second", json!({ "spec": { "type": "ClusterIP" } })).await;
            if kind.is_empty() {
                it.edit("third turns internal", "third", annotated(&[(PIN, ""), INTERNAL])).await;
            }
            it.delete("third").await;
        })
        .await;
    }
    tell("shared-to-the-end", "NIC pools", async |it| {
        it.with("other", 70, &[]).with("maker", 80, &[]);
        it.rig.settle().await;
        it.with("sharer", 81, &[(PIN, &it.address("maker"))]);
        it.begin().await;
        it.delete("maker").await;
        it.delete("sharer").await;
    })
    .await;
}

async fn access_and_links() {
    tell("restricted", "NIC pools", async |it| {
        let additional = ("azure-additional-public-ips", "198.18.9.9");
        it.with("web", 80, &[RANGES, additional]).with("db", 81, &[INTERNAL, RANGES, DENY]).with(
            "open",
            82,
            &[INTERNAL],
        );
        it.begin().await;
        it.edit("db moves to a subnet", "db", annotated(&[("azure-load-balancer-internal-subnet", "services")])).await;
        it.delete("web").await;
        it.delete("db").await;
    })
    .await;
    tell("no-floating-ip", "NIC pools", async |it| {
        it.with("web", 80, &[NO_FLOATING_IP]).with("api", 81, &[RANGES]);
        it.begin().await;
        it.edit("api gives up floating IP", "api", annotated(&[NO_FLOATING_IP])).await;
        it.restore("web").await;
        it.delete("api").await;
    })
    .await;
    tell("denied-nodes", "NIC pools", async |it| {
        it.with("open", 80, &[INTERNAL]).with("db", 81, &[INTERNAL, RANGES, DENY, NO_FLOATING_IP]);
        it.begin().await;
        it.delete("db").await;
    })
    .await;
    tell("private-link", "NIC pools", async |it| {
        let link = [INTERNAL, ("azure-pls-create", "true")];
        let named = [&link[..], &[("azure-pls-name", "mine"), ("azure-pls-resource-group", "far")]].concat();
        it.with("open", 70, &[INTERNAL]).with("db", 80, &link).with("far", 81, &named);
        it.rig.settle().await;
        let mine = it.rig.azure.group().sibling("far").resource(Kind::PrivateLink, "mine");
        it.rig.azure.insert(&mine.child("privateEndpointConnections", "guest"), json!({ "properties": {} }));
        it.begin().await;
        it.delete("far").await;
        it.edit("db turns public", "db", annotated(&[(INTERNAL.0, ""), ("azure-pls-create", "")])).await;
    })
    .await;
}

async fn pools() {
    let selector = ("azlb/node-selector", "role=edge");
    for (name, setup) in [("own-pool", "address pools"), ("own-pool-in-a-class", "a class")] {
        tell(name, setup, async |it| {
            it.with("web", 80, &[selector, RETAIN]).with("api", 81, &[]);
            it.begin().await;
            it.edit("api selects nodes", "api", annotated(&[selector])).await;
            it.delete("web").await;
            it.delete("api").await;
        })
        .await;
    }
    tell("two-balancers", "two load balancers", async |it| {
        let on = |name| ("azure-load-balancer-configurations", name);
        it.with("other", 70, &[on("kubernetes")]).with("web", 80, &[on("kubernetes")]).with("api", 81, &[on("edge")]);
        it.begin().await;
        it.edit("web turns Local", "web", json!({ "spec": { "externalTrafficPolicy": "Local" } })).await;
        it.edit("web moves to the other load balancer", "web", annotated(&[on("edge")])).await;
        it.delete("web").await;
    })
    .await;
}
