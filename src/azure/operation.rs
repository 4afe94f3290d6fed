//! Starts a write and follows its long-running operation to the end.
//!
//! A failed poll says nothing about the write. When the operation cannot be read, the resource's own state is; when
//! that fails too, the outcome is reported as unknown.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until, timeout};

use super::budget::Tally;
use super::channel::{Call, Channel, Link};
use super::glance::{self, Glances};
use super::reply::Reply;
use super::target::Access;
use super::timing::Sighting;
use crate::model::{ArmError, ErrorClass, Kind};

const OPERATION_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// However long writes have been taking, the first poll waits no longer than Azure would ask for.
const LONGEST_FIRST_PAUSE: Duration = Duration::from_secs(10);
/// An operation that has run for this long may hang, so it is polled ever less often, and no read is set aside for it.
const LONG_OPERATION: Duration = Duration::from_secs(120);
/// The most that ARM's contract lets an operation ask for.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(600);
/// In a row, at one URL.
const MOST_FAILED_POLLS: u32 = 10;

/// Where the outcome of a write shows.
enum Monitor {
    /// `Azure-AsyncOperation`: always 200, with a `status`.
    Status(Link),
    /// `Location`: 202 until it gives the final reply.
    Location(Link),
    Resource,
}

/// What decides when to look.
struct Schedule<'a> {
    /// The first reply's `Retry-After`.
    asked: Option<Duration>,
    usual: Option<Duration>,
    glances: Glances,
    owed: Tally<'a>,
}

enum Progress {
    /// With the pause that ARM asks for.
    Running(Option<Duration>),
    Ended(Result<(), ArmError>),
}

#[derive(Deserialize)]
struct Status {
    #[serde(alias = "Status")]
    status: String,
}

#[derive(Deserialize)]
struct Resource {
    properties: Option<Properties>,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "provisioningState")]
    state: Option<String>,
}

pub async fn run(channel: &Channel, write: Call<'_>) -> Result<(), ArmError> {
    let owed = channel.budget.owe_poll(write.target);
    let reply = channel.send(write).await?;
    let Some(monitor) = monitor(channel, write.access, &reply)? else { return Ok(()) };
    let usual = usual_time(channel, write);
    let schedule = Schedule { asked: reply.retry_after(), usual, glances: Glances::new(write, &reply, usual), owed };
    // It holds a copy of the whole resource.
    drop(reply);
    timeout(OPERATION_TIMEOUT, follow(channel, write, monitor, schedule)).await.unwrap_or_else(|_| {
        Err(ArmError::no_reply(&format!(
            "the operation has not ended after {} minutes",
            OPERATION_TIMEOUT.as_secs() / 60
        )))
    })
}

/// Until a kind has a time of its own, a public IP's tells how busy Network is.
fn usual_time(channel: &Channel, write: Call<'_>) -> Option<Duration> {
    let borrowed =
        || [Kind::LoadBalancer, Kind::PublicIp].into_iter().find_map(|kind| channel.timings.usual(kind, false));
    let own = channel.timings.usual(write.target.kind, write.access == Access::Delete);
    own.or_else(|| glance::is_worthwhile(write).then(borrowed)?)
}

/// `None` if the first reply is also the last.
fn monitor(channel: &Channel, access: Access, reply: &Reply) -> Result<Option<Monitor>, ArmError> {
    let accepted = reply.status() == StatusCode::ACCEPTED;
    // On any other status, `Location` merely names the resource.
    let (status, location) = (reply.header("azure-asyncoperation"), reply.header("location").filter(|_| accepted));
    if let Some(link) = status.and_then(|url| channel.link(url)) {
        return Ok(Some(Monitor::Status(link)));
    }
    if let Some(link) = location.and_then(|url| channel.link(url)) {
        return Ok(Some(Monitor::Location(link)));
    }
    if accepted || status.is_some() {
        return Ok(Some(Monitor::Resource));
    }
    if access != Access::Put || reply.body().is_empty() {
        return Ok(None);
    }
    match provisioning(reply)? {
        Progress::Running(_) => Ok(Some(Monitor::Resource)),
        Progress::Ended(outcome) => outcome.map(|()| None),
    }
}

