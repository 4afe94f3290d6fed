//! One load balancer, indexed for one plan.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::ops::{Index, IndexMut};

use hashbrown::HashMap;

use super::groups::Groups;
use crate::config::Settings;
use crate::model::resource::{BalancingRule, Frontend, HealthProbe, LoadBalancer, OtherRule, Pool, State};
use crate::model::{Base, ResourceId, Tags, tag};

/// A load balancer's place in the survey: the public and then the internal one of each configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BalancerId(usize);

impl BalancerId {
    pub fn of(config: usize, internal: bool) -> Self {
        Self(2 * config + usize::from(internal))
    }

    pub fn config(self) -> usize {
        self.0 / 2
    }
}

impl<T> Index<BalancerId> for Vec<T> {
    type Output = T;

    fn index(&self, id: BalancerId) -> &T {
        &self[id.0]
    }
}

impl<T> IndexMut<BalancerId> for Vec<T> {
    fn index_mut(&mut self, id: BalancerId) -> &mut T {
        &mut self[id.0]
    }
}

/// A load balancer that the settings call for, as it was last seen.
pub struct Balancer<'a> {
    pub number: BalancerId,
    pub id: ResourceId,
    pub internal: bool,
    /// `None` if it does not exist.
    pub doc: Option<&'a LoadBalancer>,
    pub pools: BTreeMap<&'a str, &'a Pool>,
    frontends: HashMap<&'a str, &'a Frontend>,
    probes: HashMap<&'a str, &'a HealthProbe>,
    frontends_by_base: Groups<Base, &'a Frontend>,
    probes_by_base: Groups<Base, &'a HealthProbe>,
    rules_by_key: HashMap<&'a str, &'a BalancingRule>,
    rules_by_base: Groups<Base, &'a BalancingRule>,
    rules_by_frontend: Groups<&'a str, &'a BalancingRule>,
    rules_by_pool: Groups<&'a str, &'a BalancingRule>,
    notes: Groups<Base, &'a str>,
    /// Only a removal asks.
    rules_by_probe: OnceCell<Groups<&'a str, &'a BalancingRule>>,
}

impl<'a> Balancer<'a> {
    pub(super) fn new(config: usize, id: ResourceId, internal: bool, doc: Option<&'a LoadBalancer>) -> Self {
        let frontends = || doc.map_or(&[][..], |doc| &doc.frontends).iter();
        let probes = || doc.map_or(&[][..], |doc| &doc.probes).iter();
        let rules = || doc.map_or(&[][..], |doc| &doc.rules).iter();
        Self {
            number: BalancerId::of(config, internal),
            id,
            internal,
            doc,
            pools: doc.into_iter().flat_map(|doc| &doc.pools).map(|pool| (pool.key.as_str(), pool)).collect(),
            frontends: frontends().map(|frontend| (frontend.key.as_str(), frontend)).collect(),
            probes: probes().map(|probe| (probe.key.as_str(), probe)).collect(),
            frontends_by_base: frontends().filter_map(|frontend| Some((frontend.base?, frontend))).collect(),
            probes_by_base: probes().filter_map(|probe| Some((probe.base?, probe))).collect(),
            rules_by_key: rules().map(|rule| (rule.key.as_str(), rule)).collect(),
            rules_by_base: rules().filter_map(|rule| Some((rule.base?, rule))).collect(),
            rules_by_frontend: rules().map(|rule| (rule.frontend.as_str(), rule)).collect(),
            rules_by_pool: rules().flat_map(|rule| rule.pools.iter().map(move |key| (key.as_str(), rule))).collect(),
            notes: doc.into_iter().flat_map(|doc| notes(&doc.meta.tags)).collect(),
            rules_by_probe: OnceCell::new(),
        }
    }

