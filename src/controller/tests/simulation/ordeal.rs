//! Trouble that lasts. Meanwhile the other Services are served (design rule 5), and closing never waits (rule 8).

use std::ops::Range;
use std::time::Duration;

use http::Method;
use serde_json::json;

use super::ledger::Verdict;
use super::services::ports_of;
use super::wish::{Address, Extra, Sources, Wish};
use super::world::World;
use crate::model::{Kind, Protocol, ServiceKey};
use crate::simulator::Fault;
use crate::simulator::json::{children_mut, merge, text};

/// Ports that nothing else opens, so that a fault can single a rule out.
const CURSED_PORTS: Range<u16> = 4000..7000;
/// Beyond the time that any change takes.
const PATIENCE: Duration = Duration::from_secs(600);

/// What cannot be expected while the trouble lasts.
#[derive(Clone, Debug, PartialEq)]
pub enum Affliction {
    /// That this Service gets what it newly asks for.
    Service(ServiceKey),
    /// That this node takes traffic.
    Node(String),
    /// Any change to the security group.
    SecurityGroup,
    /// Any change to a load balancer.
    Balancers,
    /// Anything but that public ports close.
    UnreadBalancer,
    Nothing,
}

impl World {
    /// The trouble stays until things next settle.
    pub async fn pass_an_ordeal(&mut self) -> Verdict {
        self.settle().await?;
        let served = self.cluster.services().into_iter().filter_map(|key| Some((self.wish_of(&key)?, key)));
        let served: Vec<_> = served.filter(|(wish, _)| wish.balanced && !wish.is_frozen()).collect();
        let Some((mut wish, victim)) = self.random.choice(served).filter(|_| !self.one_in(6)) else {
            return self.hang_a_new_machine().await;
        };
        let affliction = self.afflict(&victim, &mut wish);
        self.close_something(&victim, wish);
        for _ in 0..self.random.u8(..3) {
            let other = self.any_key();
            if other != victim {
                self.change(&other);
            }
        }
        self.endure(&affliction).await
    }

    async fn hang_a_new_machine(&mut self) -> Verdict {
        let node = self.add_vm(None, false);
        self.tell(format!("ORDEAL: a write to the NIC of {node} never ends"));
        self.azure.inject(Fault::hang().kind(Kind::Nic).body(&format!("/virtualMachines/{node}\"")));
        self.wait(Duration::from_secs(5)).await?;
        self.change_service();
        self.endure(&Affliction::Node(node)).await
    }

    async fn endure(&mut self, affliction: &Affliction) -> Verdict {
        self.wait_until(PATIENCE, |world| world.check_converged(affliction))
            .await
            .map_err(|why| format!("ordeal: {why}"))
    }

