//! What may remain in the end: orphans, which are deleted only on request, and retained addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::ledger::Verdict;
use super::marks::FOREIGN;
use super::services::LONER;
use super::wish::{Wish, is_private};
use crate::model::{Base, Family, ServiceKey};
use crate::simulator::Listener;

#[derive(Default)]
pub struct Allowances {
    /// The Services that vanished without cleanup, by their old bases.
    pub orphans: BTreeMap<Base, ServiceKey>,
    /// Orphans whose Service came back just as it was, and so must replace them.
    returned: BTreeMap<ServiceKey, Base>,
    /// Those that were replaced. Their frontends live on, and are orphans again with their successors.
    replaced: BTreeMap<Base, ServiceKey>,
    /// Those whose last word to azlb may have been `Retain`.
    pub retaining: BTreeSet<ServiceKey>,
    /// What was retained for an earlier Service of some name, and its successor has not taken back.
    pub untaken: BTreeSet<(ServiceKey, IpAddr)>,
    /// The names of public IPs that were tagged for a Service at the same time as another of their kind.
    pub rivals: BTreeSet<(ServiceKey, String)>,
    pub ever_without_floating_ip: BTreeSet<ServiceKey>,
}

impl Allowances {
    /// `held` are the bases in the names of its frontends.
    pub fn note_orphan(&mut self, key: &ServiceKey, base: Base, held: BTreeSet<Base>, is_whole: bool) {
        self.orphans.extend(self.replaced.iter().filter(|(_, its)| *its == key).map(|(base, _)| (*base, key.clone())));
        if is_whole {
            self.returned.insert(key.clone(), base);
            let new = held.iter().filter(|it| **it != base && !self.orphans.contains_key(it));
            self.replaced.extend(new.map(|base| (*base, key.clone())));
        } else {
            self.replaced.retain(|_, its| its != key);
        }
        // What it shared with another orphan stays that one's.
        for base in held {
            self.orphans.entry(base).or_insert_with(|| key.clone());
        }
    }

    /// A restored Service that changes before it settles may no longer match what it left.
    pub fn note_change(&mut self, key: &ServiceKey) {
        self.returned.remove(key);
    }

    pub fn note_wish(&mut self, key: &ServiceKey, wish: &Wish) {
        self.retaining.extend(wish.retain.then(|| key.clone()));
        // Azure has no floating IP for internal IPv6.
        let is_on_nodes = !wish.floating_ip || wish.internal && wish.families.contains(&Family::V6);
        self.ever_without_floating_ip.extend(is_on_nodes.then(|| key.clone()));
    }

    /// Deleting a Service without `Retain` releases whatever it had retained.
    pub fn note_waiver(&mut self, key: &ServiceKey) {
        self.retaining.remove(key);
    }

    pub fn note_settled(&mut self, key: &ServiceKey, held: &[IpAddr]) {
        // Of two that it could have taken, neither is deleted.
        let owed = Vec::from_iter(self.untaken.iter().filter(|(its, _)| its == key).map(|(_, address)| *address));
        let has_rival = |it: &IpAddr| {
            !is_private(*it)
                && owed.iter().any(|other| other != it && !is_private(*other) && other.is_ipv4() == it.is_ipv4())
        };
        self.untaken.retain(|(its, address)| its != key || !held.contains(address) || has_rival(address));
        if let Some(base) = self.returned.remove(key) {
            self.replaced.insert(base, key.clone());
            self.orphans.retain(|base, _| self.replaced.get(base) != Some(key));
        }
    }

    pub fn check_replaced(&self, key: &ServiceKey, listeners: &[Listener]) -> Verdict {
        let old =
            self.returned.get(key).and_then(|base| listeners.iter().find(|it| Base::leading(&it.rule) == Some(*base)));
        old.map_or(Ok(()), |listener| Err(format!("left the rule {} of its former self", listener.rule)))
    }

    /// An orphan keeps serving, on its additional address too.
    pub fn may_have_orphaned_additional(&self) -> bool {
        self.orphans.values().any(|key| key.name() == LONER)
    }

    pub fn excuses(&self, name: &str) -> bool {
        let base = Base::leading(name).or_else(|| name.split(['-', '_']).find_map(Base::leading));
        name.starts_with(FOREIGN) || base.is_some_and(|base| self.orphans.contains_key(&base))
    }
}
