//! A working copy of the security rules, which takes each Service's edits whole or not at all.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::claims::is_host;
use super::edit::{Edit, Op, spelled};
use super::priorities::Priorities;
use super::wants::Shape;
use crate::model::resource::{SecurityGroup, SecurityRule};
use crate::model::{Document, Limit, Owner};
use crate::plan::json::set_field;

const MOST_RULES: usize = Limit::SecurityRules.most();
/// For sources and for destinations, each summed over all rules.
pub const MOST_PREFIXES: usize = Limit::SecuritySources.most();

pub struct WorkingRules<'s> {
    owner: &'s Owner,
    group: &'s SecurityGroup,
    observed: BTreeMap<&'s str, &'s SecurityRule>,
    /// The rules that differ from what was observed, by key.
    rows: BTreeMap<String, Row<'s>>,
    priorities: BTreeSet<i32>,
    usage: Usage,
}

#[derive(Clone)]
struct Row<'s> {
    observed: Option<&'s SecurityRule>,
    /// `None` leaves all but the destinations as they are.
    shape: Option<&'s Shape>,
    priority: i32,
    destinations: BTreeSet<IpNet>,
    named_destinations: &'s [String],
}

/// Rules, sources and destinations.
type Usage = [usize; 3];

impl<'s> Row<'s> {
    fn of(rule: &'s SecurityRule) -> Self {
        let (destinations, named_destinations) = (rule.destinations.clone(), rule.named_destinations.as_slice());
        Self { observed: Some(rule), shape: None, priority: rule.priority, destinations, named_destinations }
    }

    fn blank(priority: i32) -> Self {
        Self { observed: None, shape: None, priority, destinations: BTreeSet::new(), named_destinations: &[] }
    }

    fn usage(&self) -> Usage {
        let sources = self.shape.map(|shape| &shape.sources).or(self.observed.map(|rule| &rule.sources));
        match self.destinations.len() + self.named_destinations.len() {
            0 => [0; 3],
            destinations => [1, sources.map_or(1, |sources| sources.len().max(1)), destinations],
        }
    }

    fn document(&self, owner: &Owner) -> Option<Document> {
        let is_inside_another = |network: &IpNet| {
            std::iter::successors(network.supernet(), IpNet::supernet).any(|it| self.destinations.contains(&it))
        };
        let has_ranges = !self.destinations.iter().all(is_host);
        let networks = self.destinations.iter().filter(|network| !has_ranges || !is_inside_another(network));
        let mut destinations: Vec<String> =
            networks.map(spelled).chain(self.named_destinations.iter().cloned()).collect();
        destinations.sort();
        let blank = Document::from(json!({"name": self.shape.map(|shape| &shape.name), "properties": {}}));
        (!destinations.is_empty()).then(|| {
            self.observed.map_or(&blank, |rule| &rule.raw).edited(|rule| {
                let Some(spec) = rule.get_mut("properties") else { return };
                set_field(spec, "priority", Some(json!(self.priority)));
                set_list(spec, "destinationAddressPrefix", "destinationAddressPrefixes", &destinations, true);
                let is_new = |it: &IpNet| {
                    !is_host(it)
                        && it.prefix_len() > 0
                        && self.observed.is_none_or(|rule| !rule.destinations.contains(it))
                };
                if self.destinations.iter().any(is_new) {
                    set_field(spec, "description", Some(json!(owner.node_ranges_note())));
                }
                let Some(shape) = self.shape else { return };
                set_list(spec, "sourceAddressPrefix", "sourceAddressPrefixes", &shape.sources, true);
                set_list(spec, "sourcePortRange", "sourcePortRanges", &["*".to_owned()], true);
                set_list(spec, "destinationPortRange", "destinationPortRanges", &shape.ports, !shape.allow);
                let access = if shape.allow { "Allow" } else { "Deny" };
                for (field, value) in [("protocol", shape.protocol), ("access", access), ("direction", "Inbound")] {
                    set_field(spec, field, Some(json!(value)));
                }
            })
        })
    }
}

/// ARM takes either field, and service tags and `*` only in the singular one.
fn set_list(spec: &mut Value, singular: &str, plural: &str, values: &[String], prefers_singular: bool) {
    let one = values.first().filter(|_| values.len() == 1 && prefers_singular);
    set_field(spec, singular, one.map(|value| json!(value)));
    set_field(spec, plural, one.is_none().then(|| json!(values)));
}

impl<'s> WorkingRules<'s> {
    pub fn new(owner: &'s Owner, group: &'s SecurityGroup) -> Self {
        let total = |count: fn(&SecurityRule) -> usize| group.rules.iter().map(|rule| count(rule).max(1)).sum();
        Self {
            owner,
            group,
            observed: group.rules.iter().map(|rule| (rule.key.as_str(), rule)).collect(),
            rows: BTreeMap::new(),
            priorities: group.rules.iter().map(|rule| rule.priority).collect(),
            usage: [
                group.rules.len(),
                total(|it| it.sources.len()),
                total(|it| it.destinations.len() + it.named_destinations.len()),
            ],
        }
    }

