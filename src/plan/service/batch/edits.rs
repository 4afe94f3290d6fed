//! What one Service changes on one load balancer.

use std::collections::BTreeSet;

use hashbrown::HashSet;
use indexmap::IndexMap;
use serde_json::json;

use super::frontend;
use super::part::{Edits, Part, PartEdit};
use super::rule::{self, Placed};
use crate::intent::Rule;
use crate::model::resource::BalancingRule;
use crate::model::{Base, Document, Family};
use crate::plan::service::case::{Blocks, Case, Front, HeldFrontend, Site, Target, ports};
use crate::plan::service::decide::{Leaving, LeavingFrontends};
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::pools::{Pools, conversion};
use crate::plan::service::private_link::Links;
use crate::plan::service::public_ip::PublicIps;
use crate::plan::service::security::Security;
use crate::plan::service::survey::{Balancer, BalancerId, Survey};
use crate::plan::write::{Change, Impact, Verb};

/// What the earlier stages have found.
pub struct Before<'b, 'a> {
    pub leaving: &'b LeavingFrontends<'a>,
    pub pools: &'b Pools<'a>,
    pub security: &'b Security<'a>,
    pub public_ips: &'b PublicIps,
    pub links: &'b Links<'a>,
}

impl Before<'_, '_> {
    /// A frontend is often the last evidence that an address is ours, so it outlasts that address's security rules.
    pub fn may_remove(&self, survey: &Survey, cases: &[Case], entry: &Leaving) -> bool {
        let HeldFrontend { place, public_ip, address, .. } = entry.held;
        let leavers = || entry.leavers.iter().map(|id| &cases[*id]);
        // A public IP that stays in the record is evidence enough.
        let is_evidence = |case: &Case| {
            public_ip.is_some_and(|ip| {
                self.public_ips.to_delete.contains(&ip.meta.id)
                    || survey.creator(ip).is_some_and(|it| it.base == case.service.base)
            })
        };
        let moves_on = |case: &Case| case.target().is_some_and(|target| target.transfers(place));
        entry.goes()
            && !self.links.holding.contains(&place.key())
            && (leavers().any(|case| is_evidence(case) || moves_on(case))
                || leavers().all(|case| self.security.is_clear(survey, case, address)))
    }
}

/// `removable` are the frontends that may go now.
pub fn of<'a>(
    survey: &Survey<'a>,
    index: BalancerId,
    case: &Case<'a>,
    before: &Before<'_, 'a>,
    removable: &HashSet<(BalancerId, &str)>,
) -> Edits {
    let changes = Edits { parts: Vec::new(), blocks: Blocks::Finishing, obstacle: None };
    let mut builder = Builder { survey, index, balancer: &survey.balancers[index], case, before, changes };
    let is_unread = |it: &HeldFrontend| it.place.balancer == index && before.links.unread.contains(&it.place.key());
    if case.is_released() && case.frontends.iter().any(is_unread) {
        return builder.changes;
    }
    let target = case.target().filter(|target| target.balancer == index);
    let families = target.map(|target| builder.open(target)).unwrap_or_default();
    let applied = target.filter(|_| !families.is_empty());
    let wanted: Vec<&Rule> =
        applied.iter().flat_map(|it| &it.intent.rules).filter(|it| families.contains(&it.family)).collect();
    let kept = builder.drop_rules(applied, &families, &wanted);
    let own = Own::find(survey, builder.balancer, case, applied);
    builder.drop_probes(&own, &wanted, &kept);
    builder.drop_pools(&own, applied, &kept);
    builder.leave_frontends(removable, &kept);
    builder.changes
}

/// Whether a Service still asks for the traffic that a rule carries.
fn is_asked_for(case: &Case, observed: &BalancingRule, family: Option<Family>) -> bool {
    let mut rules = case.target().into_iter().flat_map(|target| &target.intent.rules);
    rules.any(|rule| rule.frontend_port == 0 && Some(rule.family) == family || ports::carries(rule, observed))
}

