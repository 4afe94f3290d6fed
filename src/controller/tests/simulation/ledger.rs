//! What azlb owes at this moment, and the checks that follow every write.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::Verdict;
use super::neighbours::Mark;
use super::wish::{Wish, insider, is_private, outsider};
use crate::model::{Base, Family, Kind, ServiceKey};
use crate::simulator::json::{address, children, is, property};
use crate::simulator::{Azure, FakeCluster, Listener};

#[derive(Default)]
pub struct Ledger {
    pub services: BTreeMap<ServiceKey, Record>,
    /// Public addresses that wait for a Service of this name.
    pub retained: BTreeMap<ServiceKey, Vec<IpAddr>>,
    pub marks: Vec<Mark>,
    /// Instances that their scale set's model may have put in pools since things last settled.
    pub newcomers: BTreeSet<String>,
    /// Machines whose Node was deleted. Once the controller has missed or forgotten that, nothing tells their addresses.
    pub departed: BTreeSet<String>,
    pub may_have_forgotten: bool,
    /// Machines that began to be deleted during a write. It shows as made, and never takes effect.
    pub cut_short: BTreeSet<String>,
    pub broken_promise: Option<String>,
    /// The controller dies after this many more writes.
    pub crash_in: Option<usize>,
    /// Whether it died since things last settled.
    pub crashed: bool,
}

pub struct Record {
    pub wish: Wish,
    pub base: Base,
    pub deleted: bool,
    /// The addresses that it must not lose.
    pub held: BTreeMap<Family, IpAddr>,
    /// It asked for other addresses since it last settled, so its status may be out of date.
    pub moving: bool,
    /// It has been restricted ever since it was created or last settled.
    pub guarded: bool,
    /// It has asked for floating IP at some time since then.
    pub ever_floating: bool,
    /// The nodes that took its traffic when it last settled, less those that have changed since. Empty once edited.
    pub served: Vec<(Listener, BTreeSet<String>)>,
}

impl Record {
    pub fn owns(&self, listener: &Listener) -> bool {
        Base::leading(&listener.rule) == Some(self.base)
    }
}

impl Ledger {
    pub fn note_crash(&mut self) {
        (self.crashed, self.may_have_forgotten) = (true, true);
    }

    /// An address is promised from the moment at which it is published.
    pub fn note_published(&mut self, cluster: &FakeCluster) -> Verdict {
        for (key, record) in self.services.iter_mut().filter(|(_, record)| !record.deleted) {
            for published in cluster.ingress(key) {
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
        let allocated = allocated(azure);
        let held = self.services.iter().flat_map(|(key, record)| record.held.values().map(move |held| (key, held)));
        let retained = self.retained.iter().flat_map(|(key, all)| all.iter().map(move |one| (key, one)));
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
            // Azure has no floating IP for internal IPv6, and the security rules name the frontend all the same.
            if is_private(address) && address.is_ipv6() && record.ever_floating {
                continue;
            }
            let reached = azure.reach(address, protocol, port, outsider(address));
            // Nobody can name an instance in a deny rule before it exists.
            let is_unknown = |node: &String| {
                is_private(address) && self.newcomers.contains(node)
                    || self.may_have_forgotten && self.departed.contains(node)
                    || self.cut_short.contains(node)
            };
            if let Some(node) = reached.iter().find(|node| !is_unknown(node)) {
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

/// The addresses of all public IPs and internal frontends that are not on their way out.
pub fn allocated(azure: &Azure) -> BTreeSet<IpAddr> {
    let staying = |kind| azure.list(kind).into_iter().filter(|it| !is(property(it, "provisioningState"), "Deleting"));
    let mut all: BTreeSet<_> = staying(Kind::PublicIp).filter_map(|ip| address(property(&ip, "ipAddress"))).collect();
    for balancer in staying(Kind::LoadBalancer) {
        let frontends = children(&balancer, "frontendIPConfigurations").iter();
        all.extend(frontends.filter_map(|frontend| address(property(frontend, "privateIPAddress"))));
    }
    all
}
