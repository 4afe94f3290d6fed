//! Draws an explanation.

use std::collections::BTreeMap;

use clap::builder::styling::Style;

use super::explanation::Explanation;
use super::remedies;
use crate::commands::page::{ALARM, GOOD, NOTICE, PLAIN, Page, STRONG, counted, sample, shortened};
use crate::plan::Progress;
use crate::plan::explain::{Backend, Entrance, Gate, Passage, Route, Seat, Seating};

/// Past this many, nodes that fare alike share a line.
const MOST_NODES: usize = 5;

struct Branch {
    style: Style,
    text: String,
    children: Vec<Branch>,
}

impl Branch {
    fn leaf(style: Style, text: String) -> Self {
        Self { style, text, children: Vec::new() }
    }

    fn draw(&self, page: &mut Page, first: &str, rest: &str) {
        let hanging = format!("{rest}{}", if self.children.is_empty() { "  " } else { "│ " });
        page.wrapped(first, &hanging, self.style, &self.text);
        for (index, child) in self.children.iter().enumerate() {
            let (joint, stem) =
                if index + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.draw(page, &format!("{rest}{joint}"), &format!("{rest}{stem}"));
        }
    }
}

pub fn draw(page: &mut Page, explanation: &Explanation) {
    let (style, word) = match &explanation.condition {
        Some(condition) if condition.ready => (GOOD, condition.reason.clone()),
        Some(it) => (explanation.refusal().map_or(NOTICE, |_| ALARM), format!("{}: {}", it.reason, it.message)),
        None => (NOTICE, "nothing yet".to_owned()),
    };
    page.wrapped("The controller says: ", "  ", style, word);
    let (style, state) = match &explanation.verdict.progress {
        Progress::Ready => (GOOD, "Azure matches it"),
        Progress::Paused => (NOTICE, "paused"),
        Progress::Released => (NOTICE, "cleaned up"),
        Progress::Failed(_) => (ALARM, "azlb cannot serve it"),
        _ if !explanation.waiting_helps() => (ALARM, "Azure does not match it"),
        Progress::Pending(_) | Progress::Unknown => (NOTICE, "Azure does not match it yet"),
    };
    let policy = if explanation.local { ", externalTrafficPolicy Local" } else { "" };
    let endpoints = format!(" ({}{policy}): ", counted(explanation.ready_endpoints, "ready endpoint"));
    page.spans(&[(STRONG, &format!("Service {}", explanation.verdict.key)), (PLAIN, &endpoints), (style, state)]);
    if explanation.entrances.is_empty() {
        page.line(NOTICE, "It has no frontend in Azure.");
    }
    explanation.entrances.iter().for_each(|it| entrance(explanation, it).draw(page, "", ""));
    explanation.unchecked.iter().for_each(|what| page.wrapped("Not checked: ", "  ", NOTICE, what));
    let remedies = remedies::all(explanation);
    if remedies.is_empty() {
        return page
            .spans(&[(STRONG, "What to do: "), (PLAIN, "nothing in Azure. If traffic fails, look at the pods.")]);
    }
    page.line(STRONG, "What to do:");
    for remedy in remedies {
        page.wrapped("  - ", "    ", PLAIN, remedy.text);
        remedy.command.iter().for_each(|command| page.line(STRONG, format!("      {command}")));
    }
}

fn entrance(explanation: &Explanation, entrance: &Entrance) -> Branch {
    let mut children: Vec<Branch> = entrance.routes.iter().map(|it| route(explanation, it)).collect();
    children.extend(entrance.routes.is_empty().then(|| Branch::leaf(NOTICE, "no rule".to_owned())));
    children.extend(entrance.backends.iter().map(|it| backend(explanation, it)));
    let text = format!("frontend {} on {}", shortened(&entrance.frontend), entrance.balancer.label());
    let address = entrance.address.map_or("no address yet".to_owned(), |address| address.to_string());
    let holder = entrance.public_ip.as_ref().map_or("private".to_owned(), |id| id.label());
    Branch {
        style: PLAIN,
        text: format!("{address} ({holder})"),
        children: vec![Branch { style: PLAIN, text, children }],
    }
}