    /// Starts the trouble, and makes the wish ask for something that meets it.
    fn afflict(&mut self, victim: &ServiceKey, wish: &mut Wish) -> Affliction {
        let base = self.ledger().services[victim].base;
        let (first, listeners) = (self.random.u16(CURSED_PORTS), self.azure.listeners());
        let is_asked_for =
            |port: &u16| self.ledger().services.values().any(|it| it.wish.ports.contains(&(Protocol::Tcp, *port)));
        let mut free = (first..CURSED_PORTS.end).chain(CURSED_PORTS).filter(|port| !is_asked_for(port));
        let cursed = free.find(|port| listeners.iter().all(|it| it.port != *port)).unwrap();
        drop(free);
        // With HA ports, a new port needs no rule.
        let choices = if wish.has(Extra::HaPorts) { 6..12 } else { 0..12 };
        let (choice, is_loner) = (self.random.u8(choices), !self.is_shared(victim));
        let new_address = |wish: &mut Wish, fault: Fault| {
            (wish.internal, wish.address, wish.serial) = (false, Address::Prefixed, wish.serial.wrapping_add(1));
            self.azure.inject(fault.kind(Kind::PublicIp).method(Method::PUT).path(&format!("{base}-block")).always());
        };
        let has_one = self.azure.ids().iter().any(|id| id.name().contains(&format!("{base}-block")));
        let can_move = is_loner && !has_one && wish.address != Address::Prefixed && !wish.has(Extra::Link);
        let what = match choice {
            0 if can_move => {
                new_address(wish, Fault::refuse(400, "PublicIPCountLimitReached"));
                "its new address is refused"
            }
            1 if can_move => {
                new_address(wish, Fault::hang());
                "the creation of its new address never ends"
            }
            2 if can_move => {
                new_address(wish, Fault::silence());
                "the request for its new address is never answered"
            }
            0..6 => {
                wish.ports.insert((Protocol::Tcp, cursed));
                wish.extras.remove(&Extra::IdlePort);
                self.curse(choice % 3, format!("-TCP-{cursed}"))
            }
            6 => {
                self.tell("ORDEAL: the security group is locked");
                self.azure.inject(Fault::refuse(409, "ScopeLocked").kind(Kind::SecurityGroup).writes().always());
                return Affliction::SecurityGroup;
            }
            9 => {
                self.tell("ORDEAL: the load balancers are locked");
                for kind in [Kind::LoadBalancer, Kind::Pool] {
                    self.azure.inject(Fault::refuse(409, "ScopeLocked").kind(kind).writes().always());
                }
                return Affliction::Balancers;
            }
            10 if is_loner => {
                let denial = Fault::refuse(403, "AuthorizationFailed").kind(Kind::PublicIp);
                self.azure.inject(denial.path(base.as_str()).always());
                self.forbidden = Some(victim.clone());
                "its address may not be read or written by name"
            }
            10 => {
                self.tell("ORDEAL: after a restart, the internal load balancers cannot be read");
                self.azure.inject(
                    Fault::refuse(403, "AuthorizationFailed").kind(Kind::LoadBalancer).path("-internal").always(),
                );
                self.crash();
                return Affliction::UnreadBalancer;
            }
            7 | 8 => {
                wish.invalid = true;
                "it turns invalid"
            }
            _ => {
                self.tell("ORDEAL: a policy rewrites a tag of everything that is written");
                self.had_tag_policy = !self.settings.tags.is_empty();
                self.azure.add_policy(|kind, body| {
                    let is_tagged = matches!(kind, Kind::LoadBalancer | Kind::SecurityGroup | Kind::PublicIp);
                    if is_tagged && body["tags"]["team"].is_string() {
                        merge(body, json!({ "tags": { "team": "policy" } }));
                    }
                });
                return Affliction::Nothing;
            }
        };
        self.tell(format!("ORDEAL for {victim}: {what}"));
        Affliction::Service(victim.clone())
    }

    fn curse(&self, choice: u8, cursed: String) -> &'static str {
        let on_its_rule = |fault: Fault| self.azure.inject(fault.kind(Kind::LoadBalancer).body(&cursed).always());
        match choice {
            0 => {
                on_its_rule(Fault::refuse(400, "InvalidRequestFormat"));
                "its new rule is refused"
            }
            1 => {
                on_its_rule(Fault::fail_operation("InternalServerError"));
                "its new rule makes the operation fail"
            }
            _ => {
                self.azure.add_policy(move |_, body| {
                    let rules = children_mut(body, "loadBalancingRules").iter_mut();
                    for rule in rules.filter(|rule| text(&rule["name"]).contains(&cursed)) {
                        rule["properties"]["idleTimeoutInMinutes"] = 15.into();
                    }
                });
                "a policy rewrites its new rule"
            }
        }
    }

    fn is_shared(&self, key: &ServiceKey) -> bool {
        let ledger = self.ledger();
        let mut others = ledger.services.iter().filter(|(other, _)| *other != key).map(|(_, it)| it);
        // A sharer may be on an address that it has left, and what a paused or invalid Service holds is not known.
        others.any(|it| {
            it.wish.is_frozen()
                || matches!(it.wish.address, Address::Shared(_))
                || it.held.values().any(|held| ledger.services[key].held.values().any(|own| own == held))
        })
    }

    fn close_something(&mut self, victim: &ServiceKey, mut wish: Wish) {
        let choice = self.random.u8(..4);
        match choice {
            0 | 1 => (wish.sources, wish.deny_all) = (Sources::Ranges, wish.deny_all || wish.internal),
            _ => {
                let old = wish.ports.iter().copied().find(|(_, number)| !CURSED_PORTS.contains(number));
                wish.ports.extend(ports_of(victim).into_iter().find(|port| Some(*port) != old));
                wish.ports.retain(|port| Some(*port) != old);
            }
        }
        self.edit(victim, wish);
        if choice == 3 {
            self.delete(victim);
        }
    }
}
