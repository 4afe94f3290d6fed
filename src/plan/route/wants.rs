//! Compares the table with the Nodes: what each pod range has, and which routes no Node needs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::free::around;
use super::hops;
use super::ownership::{BareRoutes, is_for, is_ours, left_by, route_name};
use crate::config::Routes;
use crate::model::resource::{Nic, Route};
use crate::model::{Family, Node};
use crate::plan::node::Scene;
use crate::plan::node::locate::{Locator, Miss};
use crate::plan::node::look::Looks;

/// One pod range of one Node.
pub struct Want<'a> {
    pub node: &'a Node,
    pub range: IpNet,
    /// The route that the table has for it, wherever that leads.
    pub route: Option<&'a Route>,
    /// Where it should lead, or why it can have no new route.
    pub hop: Result<IpAddr, Miss>,
}

pub struct Wants<'a> {
    /// Those of one Node are neighbours.
    pub all: Vec<Want<'a>>,
    /// azlb's routes that no Node needs.
    pub stale: Vec<&'a Route>,
    pub bare: BareRoutes,
    pub looks: Looks,
}

impl Want<'_> {
    /// Whether the table has its route, as far as is known.
    pub fn is_met(&self) -> bool {
        self.route.is_some_and(|route| self.hop.as_ref().ok().is_none_or(|hop| route.hop == Some(*hop)))
    }

    /// The route to write, if one is needed and can be made.
    pub fn new_route(&self) -> Option<Route> {
        let hop = self.hop.as_ref().ok().filter(|_| !self.is_met())?;
        Some(Route::new(route_name(&self.node.name, self.range), self.range, *hop))
    }
}

pub fn find<'a>(
    scene: &Scene<'a>,
    settings: &Routes,
    routes: &'a [Route],
    bare: &BareRoutes,
    looks: &Looks,
) -> Wants<'a> {
    let bare = &(bare | &left_by(scene.departed, routes));
    let by_prefix: BTreeMap<IpNet, &Route> = routes.iter().filter_map(|it| Some((it.prefix?, it))).collect();
    let route_of = |node: &Node, range: IpNet| by_prefix.get(&range).copied().filter(|it| is_for(it, node, range));
    let is_served = |node: &Node| scene.shows(node) && node.is_managed();

    // Of two Nodes whose ranges overlap, the one with a route keeps it. Otherwise the older one gets it.
    let mut nodes: Vec<&Node> = scene.nodes.values().collect();
    nodes.sort_by_key(|node| node.detail.created);
    let (mut claims, mut kept, mut bare_now) = (Claims::default(), BTreeSet::new(), BareRoutes::new());
    for node in &nodes {
        for &range in &node.detail.pod_ranges {
            let route = route_of(node, range);
            if route.is_some() || !is_served(node) && by_prefix.contains_key(&range) {
                claims.0.insert(range, node);
                kept.insert(range);
            }
            let is_bare = |route: &&Route| route.name.eq_ignore_ascii_case(&node.name);
            bare_now.extend(route.filter(is_bare).map(|route| (route.name.clone(), range)));
        }
    }
    let unreadable: Vec<&Node> = nodes.iter().copied().filter(|node| node.detail.bad_range.is_some()).collect();
    let is_kept =
        |route: &Route, prefix| kept.contains(&prefix) || unreadable.iter().any(|it| is_for(route, it, prefix));
    let (stale, staying): (Vec<&Route>, Vec<_>) = routes.iter().partition(|route| {
        route.prefix.is_some_and(|prefix| !is_kept(route, prefix)) && is_ours(route, &settings.cluster_ranges, bare)
    });
    let left_bare = stale.iter().filter_map(|route| Some((route.name.clone(), route.prefix?)));
    bare_now.extend(left_bare.filter(|route| bare.contains(route)));

    let mut names: BTreeSet<String> = staying.iter().map(|route| route.name.to_lowercase()).collect();
    let mut admit = |node: &'a Node, range: IpNet| {
        if !settings.cluster_ranges.iter().any(|cluster| cluster.contains(&range)) {
            return Err(format!(
                "its pod range {range} is outside --cluster-cidr. Correct that flag, or replace the Node"
            ));
        }
        if let Some((theirs, other)) = claims.overlapping(range) {
            return Err(format!("its pod range {range} overlaps {theirs} of Node {}. Replace one of them", other.name));
        }
        let name = route_name(&node.name, range);
        let foreign = by_prefix.get(&range).filter(|route| !is_ours(route, &settings.cluster_ranges, bare));
        if foreign.is_some() || !names.insert(name.to_lowercase()) {
            let name = foreign.map_or(&name, |route| &route.name);
            return Err(format!(
                "the route {name}, which azlb did not make for it, is in the way of {range}. Delete it"
            ));
        }
        claims.0.insert(range, node);
        Ok(())
    };
    let (locator, mut all, mut looks_now) = (Locator::new(scene), Vec::new(), Looks::new());
    for node in nodes.into_iter().filter(|node| is_served(node) && !node.detail.pod_ranges.is_empty()) {
        let (nic, look) = hops::find(scene, &locator, node, looks);
        looks_now.extend(look.map(|look| (node.detail.uid.clone(), look)));
        for &range in &node.detail.pod_ranges {
            let route = route_of(node, range);
            let admitted = if route.is_some() { Ok(()) } else { admit(node, range).map_err(Miss::Problem) };
            all.push(Want { node, range, route, hop: admitted.and_then(|()| hop(nic.clone()?, range)) });
        }
    }
    Wants { all, stale, bare: bare_now, looks: looks_now }
}

fn hop(nic: &Nic, range: IpNet) -> Result<IpAddr, Miss> {
    let family = Family::of(range.addr());
    let none =
        || Miss::Problem(format!("{} has no {family} address for {range} to lead to. Add one", nic.meta.id.label()));
    nic.first_address(family).map(|address| address.private).ok_or_else(none)
}

#[derive(Default)]
struct Claims<'a>(BTreeMap<IpNet, &'a Node>);

impl<'a> Claims<'a> {
    fn overlapping(&self, range: IpNet) -> Option<(IpNet, &'a Node)> {
        let outer = around(range).find_map(|outer| self.0.get_key_value(&outer));
        let inner = || self.0.range(range..).next().filter(|(inner, _)| range.contains(*inner));
        outer.or_else(inner).map(|(range, node)| (*range, *node))
    }
}
