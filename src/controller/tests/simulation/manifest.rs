//! How a wish is written as a Service.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::wish::{ADDITIONAL, Address, CHOSEN, Extra, FAR, PREFIX, PROBED_PORT, USER_IP, Wish, twin};
use super::world::World;
use crate::config::Settings;
use crate::controller::tests::clock::on_paused_clock;
use crate::model::{Family, Kind};
use crate::simulator::json::merge;

pub const SERVICE_TAG: &str = "AzureFrontDoor.Backend";
pub const LINK_NAME: &str = "partner";
pub const LINK_ADDRESS: &str = "10.0.0.200";
const SUBSCRIPTION: &str = "00000000-0000-4000-8000-000000000002";

#[derive(Default)]
struct Annotations(BTreeMap<String, String>);

impl Annotations {
    /// Keys without a slash get upstream's prefix.
    fn set(&mut self, key: &str, value: impl ToString) {
        let key = if key.contains('/') { key.to_owned() } else { format!("service.beta.kubernetes.io/{key}") };
        self.0.insert(key, value.to_string());
    }

    fn when(&mut self, applies: bool, pairs: &[(&str, &str)]) {
        pairs.iter().filter(|_| applies).for_each(|(key, value)| self.set(key, value));
    }
}

impl Wish {
    /// Turns any Service into this one.
    pub fn write(&self, service: &mut Service, settings: &Settings) {
        let ports = self.ports.iter().map(|(protocol, port)| {
            json!({ "name": format!("{protocol}-{port}").to_lowercase(), "protocol": protocol.to_string(), "port": port })
        });
        let ranges =
            Some(self.ranges()).filter(|it| self.balanced && !it.is_empty() && !self.has(Extra::AnnotatedRanges));
        let mut spec = json!(service.spec);
        let patch = json!({
            "type": if self.balanced { "LoadBalancer" } else { "ClusterIP" },
            "loadBalancerClass": settings.owner.class(),
            "ipFamilies": self.families.iter().map(|family| family.as_str()).collect::<Value>(),
            "ipFamilyPolicy": if self.families.len() > 1 { "RequireDualStack" } else { "SingleStack" },
            "ports": ports.collect::<Value>(),
            "loadBalancerSourceRanges": ranges,
            "externalTrafficPolicy": if self.local { "Local" } else { "Cluster" },
        });
        merge(&mut spec, patch);
        service.spec = serde_json::from_value(spec).unwrap();
        let mut annotations = Annotations::default();
        self.describe_address(&mut annotations, settings);
        self.describe_rules(&mut annotations);
        self.describe_the_rest(&mut annotations);
        service.metadata.annotations = Some(annotations.0);
    }

    fn describe_address(&self, annotations: &mut Annotations, settings: &Settings) {
        annotations.when(self.internal, &[("azure-load-balancer-internal", "true")]);
        for family in self.families.iter().copied() {
            let suffix = if family == Family::V6 { "-ipv6" } else { "" };
            match self.address {
                Address::Generated => {}
                Address::Prefixed => {
                    let prefix = settings.public_ip_group.resource(Kind::PublicIpPrefix, &twin(PREFIX, family));
                    annotations.set(&format!("azure-pip-prefix-id{suffix}"), prefix);
                }
                Address::Far => annotations.set("azure-load-balancer-resource-group", FAR),
                Address::Subnet => annotations.set("azure-load-balancer-internal-subnet", "services"),
                Address::UsersOwn => annotations.set(&format!("azure-pip-name{suffix}"), twin(USER_IP, family)),
                Address::Shared(address) => {
                    annotations.set(&format!("azure-load-balancer-{}", family.as_str().to_lowercase()), address);
                }
            }
        }
        if let Some(label) = self.dns_label() {
            annotations.set("azure-dns-label-name", label);
            annotations.set("azure-pip-tags", "cost=shop");
        }
        annotations
            .when(self.has(Extra::IpTagged) && !self.internal, &[("azure-pip-ip-tags", "RoutingPreference=Internet")]);
        annotations.when(self.has(Extra::Additional), &[("azure-additional-public-ips", &ADDITIONAL.to_string())]);
        annotations.when(self.retain, &[("azlb/reclaim-policy", "Retain")]);
    }

