//! Which frontend serves a Service, and what a new one is called and looks like.

use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};

use super::address;
use crate::intent::{Exposure, Intent};
use crate::model::resource::{Frontend, Subnet};
use crate::model::{Base, Family, ResourceId, Role};
use crate::plan::service::case::{Case, CaseState, Front, HeldFrontend, Site, Target};
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::survey::{BalancerId, Groups, Obstacle, Place, Survey};

pub fn resolve<'a>(
    survey: &Survey<'a>,
    case: &Case<'a>,
    intent: &'a Intent,
    state: &mut CaseState,
) -> Result<Vec<Front<'a>>, Obstacle> {
    let front = |family: &Family| match &intent.exposure {
        Exposure::Public(options) => {
            let mut front = Front::new(*family, address::resolve(survey, case, intent, options, *family, state)?, None);
            front.place = front.public_ip().and_then(|id| survey.frontend_by_public_ip.get(id)).copied();
            Ok(front)
        }
        Exposure::Internal { subnet } => private(survey, case, subnet.as_deref(), *family),
    };
    intent.families.iter().map(front).collect()
}

fn private<'a>(
    survey: &Survey<'a>,
    case: &Case<'a>,
    chosen: Option<&str>,
    family: Family,
) -> Result<Front<'a>, Obstacle> {
    let subnet =
        survey.settings.subnet_id(chosen).ok_or_else(|| Obstacle::no_subnet("azure-load-balancer-internal-subnet"))?;
    let pinned = case.service.selection.addresses.get(&family).copied();
    let is_in_subnet = |frontend: &Frontend| frontend.subnet.as_ref() == Some(&subnet);
    // Another subnetName in the cloud config is not the Service asking for another address.
    let fits = |frontend: &Frontend| is_in_subnet(frontend) || chosen.is_none() && !is_named_for_a_subnet(frontend);
    let is_its = |held: &&HeldFrontend| {
        let frontend = held.place.frontend;
        match (pinned, frontend.base) {
            (Some(address), _) => held.address == Some(address) && (chosen.is_none() || is_in_subnet(frontend)),
            (None, Some(base)) => {
                // It may have been adopted while its maker was no LoadBalancer.
                let was_adopted = || case.record.role(&survey.frontend_id(held.place)) == Some(Role::Owner);
                fits(frontend)
                    && (base == case.service.base || held.firm && (!survey.live.contains_key(&base) || was_adopted()))
            }
            (None, None) => false,
        }
    };
    let private = case.frontends.iter().filter(|it| it.family == family && it.place.frontend.public_ip.is_none());
    let held = private.filter(is_its).min_by_key(|held| !case.publishes(held.address));
    if let Some(place) =
        earlier(survey, case, family).find(|it| fits(it.frontend)).filter(|_| pinned.is_none() && held.is_none())
    {
        let (subnet, fixed) = (place.frontend.subnet.clone().unwrap_or(subnet), place.frontend.private_address);
        return Ok(Front::new(family, Site::Private { subnet, fixed }, Some(place)));
    }
    let is_free = |address: &IpAddr| !survey.frontend_by_address.contains_key(address);
    let published = case.own_published().find(|address| Family::of(*address) == family && is_free(address));
    // Somebody may have given its frontend another address by hand.
    let has_drifted = match published.filter(|_| pinned.is_none() && held.is_some()) {
        Some(address) => survey.require::<Subnet>(&subnet)?.is_some_and(|network| network.contains(address)),
        None => false,
    };
    if let Some(held) = held.filter(|_| !has_drifted) {
        let subnet = held.place.frontend.subnet.clone().unwrap_or(subnet);
        return Ok(Front::new(family, Site::Private { subnet, fixed: held.address }, Some(held.place)));
    }

    let network = survey.require::<Subnet>(&subnet)?.ok_or_else(|| {
        Obstacle::refused(format!(
            "{} does not exist. Check the annotation azure-load-balancer-internal-subnet, and subnetName, vnetName and \
             vnetResourceGroup in the cloud config",
            subnet.label()
        ))
    })?;
    let lies_outside = |address: &IpAddr| !network.prefixes.is_empty() && !network.contains(*address);
    if let Some(address) = pinned.filter(lies_outside) {
        let prefixes: Vec<String> = network.prefixes.iter().map(ToString::to_string).collect();
        return Err(Obstacle::refused(format!(
            "the address {address} is not in {} ({}). Pin one that is, or name its subnet with the annotation \
             azure-load-balancer-internal-subnet",
            subnet.label(),
            prefixes.join(", ")
        )));
    }
    let fixed = pinned.or(published.filter(|address| network.contains(*address)));
    Ok(Front::new(family, Site::Private { subnet, fixed }, None))
}

