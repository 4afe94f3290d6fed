//! With the faults off, everything converges and then stays quiet.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ledger::{Record, Verdict, published};
use super::ordeal::Affliction;
use super::wish::{ADDITIONAL, Extra, Sources, guest, insider, is_private, outsider};
use super::world::{DOWNTIME, RESYNC, World};
use crate::model::{Family, Kind, Protocol, ServiceKey};
use crate::simulator::json::{is, property};
use crate::simulator::{Call, Listener};

/// Longer than a watch ever lags.
const FIRST_LOOK: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(3600);
const UNLISTED_PORT: u16 = 22;

impl World {
    /// Longer than any back-off, and than lists lag.
    pub fn calm(&self) -> Duration {
        Duration::from_secs(if self.lists_lag { 330 } else { 130 })
    }

    /// Waits until Azure matches the Services, and takes that state as the new promise.
    pub async fn settle(&mut self) -> Verdict {
        self.tell("faults end");
        self.end_trouble();
        let was_absent = std::mem::take(&mut self.ledger().was_absent);
        self.fleet.close_chapter(was_absent);
        self.wait_until(PATIENCE, |world| world.check_converged(&Affliction::Nothing)).await?;
        self.tell("settled");
        self.renew_promises();
        Ok(())
    }

    pub async fn wait_until(&mut self, patience: Duration, check: impl Fn(&Self) -> Verdict) -> Verdict {
        let mut waited = FIRST_LOOK;
        self.wait(waited).await?;
        loop {
            self.finish_deleting_blockers();
            match check(self) {
                Ok(()) => return Ok(()),
                Err(why) if waited > patience => return Err(format!("not converged: {why}")),
                Err(_) => self.wait(waited / 2).await?,
            }
            waited += waited / 2;
        }
    }

    pub fn check_converged(&self, affliction: &Affliction) -> Verdict {
        let ledger = self.ledger();
        let listeners = self.azure.listeners();
        for (key, record) in ledger.services.iter().filter(|(_, record)| !record.wish.paused) {
            let own: Vec<&Listener> = listeners.iter().filter(|listener| record.owns(listener)).collect();
            let is_locked =
                matches!(affliction, Affliction::SecurityGroup | Affliction::Balancers | Affliction::UnreadBalancer);
            let verdict = self.check_closed(record, &own, affliction).and_then(|()| {
                if is_locked || *affliction == Affliction::Service(key.clone()) {
                    Ok(())
                } else if record.deleted || !record.wish.balanced {
                    self.check_released(key, &own)
                } else if record.wish.invalid {
                    Ok(())
                } else {
                    self.check_served(key, record, &own, affliction)?;
                    self.allowances.check_replaced(key, &listeners)
                }
            });
            verdict.map_err(|why| format!("{key} {why}; its condition is {:?}", self.cluster.condition(key)))?;
        }
        if *affliction == Affliction::Nothing { self.check_at_rest() } else { Ok(()) }
    }

    fn check_at_rest(&self) -> Verdict {
        for kind in [Kind::LoadBalancer, Kind::SecurityGroup, Kind::PublicIp, Kind::Nic, Kind::Instance] {
            for resource in self.azure.list(kind) {
                let state = property(&resource, "provisioningState");
                let is_shared = matches!(kind, Kind::LoadBalancer | Kind::SecurityGroup);
                if is(state, "Updating")
                    || is(state, "Deleting") && kind != Kind::Instance
                    || is(state, "Failed") && is_shared
                {
                    return Err(format!("{} is {state}", resource["name"]));
                }
            }
        }
        Ok(())
    }

    /// Design rule 8: what a Service no longer allows is closed, whatever else is wrong with it.
    fn check_closed(
        &self,
        Record { wish, deleted, .. }: &Record,
        own: &[&Listener],
        affliction: &Affliction,
    ) -> Verdict {
        for Listener { address, protocol, port, .. } in own.iter().copied() {
            // Nobody can close a rule without knowing of it.
            if *affliction == Affliction::UnreadBalancer && is_private(*address) {
                continue;
            }
            // Denying every port of the nodes would cut them off from each other.
            let needs_another_rule = *port == 0 && address.is_ipv6();
            let is_up_to_the_group = !needs_another_rule && !wish.has(Extra::OwnSecurity);
            let can_close = *affliction != Affliction::Balancers || is_up_to_the_group;
            let can_restrict = *affliction != Affliction::SecurityGroup && (can_close || !needs_another_rule);
            // HA ports lead any port to the nodes.
            let probed = if *port == 0 { wish.ports.first().unwrap().1 } else { *port };
            let reach = |client| self.azure.reach(*address, *protocol, probed, client);
            let place = format!("at {address} {protocol} {port}");
            let is_wanted = match port {
                0 => wish.has(Extra::HaPorts),
                _ => wish.has(Extra::HaPorts) || wish.open_ports().any(|it| it == (*protocol, *port)),
            };
            let is_gone = *deleted || !wish.balanced;
            let unwanted = if *port == 0 && !is_gone { UNLISTED_PORT } else { probed };
            if can_close
                && (is_gone || !is_wanted)
                && !self.azure.reach(*address, *protocol, unwanted, insider(*address)).is_empty()
            {
                return Err(format!("still serves {place}"));
            }
            let strangers = [Some(outsider(*address)), (wish.sources == Sources::Ranges).then(|| guest(*address))];
            // Ranges alone do not keep the virtual network from a private address that it is leaving.
            let is_enforced = wish.is_restricted() && (wish.deny_all || !is_private(*address));
            for stranger in strangers.into_iter().flatten().filter(|_| can_restrict && is_enforced) {
                if let Some(node) = reach(stranger).first() {
                    return Err(format!("{place} lets {stranger} reach {node}"));
                }
            }
        }
        Ok(())
    }