fn route(explanation: &Explanation, route: &Route) -> Branch {
    let target = route.node_port.map_or("with floating IP".to_owned(), |port| format!("to node port {port}"));
    let probe = route.probe.as_ref().map_or("no probe".to_owned(), |probe| format!("probe {probe}"));
    let mut children: Vec<Branch> = route.gates.iter().map(gate).collect();
    let mut verdicts = BTreeMap::<_, Vec<String>>::new();
    for member in explanation.health.get(&route.id).into_iter().flatten() {
        verdicts.entry((member.is_up, &member.reason)).or_default().push(explanation.name_of(member));
    }
    children.extend(verdicts.into_iter().map(|((is_up, reason), nodes)| {
        let (style, state) = if is_up { (GOOD, "up") } else { (ALARM, "DOWN") };
        Branch::leaf(style, format!("Azure finds {} {state}: {reason}", sample(&nodes)))
    }));
    Branch { style: PLAIN, text: format!("rule {} {target}, {probe}", route.port), children }
}

fn gate(Gate { group, sources, passage, .. }: &Gate) -> Branch {
    let sources = sample(sources);
    let (style, text) = match passage {
        Passage::Allowed(rule) => (PLAIN, format!("allows {sources} by {rule}")),
        Passage::AllowedByDefault => (PLAIN, format!("allows {sources} by default")),
        Passage::Denied { rule, shadows: None, .. } => (ALARM, format!("DENIES {sources} by {rule}")),
        Passage::Denied { rule, shadows: Some(ours), .. } => {
            (ALARM, format!("DENIES {sources} by {rule}, which shadows {ours}"))
        }
        Passage::DeniedByDefault => (ALARM, format!("DENIES {sources}, as no rule allows it")),
        Passage::Narrowed(rule) => (NOTICE, format!("denies a part of {sources} by {rule}")),
        Passage::Partial(rule) => (NOTICE, format!("allows only a part of {sources} by {rule}")),
        Passage::Widened(rule) => (ALARM, format!("ALLOWS all of {sources} by {rule}")),
    };
    Branch::leaf(style, format!("{} {}", group.label(), shortened(&text)))
}

fn backend(explanation: &Explanation, backend: &Backend) -> Branch {
    let mut alike = BTreeMap::<_, Vec<&Seat>>::new();
    for seat in &backend.seats {
        let unfit = explanation.unfit.get(&seat.node).filter(|_| seat.seating == Seating::In);
        alike.entry((&seat.seating, unfit)).or_default().push(seat);
    }
    let mut children = Vec::new();
    for ((seating, unfit), seats) in alike {
        let (style, side, remark) = match (seating, unfit) {
            (Seating::In, None) => (GOOD, "in ", String::new()),
            (Seating::In, Some(why)) => (PLAIN, "in ", format!(": {why}")),
            (Seating::Drained, _) => (NOTICE, "in ", ": drained, so it takes no new connections".to_owned()),
            (Seating::Lingering(why), _) => (NOTICE, "in ", format!(", though {why}")),
            (Seating::Joining, _) => (NOTICE, "out", ": it is eligible, and has yet to join".to_owned()),
            (Seating::Out(why), _) => (NOTICE, "out", format!(": {why}")),
        };
        let mut line = |who: String| children.push(Branch::leaf(style, format!("{side}  {who}{remark}")));
        if seats.len() > MOST_NODES {
            let names: Vec<&String> = seats.iter().map(|seat| &seat.node).collect();
            line(format!("{} ({})", counted(seats.len(), "node"), sample(&names)));
            continue;
        }
        for Seat { node, through, .. } in seats {
            line(through.as_ref().map_or(node.clone(), |through| format!("{node} through {through}")));
        }
    }
    let strangers = backend.strangers.iter().map(|(why, names)| format!("in   {}: {why}", sample(names)));
    children.extend(strangers.map(|text| Branch::leaf(NOTICE, text)));
    let members = backend.seats.iter().filter(|seat| seat.seating.is_member()).count();
    let text = format!("pool {}: {members} of {}", shortened(&backend.name), counted(backend.seats.len(), "node"));
    Branch { style: if members == 0 { ALARM } else { PLAIN }, text, children }
}
