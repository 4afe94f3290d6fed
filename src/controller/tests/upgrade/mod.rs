//! What an earlier release left, settled or halfway through its work, opens whole. The states are in `testdata/upgrade`.

mod record;
mod state;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::json;

use self::state::{SETTLED, State, directory};
use super::clock::on_paused_clock;
use super::rig::Rig;
use super::simulation::{insider, is_private, outsider};
use crate::model::{Base, Kind};
use crate::simulator::json::{children, one_or_many};

type Outcome = Result<(), String>;

/// One saved state.
struct Moment {
    /// The file and line.
    place: String,
    setup: String,
    is_settled: bool,
    state: State,
    /// Where the release that saved it went on to settle.
    end: State,
}

fn moments_in(file: &Path) -> Vec<Moment> {
    let text = std::fs::read_to_string(file).unwrap();
    let setup = text.lines().next().unwrap().strip_prefix("# ").unwrap();
    let rig = on_paused_clock(0, async { state::rig(setup) });
    let mut moments: Vec<Moment> = Vec::new();
    for (number, line) in (1..).zip(text.lines()).skip(1).filter(|(_, line)| !line.is_empty()) {
        match line.strip_prefix("## ") {
            Some(heading) => moments.push(Moment {
                place: format!("{}:{number} ({heading})", file.strip_prefix(directory()).unwrap().display()),
                setup: setup.to_owned(),
                is_settled: heading == SETTLED,
                state: moments.last().map_or_else(|| State::of(&rig.azure, &rig.cluster), |last| last.state.clone()),
                end: State::default(),
            }),
            None => moments.last_mut().unwrap().state.apply(line),
        }
    }
    let mut end = State::default();
    for moment in moments.iter_mut().rev() {
        if moment.is_settled {
            end = moment.state.clone();
        }
        moment.end = end.clone();
    }
    moments
}

/// Loads each chosen state into a rig of its own, and reports all that fail `check`.
fn check_each(is_chosen: fn(&Moment) -> bool, check: impl AsyncFn(&mut Rig, &Moment) -> Outcome) {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let files: BTreeSet<PathBuf> = entries(directory()).flat_map(entries).collect();
    let moments: Vec<Moment> = files.iter().flat_map(|file| moments_in(file)).filter(is_chosen).collect();
    assert!(!moments.is_empty());
    let failure = |moment: &Moment| {
        on_paused_clock(0, async {
            let mut rig = state::rig(&moment.setup);
            moment.state.load(&rig);
            let why = check(&mut rig, moment).await.err()?;
            Some(format!("{}: {why}\n    {}", moment.place, rig.writes().join("\n    ")))
        })
    };
    let failures: Vec<String> = moments.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} states fail:\n{}", failures.len(), moments.len(), failures.join("\n"));
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn require_same(found: &BTreeSet<&str>, wanted: &BTreeSet<&str>) -> Outcome {
    require(found == wanted, || format!("{:?} leaked, and {:?} is missing", found - wanted, wanted - found))
}

/// It ends where the earlier release did, with the same addresses.
async fn finish(rig: &mut Rig, Moment { state, end, .. }: &Moment) -> Outcome {
    let kept = &state.addresses() & &end.addresses();
    let (lost, watched) = (Arc::new(Mutex::new(BTreeSet::new())), kept.clone());
    let losses = lost.clone();
    rig.azure.after_write(move |azure, _, _| losses.lock().unwrap().extend(&watched - &azure.allocated()));
    rig.settle().await;
    rig.azure.after_write(|_, _, _| ());
    let lost: BTreeSet<IpAddr> = lost.lock().unwrap().clone();
    require(lost.is_empty(), || format!("{lost:?} was released"))?;

    let now = State::of(&rig.azure, &rig.cluster);
    require_same(&now.belongings(), &end.belongings())?;
    let (published, wanted) = (now.published(), end.published());
    require_same(&published.keys().copied().collect(), &wanted.keys().copied().collect())?;
    for (name, wanted) in wanted {
        let found = &published[name];
        let is_same = found.len() == wanted.len() && wanted.iter().all(|it| found.contains(it) || !kept.contains(it));
        require(is_same, || format!("{name} publishes {found:?} rather than {wanted:?}"))?;
    }
    check_traffic(rig)?;
    check_destinations(rig, &now)
}

