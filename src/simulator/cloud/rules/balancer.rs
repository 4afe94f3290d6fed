//! Load balancers and their pools.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::shared::{BALANCER_RULES, FRONTENDS, LINKED_FRONTENDS, collections, require_provisioned, unresolved};
use crate::model::{Kind, ResourceId};
use crate::simulator::cloud::members::{ADDRESSES, pools_of};
use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::cloud::store::{State, Store};
use crate::simulator::json::*;

pub fn check(store: &Store, id: &ResourceId, old: &Value, new: &Value) -> Result<(), Refusal> {
    let count = |collection| children(new, collection).len();
    require!(
        old.is_null() || is(&new["sku"]["name"], text(&old["sku"]["name"])),
        "SkuCannotBeChangedOnUpdate",
        "The SKU of {id} is fixed."
    );
    require!(count(FRONTENDS) <= 600, "FrontendIPConfigurationCountLimitReached", "{id} has more than 600 frontends.");
    require!(
        count("loadBalancingRules") + count("inboundNatRules") <= 1500,
        "RuleCountLimitReached",
        "{id} has more than 1500 rules."
    );
    require!(count("outboundRules") <= 600, "OutboundRuleCountLimitReached", "{id} has more than 600 outbound rules.");
    require!(
        count(FRONTENDS) > 0 || children(old, FRONTENDS).is_empty(),
        "DeletingAllIpConfigsInLoadbalancerNotSupported",
        "Only the deletion of {id} removes its last frontend."
    );
    check_frontends(store, id, old, new)?;
    check_references(new)?;
    check_rules(new)?;
    children(new, "probes").iter().try_for_each(check_probe)?;
    check_removals(store, old, new)?;
    check_members(store, id, new)
}

fn check_frontends(store: &Store, id: &ResourceId, old: &Value, new: &Value) -> Result<(), Refusal> {
    let holders = store.frontends_by_public_ip();
    let (mut used, mut sides) = (BTreeSet::new(), BTreeSet::new());
    for frontend in children(new, FRONTENDS) {
        let name = text(&frontend["id"]);
        let (public_ip, internal) = (reference(frontend, "publicIPAddress"), reference(frontend, "subnet").is_some());
        let public = public_ip.or(reference(frontend, "publicIPPrefix")).is_some();
        require!(public != internal, "FrontendIPConfigHasNoSubnetOrPublicIP", "{name} needs a subnet or a public IP.");
        sides.insert(internal);
        require!(sides.len() == 1, "LoadBalancerMixesPublicAndPrivateFrontends", "{name} is of the other kind.");
        let Some(public_ip) = public_ip else {
            let same =
                child(old, FRONTENDS, name).is_none_or(|before| items(&before["zones"]) == items(&frontend["zones"]));
            require!(same, "ResourceAvailabilityZonesCannotBeModified", "The zones of {name} are fixed.");
            continue;
        };
        let stored = store.find(Kind::PublicIp, public_ip).ok_or_else(|| unresolved(public_ip, frontend))?;
        require_provisioned(stored)?;
        let elsewhere =
            holders.get(stored.id.folded()).is_some_and(|it| !parent_of(it).eq_ignore_ascii_case(id.as_str()));
        require!(
            used.insert(&stored.id) && !elsewhere,
            "PublicIPReferencedByMultipleIPConfigs",
            "{public_ip} of {name} is in use."
        );
        let alike = is(&stored.document["sku"]["name"], text(&new["sku"]["name"]));
        require!(alike, "PublicIPAndLBSkuDoNotMatch", "{public_ip} of {name} has another SKU.");
    }
    Ok(())
}

fn check_references(balancer: &Value) -> Result<(), Refusal> {
    let parts = collections(Kind::LoadBalancer).iter().flat_map(|collection| references(balancer, collection));
    let parts: BTreeSet<String> = parts.map(str::to_lowercase).collect();
    for rule in BALANCER_RULES.iter().flat_map(|collection| children(balancer, collection)) {
        let single = ["frontendIPConfiguration", "backendAddressPool", "probe"].map(|name| reference(rule, name));
        let mut targets = single
            .into_iter()
            .flatten()
            .chain(references(rule, FRONTENDS))
            .chain(references(rule, "backendAddressPools"));
        if let Some(missing) = targets.find(|target| !parts.contains(&target.to_lowercase())) {
            return Err(unresolved(missing, rule));
        }
    }
    Ok(())
}

fn check_rules(balancer: &Value) -> Result<(), Refusal> {
    let (mut fronts, mut backs) = (BTreeMap::new(), BTreeMap::new());
    for rule in children(balancer, "loadBalancingRules").iter().chain(children(balancer, "inboundNatRules")) {
        let name = text(&rule["id"]);
        let protocol = text(property(rule, "protocol")).to_lowercase();
        let [front, back] = ["frontendPort", "backendPort"].map(|port| property(rule, port).as_u64());
        let [frontend, pool] =
            ["frontendIPConfiguration", "backendAddressPool"].map(|it| reference(rule, it).map(str::to_lowercase));
        let lowest = u64::from(protocol != "all");
        let valid = front.is_none_or(|port| (lowest..=65534).contains(&port))
            && back.is_none_or(|port| (lowest..=65535).contains(&port));
        require!(valid, "PortValueIsOutOfRange", "A port of {name} is out of range.");
        let timeout = property(rule, "idleTimeoutInMinutes").as_u64().unwrap_or(4);
        require!(
            (4..=100).contains(&timeout),
            "IdleTimeoutIsOutOfRange",
            "The idle timeout of {name} is out of range."
        );
        require!(
            protocol != "all" || is_internal(balancer),
            "HaPortsNeedInternalLoadBalancer",
            "{name} is on a public frontend."
        );
        if let Some(other) = front.and_then(|port| fronts.insert((frontend, protocol.clone(), port), name)) {
            return Err(Refusal::invalid(
                "RulesOfSameProtocolUseSameFrontendPort",
                format!("{other} and {name} share a port."),
            ));
        }
        let translated = pool.filter(|_| *property(rule, "enableFloatingIP") != true);
        if let Some(other) = translated.and_then(|pool| backs.insert((pool, protocol, back), name)) {
            return Err(Refusal::invalid(
                "RulesUseSameBackendPortProtocolAndPool",
                format!("{other} and {name} share a backend port."),
            ));
        }
    }
    Ok(())
}

