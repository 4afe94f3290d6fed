//! Draws a status report.

use k8s_openapi::jiff::Timestamp;

use super::report::{Controller, Report, Row, State};
use crate::commands::page::{ALARM, FAINT, GOOD, NOTICE, PLAIN, Page, STRONG, clipped, joined};

const INDENT: &str = "            ";

pub fn draw(page: &mut Page, report: &Report) {
    for (index, controller) in report.controllers.iter().enumerate() {
        if index > 0 {
            page.blank();
        }
        draw_controller(page, controller);
    }
    if !report.unserved.is_empty() {
        page.blank();
        draw_rows(page, &report.unserved);
    }
}

fn label(text: &str) -> String {
    format!("{text:0$}", INDENT.len())
}

fn draw_controller(page: &mut Page, controller: &Controller) {
    let Controller { lease, leader, class, signed_in_at, .. } = controller;
    let facts = [
        Some(lease.clone().unwrap_or("unknown, as no leader has published itself".to_owned())),
        leader.as_ref().map(|pod| format!("leader {pod}")),
        Some(class.as_ref().map_or("no class".to_owned(), |class| format!("class {class}"))),
        signed_in_at.as_ref().map(|at| format!("signed in {} ago", age(at.0))),
    ];
    page.spans(&[(STRONG, &label("Controller")), (PLAIN, &facts.into_iter().flatten().collect::<Vec<_>>().join("  "))]);
    for problem in &controller.problems {
        page.advice(INDENT, INDENT, ALARM, problem);
    }
    match (&controller.azure_unread, &controller.roles_unchecked) {
        (Some(why), _) => page.wrapped(&label("Azure"), INDENT, ALARM, format!("NOT READ: {why}")),
        (_, Some(why)) => page.wrapped(&label("Roles"), INDENT, NOTICE, format!("not checked: {why}")),
        _ if controller.missing_roles.is_empty() => page.spans(&[(PLAIN, &label("Roles")), (GOOD, "complete")]),
        _ => {}
    }
    for gap in &controller.missing_roles {
        page.wrapped(&label("Roles"), INDENT, ALARM, format!("MISSING {}", gap.summary()));
        page.line(STRONG, format!("{INDENT}{}", gap.remedy));
    }
    match controller.services.is_empty() {
        true => page.line(PLAIN, format!("{}none", label("Services"))),
        false => draw_rows(page, &controller.services),
    }
    let mut lead = label("Limits");
    let mut line = Vec::<(_, String)>::new();
    let mut flush = |page: &mut Page, line: &mut Vec<(_, String)>| {
        let spans = line.iter().map(|(style, text)| (*style, text.as_str()));
        page.spans(&[(PLAIN, lead.as_str())].into_iter().chain(spans).collect::<Vec<_>>());
        (lead, *line) = (INDENT.to_owned(), Vec::new());
    };
    for usage in controller.limits.iter().filter(|usage| usage.used > 0) {
        let (style, mark) = if usage.is_near() { (ALARM, " (!)") } else { (PLAIN, "") };
        let text = format!("{} {}/{}{mark}", usage.limit.name().replace('_', " "), usage.used, usage.most);
        if !page.fits(&[INDENT, "  ", &text, &line.iter().map(|(_, text)| text.as_str()).collect::<String>()]) {
            flush(page, &mut line);
        }
        line.push((style, if line.is_empty() { text } else { format!("  {text}") }));
    }
    if !line.is_empty() {
        flush(page, &mut line);
    }
}

fn draw_rows(page: &mut Page, rows: &[Row]) {
    let cells = |row: &Row| {
        let addresses = if row.addresses.is_empty() { "-".to_owned() } else { joined(&row.addresses).replace(' ', "") };
        let nodes = row.nodes.map_or("-".to_owned(), |nodes| format!("{}/{}", nodes.serving, nodes.members));
        let why = clipped(row.why.as_deref().unwrap_or_default()).into_owned();
        [row.service.clone(), addresses, format!("{:?}", row.state), nodes, why]
    };
    let style = |row: &Row| match row.state {
        State::Ready => PLAIN,
        State::Pending | State::Deleting | State::Paused => NOTICE,
        State::Blocked | State::Down | State::Failed | State::Unserved => ALARM,
    };
    let head = (FAINT, ["SERVICE", "ADDRESS", "STATE", "NODES", "WHY"].map(str::to_owned));
    let lines: Vec<_> = [head].into_iter().chain(rows.iter().map(|row| (style(row), cells(row)))).collect();
    let widths = [0, 1, 2, 3, 4].map(|column| lines.iter().map(|(_, cells)| cells[column].len()).max().unwrap_or(0));
    for (style, cells) in &lines {
        let padded: Vec<String> = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        page.line(*style, padded.join("  ").trim_end());
    }
}

fn age(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}