    fn describe_rules(&self, annotations: &mut Annotations) {
        let tuning = [
            ("azure-load-balancer-tcp-idle-timeout", "30"),
            ("azure-load-balancer-disable-tcp-reset", "true"),
            ("azure-load-balancer-health-probe-protocol", "http"),
            ("azure-load-balancer-health-probe-request-path", "/ready"),
            ("azure-load-balancer-health-probe-interval", "10"),
            ("azure-load-balancer-health-probe-num-of-probe", "3"),
        ];
        annotations.when(self.has(Extra::Tuned), &tuning);
        annotations.when(self.invalid, &[("azure-load-balancer-tcp-idle-timeout", "soon")]);
        annotations.when(!self.floating_ip, &[("azure-disable-load-balancer-floating-ip", "true")]);
        annotations.when(self.has(Extra::HaPorts), &[("azure-load-balancer-enable-high-availability-ports", "true")]);
        if let Some(port) = self.tuned_port() {
            let probed = PROBED_PORT.to_string();
            for (key, value) in [
                ("protocol", "https"),
                ("request-path", "/port"),
                ("interval", "7"),
                ("num-of-probe", "4"),
                ("port", &probed),
            ] {
                annotations.set(&format!("port_{port}_health-probe_{key}"), value);
            }
        }
        for (port, key) in [(self.idle_port(), "no_lb_rule"), (self.unprobed_port(), "no_probe_rule")] {
            port.into_iter().for_each(|port| annotations.set(&format!("port_{port}_{key}"), "true"));
        }
    }

    fn describe_the_rest(&self, annotations: &mut Annotations) {
        if let [first, rest @ ..] = &self.ranges()[..]
            && self.has(Extra::AnnotatedRanges)
        {
            annotations.set("load-balancer-source-ranges", first);
            annotations.set("azure-allowed-ip-ranges", rest.join(","));
            annotations.set("azure-allowed-service-tags", SERVICE_TAG);
        }
        annotations.when(self.deny_all, &[("azure-deny-all-except-load-balancer-source-ranges", "true")]);
        annotations.when(self.has(Extra::OwnSecurity), &[("azure-disable-load-balancer-nsg-rule", "true")]);
        annotations.when(self.has(Extra::Link), &[("azure-pls-create", "true")]);
        let link = [
            ("azure-pls-name", LINK_NAME),
            ("azure-pls-resource-group", FAR),
            ("azure-pls-ip-configuration-subnet", "nodes"),
            ("azure-pls-ip-configuration-ip-address-count", "2"),
            ("azure-pls-ip-configuration-ip-address", LINK_ADDRESS),
            ("azure-pls-fqdns", "db.example"),
            ("azure-pls-visibility", "*"),
            ("azure-pls-auto-approval", SUBSCRIPTION),
            ("azure-pls-proxy-protocol", "true"),
        ];
        annotations.when(self.has(Extra::TunedLink), &link);
        annotations.when(self.has(Extra::Placed), &[("azure-load-balancer-configurations", "second")]);
        annotations.when(self.has(Extra::SelectsNodes), &[("azlb/node-selector", CHOSEN)]);
        annotations.when(self.paused, &[("azlb/paused", "true")]);
    }
}

#[test]
fn the_stories_use_every_annotation() {
    let mut unused: BTreeSet<String> = crate::intent::annotation_keys().collect();
    for seed in 0..2000 {
        on_paused_clock(seed, async {
            let mut world = World::new(seed);
            world.perhaps_inherit();
            for _ in 0..20 {
                world.change_service();
                let services = world.cluster.services().into_iter().filter_map(|key| world.cluster.get(&key));
                for key in services.flat_map(|it| it.metadata.annotations.unwrap_or_default().into_keys()) {
                    let port = key.split('_').nth(1).map_or(String::new(), |port| format!("_{port}_"));
                    unused.remove(&if port.is_empty() { key } else { key.replacen(&port, "_<N>_", 1) });
                }
            }
        });
        if unused.is_empty() {
            return;
        }
    }
    panic!("no story uses {unused:#?}. Add it to `Wish`, and check its effect in `details.rs`");
}