/// A Service's parts on a load balancer, with those of the vanished Services whose place it takes.
struct Own<'a> {
    bases: BTreeSet<Base>,
    /// The keys of the rules that it sets, keeps or removes.
    rules: HashSet<&'a str>,
}

impl<'a> Own<'a> {
    fn find(survey: &Survey<'a>, balancer: &Balancer<'a>, case: &Case, applied: Option<&Target<'a>>) -> Self {
        let earlier = survey.earlier_bases(balancer.number, case.service).iter();
        let predecessors = applied.into_iter().flat_map(|target| &target.predecessors);
        let inherited = applied.into_iter().flat_map(|target| target.inherited_rules(survey));
        let rules = balancer.rules_of(case.service.base).iter().copied().chain(inherited);
        Self {
            bases: earlier.chain(predecessors).copied().chain([case.service.base]).collect(),
            rules: rules.map(|rule| rule.key.as_str()).collect(),
        }
    }

    fn has(&self, rule: &&BalancingRule) -> bool {
        self.rules.contains(&*rule.key)
    }
}

struct Builder<'b, 'a> {
    survey: &'b Survey<'a>,
    index: BalancerId,
    balancer: &'b Balancer<'a>,
    case: &'b Case<'a>,
    before: &'b Before<'b, 'a>,
    changes: Edits,
}

