//! Draws a plan in the manner of `terraform plan`.

use std::collections::BTreeMap;

use clap::builder::styling::Style;

use super::report::{Action, Change, Fate, Impact, Report, Service, Summary, Write};
use crate::commands::page::{ALARM, BAD, FAINT, GOOD, NOTICE, PLAIN, Page, STRONG, counted, joined, sample, shortened};
use crate::model::Kind;

/// More like writes than this are drawn as one.
const MOST_MACHINES: usize = 4;

pub fn draw(page: &mut Page, report: &Report) {
    draw_steps(page, report);
    let changed: Vec<&Service> =
        report.services.iter().filter(|it| !it.is_settled() || it.outcome == Fate::Paused).collect();
    if !changed.is_empty() {
        page.line(STRONG, "Services");
        changed.into_iter().for_each(|service| draw_service(page, service));
    }
    draw_nodes(page, report);
    draw_warnings(page, report);
    if report.has_findings() || report.services.iter().any(|it| it.outcome == Fate::Paused || !it.warnings.is_empty()) {
        page.blank();
    }
    draw_summary(page, report);
}

pub fn draw_steps(page: &mut Page, report: &Report) {
    for step in report.writes.chunk_by(|a, b| a.step == b.step) {
        page.line(STRONG, format!("Step {}", step[0].step));
        for alike in groups(step, |write| matches!(write.kind, Kind::Nic | Kind::Instance)) {
            if alike.len() > MOST_MACHINES {
                draw_machines(page, &alike);
                continue;
            }
            for write in alike {
                let (sign, style) = sign(write.action);
                page.spans(&[(PLAIN, "  "), (style, sign), (PLAIN, &write.resource)]);
                write.changes.iter().for_each(|change| draw_change(page, change, &change.why));
            }
        }
    }
}

/// One line for each kind of write in each step.
pub fn draw_outline(page: &mut Page, report: &Report) {
    for step in report.writes.chunk_by(|a, b| a.step == b.step) {
        let mut lead = format!("Step {}  ", step[0].step);
        for alike in groups(step, |write| write.kind.is_machine() || write.kind == Kind::PublicIp) {
            let write = alike[0];
            let text = match write.kind {
                Kind::PublicIp => {
                    let services = alike.iter().filter_map(|it| it.changes.first()?.service.as_ref());
                    format!("{} for {}", counted(alike.len(), write.kind.noun()), joined(services))
                }
                kind if kind.is_machine() => {
                    let changes = write.changes.iter().map(|it| format!("{}{}", sign(it.action).0, it.what));
                    format!("{}: {}", counted(alike.len(), kind.noun()), joined(changes))
                }
                _ => format!("{}: {}", write.resource, tally(write)),
            };
            let (sign, style) = sign(write.action);
            page.spans(&[(PLAIN, &lead), (style, sign), (PLAIN, &text)]);
            lead = " ".repeat(lead.len());
        }
    }
}

/// Such as `+ 2 rules, + 2 probes`.
fn tally(write: &Write) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for change in &write.changes {
        let noun = if write.kind == Kind::SecurityGroup { None } else { change.what.split(' ').next() };
        *counts.entry((sign(change.action).0, noun.unwrap_or("rule"))).or_default() += 1;
    }
    joined(counts.into_iter().map(|((sign, noun), count)| format!("{sign}{}", counted(count, noun))))
}

/// Gathers the writes that `may_merge` and that make the same changes. The others stand alone.
fn groups(step: &[Write], may_merge: impl Fn(&Write) -> bool) -> Vec<Vec<&Write>> {
    let is_alike = |a: &Write, b: &Write| {
        (a.kind, a.action) == (b.kind, b.action)
            && a.changes.iter().map(|it| (it.action, &it.what)).eq(b.changes.iter().map(|it| (it.action, &it.what)))
    };
    let mut groups: Vec<Vec<&Write>> = Vec::new();
    for write in step {
        match groups.iter_mut().find(|group| may_merge(write) && is_alike(group[0], write)) {
            Some(group) => group.push(write),
            None => groups.push(vec![write]),
        }
    }
    groups
}

fn draw_machines(page: &mut Page, alike: &[&Write]) {
    let (first, noun) = (alike[0], alike[0].kind.noun());
    let names: Vec<&str> = alike.iter().map(|it| it.resource.strip_prefix(noun).unwrap_or_default().trim()).collect();
    let (sign, style) = sign(first.action);
    page.spans(&[
        (PLAIN, "  "),
        (style, sign),
        (PLAIN, &format!("{}: {}", counted(alike.len(), noun), sample(&names))),
    ]);
    for (index, change) in first.changes.iter().enumerate() {
        let is_shared = alike.iter().all(|write| write.changes[index].why == change.why);
        let rest = if is_shared { "" } else { ", and so on" };
        draw_change(page, change, &format!("{}{rest}", change.why));
    }
}

