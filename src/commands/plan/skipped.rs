//! The Services that a plan leaves to other controllers. A plan that passes must not hide one that is azlb's.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Service;

use crate::commands::class;
use crate::commands::page::{clipped, sample};
use crate::intent::key_of;
use crate::model::{misspelt_class, printable};

/// What is known of who serves which class.
pub struct Classes<'a> {
    pub planned: Option<&'a str>,
    /// Whether a flag or a leader says so, and not only the default.
    pub is_certain: bool,
    /// Of all of the cluster's azlb controllers.
    pub served: Vec<Option<&'a str>>,
}

impl Classes<'_> {
    /// A note of the manifests that are left out, or an error where one of them may well have been meant.
    pub fn judge_manifests(&self, manifests: &[Service]) -> Result<Option<String>, String> {
        let (planned, skipped) = self.split(manifests);
        let is_meant = |it: &&&Service| !self.is_certain || planned.is_empty() || self.is_azlbs(it);
        skipped.iter().find(is_meant).map_or_else(|| Ok(note(&skipped)), |service| Err(self.refusal(service)))
    }

    /// A manifest of another type or class takes the address from the live Service, so that one's class counts too.
    pub fn judge_replaced(&self, manifests: &[Service], services: &[Service]) -> Result<(), String> {
        let keys: BTreeSet<_> = manifests.iter().map(key_of).collect();
        let (_, skipped) = self.split(services);
        let replaced = skipped.into_iter().find(|it| self.is_azlbs(it) && keys.contains(&key_of(it)));
        replaced.map_or(Ok(()), |service| Err(self.refusal(service)))
    }

    /// As `judge_manifests`, for the cluster's own Services, among which other controllers' are usual.
    pub fn judge_cluster(&self, services: &[Service]) -> Result<Option<String>, String> {
        let (_, mut skipped) = self.split(services);
        skipped.retain(|service| self.is_azlbs(service));
        skipped.first().filter(|_| !self.is_certain).map_or_else(|| Ok(note(&skipped)), |it| Err(self.refusal(it)))
    }

    fn split<'s>(&self, services: &'s [Service]) -> (Vec<&'s Service>, Vec<&'s Service>) {
        services.iter().filter(|it| class::is_load_balancer(it)).partition(|it| class::of(it) == self.planned)
    }

    fn is_azlbs(&self, service: &Service) -> bool {
        let class = class::of(service);
        self.served.contains(&class) || class.is_some_and(|it| class::is_azlb(it) || self.misspelling(it).is_some())
    }

    fn misspelling(&self, class: &str) -> Option<String> {
        misspelt_class(class, self.planned.unwrap_or(class::USUAL))
    }

    fn refusal(&self, service: &Service) -> String {
        let name = |class: Option<&str>| class.map_or("no class".to_owned(), |it| format!("the class {}", clipped(it)));
        let (key, its) = (key_of(service), class::of(service));
        let remedy = match its {
            Some(class) => self.misspelling(class).unwrap_or(format!(
                "Pass --load-balancer-class={} to plan it, or name the class that you mean",
                clipped(class)
            )),
            None => "If it is meant for azlb, give it the class".to_owned(),
        };
        let text = format!("{key} has {}, so a plan for {} would skip it. {remedy}", name(its), name(self.planned));
        printable(&text).into_owned()
    }
}

fn note(skipped: &[&Service]) -> Option<String> {
    let keys: Vec<_> = skipped.iter().map(|service| key_of(service)).collect();
    (!keys.is_empty()).then(|| format!("Not planned, as another controller's: {}.", sample(&keys)))
}