    /// Takes each group of edits that fits. For the others, the error names the limit and the remedy.
    pub fn apply_each(&mut self, groups: &[&[&'s Edit]]) -> Vec<Result<(), String>> {
        // Each try copies the rules that it changes, and all Services may share one.
        if self.apply(&groups.concat()).is_ok() {
            return vec![Ok(()); groups.len()];
        }
        groups.iter().map(|edits| self.apply(edits)).collect()
    }

    fn apply(&mut self, edits: &[&'s Edit]) -> Result<(), String> {
        let (mut changed, mut usage) = (BTreeMap::<String, Row>::new(), self.usage);
        let mut priorities = Priorities::new(self.owner, &self.priorities);
        for edit in edits {
            let key = edit.name.to_lowercase();
            let mut row = match (self.take_row(&mut changed, &key), &edit.op) {
                (Some(row), _) => row,
                (None, Op::Remove { .. } | Op::Precede { .. }) => continue,
                (None, Op::Add(shape, _)) => {
                    Row::blank(self.priority_for(shape, &mut priorities).ok_or_else(no_priority)?)
                }
            };
            let before = row.usage();
            match &edit.op {
                Op::Add(shape, destinations) => {
                    row.shape = row.shape.or(row.observed.is_none_or(|rule| !shape.is_met_by(rule)).then_some(shape));
                    row.named_destinations = &[];
                    row.destinations.extend(destinations);
                }
                Op::Remove { whole: true, .. } => (row.destinations, row.named_destinations) = (BTreeSet::new(), &[]),
                Op::Remove { destinations, .. } => {
                    destinations.iter().for_each(|network| _ = row.destinations.remove(network))
                }
                Op::Precede { denial: name, stays } => {
                    if let Some(mut denial) = self.take_row(&mut changed, &name.to_lowercase()) {
                        priorities.order(&mut row.priority, &mut denial.priority, *stays).ok_or_else(no_priority)?;
                        changed.insert(name.to_lowercase(), denial);
                    }
                }
            }
            let after = row.usage();
            usage = std::array::from_fn(|at| (usage[at] + after[at]).saturating_sub(before[at]));
            changed.insert(key, row);
        }
        let limits = [(MOST_RULES, "rules"), (MOST_PREFIXES, "source prefixes"), (MOST_PREFIXES, "destinations")];
        for (at, (most, what)) in limits.into_iter().enumerate() {
            if usage[at] > most.max(self.usage[at]) {
                return Err(format!("that takes {} {what}, and Azure's limit is {most}. {REMEDY}", usage[at]));
            }
        }
        drop(priorities);
        self.priorities.extend(changed.values().map(|row| row.priority));
        self.rows.extend(changed);
        self.usage = usage;
        Ok(())
    }

    /// A sibling's rule goes before the deny rules at once: if its Service is kept, no later plan moves it.
    fn priority_for(&self, shape: &Shape, priorities: &mut Priorities) -> Option<i32> {
        let mut priority = priorities.take(shape.allow, ..)?;
        let rules = if shape.is_siblings() { &self.group.rules[..] } else { &[] }.iter();
        let denials = rules.filter(|rule| !rule.allow && self.owner.manages_security_rule(&rule.name));
        if let Some(mut denial) = denials.map(|rule| rule.priority).min() {
            // Where nothing is free before it, the deny rule itself is moved for its own Service.
            _ = priorities.order(&mut priority, &mut denial, true);
        }
        Some(priority)
    }

    fn take_row(&self, changed: &mut BTreeMap<String, Row<'s>>, key: &str) -> Option<Row<'s>> {
        let edited = changed.remove(key).or_else(|| self.rows.get(key).cloned());
        edited.or_else(|| self.observed.get(key).map(|rule| Row::of(rule)))
    }

    pub fn documents(&self) -> Vec<Document> {
        let old =
            self.group.rules.iter().filter_map(|rule| {
                self.rows.get(&rule.key).map_or(Some(rule.raw.clone()), |row| row.document(self.owner))
            });
        old.chain(self.rows.values().filter(|row| row.observed.is_none()).filter_map(|row| row.document(self.owner)))
            .collect()
    }
}

fn no_priority() -> String {
    format!("no priority is free for another rule. {REMEDY}")
}

const REMEDY: &str = "Use fewer source ranges, let Services use the same ports and sources, or manage this Service's \
                      rules yourself with the annotation azure-disable-load-balancer-nsg-rule";
