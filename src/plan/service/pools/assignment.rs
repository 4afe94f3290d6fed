//! Which of several load balancers each node goes behind.

use std::collections::BTreeMap;

use super::eligibility::{self, Eligibility};
use crate::config::PoolKind;
use crate::inventory::Lookup;
use crate::model::{Family, Kind, Node, ResourceId};
use crate::plan::service::case::Case;
use crate::plan::service::survey::Survey;

/// The number of each node's configuration, or `None` while a read decides that. A node that none takes is missing.
pub fn assign<'a>(survey: &Survey<'a>, cases: &[Case]) -> BTreeMap<&'a str, Option<usize>> {
    let configs = &survey.settings.balancers;
    let mut exists: Vec<bool> = survey.balancers.chunks(2).map(|pair| pair.iter().any(|it| it.doc.is_some())).collect();
    cases.iter().filter_map(Case::target).for_each(|target| exists[target.balancer.config()] = true);
    let active: Vec<usize> = (0..configs.len()).filter(|number| exists[*number]).collect();
    let pools: Vec<_> = (survey.each_balancer())
        .flat_map(|(index, it)| {
            Family::BOTH.map(|family| Some((index.config(), it.pool(&survey.owner.cluster_pool(family))?)))
        })
        .flatten()
        .collect();

    let (mut assigned, mut sizes, mut homeless) = (BTreeMap::new(), vec![0_usize; configs.len()], Vec::new());
    let is_eligible =
        |node: &&Node| eligibility::of(survey.settings, node, PoolKind::Addresses, false) == Eligibility::In;
    for node in survey.cluster.nodes.values().filter(is_eligible) {
        let holds_it = |number: &usize| {
            pools
                .iter()
                .any(|(its, pool)| its == number && node.addresses.iter().any(|it| pool.addresses.contains_key(it)))
        };
        let candidates = match set_of(survey, node) {
            Ok(set) => candidates(survey, &active, node, set.as_deref()),
            Err(vm) if survey.azure.is_awaited(vm) => {
                assigned.insert(node.name.as_str(), None);
                continue;
            }
            // Not knowing its set moves no node.
            Err(_) if active.iter().any(holds_it) => active.clone(),
            Err(_) => candidates(survey, &active, node, None),
        };
        match candidates.iter().copied().find(holds_it) {
            Some(number) => {
                sizes[number] += 1;
                assigned.insert(node.name.as_str(), Some(number));
            }
            None => homeless.push((node, candidates)),
        }
    }
    homeless.sort_by_key(|(_, candidates)| candidates.len());
    // Which one has the fewest nodes is known only once every node's set is.
    let is_settling = assigned.values().any(Option::is_none);
    for (node, candidates) in homeless {
        if is_settling && candidates.len() > 1 {
            assigned.insert(node.name.as_str(), None);
        } else if let Some(number) = candidates.into_iter().min_by_key(|number| sizes[*number]) {
            sizes[number] += 1;
            assigned.insert(node.name.as_str(), Some(number));
        }
    }
    assigned
}

/// Fails with the VM that has not been read.
fn set_of<'n>(survey: &Survey, node: &'n Node) -> Result<Option<String>, &'n ResourceId> {
    let set = match node.vm() {
        Some(id) if id.kind() == Kind::Instance => id.parent(),
        Some(id) => match survey.azure.vm(id) {
            Lookup::Found(vm) => vm.set.clone(),
            Lookup::Unread(_) => return Err(id),
            Lookup::Skipped(_) => None,
        },
        None => None,
    };
    Ok(set.map(|set| set.name().to_owned()))
}

fn candidates(survey: &Survey, active: &[usize], node: &Node, set: Option<&str>) -> Vec<usize> {
    let rank = |number: usize| {
        let config = &survey.settings.balancers[number];
        match &config.node_selector {
            _ if config.primary_vm_set.as_deref().zip(set).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b)) => Some(0),
            Some(selector) if !selector.is_empty() => selector.matches(&node.labels).then_some(1),
            _ => Some(2),
        }
    };
    let best = active.iter().filter_map(|number| rank(*number)).min();
    active.iter().copied().filter(|number| best.is_some() && rank(*number) == best).collect()
}
