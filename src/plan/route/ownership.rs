//! The names of routes, and which routes are azlb's to change.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::Node;
use crate::model::resource::Route;

const LONGEST_NAME: usize = 80;

/// Routes that old releases of upstream named after their Node alone, with their prefixes.
pub type BareRoutes = BTreeSet<(String, IpNet)>;

/// Those that bear a departed Node's name and lead to its address.
pub fn left_by(departed: &[Node], routes: &[Route]) -> BareRoutes {
    let had: HashSet<(&str, IpAddr)> =
        departed.iter().flat_map(|node| node.addresses.iter().map(|it| (node.name.as_str(), *it))).collect();
    let left =
        routes.iter().filter(|it| it.hop.is_some_and(|hop| had.contains(&(it.name.to_lowercase().as_str(), hop))));
    left.filter_map(|route| Some((route.name.clone(), route.prefix?))).collect()
}

/// Upstream's name, with as much of the Node's as Azure takes.
pub fn route_name(node: &str, range: IpNet) -> String {
    let suffix = suffix(range);
    format!("{}{suffix}", &node[..node.floor_char_boundary(LONGEST_NAME - suffix.len())])
}

fn suffix(range: IpNet) -> String {
    format!("____{}", range.to_string().replace(['.', ':', '/'], ""))
}

pub fn bears_its_prefix(route: &Route) -> bool {
    route.prefix.is_some_and(|prefix| route.name.to_lowercase().ends_with(&suffix(prefix)))
}

/// Whether a route with this range as its prefix was made for this Node.
pub fn is_for(route: &Route, node: &Node, range: IpNet) -> bool {
    route.name.eq_ignore_ascii_case(&node.name) || route.name.eq_ignore_ascii_case(&route_name(&node.name, range))
}

pub fn is_ours(route: &Route, cluster_ranges: &[IpNet], bare: &BareRoutes) -> bool {
    route.prefix.is_some_and(|prefix| {
        cluster_ranges.iter().any(|range| range.contains(&prefix))
            && (bears_its_prefix(route) || bare.contains(&(route.name.clone(), prefix)))
    })
}
