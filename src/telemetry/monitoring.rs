//! The dashboard, the alerts and the guide ask only for what the controller exposes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use http::Method;
use regex::Regex;
use serde_json::Value;

use super::{Operation, ServiceCounts, Telemetry};
use crate::model::{Kind, Limit, Usage};

const DASHBOARD: &str = include_str!("../../deploy/grafana/azlb.json");
const ALERTS: &str = include_str!("../../deploy/helm/azlb/alerts.yaml");
const GUIDE: &str = include_str!("../../docs/operate.md");

/// Prometheus adds these when it scrapes.
const TARGET_LABELS: [&str; 2] = ["namespace", "job"];

/// Each label's values.
type Labels = BTreeMap<String, BTreeSet<String>>;

/// An exposition in which every metric has a sample, and every outcome has occurred.
fn exposition() -> String {
    let (telemetry, took) = (Telemetry::default(), Duration::from_secs(1));
    for status in [200, 400, 403, 404, 412, 429, 500].map(Some).into_iter().chain([None]) {
        telemetry.arm_request(&Method::GET, Kind::LoadBalancer, status, took);
    }
    telemetry.arm_quota("reads", 1);
    telemetry.operation(Operation::UpdateNodes, None, took, false);
    telemetry.services(ServiceCounts::default());
    telemetry.nodes(["uninitialised", "without_range", "without_route", "shut_down"].map(|state| (state, 0)));
    ["success", "conflict", "error"].into_iter().for_each(|outcome| telemetry.node_write("delete", outcome));
    telemetry.usage(Usage { limit: Limit::Rules, used: 1, most: 2 });
    telemetry.exposition()
}

fn captures<const N: usize>(pattern: &str, text: &str) -> Vec<[String; N]> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.extract().1.map(str::to_owned)).collect()
}

static SERIES: LazyLock<BTreeMap<String, Labels>> = LazyLock::new(|| {
    let pair = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let mut series = BTreeMap::<String, Labels>::new();
    for [name, rest] in captures(r"(?m)^(\w+)(.*)$", &exposition()) {
        let labels = series.entry(name).or_default();
        for found in pair.captures_iter(&rest) {
            labels.entry(found[1].to_owned()).or_default().insert(found[2].to_owned());
        }
    }
    series
});

/// The metrics, labels and label values in a query that do not exist.
fn unknown_names(query: &str) -> Vec<String> {
    let (mut unknown, mut in_scope) = (Vec::new(), BTreeSet::from(TARGET_LABELS.map(String::from)));
    // Whatever stands before braces is a metric, and so is a bare name with one of the prefixes in use.
    let selectors = captures(r"(\w+)(\{[^}]*\})", query).into_iter();
    let bare = captures(r"\b((?:azlb|cloudprovider|service_controller)_\w+)()(?:[^{\w]|$)", query);
    let selectors: Vec<[String; 2]> = selectors.chain(bare).collect();
    assert!(!selectors.is_empty(), "{query} names no metric");
    for [name, matchers] in selectors {
        let Some(labels) = SERIES.get(&name) else {
            unknown.push(name);
            continue;
        };
        in_scope.extend(labels.keys().cloned());
        for [label, values] in captures(r#"(\w+)[=!~]+"([^"]*)""#, &matchers) {
            match labels.get(&label) {
                Some(known) => unknown.extend(values.split('|').filter(|it| !known.contains(*it)).map(String::from)),
                None if TARGET_LABELS.contains(&label.as_str()) => {}
                None => unknown.push(label),
            }
        }
    }
    for [groups] in captures(r"by \(([^)]*)\)", query) {
        unknown.extend(groups.split(", ").filter(|label| !in_scope.contains(*label)).map(String::from));
    }
    unknown
}

fn assert_all_exist<'a>(queries: impl Iterator<Item = &'a Value>) {
    let queries: Vec<&str> = queries.map(|query| query.as_str().unwrap()).collect();
    assert!(!queries.is_empty());
    for query in queries {
        assert_eq!(unknown_names(query), [""; 0], "{query}");
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn the_dashboard_asks_for_what_exists() {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    assert_all_exist(targets.map(|target| &target["expr"]));
    let variables = items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query");
    assert_all_exist(variables.map(|variable| &variable["query"]));
}

#[test]
fn the_alerts_ask_for_what_exists() {
    let alerts: Value = serde_saphyr::from_str(ALERTS).unwrap();
    assert_all_exist(items(&alerts["groups"]).flat_map(|group| items(&group["rules"])).map(|rule| &rule["expr"]));
}

#[test]
fn a_misspelt_query_is_noticed() {
    let query = r#"sum by (stat) (azlb_services{state=~"ready|redy", kind="a"}) + azlb_orphan + other{job="a"}"#;
    assert_eq!(unknown_names(query), ["redy", "kind", "other", "azlb_orphan", "stat"]);
}

#[test]
fn the_guide_lists_every_metric_and_alert() {
    let names = |pattern, text| captures(pattern, text).into_iter().map(|[name]| name).collect::<BTreeSet<_>>();
    let exposition = exposition();
    assert_eq!(names(r"(?m)^\| `([a-z]+_\w+)` \|", GUIDE), names(r"(?m)^# TYPE (\w+)", &exposition));
    assert_eq!(names(r"(?m)^\| `(Azlb\w+)` \|", GUIDE), names(r"alert: (\w+)", ALERTS));
}
