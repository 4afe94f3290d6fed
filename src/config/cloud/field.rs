//! Typed reads of the tree. A bad value is noted and reads as absent, so that one pass finds every problem.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::Value;

use crate::config::error::Findings;
use crate::config::tree::{Content, Node};
use crate::config::{ConfigError, Secret};

const LONGEST_QUOTE: usize = 100;

/// What one pass over a cloud config found.
#[derive(Default)]
pub struct Report {
    findings: RefCell<Findings>,
    placeholders: RefCell<Vec<String>>,
    /// Every key that was asked for, present or not.
    pub known_keys: RefCell<BTreeSet<&'static str>>,
}

impl Report {
    pub fn refuse(&self, problem: impl AsRef<str>) {
        self.findings.borrow_mut().refuse(problem);
    }

    pub fn warn(&self, warning: impl AsRef<str>) {
        self.findings.borrow_mut().warn(warning);
    }

    /// The warnings, if nothing was refused.
    pub fn finish(self) -> Result<Vec<String>, ConfigError> {
        let placeholders = self.placeholders.take();
        if !placeholders.is_empty() {
            self.refuse(format!("replace the placeholder in {}", placeholders.join(", ")));
        }
        self.findings.into_inner().finish()
    }
}

/// A mapping, whose keys match in any case.
pub struct Section<'a> {
    pub report: &'a Report,
    prefix: String,
    entries: Vec<(&'a str, Node<'a>)>,
}

impl<'a> Section<'a> {
    pub fn root(map: Node<'a>, report: &'a Report) -> Self {
        let entries = map.entries().into_iter().map(|(key, value)| (key.text().unwrap_or_default(), value)).collect();
        Self { report, prefix: String::new(), entries }
    }

    pub fn field(&self, key: &'static str) -> Field<'a> {
        self.report.known_keys.borrow_mut().insert(key);
        let name = format!("{}{key}", self.prefix);
        let mut values =
            self.entries.iter().filter(|(k, _)| k.trim().eq_ignore_ascii_case(key)).map(|(_, value)| *value);
        let node = values.next_back();
        let value = node.map_or(Content::Null, Node::content);
        if values.any(|earlier| earlier.content() != value || earlier.size() > 0) {
            self.report.warn(format!("{name} is set more than once; the last value counts"));
        }
        Field { report: self.report, name, value, node }
    }

    /// Every entry under its key as spelled, for mappings whose keys are the user's own.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.entries.iter().map(|&(key, node)| {
            (key.trim(), Field::of(node, format!("{}{}", self.prefix, shortened(key)), self.report))
        })
    }

    /// The entries that have been asked for, and these others, as JSON.
    pub fn read_so_far(&self, others: &[&str]) -> Value {
        let known = self.report.known_keys.borrow();
        let spelling = |key: &str| known.iter().chain(others).find(|known| known.eq_ignore_ascii_case(key.trim()));
        self.entries.iter().filter_map(|(key, value)| Some((*spelling(key)?, json(*value)))).collect()
    }

    /// Unknown keys are fine, but one that is nearly a known key was meant to have an effect. Call this after reading.
    pub fn warn_of_misspellings(&self) {
        let known = self.report.known_keys.borrow();
        for key in self.entries.iter().map(|(key, _)| key.trim()) {
            if known.iter().any(|known| known.eq_ignore_ascii_case(key)) {
                continue;
            }
            let folded = key.to_lowercase().replace(['_', '-'], "");
            let is_near = |known: &&&str| {
                known.len().abs_diff(folded.len()) <= 1 && strsim::osa_distance(&known.to_lowercase(), &folded) <= 1
            };
            if let Some(meant) = known.iter().find(is_near) {
                self.report.warn(format!("the unknown key {}{key} is ignored; did you mean {meant}?", self.prefix));
            }
        }
    }
}

/// One key's value. Null and empty text read as absent.
pub struct Field<'a> {
    report: &'a Report,
    pub name: String,
    value: Content<'a>,
    /// `None` if the key is absent, or the environment overrides it.
    node: Option<Node<'a>>,
}

