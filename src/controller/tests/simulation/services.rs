//! What users do to Services, and what each change does to azlb's promises.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Value, json};

use super::habits::Choice;
use super::ledger::Record;
use super::wish::{Address, Extra, Port, Sources, Wish, is_private};
use super::world::World;
use crate::config::PoolKind;
use crate::model::{self, Base, Family, Kind, Protocol, ServiceKey};
use crate::simulator::json::{address, children, property, text};
use crate::simulator::{Listener, service};

/// `a` and `b` draw from the same ports, and so share security rules. `c` and `d` have ports of their own, and so can
/// share addresses. Nobody shares with [`LONER`], so it may ask for what takes a whole address.
pub const NAMES: [&str; 5] = ["a", "b", "c", "d", LONER];
pub const LONER: &str = "e";

pub fn ports_of(key: &ServiceKey) -> [Port; 3] {
    let first = match key.name() {
        "c" => 8000,
        "d" => 9000,
        LONER => 7000,
        _ => 80,
    };
    [(Protocol::Tcp, first), (Protocol::Udp, first), (Protocol::Tcp, first + 1)]
}

impl World {
    pub fn any_key(&mut self) -> ServiceKey {
        ServiceKey::new("default", self.choose_from(Choice::Service, &NAMES))
    }

    pub fn change_service(&mut self) {
        let key = self.any_key();
        self.change(&key);
    }

    pub fn change(&mut self, key: &ServiceKey) {
        if self.cluster.get(key).is_none() {
            let mut wish = Wish { serial: self.random.u16(..), ..Wish::plain(ports_of(key)[0]) };
            // Azure cannot change an address's IP tags, so a name has them in every life or in none.
            wish.extras.extend((key.name() == LONER).then_some(Extra::IpTagged));
            for _ in 0..self.random.u8(..7) {
                self.vary(key, &mut wish);
            }
            if key.name() == LONER && self.settings.pool_kind == PoolKind::Nics && self.random.bool() {
                self.add_link(&mut wish);
            }
            return self.create(key, wish);
        }
        let Some(mut wish) = self.wish_of(key) else { return };
        match self.choose(Choice::Change, 12) {
            _ if wish.is_frozen() && self.random.bool() => (wish.paused, wish.invalid) = (false, false),
            0 | 1 if !wish.paused => return self.delete(key),
            2 if !wish.is_frozen() && wish.balanced && self.habits.has_restores => return self.restore(key, wish),
            3 if wish.balanced && self.random.bool() => wish.paused = true,
            3 if wish.balanced => wish.invalid = true,
            4 if !wish.is_frozen() => {
                wish.balanced = !wish.balanced;
                if matches!(wish.address, Address::UsersOwn | Address::Shared(_)) {
                    wish.address = Address::Generated;
                }
            }
            _ => self.vary(key, &mut wish),
        }
        self.edit(key, wish);
    }

    pub fn wish_of(&self, key: &ServiceKey) -> Option<Wish> {
        self.ledger().services.get(key).filter(|record| !record.deleted).map(|record| record.wish.clone())
    }

    /// A link cannot be renamed or switched off, so a Service has it from the start or not at all.
    fn add_link(&mut self, wish: &mut Wish) {
        (wish.internal, wish.address, wish.families, wish.local) = (true, Address::Subnet, vec![Family::V4], false);
        // A retained frontend keeps its link, and with that its name.
        self.had_plain_link |= self.random.bool();
        wish.extras.extend([Extra::Link].into_iter().chain((!self.had_plain_link).then_some(Extra::TunedLink)));
    }

