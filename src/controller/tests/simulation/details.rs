//! What a settled Service's annotations come to in Azure's documents, beyond where its traffic goes.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::ledger::{Record, Verdict};
use super::manifest::{LINK_ADDRESS, LINK_NAME, SERVICE_TAG};
use super::wish::{ADDITIONAL, Address, Extra, FAR, PREFIX, PROBED_PORT, Sources, USER_IP, Wish, is_private, twin};
use super::world::World;
use crate::model::{Family, Kind, Protocol, ServiceKey};
use crate::simulator::Listener;
use crate::simulator::json::{address, child, children, is, items, one_or_many, property, reference, references, text};

fn expect(what: &str, found: impl Into<Value>, wanted: impl Into<Value>) -> Verdict {
    let (found, wanted) = (found.into(), wanted.into());
    if found == wanted { Ok(()) } else { Err(format!("has {found} as its {what} rather than {wanted}")) }
}

fn properties<const N: usize>(part: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| property(part, name).clone()).collect()
}

impl World {
    pub fn check_address(&self, wish: &Wish, published: IpAddr) -> Verdict {
        expect("kind of address", is_private(published), wish.internal)?;
        let family = Family::of(published);
        if let Address::Shared(shared) = wish.address {
            return expect("address", published.to_string(), shared.to_string());
        }
        if wish.internal {
            let is_in_services = ["10.1.0.", "fd00:0:0:1:"].iter().any(|it| published.to_string().starts_with(it));
            return expect("other subnet", is_in_services, wish.address == Address::Subnet);
        }
        let ips = self.azure.list(Kind::PublicIp);
        let ip = ips.iter().find(|ip| address(property(ip, "ipAddress")) == Some(published));
        let ip = ip.ok_or_else(|| format!("publishes {published}, which no public IP has"))?;
        let prefix = reference(ip, "publicIPPrefix").and_then(|id| id.rsplit('/').next());
        expect("user's address", ip["name"] == twin(USER_IP, family), wish.address == Address::UsersOwn)?;
        expect("prefix", prefix, (wish.address == Address::Prefixed).then(|| twin(PREFIX, family)))?;
        expect("other group", text(&ip["id"]).contains(&format!("/{FAR}/")), wish.address == Address::Far)?;
        expect("number of IP tags", children(ip, "ipTags").len(), usize::from(wish.has(Extra::IpTagged)))?;
        wish.dns_label().map_or(Ok(()), |label| {
            expect("DNS label", property(ip, "dnsSettings")["domainNameLabel"].clone(), label)?;
            expect("tag", ip["tags"]["cost"].clone(), "shop")
        })
    }

    pub fn check_rule(&self, key: &ServiceKey, Record { wish, .. }: &Record, listener: &Listener) -> Verdict {
        let id = self.settings.balancer_group.resource(Kind::LoadBalancer, &listener.balancer);
        let balancer = self.azure.get(&id).unwrap();
        let rule = children(&balancer, "loadBalancingRules").iter().find(|it| it["name"] == listener.rule);
        let rule = rule.ok_or("has a rule that is about to go")?;
        if wish.has(Extra::Placed) {
            expect("choice of load balancer", listener.balancer.starts_with("second"), true)?;
        }
        let is_tuned = wish.has(Extra::Tuned);
        expect("idle timeout", property(rule, "idleTimeoutInMinutes").clone(), if is_tuned { 30 } else { 4 })?;
        expect(
            "TCP reset",
            *property(rule, "enableTcpReset") == true,
            !is_tuned && listener.protocol == Protocol::Tcp,
        )?;
        if wish.has(Extra::Link) {
            self.check_link(wish, reference(rule, "frontendIPConfiguration").unwrap())?;
        }
        if wish.has(Extra::HaPorts) {
            return Ok(());
        }
        let probe = reference(rule, "probe").and_then(|id| child(&balancer, "probes", id));
        let probe =
            probe.map(|it| properties(it, ["protocol", "port", "requestPath", "intervalInSeconds", "probeThreshold"]));
        expect(&format!("probe of {}", listener.rule), probe, self.wanted_probe(key, wish, listener))
    }

