//! Reads a Service's annotations by the table, and gathers what there is to say about them.
//!
//! An annotation is read only where it has an effect. So a bad value that upstream never looks at stops nothing here
//! either, and whatever is left unread at the end earns a warning.

use std::collections::{BTreeMap, BTreeSet};

use super::annotations::Annotation;
use super::finding::{Finding, SYNC_FAILED, Severity, quoted};

pub struct Reader<'a> {
    annotations: &'a BTreeMap<String, String>,
    read: BTreeSet<&'a str>,
    findings: BTreeSet<Finding>,
}

/// A value that its annotation does not allow, described for the user.
pub struct Unreadable(pub String);

impl<'a> Reader<'a> {
    pub fn new(annotations: &'a BTreeMap<String, String>) -> Self {
        Self { annotations, read: BTreeSet::new(), findings: BTreeSet::new() }
    }

    fn look_up<T>(&self, annotation: &Annotation<T>) -> Option<(&'a str, Result<T, Unreadable>)> {
        if self.annotations.is_empty() {
            return None;
        }
        let (key, text) = self.annotations.get_key_value(&annotation.key())?;
        let text = if annotation.form.keeps_spaces { text } else { text.trim() };
        if text.trim().is_empty() && !annotation.form.empty_is_a_value {
            return None;
        }
        let value = (annotation.form.parse)(text).map_err(|detail| {
            let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
            Unreadable(format!("{} is not valid{detail}; use {}", quoted(text), annotation.entry.allowed))
        });
        Some((key, value))
    }

    /// The value, if there is a good one. This neither counts as reading nor reports anything.
    pub fn peek<T>(&self, annotation: &Annotation<T>) -> Option<T> {
        self.look_up(annotation)?.1.ok()
    }

    /// Leaves it to the caller what a bad value means.
    pub fn try_get<T>(&mut self, annotation: &Annotation<T>) -> Option<Result<T, Unreadable>> {
        let (key, value) = self.look_up(annotation)?;
        self.read.insert(key);
        Some(value)
    }

    /// A bad value is an error of the Service.
    pub fn get<T>(&mut self, annotation: &Annotation<T>) -> Option<T> {
        self.try_get(annotation)?.map_err(|Unreadable(why)| self.refuse(annotation.key(), why)).ok()
    }

    pub fn get_or_default<T: Default>(&mut self, annotation: &Annotation<T>) -> T {
        self.get(annotation).unwrap_or_else(|| annotation.default_value())
    }

    /// A bad value is an error, and counts as true so that the annotations that depend on it are checked too.
    pub fn flag(&mut self, annotation: &Annotation<bool>) -> bool {
        self.get(annotation).unwrap_or_else(|| self.has(annotation))
    }

    pub fn has<T>(&self, annotation: &Annotation<T>) -> bool {
        self.look_up(annotation).is_some()
    }

    /// Spares an annotation the warning that it has no effect, if its value is good and `harmless`.
    pub fn excuse<T>(&mut self, annotation: &Annotation<T>, harmless: impl FnOnce(T) -> bool) {
        if let Some((key, Ok(value))) = self.look_up(annotation)
            && harmless(value)
        {
            self.read.insert(key);
        }
    }

    /// Keys and values.
    pub fn unread(&self) -> Vec<(&'a str, &'a str)> {
        let all = self.annotations.iter().map(|(key, value)| (key.as_str(), value.trim()));
        all.filter(|(key, _)| !self.read.contains(key)).collect()
    }

    pub fn report(
        &mut self,
        severity: Severity,
        reason: &'static str,
        key: impl Into<String>,
        message: impl Into<String>,
    ) {
        self.findings.insert(Finding { severity, reason, key: key.into(), message: message.into() });
    }

    pub fn refuse(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.report(Severity::Error, SYNC_FAILED, key, message);
    }

    pub fn warn(&mut self, reason: &'static str, key: impl Into<String>, message: impl Into<String>) {
        self.report(Severity::Warning, reason, key, message);
    }

    /// Without repeats, the gravest first.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings).into_iter().collect()
    }
}