async fn follow(
    channel: &Channel,
    write: Call<'_>,
    mut monitor: Monitor,
    Schedule { mut asked, usual, mut glances, owed }: Schedule<'_>,
) -> Result<(), ArmError> {
    let (began, mut owed) = (Instant::now(), Some(owed));
    let mut first_pause = usual.map(|usual| usual.min(LONGEST_FIRST_PAUSE));
    let (mut backoff, mut failures, mut last_running) = (Duration::ZERO, 0, None);
    let learn = |sighting| channel.timings.learn(write.target.kind, write.access == Access::Delete, sighting);
    loop {
        owed.take_if(|_| began.elapsed() > LONG_OPERATION);
        let unasked = match owed {
            Some(_) => backoff.max(channel.budget.poll_pause(write.target)).min(LONGEST_PAUSE),
            None => began.elapsed() / 10,
        };
        let unasked = unasked.max(first_pause.take().unwrap_or_default());
        asked.take_if(|pause| pause.is_zero());
        let due = Instant::now() + asked.map_or(unasked, |pause| pause.min(LONGEST_ASKED_PAUSE));
        // Azure's pause holds for the operation's URL. A throttle holds for the resource too, and the budget sees to that.
        while asked.is_some()
            && let Some(has_succeeded) = glances.next(channel, write, began, due).await
        {
            if has_succeeded {
                learn(Sighting { last_running, ended: began.elapsed(), was_own_choice: true });
                return Ok(());
            }
            last_running = Some(began.elapsed());
        }
        if due > Instant::now() {
            sleep_until(due).await;
        }
        backoff = (backoff * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let looked = began.elapsed();
        let error = match poll(channel, write, &monitor).await {
            Ok(Progress::Ended(outcome)) => {
                return outcome
                    .inspect(|()| learn(Sighting { last_running, ended: looked, was_own_choice: asked.is_none() }));
            }
            Ok(Progress::Running(pause)) => {
                (asked, failures, last_running) = (pause, 0, Some(looked));
                continue;
            }
            Err(error) => error,
        };
        tracing::debug!(%error, "a poll failed");
        asked = error.retry_after();
        failures += match error.class() {
            ErrorClass::Throttled => 0,
            ErrorClass::Transient | ErrorClass::Conflict if error.status() != Some(404) => 1,
            _ => MOST_FAILED_POLLS,
        };
        if failures >= MOST_FAILED_POLLS {
            if matches!(monitor, Monitor::Resource) {
                return Err(ArmError::no_reply(&format!("the outcome of the write is unknown: {error}")));
            }
            (monitor, failures) = (Monitor::Resource, 0);
        }
    }
}

/// An error is the poll's own.
async fn poll(channel: &Channel, write: Call<'_>, monitor: &Monitor) -> Result<Progress, ArmError> {
    let at = |link| Call { link: Some(link), ..Call::new(Access::Poll, write.target) };
    match monitor {
        Monitor::Status(link) => {
            let reply = channel.send(at(link)).await?;
            Ok(progress(&reply.parse::<Status>()?.status, &reply))
        }
        Monitor::Location(link) => match channel.send(at(link)).await {
            Ok(reply) if reply.status() == StatusCode::ACCEPTED => Ok(Progress::Running(reply.retry_after())),
            Ok(_) => Ok(Progress::Ended(Ok(()))),
            Err(error) if is_about_the_write(&error) => Ok(Progress::Ended(Err(error))),
            Err(error) => Err(error),
        },
        Monitor::Resource => poll_resource(channel, write).await,
    }
}

/// At `Location`, the write's failure and the poll's own look alike. A plain GET earns none of these statuses.
fn is_about_the_write(error: &ArmError) -> bool {
    matches!(error.status(), Some(400 | 409 | 412))
}

async fn poll_resource(channel: &Channel, write: Call<'_>) -> Result<Progress, ArmError> {
    let reply = match channel.send(Call::new(Access::Get, write.target)).await {
        Err(error) if error.class() == ErrorClass::Missing && write.access == Access::Delete => {
            return Ok(Progress::Ended(Ok(())));
        }
        result => result?,
    };
    match (provisioning(&reply)?, write.access) {
        (Progress::Ended(Ok(())), Access::Delete) => Err(ArmError::no_reply("the resource still exists")),
        (Progress::Ended(Ok(())), Access::Post) => {
            Ok(Progress::Ended(Err(ArmError::no_reply("the action has ended, but its outcome cannot be read"))))
        }
        (progress, _) => Ok(progress),
    }
}

/// By ARM's contract, a resource without a `provisioningState` is ready.
fn provisioning(reply: &Reply) -> Result<Progress, ArmError> {
    let state = reply.parse::<Resource>()?.properties.and_then(|properties| properties.state);
    Ok(state.map_or(Progress::Ended(Ok(())), |state| progress(&state, reply)))
}

fn progress(state: &str, reply: &Reply) -> Progress {
    let described = || reply.error(ArmError::operation_failed);
    let bare = |code| reply.identified(ArmError::operation_failed(code, "Azure gave no reason."));
    match state.to_ascii_lowercase().as_str() {
        "succeeded" => Progress::Ended(Ok(())),
        "failed" => Progress::Ended(Err(described().unwrap_or_else(|| bare("ProvisioningFailed")))),
        "canceled" | "cancelled" => Progress::Ended(Err(match described() {
            Some(error) if error.class() == ErrorClass::Conflict => error,
            Some(error) => error.with_detail("Canceled", "The operation was canceled."),
            None => bare("Canceled"),
        })),
        _ => Progress::Running(reply.retry_after()),
    }
}