    fn vary(&mut self, key: &ServiceKey, wish: &mut Wish) {
        let can_share = matches!(key.name(), "c" | "d") && wish.balanced;
        let can_move = !wish.has(Extra::Link) && !wish.has(Extra::HaPorts);
        let before = (wish.internal, wish.address);
        match self.choose(Choice::Variation, 17) {
            0 | 1 => wish.sources = [Sources::Anyone, Sources::Ranges, Sources::MoreRanges][self.random.usize(..3)],
            2 if wish.deny_all => wish.deny_all = false,
            2 => (wish.deny_all, wish.sources) = (true, Sources::Ranges),
            3 | 4 if can_move => (wish.internal, wish.address) = (!wish.internal, Address::Generated),
            5 => wish.floating_ip = !wish.floating_ip,
            6 if !wish.has(Extra::TunedLink) => wish.local = !wish.local,
            7 => wish.retain = !wish.retain,
            8 if self.fleet.dual_stack && can_move && !matches!(wish.address, Address::Shared(_)) => {
                match wish.families[..] {
                    // A Service's first family is fixed once it exists.
                    [Family::V4] if self.cluster.get(key).is_none() && !self.one_in(3) => {
                        wish.families = vec![Family::V6]
                    }
                    [first] => wish.families.extend(Family::BOTH.into_iter().find(|family| *family != first)),
                    _ => wish.families.truncate(1),
                }
            }
            9 | 10 if can_share => {
                (wish.address, wish.internal) = match self.random.choice(self.addresses_to_share(wish)) {
                    Some(address) if !self.one_in(4) => (Address::Shared(address), is_private(address)),
                    _ => (Address::UsersOwn, false),
                };
            }
            9..=11 if can_move => {
                let is_loner = key.name() == LONER;
                wish.address = match (wish.internal, wish.address) {
                    (true, Address::Generated) if is_loner => Address::Subnet,
                    (false, Address::Generated) if is_loner && self.random.bool() => Address::Far,
                    (false, Address::Generated) => Address::Prefixed,
                    _ => Address::Generated,
                };
            }
            12..=14 => self.vary_extras(key, wish),
            _ => {
                let port = ports_of(key)[self.random.usize(..3)];
                if !wish.ports.insert(port) && wish.ports.len() > 1 {
                    wish.ports.remove(&port);
                }
            }
        }
        // The user's two addresses could come to lie on two load balancers, and a Service is on one.
        if self.settings.several_balancers && wish.address == Address::UsersOwn && wish.families != [Family::V4] {
            wish.address = Address::Generated;
        }
        if before != (wish.internal, wish.address) {
            wish.serial = self.random.u16(..);
        }
    }

    fn addresses_to_share(&self, wish: &Wish) -> Vec<IpAddr> {
        let [family] = wish.families[..] else { return Vec::new() };
        let ledger = self.ledger();
        let others =
            ledger.services.iter().filter(|(key, _)| key.name() != LONER && Some(*key) != self.forbidden.as_ref());
        others.filter_map(|(_, record)| record.held.get(&family).copied()).collect()
    }

    fn vary_extras(&mut self, key: &ServiceKey, wish: &mut Wish) {
        let mut choices =
            vec![Extra::AnnotatedRanges, Extra::Tuned, Extra::TunedPort, Extra::UnprobedPort, Extra::IdlePort];
        choices.extend((self.settings.pool_kind == PoolKind::Addresses).then_some(Extra::SelectsNodes));
        if key.name() == LONER {
            choices.extend([Extra::Labelled, Extra::Additional, Extra::OwnSecurity]);
            choices.extend(self.settings.several_balancers.then_some(Extra::Placed));
            choices.extend([Extra::HaPorts; 3].into_iter().filter(|_| wish.address == Address::Subnet));
        }
        let extra = self.choose_from(Choice::Extra, &choices);
        if !wish.extras.insert(extra) {
            wish.extras.remove(&extra);
        }
    }

    pub fn create(&mut self, key: &ServiceKey, wish: Wish) {
        self.tell(format!("create {key}: {wish}"));
        self.note_predecessor(key);
        let mut object = service(key.as_str(), json!({}));
        wish.write(&mut object, &self.settings);
        self.cluster.create(object);
        let retained = self.ledger().retained.remove(key);
        let retained = retained.filter(|(old, _)| wish.is_placed_like(old));
        let held = retained.into_iter().flat_map(|(_, all)| all).map(|address| (Family::of(address), address));
        let held = held.filter(|(family, _)| wish.families.contains(family)).collect();
        self.open_record(key, wish, held);
    }

    fn restore(&mut self, key: &ServiceKey, wish: Wish) {
        self.tell(format!("restore {key}"));
        self.note_predecessor(key);
        let record = self.stored_record(key);
        let mut bases = self.inherited_bases(&record);
        let published = self.cluster.ingress(key);
        self.cluster.restore(key);
        let mut old = self.ledger().services.remove(key).unwrap();
        bases.insert(old.base);
        let balancers = self.azure.list(Kind::LoadBalancer);
        let mut frontends = balancers.iter().flat_map(|it| children(it, "frontendIPConfigurations"));
        // It could not free a load balancer's last frontend, and nothing tells its successor to.
        let has_leftover = frontends.any(|it| {
            Base::leading(text(&it["name"])).is_some_and(|base| bases.contains(&base))
                && children(it, "loadBalancingRules").is_empty()
        });
        // Nor does anything tell it of an address that it had left, and had yet to delete.
        let is_unused = |ip: Value| address(property(&ip, "ipAddress")).is_none_or(|it| !published.contains(&it));
        let has_leftover =
            has_leftover || record.of_kind(Kind::PublicIp).filter_map(|id| self.azure.get(id)).any(is_unused);
        self.allowances.note_orphan(key, old.base, bases, old.is_settled && !has_leftover);
        // A private address has no tags, and azlb may have died before it could note whose it is.
        old.held.retain(|_, address| !is_private(*address) || old.is_settled);
        self.open_record(key, wish, old.held);
    }

