//! Injects faults and policies, and calls the hook that follows every write.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::faults::{Fault, Mishap, Stage};
use super::reply::Refusal;
use super::request::Request;
use super::state::{Azure, Cloud};
use crate::model::{Kind, ResourceId};

impl Azure {
    pub fn inject(&self, fault: Fault) {
        self.lock().faults.planned.push(fault);
    }

    /// Makes this share of writes, and a quarter of it of reads, fail in some passing way that the seed picks.
    pub fn fail_at_random(&self, share: f64) {
        self.lock().faults.random_share = share;
    }

    /// Edits the body of every PUT before its provider sees it, as Azure Policy's `modify` effect does.
    pub fn add_policy(&self, policy: impl Fn(Kind, &mut Value) + Send + 'static) {
        self.lock().faults.policies.push(Box::new(policy));
    }

    /// Ends planned and random faults, and policies.
    pub fn clear_faults(&self) {
        self.lock().operations.stop_hanging();
        let faults = &mut self.lock().faults;
        faults.planned.clear();
        faults.policies.clear();
        faults.random_share = 0.0;
    }

    /// Calls `hook` when a request's write is accepted, and again when its operation ends. It may use the simulator.
    pub fn after_write(&self, hook: impl Fn(&Self, &ResourceId, Stage) + Send + Sync + 'static) {
        self.lock().hook = Some(Arc::new(hook));
    }

    /// What happens to a request on its way to the provider.
    pub(super) async fn intercept(&self, mut request: Request) -> Request {
        if self.lock().faults.swallows(&request) {
            std::future::pending::<()>().await;
        }
        let policies = &self.lock().faults.policies;
        if request.method == Method::PUT
            && !policies.is_empty()
            && let Ok(mut body) = request.json()
        {
            policies.iter().for_each(|policy| policy(request.kind(), &mut body));
            request.body = body.to_string().into();
        }
        request
    }

    pub(super) fn announce(&self, id: &ResourceId, stage: Stage) {
        let hook = self.lock().hook.clone();
        if let Some(hook) = hook {
            hook(self, id, stage);
        }
    }
}

impl Cloud {
    pub(super) fn mishap(&mut self, request: &Request) -> Result<Mishap, Refusal> {
        if let Some(fault) = self.faults.planned.iter_mut().find(|fault| fault.matches(request)) {
            fault.remaining -= 1;
            return fault.clone().strike();
        }
        let writes = request.method != Method::GET;
        if self.random.f64() < self.faults.random_share / if writes { 1.0 } else { 4.0 } {
            return Fault::random(&mut self.random, writes).strike();
        }
        Ok(Mishap::default())
    }
}
