//! Objections to the write or deletion of a load balancer.

use hashbrown::{HashMap, HashSet};

use super::content::{Edit, Outcome, check_rest, check_tags, edits, require};
use super::facts::{Facts, Route, asked_for, frontend_id};
use crate::intent::Goal;
use crate::model::resource::{BalancingRule, Children, Frontend, HealthProbe, LoadBalancer, Pool, PublicIp};
use crate::model::{Base, ResourceId, SHARED_PROBE, Tags};

/// `old` is `None` for a creation, and `new` for a deletion.
pub fn check(facts: &Facts, id: &ResourceId, old: Option<&LoadBalancer>, new: Option<&LoadBalancer>) -> Outcome {
    require(facts.is_our_balancer(id), || "change somebody else's load balancer".to_owned())?;
    let Some(old) = old else {
        return parts(new, |it| &it.rules).iter().try_for_each(|rule| check_opening(facts, rule));
    };
    require(!old.basic, || "change a Basic load balancer".to_owned())?;
    match new {
        Some(new) => {
            let rest = |balancer: &LoadBalancer| balancer.body(&Tags::default(), &Children::default());
            check_rest(&rest(old), &rest(new), &[])?;
            check_tags(facts.settings, &old.meta.tags, &new.meta.tags)?;
        }
        None => {
            let (preconfigured, is_internal) =
                (facts.settings.preconfigured, facts.balancers.contains(&(id.clone(), true)));
            let is_operators = if is_internal { preconfigured.internal } else { preconfigured.public };
            require(!is_operators, || "delete a preconfigured load balancer".to_owned())?;
            require(old.other_rules.is_empty(), || "remove NAT or outbound rules".to_owned())?;
        }
    }
    let write = Comparison::new(facts, old, new);
    edits(&old.rules, parts(new, |it| &it.rules), |it| (&it.key, &it.raw))
        .into_iter()
        .try_for_each(|edit| write.check_rule(edit))?;
    edits(&old.frontends, parts(new, |it| &it.frontends), |it| (&it.key, &it.raw))
        .into_iter()
        .try_for_each(|edit| write.check_frontend(edit))?;
    edits(&old.probes, parts(new, |it| &it.probes), |it| (&it.key, &it.raw))
        .into_iter()
        .try_for_each(|edit| write.check_probe(edit))?;
    edits(&old.pools, parts(new, |it| &it.pools), |it| (&it.key, &it.raw))
        .into_iter()
        .try_for_each(|edit| write.check_pool(edit, new.is_none()))
}

fn parts<T>(balancer: Option<&LoadBalancer>, of: fn(&LoadBalancer) -> &Vec<T>) -> &[T] {
    balancer.map_or(&[], |balancer| of(balancer))
}

fn check_opening(facts: &Facts, rule: &BalancingRule) -> Outcome {
    let intent = facts.service(rule.base).filter(|service| !service.paused).and_then(|service| service.intent());
    require(intent.is_some_and(|intent| asked_for(intent, rule).is_some()), || {
        format!("set the rule {} to something that no Service asks for", rule.name)
    })
}

/// A Service, its frontend, and a protocol and port there.
type Traffic<'r> = (Option<Base>, &'r str, &'static str, i32);

fn traffic(rule: &BalancingRule) -> Traffic<'_> {
    (rule.base, &rule.frontend, rule.security_protocol(), rule.spec.frontend_port)
}

struct Comparison<'c, 'a> {
    facts: &'c Facts<'a>,
    old: &'c LoadBalancer,
    frontends: HashMap<&'c str, &'c Frontend>,
    /// The frontends on which a live Service has a rule, before or after.
    in_use: HashSet<&'c str>,
    /// The traffic that rules carry after the write.
    carried: HashSet<Traffic<'c>>,
    /// As read.
    for_all_ports: Vec<&'c BalancingRule>,
}

impl<'c, 'a> Comparison<'c, 'a> {
    fn new(facts: &'c Facts<'a>, old: &'c LoadBalancer, new: Option<&'c LoadBalancer>) -> Self {
        let rules = old.rules.iter().chain(parts(new, |it| &it.rules));
        Self {
            facts,
            old,
            carried: parts(new, |it| &it.rules).iter().map(traffic).collect(),
            for_all_ports: old.rules.iter().filter(|rule| rule.spec.frontend_port == 0).collect(),
            frontends: old.frontends.iter().map(|frontend| (&*frontend.key, frontend)).collect(),
            in_use: rules.filter(|rule| facts.service(rule.base).is_some()).map(|rule| &*rule.frontend).collect(),
        }
    }

    /// A rule changes its name when its Service gains or loses the first family.
    fn is_needed(&self, rule: &'c BalancingRule) -> bool {
        let both = self.facts.service(rule.base).zip(self.frontends.get(&*rule.frontend));
        both.filter(|_| !self.carried.contains(&traffic(rule))).is_some_and(|(service, frontend)| {
            self.facts.is_needed(Route { service, balancer: self.old, frontend, rule })
        })
    }

