//! Route tables.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::simulator::cloud::reply::{Refusal, require};
use crate::simulator::json::{children, is, property, text};

/// The lowest limit that Azure has had.
const MOST_ROUTES: usize = 400;

pub fn check(table: &Value) -> Result<(), Refusal> {
    let (id, routes) = (text(&table["id"]), children(table, "routes"));
    require!(routes.len() <= MOST_ROUTES, "RouteLimitReached", "{id} has more than {MOST_ROUTES} routes.");
    let mut prefixes = BTreeSet::new();
    for route in routes {
        let (name, prefix) = (text(&route["id"]), text(property(route, "addressPrefix")));
        require!(prefixes.insert(prefix.to_lowercase()), "RouteConflict", "Two routes have the prefix {prefix}.");
        let range = prefix.parse::<IpNet>().ok();
        let is_valid = range.map_or(!prefix.contains('/'), |range| range == range.trunc());
        require!(is_valid, "InvalidAddressPrefixFormat", "{name} has the invalid prefix {prefix}.");
        let hop = text(property(route, "nextHopIpAddress")).parse::<IpAddr>().ok();
        let is_appliance = is(property(route, "nextHopType"), "VirtualAppliance");
        let one_family = range.zip(hop).is_none_or(|(range, hop)| range.addr().is_ipv4() == hop.is_ipv4());
        require!(hop.is_some() == is_appliance && one_family, "InvalidNextHop", "{name} has an invalid next hop.");
    }
    Ok(())
}