    pub fn frontends(&self) -> &'a [Frontend] {
        self.doc.map_or(&[], |doc| &doc.frontends)
    }

    pub fn rules(&self) -> &'a [BalancingRule] {
        self.doc.map_or(&[], |doc| &doc.rules)
    }

    pub fn other_rules(&self) -> &'a [OtherRule] {
        self.doc.map_or(&[], |doc| &doc.other_rules)
    }

    pub fn frontends_of(&self, base: Base) -> &[&'a Frontend] {
        self.frontends_by_base.of(&base)
    }

    pub fn probes_of(&self, base: Base) -> &[&'a HealthProbe] {
        self.probes_by_base.of(&base)
    }

    pub fn rules_of(&self, base: Base) -> &[&'a BalancingRule] {
        self.rules_by_base.of(&base)
    }

    /// The Services that have an `azlb-leaving-` tag.
    pub fn leavers(&self) -> BTreeSet<Base> {
        self.doc.into_iter().flat_map(|doc| notes(&doc.meta.tags)).map(|(base, _)| base).collect()
    }

    /// The entries of a Service's `azlb-leaving-` tag.
    pub fn leaving(&self, base: Base) -> &[&'a str] {
        self.notes.of(&base)
    }

    pub fn rules_on(&self, frontend: &Frontend) -> &[&'a BalancingRule] {
        self.rules_by_frontend.of(frontend.key.as_str())
    }

    pub fn rules_into(&self, pool: &Pool) -> &[&'a BalancingRule] {
        self.rules_by_pool.of(pool.key.as_str())
    }

    pub fn rules_probed_by(&self, probe: &HealthProbe) -> &[&'a BalancingRule] {
        let index = || self.rules().iter().filter_map(|rule| Some((rule.probe.as_deref()?, rule))).collect();
        self.rules_by_probe.get_or_init(index).of(probe.key.as_str())
    }

    pub fn frontend(&self, name: &str) -> Option<&'a Frontend> {
        self.frontends.get(name.to_lowercase().as_str()).copied()
    }

    pub fn rule(&self, name: &str) -> Option<&'a BalancingRule> {
        self.rules_by_key.get(name.to_lowercase().as_str()).copied()
    }

    pub fn probe(&self, name: &str) -> Option<&'a HealthProbe> {
        self.probes.get(name.to_lowercase().as_str()).copied()
    }

    pub fn pool(&self, name: &str) -> Option<&'a Pool> {
        self.pools.get(name.to_lowercase().as_str()).copied()
    }

    pub fn pool_id(&self, name: &str) -> ResourceId {
        self.id.child("backendAddressPools", name)
    }

    pub fn rule_id(&self, name: &str) -> ResourceId {
        self.id.child("loadBalancingRules", name)
    }

    pub fn frontend_id(&self, name: &str) -> ResourceId {
        self.id.child("frontendIPConfigurations", name)
    }

    /// The name of a rule that no Service accounts for and that uses this pool.
    pub fn foreign_rule_on(&self, pool: &Pool) -> Option<&'a str> {
        let rule = self.rules_into(pool).iter().find(|rule| rule.base.is_none());
        let other = || self.other_rules().iter().find(|rule| rule.pool.as_ref() == Some(&pool.key));
        rule.map(|rule| rule.name.as_str()).or_else(|| other().map(|rule| rule.name.as_str()))
    }

    /// Whether azlb made a pool under a name that others use too, and has yet to put it to use.
    pub fn is_filling(&self, pool: &str) -> bool {
        self.doc.is_some_and(|doc| doc.meta.tags.list(tag::FILLING).any(|noted| noted.eq_ignore_ascii_case(pool)))
    }

    pub fn is_failed(&self) -> bool {
        self.doc.is_some_and(|doc| doc.meta.state == State::Failed)
    }

    /// What it shows may not be in effect.
    pub fn is_unsettled(&self) -> bool {
        self.doc.is_some_and(|doc| doc.meta.state != State::Succeeded)
    }

    pub fn is_preconfigured(&self, settings: &Settings) -> bool {
        if self.internal { settings.preconfigured.internal } else { settings.preconfigured.public }
    }
}

fn notes(tags: &Tags) -> impl Iterator<Item = (Base, &str)> {
    let base = |key: &str| {
        let key = key.to_lowercase();
        let rest = key.strip_prefix(tag::LEAVING)?;
        Base::leading(rest).filter(|base| base.as_str() == rest)
    };
    let keys = tags.iter().filter_map(move |(key, _)| Some((base(key)?, key)));
    keys.flat_map(|(base, key)| tags.list(key).map(move |entry| (base, entry)))
}
