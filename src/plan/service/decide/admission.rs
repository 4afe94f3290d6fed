//! Whether a Service fits: its ports on its frontends, and its rules within Azure's limits.

use std::ops::RangeInclusive;

use azure_mgmt_network::package_2024_03::models::TransportProtocol;
use hashbrown::{HashMap, HashSet};

use crate::config::PoolKind;
use crate::intent::{Goal, Rule, RuleProtocol, Service};
use crate::model::resource::BalancingRule;
use crate::model::{Base, Limit, Problem, ServiceKey};
use crate::plan::service::case::{Case, CaseState, Front, Site, Target, ports};
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::survey::{Balancer, BalancerId, Obstacle, Survey};

const MOST_FRONTENDS: usize = Limit::Frontends.most();
const MOST_RULES: usize = Limit::Rules.most();
const MOST_RULES_PER_NODE: usize = Limit::RulesPerNode.most();
const MOST_PAIRS_PER_FRONTEND: usize = Limit::PairsPerFrontend.most();
const MOST_PAIRS: usize = Limit::Pairs.most();
pub const MOST_MEMBERS: usize = Limit::PoolMembers.most();

const SPREAD: &str = "Use fewer ports, or spread the Services with multipleStandardLoadBalancerConfigurations";

/// What is in use, and what the Services admitted so far will add.
pub struct Ledger<'a> {
    usage: Vec<Usage>,
    /// For each configuration, across both its load balancers, since a node is behind both.
    rules_per_node: Vec<usize>,
    /// The same, counting only other owners' rules and those of the Services admitted so far.
    admitted_per_node: Vec<usize>,
    new_frontends: HashSet<(BalancerId, String)>,
    /// The rules of admitted Services, by load balancer and frontend name.
    promised: HashMap<(BalancerId, String), Vec<(&'a ServiceKey, &'a Rule)>>,
}

#[derive(Clone, Copy)]
struct Usage {
    frontends: usize,
    rules: usize,
    /// Rules times the members of their pools.
    pairs: usize,
}

impl<'a> Ledger<'a> {
    pub fn new(survey: &Survey) -> Self {
        let usage = |balancer: &Balancer| Usage {
            frontends: balancer.frontends().len(),
            rules: balancer.rules().len() + balancer.other_rules().iter().filter(|rule| rule.ports.is_some()).count(),
            pairs: pairs(balancer, balancer.rules().iter()),
        };
        let on_cluster_pools = |balancer: &Balancer, with_live: bool| {
            let keys: Vec<&str> = balancer.pools.keys().copied().filter(|key| survey.is_cluster_pool(key)).collect();
            let counts = |rule: &&BalancingRule| with_live || rule.base.is_none_or(|it| !survey.live.contains_key(&it));
            let rules = balancer.rules().iter().filter(counts).flat_map(|rule| &rule.pools);
            let others = balancer.other_rules().iter().filter_map(|rule| rule.pool.as_ref());
            rules.chain(others).filter(|key| keys.contains(&key.as_str())).count()
        };
        let per_node = |with_live| {
            survey.balancers.chunks(2).map(|pair| pair.iter().map(|it| on_cluster_pools(it, with_live)).sum()).collect()
        };
        Self {
            usage: survey.balancers.iter().map(usage).collect(),
            rules_per_node: per_node(true),
            admitted_per_node: per_node(false),
            new_frontends: HashSet::new(),
            promised: HashMap::new(),
        }
    }

    pub fn admit(
        &mut self,
        survey: &Survey<'a>,
        case: &Case<'a>,
        target: &mut Target<'a>,
        state: &mut CaseState,
    ) -> Result<(), Obstacle> {
        for front in &target.fronts {
            target.predecessors.extend(predecessors(survey, case, target, front));
        }
        let in_the_way = target.fronts.iter().map(|front| self.check_ports(survey, case, target, front));
        target.in_the_way = in_the_way.collect::<Result<Vec<_>, _>>()?.concat();
        self.charge(survey, case, target)?;
        state.warnings.extend(self.count_per_node(survey, target));
        for front in &target.fronts {
            let rules = rules_for(target, front).map(|rule| (&case.service.key, rule));
            self.promised.entry((target.balancer, front.name.clone())).or_default().extend(rules);
        }
        Ok(())
    }

    /// How Azure refuses too many rules for a member of an IP-based pool is not known, so that is only a Warning.
    fn count_per_node(&mut self, survey: &Survey, target: &Target) -> Option<Problem> {
        let on_all_nodes = target.fronts.iter().filter(|front| survey.is_cluster_pool(&front.pool));
        let rules: usize = on_all_nodes.map(|front| rules_for(target, front).count()).sum();
        let total = &mut self.admitted_per_node[target.balancer.config()];
        *total += rules;
        (survey.settings.pool_kind == PoolKind::Addresses && rules > 0 && *total > MOST_RULES_PER_NODE).then(|| {
            let message = format!(
                "it takes the nodes of {} past Azure's limit of {MOST_RULES_PER_NODE} rules per node. {SPREAD}",
                survey.balancers[target.balancer].id.label()
            );
            Problem::new("TooManyRules", message)
        })
    }