/// The private frontends that earlier Services of this name used, or that are retained for it. Shared ones come last.
fn earlier<'a>(survey: &Survey<'a>, case: &Case<'a>, family: Family) -> impl Iterator<Item = Place<'a>> {
    let used = survey.each_balancer().flat_map(move |(index, balancer)| {
        let bases = survey.earlier_bases(index, case.service);
        let is_its = move |base: Option<Base>| base.is_some_and(|base| bases.contains(&base));
        let by_rules =
            bases.iter().flat_map(|base| balancer.rules_of(*base)).filter_map(|it| balancer.frontend(&it.frontend));
        let is_own = move |it: &Frontend| is_its(it.base) || balancer.rules_on(it).iter().all(|it| is_its(it.base));
        let by_name = bases.iter().flat_map(|base| balancer.frontends_of(*base)).copied();
        by_rules.chain(by_name).map(move |frontend| (Place { balancer: index, frontend }, is_own(frontend)))
    });
    let those = |are_own| used.clone().filter(move |(_, is_own)| *is_own == are_own).map(|(place, _)| place);
    let retained = survey.retained_for(case.service).filter_map(|id| survey.place_of(id));
    those(true).chain(retained).chain(those(false)).filter(move |Place { frontend, .. }| {
        frontend.public_ip.is_none()
            && frontend.private_family == family
            && frontend.base.is_some_and(|base| !survey.live.contains_key(&base))
    })
}

fn is_named_for_a_subnet(frontend: &Frontend) -> bool {
    let rest = frontend.base.and_then(|base| frontend.key.strip_prefix(base.as_str())).unwrap_or_default();
    rest.starts_with('-') && rest.split('_').next() != Some("-ipv6")
}

/// Names the frontends and pools of each target, so that Services that share an address share its frontend.
pub struct Names<'a> {
    /// The Services that hold each frontend, by load balancer and key.
    holders: Groups<(BalancerId, &'a str), Base>,
    /// New frontends, by public IP or fixed address.
    planned: HashMap<(BalancerId, Result<ResourceId, IpAddr>), String>,
    local_pools: HashSet<(BalancerId, String)>,
}

