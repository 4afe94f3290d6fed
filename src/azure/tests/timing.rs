//! Azure asks for ten seconds between polls, whatever a write takes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::script::*;
use crate::azure::{ArmClient, HttpArmClient};
use crate::model::Kind;

const SECOND: Duration = Duration::from_secs(1);

/// Every write takes `time`. Unless it `shows_progress`, the resource says `Succeeded` all along.
fn arm(time: Duration, first_hint: Option<u32>, shows_progress: bool) -> Arc<Script> {
    let mut ends = Duration::ZERO;
    Script::new(move |seen| {
        if seen.method == "PUT" {
            ends = seen.at + time;
        }
        let runs = seen.at < ends;
        let state = if runs && shows_progress { "Updating" } else { "Succeeded" };
        let resource = ok(json!({"etag": format!("{ends:?} {runs}"), "properties": {"provisioningState": state}}));
        match (seen.url == OPERATION, runs) {
            (true, true) => status("InProgress").with("retry-after", 10),
            (true, false) => status("Succeeded"),
            (false, _) => (first_hint.iter())
                .fold(resource.with("azure-asyncoperation", OPERATION), |it, hint| it.with("retry-after", hint)),
        }
    })
}

async fn write(client: &HttpArmClient, kind: Kind) -> Duration {
    let began = Instant::now();
    put(client, id(kind, "it")).await.unwrap();
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_quick_write_is_seen_to_end_soon_and_never_too_soon() {
    for (hint, shows_progress) in [(None, true), (None, false), (Some(10), true), (Some(10), false)] {
        let time = SECOND * 3 / 2;
        let script = arm(time, hint, shows_progress);
        let client = script.client();
        for _ in 0..20 {
            let took = write(&client, Kind::LoadBalancer).await;
            assert!((time..5 * SECOND).contains(&took), "{took:?} with {hint:?}");
        }
        assert!(script.seen().len() <= 20 * 3, "{} requests with {hint:?}", script.seen().len());
    }
}

#[tokio::test(start_paused = true)]
async fn slow_writes_cost_no_more_reads_and_their_polls_keep_their_distance() {
    for (hint, polls_each) in [(None, 3), (Some(10), 2), (Some(20), 1)] {
        let script = arm(20 * SECOND, hint, true);
        let client = script.client();
        write(&client, Kind::PublicIp).await;
        let before = script.seen().len();
        for _ in 0..5 {
            assert_eq!(write(&client, Kind::LoadBalancer).await, 20 * SECOND);
        }
        assert!(script.seen().len() - before <= 5 * (1 + polls_each), "{:?}", script.milliseconds());
        let mut pairs = script.seen().windows(2).map(<[_]>::to_vec).collect::<Vec<_>>();
        pairs.retain(|pair| pair.iter().all(|seen| seen.url == OPERATION));
        assert!(pairs.iter().all(|pair| pair[1].at - pair[0].at >= 10 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_hangs_is_polled_ever_less_and_leaves_the_budget_to_others() {
    let script = Script::of([started(), status("InProgress")]);
    let client = script.client();
    let full = client.spare_writes();
    let mut hung = futures::future::join_all((0..100).map(|number| put(&client, id(Kind::Nic, number))));
    tokio::select! {
        _ = &mut hung => panic!("they ended"),
        () = tokio::time::sleep(1200 * SECOND) => assert_eq!(client.spare_writes(), full),
    }
    assert!(script.seen().len() < 100 * 70, "{} requests", script.seen().len());
}
