//! Which load balancer a Service goes on.

use std::collections::BTreeSet;

use crate::config::BalancerConfig;
use crate::intent::Intent;
use crate::model::{Labels, Selector};
use crate::plan::service::case::{Case, Front, Target};
use crate::plan::service::ownership::settings_check;
use crate::plan::service::survey::{BalancerId, Obstacle, Place, Survey};

/// The rules on each load balancer, those of this plan included. `None` for one that nothing has created yet.
pub struct Places {
    rules: Vec<Option<usize>>,
    /// The load balancer that the last chosen Service is on already.
    current: Option<BalancerId>,
}

impl Places {
    pub fn new(survey: &Survey) -> Self {
        Self { rules: survey.balancers.iter().map(|it| it.doc.map(|doc| doc.rules.len())).collect(), current: None }
    }

    pub fn choose<'a>(
        &mut self,
        survey: &Survey<'a>,
        case: &Case<'a>,
        intent: &'a Intent,
        fronts: Vec<Front<'a>>,
    ) -> Result<Target<'a>, Obstacle> {
        let side = BalancerId::of(0, intent.is_internal());
        self.current = current(survey, case, &fronts);
        let balancer = if !survey.settings.several_balancers {
            side
        } else if let Some(balancer) = inherited_place(survey, case, &fronts) {
            balancer
        } else {
            self.among_several(survey, case, intent, &fronts)?
        };
        check_moves(survey, case, &fronts, balancer)?;
        settings_check::check_standard(survey.balancers[balancer].doc)?;
        Ok(Target { intent, balancer, fronts, predecessors: BTreeSet::new(), in_the_way: Vec::new() })
    }

    pub fn take(&mut self, target: &Target) {
        if self.current != Some(target.balancer) {
            *self.rules[target.balancer].get_or_insert(0) += target.intent.rules.len();
        }
    }

    fn among_several(
        &self,
        survey: &Survey,
        case: &Case,
        intent: &Intent,
        fronts: &[Front],
    ) -> Result<BalancerId, Obstacle> {
        let (service, configs) = (case.service, &survey.settings.balancers);
        let index_of = |config: usize| BalancerId::of(config, intent.is_internal());
        let current = self.current.map(BalancerId::config);
        let is_asked_for = |config: &BalancerConfig| {
            intent.balancers.is_empty() || intent.balancers.contains(&config.name.to_lowercase())
        };
        let no_labels = Labels::new();
        let namespace = survey.cluster.namespaces.get(service.key.namespace());
        if namespace.is_none() && configs.iter().any(|config| config.namespace_selector.is_some()) {
            // Its Namespace is still on its way through another watch.
            return Err(Obstacle::Unknown(None));
        }
        let admits = |config: &BalancerConfig| {
            let matches = |selector: &Option<Selector>, labels| selector.as_ref().is_none_or(|it| it.matches(labels));
            matches(&config.service_selector, &service.labels)
                && matches(&config.namespace_selector, namespace.unwrap_or(&no_labels))
        };
        if let Some(place) = fronts.iter().find_map(|front| front.place).filter(|_| service.selection.is_pinned()) {
            let (config, label) = (&configs[place.balancer.config()], survey.balancers[place.balancer].id.label());
            return if !is_asked_for(config) {
                Err(Obstacle::refused(format!(
                    "its pinned address is on {label}, which the annotation azure-load-balancer-configurations does \
                     not name. Remove the annotation or the pin"
                )))
            } else if !admits(config) {
                Err(Obstacle::refused(format!(
                    "its pinned address is on {label}, whose serviceLabelSelector or serviceNamespaceSelector does not \
                     take it. Change its labels or its namespace's, or remove the pin"
                )))
            } else {
                Ok(place.balancer)
            };
        }

        let mut eligible: Vec<usize> = (0..configs.len()).collect();
        eligible.retain(|number| {
            let config = &configs[*number];
            is_asked_for(config) && (config.allow_placement || current == Some(*number)) && admits(config)
        });
        let selects = |number: &usize| {
            let config = &configs[*number];
            config.service_selector.iter().chain(&config.namespace_selector).any(|selector| !selector.is_empty())
        };
        if eligible.iter().any(selects) {
            eligible.retain(selects);
        }

        let rank = |number: &usize| match self.rules[index_of(*number)] {
            _ if current == Some(*number) => (0, 0),
            Some(0) => (1, 0),
            None => (2, 0),
            Some(rules) => (3, rules),
        };
        let chosen = eligible.into_iter().min_by_key(rank).map(index_of).ok_or_else(|| {
            let names: Vec<&str> = configs.iter().map(|config| config.name.as_str()).collect();
            let asked = if intent.balancers.is_empty() { "absent".to_owned() } else { intent.balancers.join(",") };
            Obstacle::refused(format!(
                "none of the load balancer configurations ({}) takes it. Check its labels, its namespace's labels, \
                 allowServicePlacement, and the annotation azure-load-balancer-configurations ({asked})",
                names.join(", ")
            ))
        })?;
        Ok(chosen)
    }
}

/// The load balancer that a Service is on, or that a write is putting it on.
fn current(survey: &Survey, case: &Case, fronts: &[Front]) -> Option<BalancerId> {
    let base = case.service.base;
    let by_rules = || survey.balancers.iter().find(|balancer| !balancer.rules_of(base).is_empty());
    let written = survey.unconfirmed.of(&base);
    let by_write = || survey.balancers.iter().find(|balancer| written.contains(&&balancer.id));
    fronts.iter().find_map(|front| Some(front.place?.balancer)).or_else(|| Some(by_write().or_else(by_rules)?.number))
}

/// A restored Service replaces the rules of its former self where they are, and only then can move.
fn inherited_place(survey: &Survey, case: &Case, fronts: &[Front]) -> Option<BalancerId> {
    let is_inherited = |place: &Place| {
        let earlier = survey.earlier_bases(place.balancer, case.service);
        !earlier.is_empty()
            && survey.balancers[place.balancer]
                .rules_on(place.frontend)
                .iter()
                .any(|rule| rule.base.is_some_and(|it| earlier.contains(&it)))
    };
    fronts.iter().filter_map(|front| front.place).find(is_inherited).map(|place| place.balancer)
}

/// An address goes along to another load balancer only if nobody else uses it.
fn check_moves(survey: &Survey, case: &Case, fronts: &[Front], chosen: BalancerId) -> Result<(), Obstacle> {
    for place in fronts.iter().filter_map(|front| front.place).filter(|place| place.balancer != chosen) {
        let balancer = &survey.balancers[place.balancer];
        let is_shared = balancer.rules_on(place.frontend).iter().any(|rule| rule.base != Some(case.service.base))
            || balancer.other_rules().iter().any(|rule| rule.frontends.contains(&place.frontend.key));
        if is_shared {
            return Err(Obstacle::refused(format!(
                "it should move to {}, but shares its frontend on {}. Give the other users their own addresses first",
                survey.balancers[chosen].id.label(),
                balancer.id.label()
            )));
        }
    }
    Ok(())
}
