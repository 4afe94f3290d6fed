//! Gives the simulated Azure the subnets, public IPs and prefixes that manifests name.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service as Object;

use super::stage::Stage;
use crate::intent::{self, Exposure, Service};
use crate::model::{Kind, is_private};

/// Returns the names of what was made.
pub fn build(stage: &Stage, objects: &[Object]) -> Vec<String> {
    let mut services: Vec<Service> = objects.iter().filter_map(|it| intent::parse(it, &stage.settings)).collect();
    // A public IP that one Service names may be the one that another selects by its address.
    services.sort_by_key(|service| service.selection.public_ip_names.is_empty());
    let mut scenery = Scenery { stage, made: Vec::new(), addresses: BTreeSet::new() };
    services.iter().for_each(|service| scenery.serve(service));
    scenery.made
}

struct Scenery<'a> {
    stage: &'a Stage,
    made: Vec<String>,
    addresses: BTreeSet<IpAddr>,
}

impl Scenery<'_> {
    fn serve(&mut self, service: &Service) {
        let (Some(intent), selection) = (service.intent(), &service.selection) else { return };
        let azure = &self.stage.azure;
        let group = |name: &Option<String>| name.as_ref().map_or(azure.group(), |name| azure.group().sibling(name));
        azure.add_group(&group(&selection.public_ip_group));
        azure.add_group(&group(&selection.private_link_group));
        if let Some(link) = &intent.private_link {
            self.subnet(link.subnet.as_deref(), link.addresses.iter().map(|it| IpAddr::V4(*it)).collect());
        }
        let options = match &intent.exposure {
            Exposure::Public(options) => options,
            Exposure::Internal { subnet } => {
                return self.subnet(subnet.as_deref(), selection.addresses.values().copied().collect());
            }
        };
        for &family in &intent.families {
            let name = selection.public_ip_names.get(&family).cloned();
            if let Some(prefix) = options.prefixes.get(&family) {
                self.made.extend(azure.provide_prefix(prefix, family).then(|| prefix.label()));
                continue;
            }
            let address = selection.addresses.get(&family).copied();
            let address = address.filter(|address| !is_private(*address) && self.addresses.insert(*address));
            if let Some(name) = name.or(address.map(|address| format!("ip-{address}").replace([':', '.'], "-"))) {
                let id = group(&selection.public_ip_group).resource(Kind::PublicIp, &name);
                self.made.extend(azure.provide_public_ip(&id, family, address).then(|| id.label()));
            }
        }
    }

    fn subnet(&mut self, name: Option<&str>, addresses: Vec<IpAddr>) {
        let name = name.unwrap_or("nodes");
        self.made.extend(self.stage.azure.provide_subnet(name, &addresses).then(|| format!("subnet {name}")));
    }
}
