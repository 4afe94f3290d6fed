//! What has to outlive the Services: their names, what they retain, and what they had to leave behind.

use std::collections::{BTreeMap, BTreeSet};

use super::case::{Case, CaseState, Course};
use super::ownership::owed;
use super::survey::Survey;
use crate::inventory::Observed;
use crate::model::resource::{PublicIp, View};
use crate::model::{Base, Kind, Leftover, ResourceId, Retainer, Role, ServiceKey, ServiceMemory, tag};

/// What lies on other load balancers than the settings name stays as it is, since the settings may be wrong.
pub fn plan(survey: &Survey, cases: &[Case], states: &[CaseState], stored: &ServiceMemory) -> ServiceMemory {
    let retained = retained(survey, cases, stored);
    ServiceMemory {
        names: names(survey, stored),
        pools: pools(survey, cases, stored),
        retainers: retainers(survey, cases, stored, &retained),
        retained,
        leftovers: leftovers(cases, states, stored),
    }
}

fn names(survey: &Survey, stored: &ServiceMemory) -> BTreeMap<ResourceId, BTreeMap<Base, ServiceKey>> {
    let mut all = stored.names.clone();
    for balancer in &survey.balancers {
        let old = all.remove(&balancer.id).unwrap_or_default();
        let bases = balancer.frontends().iter().map(|it| it.base).chain(balancer.rules().iter().map(|it| it.base));
        let probes = balancer.doc.iter().flat_map(|doc| &doc.probes).map(|it| it.base);
        let bases = bases.chain(probes).chain(balancer.pools.values().map(|pool| survey.maker_of(balancer, pool)));
        let name = |base: Base| Some((base, survey.live.get(&base).map(|it| &it.key).or(old.get(&base))?.clone()));
        let names: BTreeMap<Base, ServiceKey> = bases.flatten().filter_map(name).collect();
        all.extend((!names.is_empty()).then(|| (balancer.id.clone(), names)));
    }
    all
}

fn pools(survey: &Survey, cases: &[Case], stored: &ServiceMemory) -> BTreeMap<ResourceId, Base> {
    let mut all = stored.pools.clone();
    // A write that is under way may still bring the pool.
    all.retain(|id, maker| {
        survey.balancer_of(id).is_none_or(|it| it.pool(id.name()).is_some() || !survey.azure.is_settled(&it.id, *maker))
    });
    for case in cases {
        let named = case.record.of_kind(Kind::Pool).filter(|id| survey.owner.base_of_pool(id.name()).is_none());
        all.extend(named.map(|id| (id.clone(), case.service.base)));
    }
    all
}

fn retained(survey: &Survey, cases: &[Case], stored: &ServiceMemory) -> BTreeMap<ServiceKey, BTreeSet<ResourceId>> {
    let mut all = stored.retained.clone();
    for (key, ids) in &mut all {
        ids.retain(|id| !is_spent(survey, key, id));
    }
    // A public IP's tag says for whom it is retained. Remembering that spares the need for a list, and tells which
    // of two was last in use.
    for ip in survey.public_ips.iter().filter(|ip| survey.owner.is_cluster_of(&ip.meta.tags)) {
        let is_rival = |id: &ResourceId| {
            survey.azure.last_seen(id).and_then(PublicIp::of).is_some_and(|it| owed::are_alike(it, ip))
        };
        for (namespace, name) in ip.meta.tags.list(tag::RETAINED_FOR).filter_map(|key| key.split_once('/')) {
            let key = ServiceKey::new(namespace, name);
            let is_in_use = survey.publishers(ip.address).iter().any(|service| service.key == key);
            let ids = all.entry(key).or_default();
            ids.retain(|id| !(is_in_use && is_rival(id)));
            ids.extend((!ids.iter().any(is_rival)).then(|| ip.meta.id.clone()));
        }
    }
    for case in cases.iter().filter(|case| case.service.retain || stored.retained.contains_key(&case.service.key)) {
        let ids = all.entry(case.service.key.clone()).or_default();
        for held in case.frontends.iter().filter(|it| it.firm && it.place.frontend.public_ip.is_none()) {
            let id = survey.frontend_id(held.place);
            match &case.course {
                Course::Keep(_) => {}
                Course::Serve(target) if !target.uses(held.place) => _ = ids.remove(&id),
                _ if case.service.retain => _ = ids.insert(id),
                _ => _ = ids.remove(&id),
            }
        }
    }
    all.retain(|_, ids| !ids.is_empty());
    all
}

/// A Service that is a `LoadBalancer` again has no record, and finds only what bears its own base.
fn retainers(
    survey: &Survey,
    cases: &[Case],
    stored: &ServiceMemory,
    retained: &BTreeMap<ServiceKey, BTreeSet<ResourceId>>,
) -> BTreeMap<ServiceKey, Retainer> {
    let mut all = stored.retainers.clone();
    for case in cases.iter().filter(|case| case.is_released() && case.service.retain) {
        let base = case.service.base;
        // An heir finds both of its rivals by their tags again.
        let held = case
            .record
            .held
            .iter()
            .filter(|(id, role)| Base::of_maker(id.name()) != Some(base) && **role != Role::Heir);
        all.insert(case.service.key.clone(), Retainer { base, ids: held.map(|(id, _)| id.clone()).collect() });
    }
    all.retain(|key, Retainer { ids, .. }| {
        ids.retain(|id| match id.kind() {
            Kind::PublicIp => !is_spent(survey, key, id),
            _ => retained.get(key).is_some_and(|all| all.contains(id)),
        });
        !ids.is_empty()
    });
    all
}

fn is_spent(survey: &Survey, key: &ServiceKey, id: &ResourceId) -> bool {
    if id.kind() != Kind::PublicIp {
        return survey.balancer_of(id).is_some() && survey.place_of(id).is_none();
    }
    match survey.azure.glimpse::<PublicIp>(id) {
        Observed::Present(ip) => ip.meta.tags.list(tag::RETAINED_FOR).all(|it| it != key.as_str()),
        Observed::Absent => true,
        Observed::Unknown => false,
    }
}

fn leftovers(cases: &[Case], states: &[CaseState], stored: &ServiceMemory) -> BTreeMap<Base, Leftover> {
    let mut all = stored.leftovers.clone();
    for case in cases.iter().filter(|case| case.target().is_some()) {
        let is_taken_back = |id: &ResourceId| {
            case.service.record.present().is_some_and(|it| it.has(id)) || states[case.id].left.contains(id)
        };
        if all.get(&case.service.base).is_some_and(|leftover| leftover.held.ids().all(is_taken_back)) {
            all.remove(&case.service.base);
        }
    }
    for case in cases.iter().filter(|case| states[case.id].is_done(case)) {
        let (base, held) = (case.service.base, states[case.id].record_of(case));
        if held.is_empty() {
            all.remove(&base);
        } else {
            let service = all.get(&base).map_or(&case.service.key, |old| &old.service).clone();
            all.insert(base, Leftover { service, held });
        }
    }
    all
}

/// Whether all that the memory has to know of a Service is stored, so that its finalizer may go.
pub fn is_stored(case: &Case, wanted: &ServiceMemory, stored: &ServiceMemory) -> bool {
    let (key, base) = (&case.service.key, &case.service.base);
    wanted.retained.get(key) == stored.retained.get(key)
        && wanted.retainers.get(key) == stored.retainers.get(key)
        && wanted.leftovers.get(base) == stored.leftovers.get(base)
}
