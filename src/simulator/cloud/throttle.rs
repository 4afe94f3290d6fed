//! Request limits: ARM's buckets, Network's five-minute windows and Compute's buckets.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use http::Method;
use tokio::time::Instant;

use super::behaviour::Behaviour;
use super::reply::{Headers, Refusal};
use super::request::{Request, Target};
use crate::model::Kind;

const NETWORK_WINDOW: Duration = Duration::from_secs(300);

/// A capacity, and the refill per minute.
type Rate = (u32, u32);

#[derive(Default)]
pub struct Throttle {
    /// Tokens, and when they were counted, by policy and scope.
    buckets: BTreeMap<(&'static str, String), (f64, Instant)>,
    /// Recent Network requests, by subscription and by whether they read.
    windows: BTreeMap<(String, bool), VecDeque<Instant>>,
}

impl Throttle {
    /// Charges a request, and adds the headers that say what is left.
    pub fn admit(&mut self, behaviour: &Behaviour, request: &Request, headers: &mut Headers) -> Result<(), Refusal> {
        if behaviour.subscription_limits {
            let (header, rate) = match request.method {
                Method::GET => ("x-ms-ratelimit-remaining-subscription-reads", (250, 25 * 60)),
                Method::DELETE => ("x-ms-ratelimit-remaining-subscription-deletes", (200, 10 * 60)),
                _ => ("x-ms-ratelimit-remaining-subscription-writes", (200, 10 * 60)),
            };
            let left = self.take(header, request.subscription(), rate);
            headers.push((header, left.unwrap_or(0).to_string()));
            left.map_err(|wait| throttled("SubscriptionRequestsThrottled", wait))?;
        }
        match request.target {
            _ if !behaviour.provider_limits => Ok(()),
            Target::ComputeProvider => Ok(()),
            _ if request.is_for_compute() => self.admit_to_compute(request, headers),
            _ => self.admit_to_network(request),
        }
    }

    fn admit_to_network(&mut self, request: &Request) -> Result<(), Refusal> {
        let reads = request.method == Method::GET;
        let window = self.windows.entry((request.subscription().to_lowercase(), reads)).or_default();
        while window.front().is_some_and(|at| at.elapsed() >= NETWORK_WINDOW) {
            window.pop_front();
        }
        if let Some(oldest) = window.front().filter(|_| window.len() >= if reads { 10_000 } else { 1_000 }) {
            return Err(throttled("RetryableErrorDueToTooManyCalls", NETWORK_WINDOW.saturating_sub(oldest.elapsed())));
        }
        window.push_back(Instant::now());
        Ok(())
    }

    fn admit_to_compute(&mut self, request: &Request, headers: &mut Headers) -> Result<(), Refusal> {
        let (policy, each, all) = match (&request.target, request.kind()) {
            _ if request.method != Method::GET => ("Update", Some((12, 4)), (1_500, 500)),
            (Target::Operation { .. }, _) => ("GetOperation", Some((45, 15)), (15_000, 5_000)),
            (Target::Resource(_), Kind::Vm) => ("GetVM", Some((36, 12)), (24_000, 8_000)),
            (Target::Resource(_), Kind::ScaleSet) => ("GetVMScaleSet", Some((36, 12)), (2_400, 800)),
            (Target::Resource(_), _) => ("GetVMScaleSetVM", Some((36, 12)), (6_000, 2_000)),
            (_, Kind::ScaleSet) => ("ListVMScaleSets", None, (1_080, 360)),
            _ => ("ListVMs", None, (900, 300)),
        };
        headers.push(("x-ms-request-charge", "1".to_owned()));
        let buckets = [("Resource", request.path.as_str(), each), ("Subscription", request.subscription(), Some(all))];
        for (level, scope, rate) in buckets {
            let Some(rate) = rate else { continue };
            let left = self.take(policy, scope, rate);
            let remaining = format!("Microsoft.Compute/{policy}{level};{}", left.unwrap_or(0));
            headers.push(("x-ms-ratelimit-remaining-resource", remaining));
            left.map_err(|wait| throttled("OperationNotAllowed", wait))?;
        }
        Ok(())
    }

    /// The tokens left after taking one, or the wait for the next.
    fn take(&mut self, policy: &'static str, scope: &str, (capacity, per_minute): Rate) -> Result<u32, Duration> {
        let (capacity, per_second, now) = (f64::from(capacity), f64::from(per_minute) / 60.0, Instant::now());
        let (tokens, counted) = self.buckets.entry((policy, scope.to_lowercase())).or_insert((capacity, now));
        *tokens = capacity.min(*tokens + (now - *counted).as_secs_f64() * per_second);
        *counted = now;
        if *tokens < 1.0 {
            return Err(Duration::from_secs_f64((1.0 - *tokens) / per_second));
        }
        *tokens -= 1.0;
        Ok(*tokens as u32)
    }
}

fn throttled(code: &str, wait: Duration) -> Refusal {
    Refusal { retry_after: Some(wait.as_secs() + 1), ..Refusal::new(429, code, "There were too many requests.") }
}
