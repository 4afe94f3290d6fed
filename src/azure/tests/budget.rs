use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all, try_join_all};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::script::*;
use crate::azure::{ArmClient, HttpArmClient};
use crate::model::{ErrorClass, Kind, Precondition, ResourceGroup};

const WRITES: &str = "x-ms-ratelimit-remaining-subscription-writes";
const SECOND: Duration = Duration::from_secs(1);

async fn put_many(client: &HttpArmClient, kind: Kind, count: usize) {
    try_join_all((0..count).map(|n| put(client, id(kind, n)))).await.unwrap();
}

async fn time(work: impl Future) -> Duration {
    let start = Instant::now();
    work.await;
    start.elapsed()
}

/// An ARM whose write bucket starts at `level`, and that fails the test if it has to throttle. Replies overtake.
fn metered(mut level: f64, capacity: f64, per_second: f64) -> Arc<Script> {
    let (mut then, mut random) = (Duration::ZERO, fastrand::Rng::with_seed(1));
    Script::new(move |seen| {
        level = (level + (seen.at - then).as_secs_f64() * per_second).min(capacity) - 1.0;
        then = seen.at;
        assert!(level >= 0.0, "throttled at {:?}", seen.at);
        state("Succeeded").with(WRITES, level.floor()).after(random.u64(5..200))
    })
}

