//! With the faults off, everything converges and then stays quiet.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Verdict;
use super::ledger::Record;
use super::wish::{Address, Sources, USER_IP, insider, is_private, outsider};
use super::world::{DOWNTIME, RESYNC, World};
use crate::model::{Base, Family, Kind, Protocol, ServiceKey};
use crate::simulator::json::{address, children, is, items, property, text};
use crate::simulator::{Call, Listener};

/// Longer than a watch ever lags.
const FIRST_LOOK: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(3600);

impl World {
    /// Longer than any back-off, and than lists lag.
    pub fn calm(&self) -> Duration {
        Duration::from_secs(if self.lists_lag { 330 } else { 130 })
    }

    /// Waits until Azure matches the Services, and takes that state as the new promise.
    pub async fn settle(&mut self) -> Verdict {
        self.tell("faults end");
        self.end_trouble();
        let crashed = std::mem::take(&mut self.ledger().crashed);
        let mut waited = FIRST_LOOK;
        self.wait(waited).await?;
        loop {
            self.finish_deleting_blockers();
            if crashed && waited > self.calm() {
                self.repair_machines();
            }
            self.fleet.close_chapter(crashed);
            match self.check_converged() {
                Ok(()) => break,
                Err(why) if waited > PATIENCE => return Err(format!("not converged: {why}")),
                Err(_) => self.wait(waited / 2).await?,
            }
            waited += waited / 2;
        }
        self.tell("settled");
        self.renew_promises();
        Ok(())
    }

    fn check_converged(&self) -> Verdict {
        let ledger = self.ledger();
        let listeners = self.azure.listeners();
        for (key, record) in ledger.services.iter().filter(|(_, record)| record.deleted || !record.wish.is_frozen()) {
            let own: Vec<&Listener> = listeners.iter().filter(|listener| record.owns(listener)).collect();
            let verdict = if record.deleted || !record.wish.balanced {
                self.check_released(key, &own)
            } else {
                self.check_served(key, record, &own, &ledger.cut_short)
                    .and_then(|()| self.allowances.check_replaced(key, &listeners))
            };
            verdict.map_err(|why| format!("{key} {why}; its condition is {:?}", self.cluster.condition(key)))?;
        }
        for resource in [Kind::LoadBalancer, Kind::SecurityGroup].into_iter().flat_map(|kind| self.azure.list(kind)) {
            let state = property(&resource, "provisioningState");
            // Repairing it would put a frozen or vanished Service's part of the failed write into effect.
            let is_frozen = |part: &Value| {
                let base = Base::leading(text(&part["name"]));
                base.is_some() && ledger.services.values().all(|it| Some(it.base) != base || it.wish.is_frozen())
            };
            let frontends = children(&resource, "frontendIPConfigurations");
            if !(is(state, "Succeeded")
                || is(state, "Failed") && !frontends.is_empty() && frontends.iter().all(is_frozen))
            {
                return Err(format!("{} is {state}", resource["name"]));
            }
        }
        let mut others = [Kind::PublicIp, Kind::Nic, Kind::Instance].into_iter().flat_map(|kind| self.azure.list(kind));
        let is_written = |it: &Value| {
            let state = property(it, "provisioningState");
            is(state, "Updating") || is(state, "Deleting") && it["instanceId"].is_null()
        };
        others.find(is_written).map_or(Ok(()), |it| Err(format!("{} is being written", it["name"])))
    }

    fn check_released(&self, key: &ServiceKey, own: &[&Listener]) -> Verdict {
        let finalizers = self.cluster.get(key).and_then(|service| service.metadata.finalizers);
        match (own.first(), finalizers) {
            (Some(listener), _) => Err(format!("still has the rule {}", listener.rule)),
            (_, Some(finalizers)) => Err(format!("still has the finalizers {finalizers:?}")),
            (None, None) => Ok(()),
        }
    }

    fn check_served(
        &self,
        key: &ServiceKey,
        record: &Record,
        own: &[&Listener],
        cut_short: &BTreeSet<String>,
    ) -> Verdict {
        let (wish, published) = (&record.wish, self.cluster.ingress(key));
        if !self.cluster.condition(key).is_some_and(|condition| condition.ready) {
            return Err("is not ready".to_owned());
        }
        let pinned = match wish.address {
            Address::Generated => None,
            Address::Shared(address) => Some(address),
            Address::UsersOwn => address(property(
                &self.azure.get(&self.azure.group().resource(Kind::PublicIp, USER_IP)).unwrap(),
                "ipAddress",
            )),
        };
        let fits = |it: &std::net::IpAddr| {
            wish.families.contains(&Family::of(*it))
                && is_private(*it) == wish.internal
                && pinned.is_none_or(|pinned| pinned == *it)
        };
        if published.len() != wish.families.len() || !published.iter().all(fits) {
            return Err(format!("publishes {published:?}"));
        }
        let wanted: BTreeSet<_> =
            published.iter().flat_map(|it| wish.ports.iter().map(|(protocol, port)| (*it, *protocol, *port))).collect();
        let found: BTreeSet<_> = own.iter().map(|it| (it.address, it.protocol, it.port)).collect();
        if wanted != found {
            return Err(format!("listens on {found:?} rather than {wanted:?}"));
        }
        own.iter().try_for_each(|listener| self.check_listener(key, record, listener, cut_short))
    }