    /// Returns the rules that have its ports now, and whose Services ask for something else.
    fn check_ports(
        &self,
        survey: &Survey<'a>,
        case: &Case,
        target: &Target<'a>,
        front: &Front<'a>,
    ) -> Result<Vec<&'a BalancingRule>, Obstacle> {
        let balancer = &survey.balancers[target.balancer];
        let taken = |rule: &Rule, holder: &str| {
            let address = front.address().map_or_else(|| "its address".to_owned(), |address| address.to_string());
            Obstacle::refused(format!(
                "port {} on {address} is already taken by {holder}. Use another port or another address",
                ports::describe_port(rule)
            ))
        };
        let promised = self.promised.get(&(target.balancer, front.name.clone())).map_or(&[][..], Vec::as_slice);
        let frontend = front.frontend_on(target.balancer);
        let observed = frontend.map_or(&[][..], |frontend| balancer.rules_on(frontend));
        let is_its = |base: Base| base == case.service.base || target.predecessors.contains(&base);
        let others: Vec<_> = observed.iter().filter(|it| !it.base.is_some_and(is_its)).collect();
        let mut in_the_way = Vec::new();
        for rule in rules_for(target, front) {
            for other in others.iter().filter(|it| clashes_with(rule, it)) {
                match other.base.and_then(|base| survey.live.get(&base)) {
                    Some(holder) if !holder.paused && gives_up(survey, holder, front, other) => {
                        in_the_way.push(**other)
                    }
                    Some(holder) => return Err(taken(rule, &format!("Service {}", holder.key))),
                    None => return Err(taken(rule, &format!("the rule {}", other.name))),
                }
            }
            let clashes_with_promise = |other: &Rule| {
                clash(
                    rule,
                    &ports::transport(other.protocol),
                    &(other.frontend_port.into()..=other.frontend_port.into()),
                )
            };
            if let Some((holder, _)) = promised.iter().find(|(_, other)| clashes_with_promise(other)) {
                // A Service that has the port in Azure keeps it.
                if !observed.iter().any(|it| it.base == Some(case.service.base) && clashes_with(rule, it)) {
                    return Err(taken(rule, &format!("Service {holder}")));
                }
            }
            let mut nat =
                balancer.other_rules().iter().filter(|it| frontend.is_some_and(|f| it.frontends.contains(&f.key)));
            if let Some(other) =
                nat.find(|it| it.ports.as_ref().is_some_and(|(protocol, ports)| clash(rule, protocol, ports)))
            {
                return Err(taken(rule, &format!("the NAT rule {}", other.name)));
            }
        }
        Ok(in_the_way)
    }

    /// Only growth is refused, and what a Service frees counts once it is seen to be free.
    fn charge(&mut self, survey: &Survey<'a>, case: &Case, target: &Target<'a>) -> Result<(), Obstacle> {
        let (index, balancer) = (target.balancer, &survey.balancers[target.balancer]);
        let own: Vec<&BalancingRule> =
            balancer.rules_of(case.service.base).iter().copied().chain(target.inherited_rules(survey)).collect();
        let is_new = |front: &&Front| front.frontend_on(index).is_none() && front.replaces.is_none();
        let mut frontends: Vec<_> =
            target.fronts.iter().filter(is_new).map(|front| (index, front.name.clone())).collect();
        frontends.retain(|frontend| !self.new_frontends.contains(frontend));
        let rules = target.intent.rules.len().saturating_sub(own.len());
        if rules == 0 && frontends.is_empty() {
            return Ok(());
        }
        let limit = |total: usize, most: usize, what: &str, remedy: &str| {
            if total <= most {
                return Ok(());
            }
            let label = balancer.id.label();
            Err(Obstacle::refused(format!(
                "it does not fit {label}: that takes {total} {what}, and Azure's limit is {most}. {remedy}"
            )))
        };
        let mut usage = self.usage[index];
        if !frontends.is_empty() {
            usage.frontends += frontends.len();
            let remedy = "Let Services share addresses, or spread them with multipleStandardLoadBalancerConfigurations";
            limit(usage.frontends, MOST_FRONTENDS, "frontends", remedy)?;
        }
        if rules > 0 {
            usage.rules += rules;
            limit(usage.rules, MOST_RULES, "rules", SPREAD)?;
            if survey.settings.pool_kind == PoolKind::Nics {
                limit(self.rules_per_node[index.config()] + rules, MOST_RULES_PER_NODE, "rules per node", SPREAD)?;
            }
            let mut wanted_pairs = 0;
            for front in &target.fronts {
                let its = rules_for(target, front).count() * expected_members(survey, balancer, front);
                let on_frontend = front.frontend_on(index).map_or(&[][..], |frontend| balancer.rules_on(frontend));
                let others = on_frontend.iter().copied().filter(|rule| {
                    !rule.base.is_some_and(|it| it == case.service.base || target.predecessors.contains(&it))
                });
                let remedy = "Use fewer ports on this address, or fewer nodes with azlb/node-selector";
                limit(
                    pairs(balancer, others) + its,
                    MOST_PAIRS_PER_FRONTEND,
                    "rule and member pairs on one frontend",
                    remedy,
                )?;
                wanted_pairs += its;
            }
            usage.pairs += wanted_pairs.saturating_sub(pairs(balancer, own.into_iter()));
            limit(usage.pairs, MOST_PAIRS, "rule and member pairs", SPREAD)?;
        }
        self.usage[index] = usage;
        self.rules_per_node[index.config()] += rules;
        self.new_frontends.extend(frontends);
        Ok(())
    }
}