impl<'a> Field<'a> {
    fn of(node: Node<'a>, name: String, report: &'a Report) -> Self {
        Self { report, name, value: node.content(), node: Some(node) }
    }

    /// The environment variable's value instead, unless that is empty.
    pub fn overridden_by(self, variable: &str, value: &'a str) -> Self {
        if value.trim().is_empty() {
            self
        } else {
            Self { name: variable.to_owned(), value: Content::Text(value), node: None, ..self }
        }
    }

    pub fn is_set(&self) -> bool {
        self.node.map_or(self.value != Content::Null, |node| !is_blank(node))
    }

    pub fn required(&self, what: &str) -> &Self {
        if !self.is_set() {
            self.report.refuse(format!("{} is missing or empty; set it to {what}", self.name));
        }
        self
    }

    /// Refuses the value, quoting it. Never for a secret.
    pub fn refuse(&self, allowed: impl Display) {
        let value = match self.value {
            Content::Null => "empty".to_owned(),
            Content::Text(text) => format!("\"{}\"", shortened(text)),
            Content::List => "a list".to_owned(),
            Content::Map => "a mapping".to_owned(),
        };
        self.report.refuse(format!("{} is {value}: {allowed}", self.name));
    }

    /// The text with the spaces around it.
    pub fn untrimmed(&self) -> Option<&'a str> {
        match self.value {
            _ if !self.is_set() => {}
            Content::Text(text) if text.trim().starts_with('<') && text.trim().ends_with('>') => {
                self.report.placeholders.borrow_mut().push(self.name.clone());
            }
            Content::Text(text) => return Some(text),
            _ => self.refuse("use a single value"),
        }
        None
    }

    pub fn text(&self) -> Option<&'a str> {
        self.untrimmed().map(str::trim)
    }

    pub fn secret(&self) -> Option<Secret> {
        self.untrimmed().map(Secret::new)
    }

    /// `parse` fails with what is allowed.
    pub fn parsed<T, E: Display>(&self, parse: impl FnOnce(&'a str) -> Result<T, E>) -> Option<T> {
        parse(self.text()?).map_err(|allowed| self.refuse(allowed)).ok()
    }

    /// Some tools write `20` as `20.0`.
    pub fn whole_number<T: FromStr>(&self, allowed: &str) -> Option<T> {
        self.parsed(|text| text.strip_suffix(".0").unwrap_or(text).parse().map_err(|_| allowed))
    }

    /// `choose` is given the text in lower case.
    pub fn choice<T>(&self, choose: impl FnOnce(&str) -> Result<T, &'static str>) -> Option<T> {
        self.parsed(|text| choose(&text.to_lowercase()))
    }

    pub fn boolean(&self) -> Option<bool> {
        self.choice(|text| match text {
            "true" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err("use true or false"),
        })
    }

    pub fn is_true(&self) -> bool {
        self.boolean() == Some(true)
    }

    pub fn section(&self) -> Option<Section<'a>> {
        let map = self.holding(Content::Map, "use a mapping of keys to values")?;
        Some(Section { prefix: format!("{}.", self.name), ..Section::root(map, self.report) })
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.holding(Content::List, "use a list").into_iter().flat_map(Node::items);
        items.enumerate().map(|(index, node)| Self::of(node, format!("{}[{index}]", self.name), self.report)).collect()
    }

    fn holding(&self, content: Content<'_>, allowed: &str) -> Option<Node<'a>> {
        if self.value != content && self.is_set() {
            self.refuse(allowed);
        }
        self.node.filter(|_| self.value == content)
    }
}

/// Whether it says nothing: null, white space, or a collection of such.
fn is_blank(node: Node<'_>) -> bool {
    node.text().is_none_or(|text| text.trim().is_empty())
        && node.items().all(is_blank)
        && node.pairs().all(|(_, value)| is_blank(value))
}

fn json(node: Node<'_>) -> Value {
    match node.content() {
        Content::Null => Value::Null,
        Content::Text(text) => text.into(),
        Content::List => node.items().map(json).collect(),
        Content::Map => {
            node.entries().into_iter().filter_map(|(key, value)| Some((key.text()?, json(value)))).collect()
        }
    }
}

fn shortened(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_QUOTE);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