fn one_second_operations() -> Arc<Script> {
    Script::new(|seen| if seen.method == "PUT" { started().with("retry-after", 1) } else { status("Succeeded") })
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_a_hundred_never_waits() {
    let script = one_second_operations();
    let (client, address) = (script.client(), address());
    let reads = join_all((0..20).map(|_| client.get(&address)));
    assert_eq!(time(join(put_many(&client, Kind::PublicIp, 100), reads)).await, SECOND);
    assert_eq!(script.seen().len(), 220);
}

#[tokio::test(start_paused = true)]
async fn a_long_burst_leaves_the_reserve_and_then_keeps_pace_with_the_refill() {
    let script = Script::of([state("Succeeded")]);
    let took = time(put_many(&script.client(), Kind::LoadBalancer, 380)).await;
    assert_eq!(script.milliseconds().iter().filter(|&&at| at == 0).count(), 180);
    assert_eq!(took.as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn replies_lower_the_estimate_when_others_have_drained_the_bucket() {
    for level in [20.0, 60.0, 200.0] {
        let took = time(put_many(&metered(level, 200.0, 10.0).client(), Kind::LoadBalancer, 400)).await;
        let ideal = (400.0 - (level - 20.0)) / 10.0;
        assert!((took.as_secs_f64() - ideal).abs() < 1.5, "{took:?} from {level}");
    }
    // Another client takes half of the refill.
    put_many(&metered(200.0, 200.0, 5.0).client(), Kind::LoadBalancer, 600).await;
}

#[tokio::test(start_paused = true)]
async fn replies_raise_the_estimate() {
    let script = Script::of(vec![state("Succeeded"); 180].into_iter().chain([state("Succeeded").with(WRITES, 199)]));
    let client = script.client();
    put_many(&client, Kind::LoadBalancer, 181).await;
    assert_eq!(time(put_many(&client, Kind::LoadBalancer, 100)).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_reply_does_not_raise_the_estimate() {
    let client =
        Script::of([state("Succeeded").with(WRITES, 199).after(100), state("Succeeded").with(WRITES, 9)]).client();
    put_many(&client, Kind::PublicIp, 2).await;
    assert_eq!(client.spare_writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_hourly_limit_is_used_at_once_and_never_exceeded() {
    let client = metered(1200.0, 1200.0, 1.0 / 3.0).client();
    assert!(time(put_many(&client, Kind::LoadBalancer, 800)).await < 10 * SECOND);
    put_many(&client, Kind::LoadBalancer, 800).await;
}

#[tokio::test(start_paused = true)]
async fn a_bucket_that_is_larger_or_shrinks_again_does_not_stall() {
    assert!(time(put_many(&metered(400.0, 400.0, 20.0).client(), Kind::LoadBalancer, 800)).await < 60 * SECOND);
    let client = Script::of([state("Succeeded").with(WRITES, 11_999), state("Succeeded").with(WRITES, 199)]).client();
    assert_eq!(time(put_many(&client, Kind::PublicIp, 50)).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn machines_leave_tokens_and_slots_to_the_rest() {
    for (latency, head_start) in [(0, 3), (20_000, 1), (0, 200)] {
        let script =
            Script::new(move |seen| state("Succeeded").after(if seen.url.contains("/networkI") { latency } else { 0 }));
        let client = script.client();
        let urgent = async {
            sleep(head_start * SECOND).await;
            time(put_many(&client, Kind::PublicIp, 10)).await
        };
        tokio::select! {
            took = urgent => assert_eq!(took, Duration::ZERO),
            () = put_many(&client, Kind::Nic, 1000) => panic!("the machines ended first"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn public_ips_leave_tokens_and_slots_to_load_balancers() {
    for (latency, head_start) in [(0, 3), (20_000, 1), (0, 200)] {
        let script =
            Script::new(move |seen| state("Succeeded").after(if seen.url.contains("/publicIP") { latency } else { 0 }));
        let client = script.client();
        let urgent = async {
            sleep(head_start * SECOND).await;
            time(put_many(&client, Kind::LoadBalancer, 4)).await
        };
        tokio::select! {
            took = urgent => assert_eq!(took, Duration::ZERO),
            () = put_many(&client, Kind::PublicIp, 1000) => panic!("the public IPs ended first"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn requests_in_flight_are_bounded_but_operations_are_not() {
    let script = Script::of([state("Succeeded").after(1000)]);
    assert_eq!(time(put_many(&script.client(), Kind::PublicIp, 48)).await, 3 * SECOND);
    assert_eq!(time(put_many(&one_second_operations().client(), Kind::Instance, 120)).await, SECOND);
}

#[tokio::test(start_paused = true)]
async fn network_gets_fewer_than_a_thousand_writes_and_deletes_in_five_minutes() {
    let script = Script::of([state("Succeeded")]);
    let (client, address) = (script.client(), id(Kind::LoadBalancer, "lb"));
    let deletes = join_all((0..700).map(|_| client.delete(&address, &Precondition::None)));
    join(put_many(&client, Kind::LoadBalancer, 700), deletes).await;
    let times = script.milliseconds();
    assert!(times.windows(901).all(|window| window[900] - window[0] >= 300_000));
    assert!(times[899] < 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_busy_machine_waits_for_its_own_bucket_and_holds_up_no_other() {
    let client = Script::of([state("Succeeded")]).client();
    let busy = time(join_all((0..14).map(|_| put(&client, id(Kind::Vm, "busy")))));
    let (busy, other) = join(busy, time(put(&client, id(Kind::Vm, "other")))).await;
    assert_eq!((busy.as_secs(), other), (48, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn computes_own_counts_are_heeded() {
    let cases = [
        ("Microsoft.Compute/UpdateVMSubscriptionMaximum;1499,Microsoft.Compute/UpdateVMResource;0", true, false),
        ("Microsoft.Compute/UpdateVMSubscriptionMaximum;0", true, true),
        ("Microsoft.Compute/VmssQueuedVMOperations;0", false, false),
    ];
    for (counts, same_waits, other_waits) in cases {
        for (name, waits) in [("vm", same_waits), ("other", other_waits)] {
            let client = Script::of([state("Succeeded").with("x-ms-ratelimit-remaining-resource", counts)]).client();
            put(&client, id(Kind::Vm, "vm")).await.unwrap();
            assert_eq!(time(put(&client, id(Kind::Vm, name))).await > SECOND, waits, "{counts} {name}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttle_blocks_what_it_covers_and_no_more() {
    let elsewhere = ResourceGroup::new("other", "rg").resource(Kind::PublicIp, "web");
    let cases = [
        ("SubscriptionRequestsThrottled", id(Kind::Vm, "vm"), 8),
        ("SubscriptionRequestsThrottled", elsewhere, 0),
        ("RetryableErrorDueToTooManyCalls", id(Kind::LoadBalancer, "lb"), 8),
        ("RetryableErrorDueToTooManyCalls", id(Kind::Vm, "vm"), 0),
        ("RetryableErrorDueToAnotherOperation", id(Kind::LoadBalancer, "lb"), 0),
    ];
    for (code, next, seconds) in cases {
        let client = Script::of([refusal(429, code).with("retry-after", 8), ok(json!({}))]).client();
        assert_eq!(put(&client, address()).await.unwrap_err().retry_after(), Some(8 * SECOND));
        assert_eq!(time(client.get(&address())).await, Duration::ZERO);
        assert_eq!(time(put(&client, next)).await, seconds * SECOND, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn during_a_long_throttle_calls_fail_without_a_request() {
    let script = Script::of([refusal(429, "SubscriptionRequestsThrottled").with("retry-after", 1200), ok(json!({}))]);
    let client = script.client();
    client.get(&address()).await.unwrap_err();
    sleep(200 * SECOND).await;
    let error = client.get(&address()).await.unwrap_err();
    assert_eq!((error.class(), error.retry_after()), (ErrorClass::Throttled, Some(1000 * SECOND)));
    assert_eq!((script.seen().len(), client.spare_writes()), (1, 0));
    sleep(1000 * SECOND).await;
    client.get(&address()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn spare_writes_can_all_start_and_be_polled_at_once() {
    let client = one_second_operations().client();
    let spare = client.spare_writes();
    assert!(spare >= 120);
    assert_eq!(time(put_many(&client, Kind::Nic, spare)).await, SECOND);
    assert_eq!(client.spare_writes(), 10);
}

#[tokio::test(start_paused = true)]
async fn owed_polls_count_until_their_calls_are_dropped() {
    let client = Script::of([started().with("retry-after", 600)]).client();
    let full = client.spare_writes();
    let later = async {
        sleep(60 * SECOND).await;
        client.spare_writes()
    };
    let (_, during) = join(timeout(61 * SECOND, put_many(&client, Kind::Instance, 150)), later).await;
    assert_eq!((during, client.spare_writes()), (60, full));
}
