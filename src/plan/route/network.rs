//! The condition `NetworkUnavailable`, which keeps pods off a Node until its routes carry traffic.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::wants::Want;
use crate::model::NodeAction;
use crate::plan::node::Outcome;

pub const FAILED: &str = "FailedToCreateRoute";

/// For each route of a Node that is not available yet, when it was first seen in a table at rest.
pub type Arrivals = BTreeMap<(IpNet, Option<IpAddr>), Duration>;

pub struct Table<'a> {
    /// Its last write succeeded, so what it shows is what Azure routes by.
    pub is_at_rest: bool,
    /// Why it takes no write.
    pub trouble: Option<&'a str>,
}

pub fn plan(wants: &[Want], table: &Table, wait: Duration, now: Duration, before: &Arrivals) -> (Outcome, Arrivals) {
    let (mut outcome, mut arrivals) = (Outcome::default(), Arrivals::new());
    for wants in wants.chunk_by(|a, b| a.node.name == b.node.name) {
        let node = wants[0].node;
        let is_met = wants.iter().all(Want::is_met) && node.detail.bad_range.is_none();
        if is_met && node.detail.has_network == Some(true) {
            continue;
        }
        let mut is_usable = is_met && table.is_at_rest;
        for want in wants {
            let key = (want.range, want.route.and_then(|route| route.hop));
            let arrival = before.get(&key).copied().or(table.is_at_rest.then_some(now)).filter(|_| want.is_met());
            arrivals.extend(arrival.map(|at| (key, at)));
            outcome.wake(arrival.map(|at| at + wait).filter(|at| *at > now));
            // A route may be left from an earlier Node of this name and range, so its hop must be known to be right.
            let leads_here = want.hop.is_ok() || key.1.is_some_and(|hop| node.addresses.contains(&hop));
            is_usable &= leads_here && arrival.is_some_and(|at| at + wait <= now);
            let why = match &want.hop {
                Err(miss) => miss.message().filter(|_| !leads_here),
                Ok(_) => table.trouble.filter(|_| !want.is_met() || !table.is_at_rest),
            };
            why.into_iter().for_each(|why| outcome.warn(node, FAILED, why));
        }
        if node.detail.has_network != Some(is_usable) {
            outcome.edit(node, NodeAction::SetNetwork { available: is_usable });
        }
    }
    (outcome, arrivals)
}