impl<'a> Builder<'_, 'a> {
    fn push(&mut self, part: Part, name: &str, document: Option<Document>, change: Change) {
        self.changes.parts.push(PartEdit {
            part,
            name: name.to_owned(),
            document,
            change: change.of(&self.case.service.key),
        });
    }

    /// Adds what the target needs. Returns the families for which that includes the rules.
    fn open(&mut self, target: &Target<'a>) -> Vec<Family> {
        let (id, before) = (self.case.id, self.before);
        let is_free = |front: &Front| {
            !before.public_ips.unready.contains(&(id, front.family))
                && front.place.is_none_or(|place| place.balancer == self.index)
        };
        // Both families open together, but one that serves already follows its Service without the other.
        let are_free = target.fronts.iter().all(is_free);
        let fronts: Vec<&Front> =
            target.fronts.iter().filter(|it| are_free || it.frontend_on(self.index).is_some()).collect();
        let missing: Vec<&&Front> = fronts.iter().filter(|front| front.frontend_on(self.index).is_none()).collect();
        let mut zones = &[][..];
        if missing.iter().any(|front| matches!(front.site, Site::Private { .. })) {
            match self.survey.zones() {
                Ok(all) => zones = all,
                Err(obstacle) => {
                    self.changes.obstacle = Some(obstacle);
                    return Vec::new();
                }
            }
        }
        for front in missing {
            let what = format!("frontend {}", front.name);
            let change = match front.replaces {
                Some(_) => {
                    Change::new(Verb::Update, what, "it asks for another address").with(Impact::InterruptsTraffic)
                }
                None => Change::new(Verb::Add, what, format!("for its {} address", front.family)),
            };
            self.push(Part::Frontend, &front.name, Some(frontend::document(front, zones)), change);
        }
        let pools = fronts.iter().flat_map(|front| before.pools.needed(id, front));
        for name in pools.filter(|name| self.balancer.pool(name).is_none()) {
            let change = Change::new(Verb::Add, format!("pool {name}"), "for its nodes");
            self.push(Part::Pool, name, Some(json!({"name": name, "properties": {}}).into()), change);
        }
        let families: Vec<Family> =
            fronts.iter().filter(|_| !before.security.holds_rules_of(self.case)).map(|front| front.family).collect();
        for rule in target.intent.rules.iter().filter(|rule| families.contains(&rule.family)) {
            // Its name may be in use for the other family, which has yet to move to its own.
            let is_taken = |old: &BalancingRule| self.frontend_of(old).is_some_and(|it| !families.contains(&it.family));
            if are_free || !self.balancer.rule(&rule.name).is_some_and(is_taken) {
                self.set_rule(target, rule);
            }
        }
        if !self.changes.parts.is_empty() {
            self.changes.blocks = Blocks::Serving;
        }
        families
    }

    fn set_rule(&mut self, target: &Target<'a>, rule: &Rule) {
        let (balancer, Some(front)) = (self.balancer, target.front(rule.family)) else { return };
        // ARM insists on it where an outbound rule uses the same frontend.
        let has_outbound_rule = (balancer.other_rules().iter().filter(|other| other.ports.is_none()))
            .any(|other| other.frontends.iter().any(|key| key.eq_ignore_ascii_case(&front.name)));
        let placed = Placed {
            rule,
            frontend: &front.name,
            pool: self.before.pools.now(self.case.id, front),
            disable_outbound_snat: self.survey.settings.disable_outbound_snat || has_outbound_rule,
        };
        let observed = balancer.rule(&rule.name);
        if !observed.is_some_and(|observed| placed.is_met_by(observed)) {
            let (verb, why) = if observed.is_some() { (Verb::Update, "differs") } else { (Verb::Add, "has no rule") };
            let change =
                Change::new(verb, format!("rule {}", rule.name), format!("port {} {why}", ports::describe_port(rule)));
            self.push(Part::Rule, &rule.name, Some(placed.document(balancer, observed)), change);
        }
        let Some(probe) = &rule.probe else { return };
        let observed = balancer.probe(&probe.name);
        if !observed.is_some_and(|observed| rule::is_probe_met_by(probe, observed)) {
            let verb = if observed.is_some() { Verb::Update } else { Verb::Add };
            let change = Change::new(verb, format!("probe {}", probe.name), rule::describe_probe(probe));
            self.push(Part::Probe, &probe.name, Some(rule::probe_document(probe, observed)), change);
        }
    }

    fn frontend_of(&self, rule: &BalancingRule) -> Option<&HeldFrontend<'a>> {
        self.case.frontends.iter().find(|it| it.place.balancer == self.index && it.place.frontend.key == rule.frontend)
    }

    /// Returns the rules that stay as they are, though they may not be as wanted.
    fn drop_rules(
        &mut self,
        applied: Option<&Target<'a>>,
        families: &[Family],
        wanted: &[&Rule],
    ) -> Vec<&'a BalancingRule> {
        let (case, mut kept) = (self.case, Vec::new());
        let names: BTreeSet<String> = wanted.iter().map(|rule| rule.name.to_lowercase()).collect();
        for old in self.balancer.rules_of(case.service.base).iter().copied().filter(|old| !names.contains(&old.key)) {
            let stays = case.target().zip(self.frontend_of(old)).is_some_and(|(target, held)| {
                if target.uses(held.place) || target.fronts.iter().any(|front| front.replaces == Some(held.place)) {
                    return !families.contains(&held.family);
                }
                // Without floating IP, two rules cannot lead to one node port.
                let collides = |new: &&Rule| {
                    !new.floating_ip && !old.is_floating() && Some(new.backend_port.into()) == old.spec.backend_port
                };
                case.publishes(held.address) && !target.transfers(held.place) && !wanted.iter().any(collides)
            });
            // A rule for all ports carries those still wanted, and waits for its successors unless they are stuck.
            let is_bridge = old.spec.frontend_port == 0 && self.before.security.is_about_to_admit(case);
            let is_asked_for = is_asked_for(case, old, self.frontend_of(old).map(|held| held.family));
            if stays && (is_asked_for || is_bridge) {
                kept.push(old);
            } else {
                let is_renamed =
                    applied.zip(self.frontend_of(old)).is_some_and(|(it, held)| it.uses(held.place)) && is_asked_for;
                let change = Change::new(Verb::Remove, format!("rule {}", old.name), case.reason_to_leave());
                self.push(
                    Part::Rule,
                    &old.name,
                    None,
                    change.with(if is_renamed { Impact::None } else { Impact::InterruptsTraffic }),
                );
            }
        }
        for old in applied.into_iter().flat_map(|target| target.inherited_rules(self.survey)) {
            let why = "left by an earlier Service on its address";
            self.push(Part::Rule, &old.name, None, Change::new(Verb::Remove, format!("rule {}", old.name), why));
        }
        kept
    }

    fn drop_probes(&mut self, own: &Own, wanted: &[&Rule], kept: &[&BalancingRule]) {
        let wanted = wanted.iter().filter_map(|rule| rule.probe.as_ref());
        let mut needed: BTreeSet<String> = wanted.map(|probe| probe.name.to_lowercase()).collect();
        needed.extend(kept.iter().filter_map(|rule| rule.probe.clone()));
        let balancer = self.balancer;
        let probes = own.bases.iter().flat_map(|base| balancer.probes_of(*base)).filter(|it| !needed.contains(&it.key));
        for probe in probes.filter(|probe| balancer.rules_probed_by(probe).iter().all(|rule| own.has(rule))) {
            let change = Change::new(Verb::Remove, format!("probe {}", probe.name), self.case.reason_to_leave());
            self.push(Part::Probe, &probe.name, None, change);
        }
    }

    fn drop_pools(&mut self, own: &Own, applied: Option<&Target<'a>>, kept: &[&BalancingRule]) {
        let (balancer, service, owner) = (self.balancer, self.case.service, self.survey.owner);
        for pool in applied
            .into_iter()
            .flat_map(|target| conversion::spent_pools(self.survey, self.before.pools, self.case.id, target))
        {
            let change = Change::new(Verb::Remove, format!("pool {}", pool.name), "no rule uses it any more");
            self.push(Part::Pool, &pool.name, None, change);
        }
        if balancer.pools.keys().all(|key| self.survey.is_cluster_pool(key)) {
            return;
        }
        let fronts =
            self.case.target().filter(|target| target.balancer == self.index).map_or(&[][..], |target| &target.fronts);
        let (id, pools) = (self.case.id, self.before.pools);
        let is_wanted =
            |key: &str| fronts.iter().flat_map(|it| pools.needed(id, it)).any(|it| it.eq_ignore_ascii_case(key));

        let local = Family::BOTH.map(|family| balancer.pool(&owner.local_pool(&service.key, service.base, family)));
        let local = local.into_iter().flatten().filter(|pool| {
            balancer.rules_into(pool).iter().any(|rule| own.has(rule))
                || is_ours(self.survey, Found::Pool(service, balancer, pool))
        });
        let made = own.bases.iter().flat_map(|base| self.survey.pools_made_for(self.index, *base)).copied();
        for pool in IndexMap::<_, _>::from_iter(local.chain(made).map(|pool| (&pool.key, pool))).into_values() {
            let is_needed = is_wanted(&pool.key)
                || self.survey.is_cluster_pool(&pool.key)
                || !pool.machines.is_empty()
                || kept.iter().any(|rule| rule.pools.contains(&pool.key))
                || balancer.foreign_rule_on(pool).is_some()
                || balancer.rules_into(pool).iter().any(|rule| !own.has(rule));
            if !is_needed {
                let change = Change::new(Verb::Remove, format!("pool {}", pool.name), self.case.reason_to_leave());
                self.push(Part::Pool, &pool.name, None, change);
            }
        }
    }

    fn leave_frontends(&mut self, removable: &HashSet<(BalancerId, &str)>, kept: &[&BalancingRule]) {
        let (case, index) = (self.case, self.index);
        for held in case.frontends.iter().filter(|held| held.place.balancer == index) {
            let (frontend, rules) = (held.place.frontend, self.balancer.rules_on(held.place.frontend));
            // While only others' rules are on it, this edit could change nothing, and would take their turn.
            let can_go = rules.is_empty() || rules.iter().any(|rule| rule.base == Some(case.service.base));
            if removable.contains(&held.place.key())
                && can_go
                && kept.iter().all(|rule| rule.frontend != frontend.key)
                && self.before.leaving[&held.place.key()].leavers.contains(&case.id)
            {
                let impact = if held.public_ip.is_some() { Impact::InterruptsTraffic } else { Impact::ReleasesAddress };
                let at = held.address.map(|address| format!(" at {address}")).unwrap_or_default();
                let change =
                    Change::new(Verb::Remove, format!("frontend {}{at}", frontend.name), case.reason_to_leave());
                self.push(Part::Frontend, &frontend.name, None, change.with(impact));
            }
        }
    }
}