    /// Whether a live Service has to do with a frontend, and so may be clearing up after its former self.
    fn has_heir(&self, frontend: &Frontend) -> bool {
        let (facts, id) = (self.facts, frontend.public_ip.as_ref());
        let tags = id.and_then(|id| facts.seen::<PublicIp>(id)).map(|ip| &ip.meta.tags);
        let mut listed = tags.into_iter().flat_map(|tags| facts.settings.owner.services_in(tags));
        self.in_use.contains(&*frontend.key)
            || facts.service(frontend.base).is_some()
            || facts.has_returned(&self.old.meta.id, frontend.base)
            || !facts.recorders(&frontend_id(self.old, frontend)).is_empty()
            || facts
                .retainers(&frontend_id(self.old, frontend))
                .iter()
                .any(|key| facts.cluster.services.contains_key(*key))
            || facts.is_being_left(&frontend.name)
            || facts.selectors(facts.address_of(frontend), id).next().is_some()
            || listed.any(|name| facts.live(name).is_some())
    }

    /// Whether a rule for one port leads where its Service's rule for all ports did.
    fn is_remainder(&self, new: &BalancingRule) -> bool {
        fn way(rule: &BalancingRule) -> (Option<Base>, &str, &[String], bool) {
            (rule.base, &rule.frontend, &rule.pools, rule.is_floating())
        }
        let (port, holder) =
            (new.spec.frontend_port, new.node_port().and_then(|it| self.facts.cluster.node_ports.get(&it)));
        port != 0
            && if new.is_floating() { new.spec.backend_port == Some(port) } else { holder == new.base.as_ref() }
            && self.facts.service(new.base).is_some_and(|service| !service.paused)
            && self.for_all_ports.iter().any(|old| way(old) == way(new))
    }

    fn check_rule(&self, edit: Edit<'c, BalancingRule>) -> Outcome {
        match edit {
            Edit::Add(new) if self.is_remainder(new) => Ok(()),
            Edit::Change(old, new) if old.spec.frontend_port == 0 && self.is_remainder(new) && !self.is_needed(old) => {
                Ok(())
            }
            Edit::Add(new) => check_opening(self.facts, new),
            Edit::Change(old, new) => {
                check_opening(self.facts, new)?;
                require(old.frontend == new.frontend || !self.is_needed(old), || {
                    format!("take the rule {} off its Service's address", old.name)
                })
            }
            Edit::Remove(old) if old.base.is_none() => Err(format!("remove the foreign rule {}", old.name)),
            Edit::Remove(old) if self.facts.service(old.base).is_none() => {
                let has_heir = self.frontends.get(&*old.frontend).is_none_or(|frontend| self.has_heir(frontend));
                require(has_heir || self.facts.leads_to_another(old), || {
                    format!("remove the orphaned rule {} unasked", old.name)
                })
            }
            Edit::Remove(old) => {
                require(!self.is_needed(old), || format!("remove the rule {}, which its Service needs", old.name))
            }
        }
    }

    fn check_frontend(&self, edit: Edit<Frontend>) -> Outcome {
        let (old, new) = match edit {
            Edit::Add(_) => return Ok(()),
            Edit::Change(old, new) => (old, Some(new)),
            Edit::Remove(old) => (old, None),
        };
        require(old.base.is_some(), || format!("change the foreign frontend {}", old.name))?;
        let place = |it: &Frontend| (it.public_ip.clone(), it.private_address);
        if new.is_some_and(|new| place(new) == place(old)) {
            return Ok(());
        }
        require(self.has_heir(old), || format!("remove the orphaned frontend {} unasked", old.name))?;
        let mut retainers = self.facts.retainers(&frontend_id(self.old, old)).iter();
        if let Some(key) = retainers.find(|key| !self.facts.cluster.services.contains_key(**key)) {
            return Err(format!("release the address that is retained for {key}"));
        }
        let mut publishers = self.facts.publishers(self.facts.address_of(old)).iter().copied();
        let paused = self.facts.service(old.base).filter(|maker| maker.paused && maker.published.is_empty());
        let keeper = paused.or_else(|| publishers.find(|service| self.facts.keeps(service, self.old, old)));
        keeper.map_or(Ok(()), |service| Err(format!("take the frontend {} from {}", old.name, service.key)))
    }

    fn check_probe(&self, edit: Edit<HealthProbe>) -> Outcome {
        let (old, is_removed) = match edit {
            Edit::Add(_) => return Ok(()),
            Edit::Change(old, _) => (old, false),
            Edit::Remove(old) => (old, true),
        };
        // Azure itself keeps a probe that a rule uses.
        let may_change = match self.facts.service(old.base) {
            Some(service) => !service.paused && (is_removed || matches!(service.goal, Goal::Serve(_))),
            None => old.key == SHARED_PROBE || old.base.is_some() && is_removed,
        };
        require(may_change, || format!("change the probe {}", old.name))
    }

    fn check_pool(&self, edit: Edit<Pool>, is_deleted: bool) -> Outcome {
        let old = match edit {
            Edit::Add(_) => return Ok(()),
            Edit::Change(old, _) => return Err(format!("change the pool {} along with its load balancer", old.name)),
            Edit::Remove(old) => old,
        };
        let facts = self.facts;
        let is_paused = facts.service(Base::leading(&old.name)).is_some_and(|service| service.paused);
        let is_spare = is_deleted || !facts.is_cluster_pool(&old.name) && old.machines.is_empty();
        require(facts.is_our_pool(&old.name) && is_spare && !is_paused, || format!("remove the pool {}", old.name))
    }
}
