//! Reads a resource between two polls of its operation, where Azure asks for a far longer pause than the write may take.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::channel::{Call, Channel};
use super::reply::Reply;
use super::target::Access;
use super::timing::QUICK_WRITE;
use crate::model::{Kind, Precondition};

/// A glance that saves less than this is not worth its request.
const LEAST_GAIN: Duration = Duration::from_secs(4);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    etag: Option<String>,
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Properties {
    provisioning_state: String,
}

impl Head {
    fn has_succeeded(&self) -> bool {
        self.properties.provisioning_state.eq_ignore_ascii_case("succeeded")
    }
}

/// Whether everything else waits for such a write, and there are so few of them that another read does not matter.
pub fn is_worthwhile(write: Call<'_>) -> bool {
    write.access == Access::Put && matches!(write.target.kind, Kind::LoadBalancer | Kind::Pool | Kind::SecurityGroup)
}

pub struct Glances {
    /// Counted from the first reply, the next one last.
    times: Vec<Duration>,
    /// With these, `Succeeded` proves nothing: the ETag changes when an operation ends.
    early_etags: Vec<String>,
}

impl Glances {
    pub fn new(write: Call<'_>, first: &Reply, usual: Option<Duration>) -> Self {
        if !is_worthwhile(write) {
            return Self { times: Vec::new(), early_etags: Vec::new() };
        }
        // A load balancer's first reply can say so while its operation still runs.
        let first = first.parse().ok().filter(Head::has_succeeded).and_then(|head| head.etag);
        let before = if let Precondition::Unchanged(etag) = write.precondition { Some(etag.clone()) } else { None };
        let usual = usual.unwrap_or_default().max(QUICK_WRITE);
        Self { times: vec![2 * usual, usual], early_etags: first.into_iter().chain(before).collect() }
    }

    /// Takes the next glance that is due well before `poll`, and says whether the write has succeeded.
    /// Only its operation tells of a failure, and why.
    pub async fn next(&mut self, channel: &Channel, write: Call<'_>, began: Instant, poll: Instant) -> Option<bool> {
        self.times.retain(|at| *at > began.elapsed());
        let at = self.times.pop_if(|at| began + *at + LEAST_GAIN <= poll)?;
        sleep_until(began + at).await;
        if !channel.budget.has_spare_reads(write.target) {
            return None;
        }
        let head: Head = channel.send(Call::new(Access::Get, write.target)).await.ok()?.parse().ok()?;
        Some(head.has_succeeded() && head.etag.is_some_and(|etag| !self.early_etags.contains(&etag)))
    }
}