    fn stored_record(&self, key: &ServiceKey) -> model::Record {
        let conditions = self.cluster.get(key).and_then(|it| it.status?.conditions).unwrap_or_default();
        conditions.iter().find_map(|it| model::Record::of_any_uid(&it.message)).unwrap_or_default()
    }

    /// Those of the frontends that a Service has from Services that are gone, or are no LoadBalancers.
    fn inherited_bases(&self, record: &model::Record) -> BTreeSet<Base> {
        let bases = record.frontends().filter_map(|id| Base::leading(id.name()));
        bases
            .filter(|base| {
                self.ledger().services.values().all(|it| it.base != *base || it.deleted || !it.wish.balanced)
            })
            .collect()
    }

    pub fn open_record(&mut self, key: &ServiceKey, wish: Wish, held: BTreeMap<Family, IpAddr>) {
        let base = Base::from_uid(&self.cluster.get(key).unwrap().metadata.uid.unwrap());
        self.tell(format!("{key} is {base}"));
        self.allowances.note_wish(key, &wish);
        let guarded = wish.is_restricted();
        let record =
            Record { wish, base, deleted: false, held, moving: false, is_settled: false, guarded, served: Vec::new() };
        self.ledger().services.insert(key.clone(), record);
    }

    pub fn edit(&mut self, key: &ServiceKey, wish: Wish) {
        self.tell(format!("edit {key}: {wish}"));
        self.cluster.update(key, |service| wish.write(service, &self.settings));
        self.allowances.note_change(key);
        self.allowances.note_wish(key, &wish);
        let mut ledger = self.ledger();
        let record = ledger.services.get_mut(key).unwrap();
        let old = &record.wish;
        if !wish.is_placed_like(old) {
            record.held.clear();
            record.moving = true;
        }
        record.held.retain(|family, _| wish.families.contains(family));
        record.moving |= wish.families.len() < old.families.len();
        record.is_settled &= !record.moving && wish.families == old.families;
        record.served.retain(|(Listener { address, protocol, port, .. }, _)| {
            // A rule for all of the nodes' ports cannot be restricted, so it closes if it cannot be replaced at once.
            let has_to_close = old.has_all_ports(*address) && !wish.has_all_ports(*address);
            wish.leads_like(old)
                && !has_to_close
                && wish.families.contains(&Family::of(*address))
                && wish.open_ports().any(|it| it == (*protocol, *port))
        });
        record.guarded &= wish.is_restricted();
        record.wish = wish;
    }

    pub fn delete(&mut self, key: &ServiceKey) {
        self.tell(format!("delete {key}"));
        let is_watched = self.cluster.get(key).is_some_and(|service| service.metadata.finalizers.is_some());
        self.cluster.delete(key);
        self.allowances.note_change(key);
        let base = self.ledger().services[key].base;
        self.note_rivals(key, Some(base));
        let mut ledger = self.ledger();
        let record = ledger.services.get_mut(key).unwrap();
        let was_deleted = std::mem::replace(&mut record.deleted, true);
        record.served.clear();
        let (held, wish) = (std::mem::take(&mut record.held), record.wish.clone());
        if wish.retain && wish.has_generated_address() && !was_deleted {
            ledger.retained.insert(key.clone(), (wish.clone(), held.into_values().collect()));
        }
        drop(ledger);
        if is_watched && wish.balanced && !wish.retain {
            self.allowances.note_waiver(key);
        }
    }

    pub fn thaw_services(&mut self) {
        for key in self.cluster.services() {
            if let Some(wish) = self.wish_of(&key).filter(Wish::is_frozen) {
                self.edit(&key, Wish { paused: false, invalid: false, ..wish });
            }
        }
    }

    pub fn delete_services(&mut self) {
        for key in self.cluster.services() {
            self.delete(&key);
        }
    }
}