    fn wanted_probe(&self, key: &ServiceKey, wish: &Wish, Listener { protocol, port, .. }: &Listener) -> Value {
        let spec = json!(self.cluster.get(key).unwrap().spec);
        let own = items(&spec["ports"]).iter().find(|it| it["port"] == *port && it["protocol"] == protocol.to_string());
        let (interval, count) = if wish.has(Extra::Tuned) { (10, 3) } else { (5, 2) };
        let shared = self.settings.shared_probe.as_ref().filter(|_| !wish.local);
        let (is_tcp, node_port) = (*protocol == Protocol::Tcp, own.map(|it| &it["nodePort"]));
        match shared {
            _ if wish.unprobed_port() == Some(*port) => Value::Null,
            Some(shared) => json!(["Http", shared.port, shared.path, 5, 2]),
            None if is_tcp && wish.tuned_port() == Some(*port) => json!(["Https", PROBED_PORT, "/port", 7, 4]),
            None if wish.local => json!(["Http", spec["healthCheckNodePort"], "/healthz", interval, count]),
            None if !is_tcp => Value::Null,
            None if wish.has(Extra::Tuned) => json!(["Http", node_port, "/ready", interval, count]),
            None => json!(["Tcp", node_port, null, interval, count]),
        }
    }

    fn check_link(&self, wish: &Wish, frontend: &str) -> Verdict {
        let links = self.azure.list(Kind::PrivateLink);
        let is_on_it = |it: &&Value| references(it, "loadBalancerFrontendIpConfigurations").any(|id| id == frontend);
        let link = links.iter().find(is_on_it).filter(|it| is(property(it, "provisioningState"), "Succeeded"));
        let link = link.ok_or("has no private link service")?;
        let addresses = children(link, "ipConfigurations");
        if !wish.has(Extra::TunedLink) {
            return expect("number of link addresses", addresses.len(), 1);
        }
        let found = json!([
            link["name"],
            text(&link["id"]).contains(&format!("/{FAR}/")),
            addresses.len(),
            property(&addresses[0], "privateIPAddress"),
            properties(link, ["fqdns", "enableProxyProtocol"]),
            property(link, "visibility")["subscriptions"],
            items(&property(link, "autoApproval")["subscriptions"]).len(),
        ]);
        expect("link", found, json!([LINK_NAME, true, 2, LINK_ADDRESS, [["db.example"], true], ["*"], 1]))
    }

    /// The security rules that no simulated client would miss.
    pub fn check_entries(&self, wish: &Wish, published: &[IpAddr]) -> Verdict {
        let group = self.azure.get(&self.settings.security_group).unwrap();
        let rules = children(&group, "securityRules");
        let names = |rule: &Value, address: &IpAddr| {
            one_or_many(rule, "destinationAddressPrefix", "destinationAddressPrefixes").contains(&&*address.to_string())
        };
        let is_named = |address: &IpAddr| rules.iter().any(|rule| names(rule, address));
        if wish.has(Extra::OwnSecurity) {
            let additional = (!self.allowances.may_have_orphaned_additional()).then_some(&ADDITIONAL);
            return expect("entry in the security group", published.iter().chain(additional).any(is_named), false);
        }
        let is_restricted = wish.sources != Sources::Anyone;
        if wish.has(Extra::Additional) && wish.families.contains(&Family::V4) && (is_restricted || !wish.internal) {
            expect("entry for its additional address", is_named(&ADDITIONAL), true)?;
        }
        if is_restricted && wish.has(Extra::AnnotatedRanges) {
            let has_tag = rules.iter().any(|rule| property(rule, "sourceAddressPrefix") == SERVICE_TAG);
            expect("rule for its service tag", has_tag, true)?;
        }
        Ok(())
    }
}