impl<'a> Names<'a> {
    pub fn new(cases: &[Case<'a>]) -> Self {
        let holders =
            cases.iter().flat_map(|case| case.frontends.iter().map(|it| (it.place.key(), case.service.base))).collect();
        Self { holders, planned: HashMap::new(), local_pools: HashSet::new() }
    }

    pub fn assign(&mut self, survey: &Survey<'a>, case: &Case<'a>, target: &mut Target<'a>) {
        let (index, intent) = (target.balancer, target.intent);
        let mut taken = Vec::new();
        for front in &mut target.fronts {
            front.pool = self.pool(survey, case, index, intent, front.family);
            let identity = match &front.site {
                Site::Public { id, .. } => Some((index, Ok(id.clone()))),
                Site::Private { fixed, .. } => fixed.map(|address| (index, Err(address))),
            };
            if let Some(frontend) = front.frontend_on(index) {
                front.name.clone_from(&frontend.name);
            } else if let Some(name) = identity.as_ref().and_then(|identity| self.planned.get(identity)) {
                front.name.clone_from(name);
            } else {
                self.name_new(survey, case, index, intent, front, &taken);
                let is_shareable = front.replaces.is_none();
                self.planned.extend(identity.filter(|_| is_shareable).map(|identity| (identity, front.name.clone())));
            }
            taken.push(front.name.to_lowercase());
        }
    }

    fn name_new(
        &self,
        survey: &Survey<'a>,
        case: &Case<'a>,
        index: BalancerId,
        intent: &Intent,
        front: &mut Front<'a>,
        taken: &[String],
    ) {
        let subnet = if let Exposure::Internal { subnet } = &intent.exposure { subnet.as_deref() } else { None };
        let usual = survey.owner.frontend(case.service.base, subnet, intent.is_second(front.family));
        let holder = case
            .frontends
            .iter()
            .find(|it| it.place.balancer == index && it.place.frontend.key.eq_ignore_ascii_case(&usual));
        front.replaces =
            holder.filter(|it| self.can_be_replaced(survey, case, intent, it, front.family)).map(|it| it.place);
        let is_free =
            |name: &String| survey.balancers[index].frontend(name).is_none() && !taken.contains(&name.to_lowercase());
        let others = (2..).map(|number| format!("{}_{number}", &usual[..usual.floor_char_boundary(76)]));
        let mut names = std::iter::once(usual.clone()).chain(others);
        front.name = names.find(|name| front.replaces.is_some() || is_free(name)).unwrap_or(usual.clone());
    }

    /// Whether a frontend can take another address in place. If not, the new one gets another name, and the old one
    /// leaves in its own time.
    fn can_be_replaced(
        &self,
        survey: &Survey,
        case: &Case,
        intent: &Intent,
        old: &HeldFrontend<'a>,
        family: Family,
    ) -> bool {
        let (base, balancer, frontend) = (case.service.base, &survey.balancers[old.place.balancer], old.place.frontend);
        let is_alone = self.holders.of(&old.place.key()) == [base]
            && balancer.rules_on(frontend).iter().all(|rule| rule.base == Some(base))
            && balancer.other_rules().iter().all(|rule| !rule.frontends.contains(&frontend.key));
        let leaves_evidence =
            old.public_ip.is_some_and(|ip| is_ours(survey, Found::PublicIp(ip))) || case.publishes(old.address);
        let is_retained =
            survey.retained_frontends().any(|(place, key)| place == old.place && *key != case.service.key);
        // Rules that restrict are written for an address only once it has a frontend.
        let is_restricted = intent.access.as_ref().is_some_and(|access| access.is_restricted());
        is_alone
            && leaves_evidence
            && !is_retained
            && old.family == family
            && !is_restricted
            && intent.private_link.is_none()
    }

    fn pool(&mut self, survey: &Survey, case: &Case, index: BalancerId, intent: &Intent, family: Family) -> String {
        let (service, balancer) = (case.service, &survey.balancers[index]);
        let own = || survey.owner.own_pool(service.base, family);
        if intent.node_selector.is_some() {
            return own();
        }
        if !(intent.local && survey.settings.several_balancers) {
            return survey.owner.cluster_pool(family);
        }
        // Two Services can spell the same name, as a-b/c and a/b-c do, and so can somebody's own pool.
        let local = survey.owner.local_pool(&service.key, service.base, family);
        let is_anothers =
            |base: Option<Base>| base.is_none_or(|base| base != service.base && survey.live.contains_key(&base));
        let is_taken = balancer.pool(&local).is_some_and(|pool| {
            balancer.rules_into(pool).is_empty() && !is_ours(survey, Found::Pool(service, balancer, pool))
                || !pool.machines.is_empty()
                || balancer.other_rules().iter().any(|rule| rule.pool.as_ref() == Some(&pool.key))
                || balancer.rules_into(pool).iter().any(|rule| is_anothers(rule.base))
        });
        let is_free = !is_taken && !survey.is_cluster_pool(&local) && self.local_pools.insert((index, local.clone()));
        if is_free { local } else { own() }
    }
}
