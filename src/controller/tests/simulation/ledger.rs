//! What azlb owes at this moment, and the checks that follow every write.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::marks::Marks;
use super::wish::{ADDITIONAL, Extra, Wish, insider, outsider};
use crate::model::{Base, Family, ServiceKey};
use crate::simulator::{Azure, FakeCluster, Listener};

/// What went wrong, if anything.
pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Ledger {
    pub services: BTreeMap<ServiceKey, Record>,
    /// Addresses that wait for a Service of this name, and what that asked for when it went.
    pub retained: BTreeMap<ServiceKey, (Wish, Vec<IpAddr>)>,
    pub marks: Marks,
    pub broken_promise: Option<String>,
    /// The controller dies after this many more writes.
    pub crash_in: Option<usize>,
    /// Whether it died or was cut off since things last settled.
    pub was_absent: bool,
}

pub struct Record {
    pub wish: Wish,
    pub base: Base,
    pub deleted: bool,
    /// The addresses that it must not lose.
    pub held: BTreeMap<Family, IpAddr>,
    /// It asked for other addresses since it last settled, so its status may be out of date.
    pub moving: bool,
    /// It has settled since it last asked for other addresses.
    pub is_settled: bool,
    /// It has been restricted ever since it was created or last settled.
    pub guarded: bool,
    /// The nodes that took its traffic when it last settled, less the nodes and ports that have changed since.
    pub served: Vec<(Listener, BTreeSet<String>)>,
}

impl Record {
    pub fn owns(&self, listener: &Listener) -> bool {
        Base::leading(&listener.rule) == Some(self.base)
    }

    /// Where azlb has to let its clients in.
    pub fn entrances(&self, own: &[&Listener]) -> Vec<Listener> {
        let mut all = Vec::new();
        for listener in own.iter().copied().filter(|_| self.wish.internal || !self.wish.has(Extra::OwnSecurity)) {
            let ports =
                self.wish.open_ports().filter(|it| listener.port == 0 || *it == (listener.protocol, listener.port));
            all.extend(ports.map(|(protocol, port)| Listener { protocol, port, ..listener.clone() }));
        }
        all
    }
}

impl Ledger {
    /// An address is promised from the moment at which it is published.
    pub fn note_published(&mut self, cluster: &FakeCluster) -> Verdict {
        for (key, record) in self.services.iter_mut().filter(|(_, record)| !record.deleted) {
            for published in published(cluster, key) {
                let family = Family::of(published);
                if !record.moving {
                    record.held.entry(family).or_insert(published);
                }
                if let Some(held) = record.held.get(&family).filter(|held| **held != published) {
                    return Err(format!("address changed: {key} went from {held} to {published}"));
                }
            }
        }
        Ok(())
    }

    pub fn check_addresses(&self, azure: &Azure) -> Verdict {
        let allocated = azure.allocated();
        let held = self.services.iter().flat_map(|(key, record)| record.held.values().map(move |held| (key, held)));
        let retained = self.retained.iter().flat_map(|(key, (_, all))| all.iter().map(move |one| (key, one)));
        match held.chain(retained).find(|(_, wanted)| !allocated.contains(wanted)) {
            Some((key, wanted)) => Err(format!("address released: {wanted} of {key}")),
            None => Ok(()),
        }
    }

    pub fn check_traffic(&self, azure: &Azure) -> Verdict {
        for (key, record) in &self.services {
            for (Listener { address, protocol, port, .. }, nodes) in &record.served {
                let reached = azure.reach(*address, *protocol, *port, insider(*address));
                if let Some(lost) = nodes.difference(&reached).next() {
                    return Err(format!("traffic lost: {key} at {address} {protocol} {port} no longer reaches {lost}"));
                }
            }
        }
        Ok(())
    }

    pub fn check_restrictions(&self, azure: &Azure) -> Verdict {
        for listener in azure.listeners() {
            let Some((key, record)) = self.services.iter().find(|(_, it)| it.guarded && it.owns(&listener)) else {
                continue;
            };
            let Listener { address, protocol, port, .. } = listener;
            // HA ports lead any port to the nodes.
            let port = if port == 0 { record.wish.ports.first().unwrap().1 } else { port };
            if let Some(node) = azure.reach(address, protocol, port, outsider(address)).first() {
                return Err(format!(
                    "restricted port open: {key} at {address} {protocol} {port} lets anyone reach {node}"
                ));
            }
        }
        Ok(())
    }

    /// Whoever changes a node cannot count on it taking traffic.
    pub fn release_node(&mut self, name: &str) {
        for (_, nodes) in self.services.values_mut().flat_map(|record| &mut record.served) {
            nodes.remove(name);
        }
    }
}

/// The addresses of a Service's own frontends, as its status has them.
pub fn published(cluster: &FakeCluster, key: &ServiceKey) -> Vec<IpAddr> {
    cluster.ingress(key).into_iter().filter(|address| *address != ADDITIONAL).collect()
}
