//! What Services left behind when they vanished without cleanup. It is reported, and never deleted unasked.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use hashbrown::HashSet;

use super::format_1;
use super::ours::{Found, is_ours};
use crate::model::resource::{Frontend, PublicIp};
use crate::model::{Base, Kind, ResourceId, tag};
use crate::plan::service::case::Case;
use crate::plan::service::survey::Survey;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orphan {
    /// From the vanished Service's UID.
    pub base: Base,
    /// `namespace/name`, where a tag tells.
    pub service: Option<String>,
    pub addresses: BTreeSet<IpAddr>,
    /// Public IPs, frontends, rules, probes and pools.
    pub parts: Vec<ResourceId>,
}

/// `None` until everything that could tell has been read.
pub fn find(survey: &Survey, cases: &[Case]) -> Option<Vec<Orphan>> {
    survey.azure.listed(&survey.settings.public_ip_group.collection(Kind::PublicIp)).ok()?;
    let fronts = || cases.iter().filter_map(Case::target).flat_map(|target| &target.fronts);
    let held = cases
        .iter()
        .flat_map(|case| &case.frontends)
        .map(|held| held.place)
        .chain(fronts().filter_map(|front| front.place))
        .chain(survey.retained_frontends().map(|(place, _)| place));
    let held: HashSet<*const Frontend> = held.map(|place| std::ptr::from_ref(place.frontend)).collect();
    let inherited: BTreeSet<Base> =
        cases.iter().filter_map(Case::target).flat_map(|it| it.predecessors.iter().copied()).collect();
    let has_vanished = |base: &Base| !survey.live.contains_key(base) && !inherited.contains(base);
    let mut orphans = BTreeMap::new();

    for balancer in &survey.balancers {
        let Some(doc) = balancer.doc.filter(|doc| !doc.basic) else { continue };
        let mut noted = balancer
            .leavers()
            .into_iter()
            .filter(has_vanished)
            .flat_map(|base| format_1::leaving(survey, balancer, base))
            .filter(|id| id.kind() == Kind::PublicIp);
        // Having them read brings them among the survey's public IPs.
        if noted.any(|id| survey.require::<PublicIp>(&id).is_err() && !survey.azure.has_failed_read(&id)) {
            return None;
        }
        let is_orphan = |base: &Base| {
            has_vanished(base) && balancer.rules_of(*base).iter().all(|rule| is_ours(survey, Found::Rule(rule)))
        };
        for frontend in doc.frontends.iter().filter(|frontend| !held.contains(&std::ptr::from_ref(*frontend))) {
            let ip = frontend.public_ip.as_ref().and_then(|id| survey.azure.glimpse::<PublicIp>(id).present());
            let is_anothers = ip.is_some_and(|ip| {
                survey.owner.cluster_in(&ip.meta.tags).is_some() && !survey.owner.is_cluster_of(&ip.meta.tags)
            });
            if let Some(base) = frontend.base.filter(|base| is_orphan(base) && !is_anothers) {
                note(&mut orphans, base, balancer.frontend_id(&frontend.name))
                    .addresses
                    .extend(survey.address_of(frontend));
            }
        }
        let rules = doc.rules.iter().map(|it| (it.base, "loadBalancingRules", &it.name));
        let probes = doc.probes.iter().map(|it| (it.base, "probes", &it.name));
        let pools = doc.pools.iter().map(|it| (survey.maker_of(balancer, it), "backendAddressPools", &it.name));
        for (base, collection, name) in rules.chain(probes).chain(pools) {
            if let Some(base) = base.filter(is_orphan) {
                note(&mut orphans, base, balancer.id.child(collection, name));
            }
        }
    }

    let recorded: HashSet<&ResourceId> = cases.iter().flat_map(|case| case.record.of_kind(Kind::PublicIp)).collect();
    let is_unused = |ip: &PublicIp| {
        let is_held = survey
            .frontend_by_public_ip
            .get(&ip.meta.id)
            .is_some_and(|it| held.contains(&std::ptr::from_ref(it.frontend)));
        !is_held
            && survey.foreign_user(ip).is_none()
            && !recorded.contains(&ip.meta.id)
            && !survey.owner.services_in(&ip.meta.tags).any(|key| survey.service_named(key).is_some())
            && survey.selectors(ip).next().is_none()
    };
    for ip in survey
        .public_ips
        .iter()
        .filter(|ip| survey.creator(ip).is_none() && ip.meta.tags.get(tag::RETAINED_FOR).is_none())
    {
        if let Some(base) = Base::within(ip.meta.id.name())
            .filter(has_vanished)
            .filter(|_| is_ours(survey, Found::PublicIp(ip)) && is_unused(ip))
        {
            let orphan = note(&mut orphans, base, ip.meta.id.clone());
            orphan.addresses.extend(ip.address);
            orphan.service = survey.owner.services_in(&ip.meta.tags).next().map(str::to_owned);
        }
    }
    for orphan in orphans.values_mut().filter(|orphan| orphan.service.is_none()) {
        let mut names = survey.cluster.memory.iter().flat_map(|memory| memory.services.names.values());
        orphan.service = names.find_map(|names| names.get(&orphan.base)).map(ToString::to_string);
    }
    Some(orphans.into_values().collect())
}

fn note(orphans: &mut BTreeMap<Base, Orphan>, base: Base, part: ResourceId) -> &mut Orphan {
    let orphan = orphans.entry(base).or_insert_with(|| Orphan {
        base,
        service: None,
        addresses: BTreeSet::new(),
        parts: Vec::new(),
    });
    orphan.parts.push(part);
    orphan
}
