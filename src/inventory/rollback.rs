//! Takes what a failed operation put on a load balancer out again.
//!
//! Azure may accept a write, keep its content and then fail. If that content is the cause, every later write that carries
//! it fails too. So while the load balancer is `Failed`, the planner sees it without what was added or changed: its
//! repair then removes those parts, and each Service's part is tried anew. What was removed stays removed, except a
//! rule for all ports whose successors are taken out.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::resource::{BalancingRule, Children, LoadBalancer};
use crate::model::{Base, Document, RawObject};

const FRONTENDS: &str = "frontendIPConfigurations";
const POOLS: &str = "backendAddressPools";
const RULES: &str = "loadBalancingRules";
const PROBES: &str = "probes";

/// A collection, and a name in lower case.
type Part = (&'static str, String);

#[derive(Clone, Default)]
pub struct Rollback {
    /// Each part that the failed writes set, as it was before the first of them.
    changed: BTreeMap<Part, Option<Document>>,
    /// These come back only where a rule that is put back needs them.
    removed: BTreeMap<Part, Document>,
    /// The rules for all ports that others were to take over from.
    replaced: BTreeMap<Part, Document>,
    /// Until the content is suspected, a plain repair is the quicker way.
    pub is_needed: bool,
}

impl Rollback {
    pub fn note(&mut self, before: Option<&LoadBalancer>, sent: &Document) {
        let for_all_ports = before.into_iter().flat_map(|it| &it.rules).filter(|rule| rule.spec.frontend_port == 0);
        let mut before: BTreeMap<Part, &Document> = before.into_iter().flat_map(parts).collect();
        let mut properties: RawObject =
            sent.parse::<RawObject>().and_then(|mut it| it.take("properties")).unwrap_or_default();
        for collection in [FRONTENDS, POOLS, RULES, PROBES] {
            for new in properties.take::<Vec<Document>>(collection).unwrap_or_default() {
                let name: String = new.parse::<RawObject>().and_then(|mut it| it.take("name")).unwrap_or_default();
                let part = (collection, name.to_lowercase());
                let old = before.remove(&part);
                // A pool does no harm by itself, and may have members by now.
                if collection != POOLS && old.is_none_or(|old| old.as_str() != new.as_str()) {
                    self.changed.entry(part).or_insert(old.cloned());
                }
            }
        }
        let added = self.changed.iter().filter(|(part, old)| part.0 == RULES && old.is_none());
        let succeeded: BTreeSet<Base> = added.filter_map(|(part, _)| Base::leading(&part.1)).collect();
        for rule in for_all_ports.filter(|rule| rule.base.is_some_and(|base| succeeded.contains(&base))) {
            let part = (RULES, rule.key.clone());
            self.replaced.extend(before.contains_key(&part).then(|| (part, rule.raw.clone())));
        }
        self.removed.extend(before.into_iter().map(|(part, old)| (part, old.clone())));
    }

    /// After a restart, only the Services tell what the failed writes added: rules that were never seen in effect.
    pub fn suspect(&mut self, stored: &LoadBalancer, is_new: impl Fn(&BalancingRule) -> bool) {
        let (new, old): (Vec<_>, Vec<_>) = stored.rules.iter().partition(|rule| is_new(rule));
        let mut probes: BTreeSet<&String> = new.iter().filter_map(|rule| rule.probe.as_ref()).collect();
        old.iter().filter_map(|rule| rule.probe.as_ref()).for_each(|probe| _ = probes.remove(probe));
        let probes = probes.into_iter().map(|key| (PROBES, key.clone()));
        for part in new.iter().map(|rule| (RULES, rule.key.clone())).chain(probes) {
            self.changed.entry(part).or_default();
        }
    }

    /// The document as the planner is to see it.
    pub fn apply(&self, stored: &LoadBalancer) -> Document {
        let earlier = |(part, raw): (Part, &Document)| {
            let raw = self.changed.get(&part).map_or(Some(raw), Option::as_ref)?.clone();
            Some((part, raw))
        };
        let mut kept: Vec<(Part, Document)> = parts(stored).filter_map(earlier).collect();
        kept.retain(|(part, _)| !self.replaced.contains_key(part));
        kept.extend(self.replaced.clone());
        let restored = kept.iter().filter(|(part, _)| {
            part.0 == RULES && (self.changed.contains_key(part) || self.replaced.contains_key(part))
        });
        let references: String = restored.map(|(_, rule)| rule.as_str().to_lowercase()).collect();
        let removed = self.removed.iter().map(|(part, raw)| (part.clone(), raw));
        for (part, raw) in removed.chain(parts(stored)).filter(|(part, _)| part.0 != RULES) {
            let is_needed = references.contains(&format!("/{}/{}\"", part.0.to_lowercase(), part.1));
            if is_needed && kept.iter().all(|(other, _)| *other != part) {
                kept.push((part, raw.clone()));
            }
        }
        let of = |collection| kept.iter().filter(|(part, _)| part.0 == collection).map(|it| it.1.clone()).collect();
        let mut children =
            Children { frontends: of(FRONTENDS), pools: of(POOLS), rules: of(RULES), probes: of(PROBES) };
        // A write cannot remove the last frontend.
        if children.frontends.is_empty() {
            children.frontends = stored.children().frontends;
        }
        stored.body(&stored.meta.tags, &children)
    }
}

fn parts(balancer: &LoadBalancer) -> impl Iterator<Item = (Part, &Document)> {
    (balancer.frontends.iter().map(|it| ((FRONTENDS, it.key.clone()), &it.raw)))
        .chain(balancer.pools.iter().map(|it| ((POOLS, it.key.clone()), &it.raw)))
        .chain(balancer.rules.iter().map(|it| ((RULES, it.key.clone()), &it.raw)))
        .chain(balancer.probes.iter().map(|it| ((PROBES, it.key.clone()), &it.raw)))
}
