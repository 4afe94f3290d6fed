//! Stored documents as a GET shows them: with ETags, provisioning states and read-only back references.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::members::{ADDRESSES, Attachment, attachments, interfaces};
use super::rules::{BALANCER_RULES, FRONTENDS, LINKED_FRONTENDS, collections};
use super::store::{Store, Stored, holder, stored_id};
use crate::model::{Kind, ResourceId};
use crate::simulator::json::*;

/// Indexes are built once, however many resources a request shows.
pub struct View<'a> {
    store: &'a Store,
    instance_view: bool,
    members: OnceCell<BTreeMap<String, Vec<Attachment<'a>>>>,
    frontends: OnceCell<BTreeMap<String, &'a str>>,
}

impl<'a> View<'a> {
    pub fn new(store: &'a Store, instance_view: bool) -> Self {
        Self { store, instance_view, members: OnceCell::new(), frontends: OnceCell::new() }
    }

    pub fn resource(&self, id: &ResourceId) -> Option<Value> {
        if id.kind() == Kind::InstanceNic {
            let instance = self.store.find(Kind::Instance, parent_of(id.as_str()))?;
            return instance_nics(instance).into_iter().find(|nic| is(&nic["id"], id.as_str()));
        }
        let mut whole = self.show(self.store.get(&stored_id(id))?);
        let Some((_, collection)) = holder(id.kind()) else { return Some(whole) };
        children_mut(&mut whole, collection).iter_mut().find(|part| is(&part["id"], id.as_str())).map(Value::take)
    }

    pub fn show(&self, stored: &Stored) -> Value {
        let mut document = stored.document.clone();
        let (etag, state) = (stored.etag(), format!("{:?}", stored.state));
        let stamp = |resource: &mut Value| {
            resource["etag"] = etag.as_str().into();
            resource["properties"]["provisioningState"] = state.as_str().into();
        };
        stamp(&mut document);
        for collection in collections(stored.id.kind()) {
            children_mut(&mut document, collection).iter_mut().for_each(stamp);
        }
        match stored.id.kind() {
            Kind::PublicIp => {
                let frontend =
                    self.frontends.get_or_init(|| self.store.frontends_by_public_ip()).get(stored.id.folded());
                set_property(&mut document, "ipConfiguration", frontend.map_or(Value::Null, |id| link(id)));
            }
            Kind::LoadBalancer => self.add_back_references(&stored.document, &mut document),
            Kind::Vm | Kind::Instance if !self.instance_view => drop(take_property(&mut document, "instanceView")),
            _ => {}
        }
        document
    }

    fn add_back_references(&self, stored: &Value, balancer: &mut Value) {
        for rules in BALANCER_RULES {
            let mut users: BTreeMap<String, Vec<Value>> = BTreeMap::new();
            for rule in children(stored, rules) {
                let parts =
                    ["frontendIPConfiguration", "backendAddressPool", "probe"].map(|name| reference(rule, name));
                for part in parts.into_iter().flatten().chain(references(rule, FRONTENDS)) {
                    users.entry(part.to_lowercase()).or_default().push(link(text(&rule["id"])));
                }
            }
            for collection in [FRONTENDS, "backendAddressPools", "probes"] {
                for part in children_mut(balancer, collection) {
                    set_property(part, rules, users.remove(&text(&part["id"]).to_lowercase()).into());
                }
            }
        }
        for service in self.store.all(Kind::PrivateLink) {
            for frontend in children_mut(balancer, FRONTENDS) {
                if references(&service.document, LINKED_FRONTENDS).any(|id| is(&frontend["id"], id)) {
                    set_property(frontend, "privateLinkServices", json!([link(service.id.as_str())]));
                }
            }
        }
        let members = self.members.get_or_init(|| self.store.members());
        for pool in children_mut(balancer, "backendAddressPools") {
            let Some(members) = members.get(&text(&pool["id"]).to_lowercase()) else { continue };
            let ids: Vec<String> = members.iter().map(Attachment::id).collect();
            let (pool_id, etag) = (text(&pool["id"]).to_owned(), pool["etag"].clone());
            let entry = |(index, id): (usize, &String)| {
                json!({
                    "name": format!("member-{index}"),
                    "id": format!("{pool_id}/{ADDRESSES}/member-{index}"),
                    "etag": etag,
                    "type": "Microsoft.Network/loadBalancers/backendAddressPools/loadBalancerBackendAddresses",
                    "properties": { "provisioningState": "Succeeded", "networkInterfaceIPConfiguration": link(id) },
                })
            };
            set_property(pool, "backendIPConfigurations", ids.iter().map(|id| link(id)).collect());
            set_property(pool, ADDRESSES, ids.iter().enumerate().map(entry).collect());
        }
    }
}

/// The NICs of a uniform scale set's instance, which can only be read.
pub fn instance_nics(instance: &Stored) -> Vec<Value> {
    let show = |interface: &Value| {
        let own = attachments(instance, &instance.document)
            .filter(|attachment| std::ptr::eq(attachment.interface, interface));
        let configurations = own.map(|attachment| {
            let mut configuration = attachment.configuration.clone();
            let address = attachment.address.map(|address| address.to_string());
            merge(&mut configuration, json!({ "id": attachment.id(), "properties": { "privateIPAddress": address } }));
            configuration
        });
        json!({
            "id": format!("{}/networkInterfaces/{}", instance.id, text(&interface["name"])),
            "name": interface["name"],
            "etag": instance.etag(),
            "properties": {
                "provisioningState": "Succeeded",
                "primary": property(interface, "primary"),
                "virtualMachine": link(instance.id.as_str()),
                "ipConfigurations": configurations.collect::<Value>(),
            },
        })
    };
    interfaces(Kind::Instance, &instance.document).iter().map(show).collect()
}