    fn check_released(&self, key: &ServiceKey, own: &[&Listener]) -> Verdict {
        let finalizers = self.cluster.get(key).and_then(|service| service.metadata.finalizers);
        match (own.first(), finalizers) {
            (Some(listener), _) => Err(format!("still has the rule {}", listener.rule)),
            (_, Some(finalizers)) => Err(format!("still has the finalizers {finalizers:?}")),
            (None, None) => Ok(()),
        }
    }

    fn check_served(&self, key: &ServiceKey, record: &Record, own: &[&Listener], affliction: &Affliction) -> Verdict {
        let (wish, addresses) = (&record.wish, published(&self.cluster, key));
        let is_delayed = matches!(affliction, Affliction::Node(_));
        if !self.cluster.condition(key).is_some_and(|condition| condition.ready || is_delayed) {
            return Err("is not ready".to_owned());
        }
        let families: BTreeSet<Family> = addresses.iter().copied().map(Family::of).collect();
        if addresses.len() != wish.families.len()
            || families != wish.families.iter().copied().collect()
            || self.cluster.ingress(key).contains(&ADDITIONAL) != wish.has(Extra::Additional)
        {
            return Err(format!("publishes {:?}", self.cluster.ingress(key)));
        }
        addresses.iter().try_for_each(|address| self.check_address(wish, *address))?;
        let ports = |it| if wish.has_all_ports(it) { vec![(Protocol::Tcp, 0)] } else { wish.open_ports().collect() };
        let wanted: BTreeSet<_> = addresses
            .iter()
            .flat_map(|it| ports(*it).into_iter().map(|(protocol, port)| (*it, protocol, port)))
            .collect();
        let found: BTreeSet<_> = own.iter().map(|it| (it.address, it.protocol, it.port)).collect();
        if wanted != found {
            return Err(format!("listens on {found:?} rather than {wanted:?}"));
        }
        own.iter().try_for_each(|listener| self.check_rule(key, record, listener))?;
        self.check_entries(wish, &addresses)?;
        record.entrances(own).iter().try_for_each(|listener| self.check_open(record, listener, affliction))
    }

    fn check_open(&self, Record { wish, .. }: &Record, listener: &Listener, affliction: &Affliction) -> Verdict {
        let Listener { address, protocol, port, .. } = *listener;
        let (mut must, may) = self.expected_nodes(&listener.balancer, wish);
        must.retain(|node| *affliction != Affliction::Node(node.clone()));
        let clients = [
            (insider(address), Sources::Ranges),
            (guest(address), Sources::MoreRanges),
            (outsider(address), Sources::Anyone),
        ];
        for (client, _) in clients.into_iter().filter(|(_, needs)| *needs <= wish.sources) {
            let reached = self.azure.reach(address, protocol, port, client);
            if !must.is_subset(&reached) || !reached.is_subset(&may) {
                return Err(format!(
                    "at {address} {protocol} {port} lets {client} reach {reached:?} rather than {must:?}"
                ));
            }
        }
        Ok(())
    }

    pub fn renew_promises(&mut self) {
        let listeners = self.azure.listeners();
        let mut settled = Vec::new();
        let mut ledger = self.ledger();
        ledger.services.retain(|_, record| !record.deleted);
        for (key, record) in ledger.services.iter_mut().filter(|(_, record)| !record.wish.is_frozen()) {
            record.held = published(&self.cluster, key).into_iter().map(|it| (Family::of(it), it)).collect();
            (record.moving, record.is_settled, record.guarded) = (false, true, record.wish.is_restricted());
            let own: Vec<&Listener> = listeners.iter().filter(|listener| record.owns(listener)).collect();
            let nodes = |listener: &Listener| self.expected_nodes(&listener.balancer, &record.wish).0;
            record.served = record.entrances(&own).into_iter().map(|it| (it.clone(), nodes(&it))).collect();
            settled.push(key.clone());
        }
        drop(ledger);
        settled.iter().for_each(|key| self.allowances.note_settled(key, &published(&self.cluster, key)));
    }

    /// A settled cluster costs no write, at a resync or at a restart.
    pub async fn check_quiet(&mut self) -> Verdict {
        // A tag that a policy has rewritten is tried again within the hour, and so is a load balancer's deletion that a
        // dying instance may have stopped.
        let is_in_use = |call: &Call| call.code.as_deref() == Some("LoadBalancerInUseByVirtualMachineScaleSet");
        let has_retries = self.had_tag_policy || self.fleet.has_dying() && self.azure.count(is_in_use) > 0;
        self.wait(self.calm() + if has_retries { PATIENCE } else { Duration::ZERO }).await?;
        self.tell("nothing more should be written");
        let (calls, patches) = (self.azure.calls().len(), self.cluster.patches().len());
        self.wait(RESYNC + FIRST_LOOK).await?;

        self.crash();
        self.wait(DOWNTIME + FIRST_LOOK).await?;
        // Azure shows a write that an instance's deletion cut short as made. Only a refusal tells that the instance
        // still holds an emptied load balancer, so any controller has to try.
        let is_probe = |call: &Call| self.fleet.has_dying() && is_in_use(call);
        let write = self.azure.calls().into_iter().skip(calls).find(|call| call.is_write() && !is_probe(call));
        match (write, self.cluster.patches().get(patches)) {
            (Some(call), _) => Err(format!("needless write: {call}")),
            (_, Some(patch)) => Err(format!("needless patch: {patch:?}")),
            (None, None) => {
                self.check_converged(&Affliction::Nothing).map_err(|why| format!("no longer converged: {why}"))
            }
        }
    }
}