fn draw_change(page: &mut Page, change: &Change, why: &str) {
    const INDENT: &str = "      ";
    let ((sign, style), what) = (sign(change.action), shortened(&change.what));
    let impact = match change.impact {
        Some(Impact::InterruptsTraffic) => "  ! INTERRUPTS TRAFFIC",
        Some(Impact::ReleasesAddress) => "  ! RELEASES THE ADDRESS",
        None => "",
    };
    let why =
        change.service.as_ref().map_or_else(|| why.to_owned(), |service| format!("{}: {why}", shortened(service)));
    let comment = format!("  # {why}");
    let fits = page.fits(&[INDENT, sign, &what, impact, &comment]);
    page.spans(&[
        (PLAIN, INDENT),
        (style, sign),
        (PLAIN, &what),
        (ALARM, impact),
        (FAINT, if fits { &comment } else { "" }),
    ]);
    if !fits {
        page.wrapped("          # ", "          # ", FAINT, why);
    }
}

fn draw_service(page: &mut Page, Service { service, outcome, reason, publishes, .. }: &Service) {
    let mut say = |style, text: String| page.wrapped("  ", "    ", style, format!("{service} {text}"));
    if let Some(addresses) = publishes {
        say(PLAIN, format!("publishes {}", joined(addresses)));
    }
    let reason = reason.as_deref().unwrap_or_default();
    match outcome {
        Fate::Ready => {}
        Fate::Released => say(PLAIN, "is cleaned up, so its finalizer comes off".to_owned()),
        Fate::Paused => say(NOTICE, "has the annotation azlb/paused, so nothing of it changes".to_owned()),
        Fate::Waiting => say(NOTICE, format!("WAITS for {reason}")),
        Fate::Failed => say(ALARM, format!("FAILS: {reason}")),
    }
}

fn draw_nodes(page: &mut Page, report: &Report) {
    if !report.nodes.is_empty() {
        page.line(STRONG, "Nodes");
    }
    for node in &report.nodes {
        for change in &node.changes {
            let style = if matches!(change.action, "delete" | "shutdown") { ALARM } else { PLAIN };
            page.wrapped("  ", "    ", style, format!("{} {}", node.node, change.what));
        }
        node.warnings.iter().for_each(|why| page.wrapped("  ", "    ", NOTICE, format!("{}: {why}", node.node)));
    }
}

/// A pool's warning goes to each of its Services, and is drawn once.
fn draw_warnings(page: &mut Page, report: &Report) {
    let mut warnings = BTreeMap::<&str, Vec<&str>>::new();
    for service in &report.services {
        service.warnings.iter().for_each(|warning| warnings.entry(warning).or_default().push(&service.service));
    }
    if !warnings.is_empty() {
        page.line(STRONG, "Warnings");
    }
    for (warning, services) in warnings {
        page.wrapped("  ", "    ", NOTICE, format!("{}: {warning}", sample(&services)));
    }
}

fn draw_summary(page: &mut Page, report: &Report) {
    let Summary { create, update, delete, releases, interruptions, unserved } = report.summary;
    if !report.has_findings() {
        let ready = report.services.iter().filter(|service| service.outcome == Fate::Ready).count();
        return page.line(GOOD, format!("No changes. Azure matches {}.", counted(ready, "LoadBalancer Service")));
    }
    page.line(STRONG, format!("Plan: {create} to create, {update} to update, {delete} to delete."));
    let nodes = report.nodes.iter().filter(|node| !node.changes.is_empty()).count();
    let alarms = [
        (nodes, format!("It changes {}.", counted(nodes, "Node"))),
        (releases, format!("It releases {}.", counted(releases, "address"))),
        (interruptions, format!("It interrupts traffic with {}.", counted(interruptions, "change"))),
        (unserved, format!("It leaves {} failing or waiting.", counted(unserved, "Service"))),
    ];
    alarms.into_iter().filter(|(count, _)| *count > 0).for_each(|(_, alarm)| page.line(ALARM, alarm));
}

fn sign(action: Action) -> (&'static str, Style) {
    match action {
        Action::Create => ("+ ", GOOD),
        Action::Update => ("~ ", NOTICE),
        Action::Delete => ("- ", BAD),
    }
}
