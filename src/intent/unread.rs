//! Findings for the annotations that parsing left unread: those without effect here, and those that are misspelt.

use super::annotations::{self as known, ANY_PORT, Entry, OWN_PREFIX, RETIRED, UPSTREAM_PREFIX};
use super::finding::{NO_EFFECT, Severity, quoted};
use super::reader::Reader;
use super::service::Intent;
use super::spec::SpecPort;

const UNKNOWN: &str = "UnknownAnnotation";
/// The most edits that still count as a slip of the finger.
const SLIP: usize = 2;
/// Finding the nearest key costs much, so past this many only a slip is looked for.
const MOST_SEARCHES: usize = 4;
/// Kubernetes takes no longer key.
const LONGEST_KEY: usize = 253 + 1 + 63;
const CHOOSE_ADDRESS: [&Entry; 8] = [
    &known::INTERNAL_SUBNET.entry,
    &known::IPV4.entry,
    &known::IPV6.entry,
    &known::PIP_NAME.entry,
    &known::PIP_NAME_IPV6.entry,
    &known::PIP_PREFIX.entry,
    &known::PIP_PREFIX_IPV6.entry,
    &known::PIP_GROUP.entry,
];

/// Returns an unknown key that looks meant to choose the Service's address.
pub fn report_unread(ports: &[SpecPort<'_>], intent: &Intent, reader: &mut Reader<'_>) -> Option<String> {
    let (mut searches, mut for_address) = (0, None);
    for (key, value) in reader.unread().into_iter().filter(|(key, _)| key.len() <= LONGEST_KEY) {
        let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
        let port = port_in(name);
        if let Some((_, why)) = RETIRED.iter().find(|(retired, _)| prefix == UPSTREAM_PREFIX && *retired == name) {
            reader.warn(NO_EFFECT, key, format!("has no effect, as {why}; remove it"));
        } else if let Some(entry) = known_as(prefix, name, port) {
            if let Some(why) = why_ineffective(entry, value, port, ports, intent) {
                reader.warn(NO_EFFECT, key, format!("{} has no effect here: {why}", quoted(value)));
            }
        } else if let Some(nearest) = meant_by(&prefix.to_lowercase(), &name.to_lowercase(), port, &mut searches) {
            if let Some(meant) = lost_restriction(&name.to_lowercase(), nearest.as_deref(), value, intent) {
                let message = format!(
                    "is not a known annotation, and looks meant to restrict the Service, which gets nothing new \
                     meanwhile; correct it to {meant}, or remove it"
                );
                reader.report(Severity::Error, UNKNOWN, key, message);
            } else {
                let is_slip = |entry: &&Entry| strsim::osa_distance(&name.to_lowercase(), entry.name) <= SLIP;
                if !value.is_empty() && nearest.is_some() && CHOOSE_ADDRESS.iter().any(is_slip) {
                    for_address = Some(key.to_owned());
                }
                let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
                let retains = !reader.has(&known::RECLAIM_POLICY) && asks_to_retain(key, value);
                let effect = if retains { "retains the address meanwhile" } else { "is ignored" };
                reader.warn(UNKNOWN, key, format!("is not a known annotation, and {effect}{hint}"));
            }
        }
    }
    for_address
}

/// Whether an unknown annotation looks like a misspelt reclaim policy that retains.
pub fn asks_to_retain(key: &str, value: &str) -> bool {
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
    value.eq_ignore_ascii_case("retain")
        && key.len() <= LONGEST_KEY
        && known_as(prefix, name, port_in(name)).is_none()
        && meant_by(&prefix.to_lowercase(), &name.to_lowercase(), None, &mut MOST_SEARCHES.clone()).is_some()
}

/// The first number in a name.
fn port_in(name: &str) -> Option<u32> {
    name.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn key_for_port(entry: &Entry, port: Option<u32>) -> String {
    port.map_or_else(|| entry.key(), |port| entry.key().replace(ANY_PORT, &port.to_string()))
}

fn known_as(prefix: &str, name: &str, port: Option<u32>) -> Option<&'static Entry> {
    if ![UPSTREAM_PREFIX, OWN_PREFIX].contains(&prefix) || name.contains(ANY_PORT) {
        return None;
    }
    let own = if prefix == OWN_PREFIX { format!("{prefix}/") } else { String::new() };
    let (plain, per_port) = (own + name, port.map(|port| name.replacen(&port.to_string(), ANY_PORT, 1)));
    let per_port = per_port.filter(|_| prefix == UPSTREAM_PREFIX).unwrap_or_default();
    known::all().find(|entry| entry.name == plain || entry.name == per_port)
}

/// `None` if the value asks for nothing anyway.
fn why_ineffective(
    entry: &Entry,
    value: &str,
    port: Option<u32>,
    ports: &[SpecPort<'_>],
    intent: &Intent,
) -> Option<String> {
    let absent =
        |number: &u32| entry.name.contains(ANY_PORT) && ports.iter().all(|p| u32::from(p.port.port) != *number);
    if value.is_empty() || (entry.default == "false" && value.eq_ignore_ascii_case(entry.default)) {
        None
    } else if let Some(number) = port.filter(absent) {
        Some(format!("the Service has no port {number}"))
    } else if intent.local && entry.name.contains("health-probe") && !entry.name.ends_with("_port") {
        let own = key_for_port(&known::PORT_PROBE_PORT.entry, port);
        Some(format!(
            "with externalTrafficPolicy Local, Azure probes kube-proxy, unless {own} gives a port its own probe"
        ))
    } else {
        Some(format!("it needs {}", entry.needs))
    }
}

/// `Some` if this key looks meant for azlb rather than for another controller, with the nearest known one if found.
fn meant_by(prefix: &str, name: &str, port: Option<u32>, searches: &mut usize) -> Option<Option<String>> {
    let own = prefix.len() <= OWN_PREFIX.len() + 1 && strsim::osa_distance(prefix, OWN_PREFIX) <= 1;
    let upstream = prefix.is_empty() || (prefix.starts_with("service") && prefix.contains("kubernetes"));
    let azure = name.starts_with("azure") || name.starts_with("port_");
    // Most keys end here, before any distance is measured.
    if !(own || upstream || azure || name.contains("load-balancer")) {
        return None;
    }
    let is_surely_ours = own || (azure && upstream && !prefix.is_empty());
    *searches += usize::from(is_surely_ours);
    let is_thorough = is_surely_ours && *searches <= MOST_SEARCHES;
    // An edit changes the length by at most one, and brings in at most one letter. A port's number may be longer.
    let letters = |text: &str| text.bytes().filter(u8::is_ascii_lowercase).fold(0u32, |set, it| set | 1 << (it - b'a'));
    let its_letters = letters(name);
    let may_be_slip = |entry: &&Entry| {
        let known = entry.name.strip_prefix("azlb/").unwrap_or(entry.name);
        known.len().abs_diff(name.len()) <= 2 * SLIP && (letters(known) & !its_letters).count_ones() as usize <= SLIP
    };
    let nearest = (known::all().filter(|entry| is_thorough || may_be_slip(entry)))
        .map(|entry| key_for_port(entry, port))
        .map(|key| (strsim::osa_distance(name, key.rsplit('/').next().unwrap_or_default()), key))
        .min_by_key(|(distance, _)| *distance);
    // azlb's own names are short and common words, which others use too.
    let is_slip = nearest.as_ref().is_some_and(|(distance, key)| {
        if key.starts_with(OWN_PREFIX) { *distance == 0 && !prefix.is_empty() } else { *distance <= SLIP }
    });
    (is_surely_ours || is_slip).then(|| nearest.filter(|_| is_thorough || is_slip).map(|(_, key)| key))
}

/// The key that an unknown one nearly is, if ignoring it would leave the Service more open than its author wanted.
fn lost_restriction(name: &str, nearest: Option<&str>, value: &str, intent: &Intent) -> Option<String> {
    let access = intent.access.as_ref();
    let is_open = access.is_some_and(|access| !access.is_restricted());
    let lacks_ranges = access.is_some_and(|access| access.ranges.is_empty() && !access.deny_others);
    let could_deny = access.is_some_and(|access| !access.ranges.is_empty() && !access.deny_others);
    let may_be_true = !value.is_empty() && !value.eq_ignore_ascii_case("false");
    // Words catch what edits do not, such as `azure-internal-load-balancer`.
    let restrictions = [
        (
            known::INTERNAL.entry,
            name.contains("internal") && !name.contains("subnet"),
            may_be_true && !intent.is_internal(),
        ),
        (known::DENY_OTHERS.entry, name.contains("deny"), may_be_true && could_deny),
        (known::SERVICE_TAGS.entry, name.contains("service-tag"), is_open),
        (known::SOURCE_RANGES.entry, name.contains("source-range"), lacks_ranges),
        (known::ALLOWED_RANGES.entry, name.contains("allow") || name.contains("whitelist"), lacks_ranges),
    ];
    let is_near = |entry: &Entry| {
        nearest.is_some_and(|it| entry.key() == it) && strsim::osa_distance(name, entry.name) <= entry.name.len() / 4
    };
    let (entry, _, matters) =
        restrictions.into_iter().find(|(entry, has_its_word, _)| *has_its_word || is_near(entry))?;
    matters.then(|| entry.key())
}