fn check_traffic(rig: &Rig) -> Outcome {
    let listeners = rig.azure.listeners();
    for key in rig.cluster.services().iter().filter(|key| !rig.cluster.ingress(key).is_empty()) {
        require(rig.is_ready(key), || format!("{key} is not ready: {:?}", rig.cluster.condition(key)))?;
        let annotations = json!(rig.cluster.get(key).unwrap().metadata.annotations).to_string();
        for listener in listeners.iter().filter(|it| Base::leading(&it.rule) == Some(rig.base(key))) {
            let address = listener.address;
            let admits = |client| !rig.azure.reach(address, listener.protocol, listener.port, client).is_empty();
            let is_closed = annotations.contains(if is_private(address) { "deny-all" } else { "allowed-ip-ranges" });
            require(admits(insider(address)), || format!("{key} takes no traffic at {address}"))?;
            require(admits(outsider(address)) != is_closed, || format!("{key} has the wrong access at {address}"))?;
        }
    }
    Ok(())
}

/// No security rule names an address that was given up.
fn check_destinations(rig: &Rig, now: &State) -> Outcome {
    let mut live: BTreeSet<IpAddr> = now.published().into_values().flatten().collect();
    live.extend(rig.cluster.nodes().into_iter().flat_map(|node| node.addresses));
    let group = &rig.azure.list(Kind::SecurityGroup)[0];
    let rules = children(group, "securityRules").iter();
    let named = rules.flat_map(|rule| one_or_many(rule, "destinationAddressPrefix", "destinationAddressPrefixes"));
    let stray = named.filter_map(|it| it.parse::<IpAddr>().ok()).find(|it| !live.contains(it));
    stray.map_or(Ok(()), |address| Err(format!("a security rule still names {address}")))
}

async fn delete_all(rig: &mut Rig, moment: &Moment) -> Outcome {
    rig.cluster.services().iter().for_each(|key| rig.cluster.delete(key));
    rig.settle().await;
    let stuck: Vec<_> = rig.cluster.services().into_iter().map(|key| (rig.cluster.condition(&key), key)).collect();
    require(stuck.is_empty(), || format!("not released: {stuck:?}"))?;
    let (now, (before, after)) = (State::of(&rig.azure, &rig.cluster), (moment.state.lasting(), moment.end.lasting()));
    // A Service that goes before it has taken a retained address back leaves that retained.
    require_same(&(&now.belongings() - &(&before - &after)), &after)?;
    let group = &rig.azure.list(Kind::SecurityGroup)[0];
    require(children(group, "securityRules").is_empty(), || format!("security rules are left: {group}"))
}

#[test]
fn a_settled_state_costs_no_write() {
    check_each(
        |moment| moment.is_settled,
        async |rig, moment| {
            rig.wait(70).await;
            // A denial of all the nodes' ports is harmful, so one write adds its replacement and the next removes it.
            let mends =
                if moment.place.contains("denied-nodes") { rig.azure.writes_to(Kind::SecurityGroup) } else { 0 };
            require(mends <= 2 && rig.writes().len() == mends, || "it was written to".to_owned())
        },
    );
}

#[test]
fn the_work_is_finished_and_deleting_every_service_then_leaves_nothing() {
    check_each(
        |_| true,
        async |rig, moment| {
            finish(rig, moment).await?;
            delete_all(rig, moment).await
        },
    );
}

#[test]
fn deleting_every_service_halfway_leaves_nothing() {
    // What a restored Service has not taken over yet is an orphan's, and is deleted only on request.
    check_each(|moment| !moment.is_settled && !moment.state.has_orphaned_rule(), delete_all);
}