/// Whether a Service clearly no longer asks for a rule that it has on a frontend: not its port, or not its address.
fn gives_up<'a>(survey: &Survey<'a>, holder: &'a Service, front: &Front, rule: &BalancingRule) -> bool {
    let Some(intent) = holder.intent() else { return holder.goal == Goal::Release };
    let selection = &holder.selection;
    let is_pinned =
        selection.addresses.contains_key(&front.family) || selection.public_ip_names.contains_key(&front.family);
    let is_pinned_here = match &front.site {
        Site::Public { ip, .. } => ip.is_some_and(|ip| survey.is_pinned_to(holder, ip)),
        Site::Private { .. } => selection.addresses.get(&front.family).copied() == front.address(),
    };
    is_pinned && !is_pinned_here || !intent.rules.iter().any(|it| it.family == front.family && clashes_with(it, rule))
}

fn pairs<'r>(balancer: &Balancer, rules: impl Iterator<Item = &'r BalancingRule>) -> usize {
    rules.flat_map(|rule| &rule.pools).filter_map(|key| balancer.pools.get(key.as_str())).map(|pool| pool.size()).sum()
}

fn expected_members(survey: &Survey, balancer: &Balancer, front: &Front) -> usize {
    match balancer.pool(&front.pool).map_or(0, |pool| pool.size()) {
        0 if survey.is_cluster_pool(&front.pool) && !survey.settings.several_balancers => {
            survey.cluster.nodes.len().min(MOST_MEMBERS)
        }
        size => size,
    }
}

fn rules_for<'a>(target: &Target<'a>, front: &Front) -> impl Iterator<Item = &'a Rule> + use<'a> {
    let family = front.family;
    target.intent.rules.iter().filter(move |rule| rule.family == family)
}

fn clashes_with(rule: &Rule, other: &BalancingRule) -> bool {
    clash(rule, &other.spec.protocol, &(other.spec.frontend_port..=other.spec.frontend_port))
}

/// Port 0 stands for all ports.
fn clash(rule: &Rule, protocol: &TransportProtocol, ports: &RangeInclusive<i32>) -> bool {
    (rule.protocol == RuleProtocol::All
        || *protocol == TransportProtocol::All
        || *protocol == ports::transport(rule.protocol))
        && (rule.frontend_port == 0 || ports.contains(&0) || ports.contains(&rule.frontend_port.into()))
}

/// The vanished Services whose place on a frontend this one takes. Their rules use this cluster's pools, and were
/// made under its name, want its ports, or lie on an address that has only ever been this Service's.
fn predecessors<'a>(survey: &Survey<'a>, case: &Case<'a>, target: &Target, front: &Front) -> Vec<Base> {
    let Some(frontend) = front.frontend_on(target.balancer) else { return Vec::new() };
    let service = case.service;
    let is_only_user = |base: Base| match &front.site {
        Site::Public { ip: Some(ip), .. } if is_ours(survey, Found::PublicIp(ip)) => {
            survey.owner.services_in(&ip.meta.tags).eq([service.key.as_str()])
        }
        _ => frontend.base == Some(base) && case.publishes(front.address()) && !service.selection.is_pinned(),
    };
    let rules = survey.balancers[target.balancer].rules_on(frontend).iter();
    rules
        .filter_map(|rule| Some((rule.base.filter(|base| !survey.live.contains_key(base))?, rule)))
        .filter(|(_, rule)| is_ours(survey, Found::Rule(rule)))
        .filter(|(base, old)| {
            survey.earlier_bases(target.balancer, service).contains(base)
                || is_only_user(*base)
                || rules_for(target, front).any(|rule| clashes_with(rule, old))
        })
        .map(|(base, _)| base)
        .collect()
}
