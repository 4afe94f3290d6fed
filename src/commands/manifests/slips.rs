//! Mistakes in the way that a Service is written down. kubectl refuses each of them, or loses a part in silence.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::commands::page::clipped;
use crate::config::tree::{Content, Node};

/// More than this in one Service would bury the first.
const MOST_SLIPS: usize = 25;

const OBJECT: &str = "apiVersion kind metadata spec status";
const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
    generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";
const SPEC: &str = "allocateLoadBalancerNodePorts clusterIP clusterIPs externalIPs externalName externalTrafficPolicy \
    healthCheckNodePort internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerClass loadBalancerIP \
    loadBalancerSourceRanges ports publishNotReadyAddresses selector sessionAffinity sessionAffinityConfig \
    trafficDistribution type";
const PORT: &str = "appProtocol name nodePort port protocol targetPort";
/// Each map with fixed fields, by its path.
const PLACES: [(&str, &str); 6] = [
    ("", OBJECT),
    ("metadata", METADATA),
    ("spec", SPEC),
    ("spec.ports", PORT),
    ("spec.sessionAffinityConfig", "clientIP"),
    ("spec.sessionAffinityConfig.clientIP", "timeoutSeconds"),
];
const ANNOTATIONS: &str = "metadata.annotations";
const TEXT_MAPS: [&str; 3] = [ANNOTATIONS, "metadata.labels", "spec.selector"];

/// What YAML 1.1, which kubectl reads, takes for a boolean or a number.
static NOT_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let boolean = "[yYnN]|[yY]es|YES|[nN]o|NO|[tT]rue|TRUE|[fF]alse|FALSE|[oO]n|ON|[oO]ff|OFF";
    let number = r"[-+]?(?:0x[0-9a-fA-F_]+|0o[0-7_]+|(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)";
    Regex::new(&format!("^(?:{boolean}|{number})$")).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slip {
    pub line: usize,
    /// An annotation's key, or the path of a field.
    pub key: String,
    pub message: String,
}

/// In the order of the file.
pub fn find(service: Node<'_>) -> Vec<Slip> {
    let mut slips = Slips(Vec::new());
    slips.look_at(service, "");
    slips.0.sort();
    slips.0
}

struct Slips(Vec<Slip>);

impl Slips {
    fn add(&mut self, at: Node<'_>, path: &str, message: impl FnOnce() -> String) {
        if self.0.len() < MOST_SLIPS {
            let name = clipped(at.text().unwrap_or_default());
            let is_bare = path.is_empty() || path == ANNOTATIONS || name.contains('/');
            let key = if is_bare { name.into_owned() } else { format!("{path}.{name}") };
            self.0.push(Slip { line: at.line(), key, message: message() });
        }
    }

    fn look_at(&mut self, node: Node<'_>, path: &str) {
        let fields = PLACES.iter().find(|(place, _)| *place == path).map(|(_, fields)| *fields);
        if fields.is_none() && !TEXT_MAPS.contains(&path) {
            return;
        }
        node.items().for_each(|item| self.look_at(item, path));
        self.find_repeats(node, path);
        for (key, value) in node.entries() {
            let name = key.text().unwrap_or_default();
            match fields {
                None => self.look_at_text(key, value, path),
                Some(fields) if fields.split(' ').any(|field| field == name) => {
                    self.look_at_number(key, value, path);
                    self.look_at(value, format!("{path}.{name}").trim_start_matches('.'));
                }
                Some(fields) => self.add(key, path, || unknown_field(name, fields)),
            }
        }
    }

    fn find_repeats(&mut self, map: Node<'_>, path: &str) {
        let mut lines = BTreeMap::new();
        for (key, _) in map.pairs().filter(|(key, _)| key.text() != Some("<<")) {
            if let Some(earlier) = lines.insert(key.text(), key.line()) {
                self.add(key, path, || format!("is given again, so the one on line {earlier} is lost; merge the two"));
            }
        }
    }

    fn look_at_text(&mut self, key: Node<'_>, value: Node<'_>, path: &str) {
        let name = key.text().unwrap_or_default();
        if path != ANNOTATIONS && name.starts_with("service.beta.kubernetes.io/") || is_own_annotation(name, path) {
            self.add(key, path, || format!("is under {path}, where it has no effect; move it to {ANNOTATIONS}"));
        } else if let Some(text) = value.text().filter(|text| value.is_plain() && NOT_TEXT.is_match(text)) {
            let text = clipped(text);
            self.add(key, path, || format!("{text} is not text to Kubernetes, which refuses it; write \"{text}\""));
        }
    }

    fn look_at_number(&mut self, key: Node<'_>, value: Node<'_>, path: &str) {
        let is_number = ["port", "nodePort", "healthCheckNodePort", "timeoutSeconds"].map(Some).contains(&key.text());
        if is_number && matches!(value.content(), Content::Text(_)) && !value.is_plain() {
            self.add(key, path, || "is a number in quotes, which Kubernetes refuses; remove them".to_owned());
        }
    }
}

/// People may well have labels of their own under `azlb/`.
fn is_own_annotation(name: &str, path: &str) -> bool {
    path != ANNOTATIONS && ["azlb/paused", "azlb/reclaim-policy", "azlb/node-selector"].contains(&name)
}

fn unknown_field(name: &str, fields: &str) -> String {
    const MOST_EDITS: usize = 2;
    let home = PLACES.iter().find(|(_, fields)| fields.split(' ').any(|field| field == name));
    let distance = |field: &&str| strsim::osa_distance(&field.to_lowercase(), &clipped(name).to_lowercase());
    let nearest = fields.split(' ').min_by_key(distance).filter(|field| distance(field) <= MOST_EDITS);
    let remedy = match (home, nearest) {
        _ if name.contains('/') => format!("indent it under {ANNOTATIONS}"),
        (Some(("", _)), _) => "it belongs at the top, without indentation".to_owned(),
        (Some((place, _)), _) => format!("it belongs under {place}"),
        (None, Some(nearest)) => format!("the nearest is {nearest}"),
        (None, None) => "remove it".to_owned(),
    };
    format!("is not a field here, so Kubernetes refuses or drops it; {remedy}")
}