fn check_probe(probe: &Value) -> Result<(), Refusal> {
    let name = text(&probe["id"]);
    let port = property(probe, "port").as_u64().unwrap_or_default();
    let interval = property(probe, "intervalInSeconds").as_u64().unwrap_or(15);
    let fits = is(property(probe, "protocol"), "Tcp") == text(property(probe, "requestPath")).is_empty();
    require!((1..=65535).contains(&port), "PortValueIsOutOfRange", "The port of {name} is out of range.");
    require!(interval >= 5, "ProbeIntervalIsOutOfRange", "The interval of {name} is under 5 seconds.");
    require!(fits, "ProbeRequestPathDoesNotMatchProtocol", "{name} needs a path for HTTP and HTTPS, and only then.");
    Ok(())
}

/// What scale sets and private link services hold on to. A plain NIC just loses its membership.
pub fn check_removals(store: &Store, old: &Value, new: &Value) -> Result<(), Refusal> {
    let gone = |collection| references(old, collection).filter(move |id| child(new, collection, id).is_none());
    for pool in gone("backendAddressPools") {
        for user in store.all(Kind::ScaleSet).chain(store.all(Kind::Instance)) {
            let holds = user.versions().any(|version| pools_of(user.id.kind(), version).contains(&pool.to_lowercase()));
            require!(!holds, "LoadBalancerInUseByVirtualMachineScaleSet", "{pool} is in use by {}.", user.id);
        }
    }
    for service in store.all(Kind::PrivateLink) {
        for frontend in references(&service.document, LINKED_FRONTENDS) {
            let stays = child(old, FRONTENDS, frontend).is_none() || child(new, FRONTENDS, frontend).is_some();
            require!(
                stays,
                "CannotDeleteLoadBalancerWithPrivateLinkService",
                "{frontend} is in use by {}.",
                service.id
            );
        }
    }
    Ok(())
}

fn check_members(store: &Store, id: &ResourceId, new: &Value) -> Result<(), Refusal> {
    let mut rules: BTreeMap<String, usize> = BTreeMap::new();
    let others = store.all(Kind::LoadBalancer).filter(|other| other.id != *id).map(|other| &other.document);
    for rule in others.chain([new]).flat_map(|balancer| children(balancer, "loadBalancingRules")) {
        *rules.entry(reference(rule, "backendAddressPool").unwrap_or_default().to_lowercase()).or_default() += 1;
    }
    for member in store.attachable() {
        let pools = pools_of(member.id.kind(), &member.document);
        if !pools.iter().any(|pool| parent_of(pool) == id.folded()) {
            continue;
        }
        if member.id.kind() == Kind::Nic && matches!(member.state, State::Failed | State::Deleting) {
            require_provisioned(member)?;
        }
        let total: usize = pools.iter().filter_map(|pool| rules.get(pool)).sum();
        require!(
            total <= 300,
            "RulesPerNicLimitReached",
            "{} would be behind {total} rules; the limit is 300.",
            member.id
        );
    }
    Ok(())
}

/// Judges the body of a PUT to a pool's own URL.
pub fn check_pool(store: &Store, id: &ResourceId, pool: &Value) -> Result<(), Refusal> {
    let has_nics = store.attachable().any(|member| pools_of(member.id.kind(), &member.document).contains(id.folded()));
    require!(
        !has_nics || store.holds_addresses(id.as_str()),
        "ModificationOfNICIpConfigBackendPoolNotSupported",
        "{id} holds NICs."
    );
    let entries = children(pool, ADDRESSES);
    require!(entries.len() <= 5000, "BackendAddressCountLimitReached", "{id} has more than 5000 addresses.");
    let (mut names, mut addresses) = (BTreeSet::new(), BTreeSet::new());
    for entry in entries {
        let (name, own) = (text(&entry["name"]), address(property(entry, "ipAddress")));
        let network = reference(entry, "virtualNetwork").or(reference(pool, "virtualNetwork"));
        let network = network.or(reference(entry, "subnet").map(parent_of)).unwrap_or_default();
        require!(
            !name.is_empty() && names.insert(name.to_lowercase()),
            "DuplicateResourceName",
            "{id} has the entry '{name}' twice."
        );
        require!(
            own.is_some() && addresses.insert(own),
            "InvalidBackendAddress",
            "{name} in {id} needs an address of its own."
        );
        require!(
            store.find(Kind::VirtualNetwork, network).is_some(),
            "InvalidResourceReference",
            "{name} in {id} has no network."
        );
        require!(
            own.is_some_and(|own| store.is_private(own)),
            "InvalidBackendAddress",
            "{name} lies outside its network."
        );
    }
    Ok(())
}

pub fn is_internal(balancer: &Value) -> bool {
    children(balancer, FRONTENDS).iter().any(|frontend| reference(frontend, "subnet").is_some())
}
