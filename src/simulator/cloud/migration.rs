//! `migrateToIpBased`, which answers at once and turns a pool's NICs into addresses later, without a gap in traffic.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::members::ADDRESSES;
use super::reply::{Refusal, Reply, require};
use super::state::Cloud;
use crate::model::{Kind, ResourceId};
use crate::simulator::json::{children, children_mut, is, items, link, parent_of, reference, set_property, text};

impl Cloud {
    pub(super) fn migrate(&mut self, id: &ResourceId, body: &Value) -> Result<Reply, Refusal> {
        let pools = self.store.document(id).map_or(&[][..], |document| children(document, "backendAddressPools"));
        let mut names: Vec<&Value> = items(&body["pools"]).iter().collect();
        if names.is_empty() {
            names.extend(pools.iter().map(|pool| &pool["name"]));
        }
        for name in &names {
            let known = pools.iter().any(|pool| is(&pool["name"], text(name)));
            require!(known, "InvalidResourceReference", "{id} has no pool {name}.");
        }
        let due = Instant::now() + self.behaviour.migration_time;
        self.migrations.extend(names.iter().map(|name| (due, id.child("backendAddressPools", text(name)))));
        let reply = Reply::new(200, json!({ "migratedPools": names }));
        self.finish_due_migrations();
        Ok(reply)
    }

    /// What Compute stores stays as it is, so models and instances go on naming the pool.
    pub(super) fn finish_due_migrations(&mut self) {
        let due: Vec<_> = self.migrations.extract_if(.., |(due, _)| *due <= Instant::now()).collect();
        for (_, id) in due {
            let Some(members) = self.store.members().remove(id.folded()) else { continue };
            let entries = members.iter().enumerate().map(|(index, member)| {
                let network = parent_of(reference(member.configuration, "subnet").unwrap_or_default());
                let properties = json!({ "ipAddress": member.address, "virtualNetwork": link(network) });
                json!({ "name": format!("migrated-{index}"), "properties": properties })
            });
            let entries: Value = entries.collect();
            self.store.dissolve(id.as_str(), &[Kind::Nic]);
            let Some(balancer) = self.store.touch(&id.root()) else { continue };
            for version in balancer.previous.iter_mut().chain([&mut balancer.document]) {
                let pools = children_mut(version, "backendAddressPools").iter_mut();
                for pool in pools.filter(|pool| is(&pool["name"], id.name())) {
                    set_property(pool, ADDRESSES, entries.clone());
                }
            }
        }
    }
}