    fn check_listener(
        &self,
        key: &ServiceKey,
        Record { wish, .. }: &Record,
        listener: &Listener,
        cut_short: &BTreeSet<String>,
    ) -> Verdict {
        let Listener { address, protocol, port, .. } = *listener;
        let place = format!("at {address} {protocol} {port}");
        let (must, may) = self.expected_nodes(&listener.balancer);
        let reached = self.azure.reach(address, protocol, port, insider(address));
        if !must.is_subset(&reached) || !reached.is_subset(&may) {
            return Err(format!("{place} reaches {reached:?} rather than {must:?}"));
        }
        let is_excused = |node: &String| !wish.floating_ip && (self.is_forgotten(node) || cut_short.contains(node));
        let strangers = self.azure.reach(address, protocol, port, outsider(address));
        if wish.sources == Sources::Anyone && reached.symmetric_difference(&strangers).any(|node| !is_excused(node)) {
            return Err(format!("{place} is closed to some"));
        }
        let enforceable = !(wish.internal && address.is_ipv6() && wish.floating_ip);
        if wish.is_restricted() && enforceable && !strangers.iter().all(is_excused) {
            return Err(format!("{place} lets anyone reach {strangers:?}"));
        }
        let spec = json!(self.cluster.get(key).unwrap().spec);
        let own_port =
            items(&spec["ports"]).iter().find(|it| it["port"] == port && text(&it["protocol"]) == protocol.to_string());
        let probe = match &self.settings.shared_probe {
            _ if wish.local => spec["healthCheckNodePort"].as_u64(),
            Some(shared) => Some(shared.port.into()),
            None => own_port.and_then(|it| it["nodePort"].as_u64()).filter(|_| protocol == Protocol::Tcp),
        };
        if listener.probe.map(u64::from) != probe {
            return Err(format!("{place} probes {:?} rather than {probe:?}", listener.probe));
        }
        Ok(())
    }

    fn renew_promises(&mut self) {
        let listeners = self.azure.listeners();
        let mut settled = Vec::new();
        let mut ledger = self.ledger();
        ledger.services.retain(|_, record| !record.deleted);
        // Nothing of a frozen Service changes, so its deny rule learns of no new node.
        if ledger.services.values().all(|record| !record.wish.is_frozen()) {
            ledger.newcomers.clear();
        }
        for (key, record) in ledger.services.iter_mut().filter(|(_, record)| !record.wish.is_frozen()) {
            record.held = self.cluster.ingress(key).into_iter().map(|address| (Family::of(address), address)).collect();
            record.moving = false;
            record.guarded = record.wish.is_restricted();
            record.ever_floating = record.wish.floating_ip;
            let own = listeners.iter().filter(|listener| record.owns(listener));
            record.served = own.map(|listener| (listener.clone(), self.expected_nodes(&listener.balancer).0)).collect();
            settled.push(key.clone());
        }
        let has_frozen = ledger.services.values().any(|record| record.wish.is_frozen());
        drop(ledger);
        if has_frozen {
            self.allowances.note_frozen_entries(self.fleet.departed_addresses());
        }
        settled.iter().for_each(|key| self.allowances.note_settled(key));
    }

    /// A settled cluster costs no write, at a resync or at a restart.
    pub async fn check_quiet(&mut self) -> Verdict {
        self.wait(self.calm()).await?;
        self.tell("nothing more should be written");
        let (calls, patches) = (self.azure.calls().len(), self.cluster.patches().len());
        self.wait(RESYNC + FIRST_LOOK).await?;
        let died = self.azure.calls().last().map(|call| call.at).unwrap_or_default();
        self.crash();
        self.wait(DOWNTIME + FIRST_LOOK).await?;
        // Only a refusal tells that a dying instance still holds an emptied load balancer, and a restart forgets it.
        let is_probe = |call: &Call| {
            self.fleet.has_dying() && call.code.as_deref() == Some("LoadBalancerInUseByVirtualMachineScaleSet")
        };
        let write = self
            .azure
            .calls()
            .into_iter()
            .skip(calls)
            .find(|call| call.is_write() && !(call.at > died && is_probe(call)));
        match (write, self.cluster.patches().get(patches)) {
            (Some(call), _) => Err(format!("needless write: {call}")),
            (_, Some(patch)) => Err(format!("needless patch: {patch:?}")),
            (None, None) => self.check_converged().map_err(|why| format!("no longer converged: {why}")),
        }
    }
}
