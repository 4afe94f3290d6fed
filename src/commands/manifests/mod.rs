//! Reads the Services in the files, directories and standard input that `-f` names.

mod service;
mod slips;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::Service;

pub use self::service::Manifest;
pub use self::slips::Slip;
use super::output;
use super::page::clipped;
use crate::config::text::{self, TextError};
use crate::config::tree::{self, Content};
use crate::intent::key_of;
use crate::model::{is_dns_name, printable};

/// The limit on one file, in bytes.
const LARGEST_FILE: usize = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STDIN: &str = "<stdin>";

/// Names the file, and the line if there is one. Safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", printable(.place), printable(.message))]
pub struct ManifestError {
    place: String,
    message: String,
    /// The file is a part of a Helm chart, and need not be YAML before it is rendered.
    pub is_template: bool,
}

impl ManifestError {
    fn new(place: impl ToString, message: impl ToString) -> Self {
        Self { place: place.to_string(), message: message.to_string(), is_template: false }
    }
}

/// All that could be read, and why the rest could not.
#[derive(Default)]
pub struct Reading {
    pub manifests: Vec<Manifest>,
    pub errors: Vec<ManifestError>,
    /// Of any kind.
    objects: usize,
    files: BTreeSet<PathBuf>,
}

/// In the order given, and each directory's files by name. `-` stands for `stdin`. No file is read twice.
pub fn read_all(sources: &[PathBuf], stdin: &mut dyn Read) -> Reading {
    let mut reading = Reading::default();
    sources.iter().for_each(|source| reading.add_source(source, stdin));
    if reading.objects == 0 && reading.errors.is_empty() {
        let error = |source: &PathBuf| ManifestError::new(source.display(), "holds no Kubernetes object");
        reading.errors.extend(sources.iter().map(error));
    }
    reading
}

/// The same, for a command that needs all of them.
pub fn read(sources: &[PathBuf], stdin: &mut dyn Read) -> Result<Vec<Manifest>, ManifestError> {
    let Reading { manifests, errors, .. } = read_all(sources, stdin);
    errors.into_iter().next().map_or(Ok(manifests), Err)
}

/// The Services as they would be applied. `namespace` is for those that name none, and of two alike the last counts.
pub fn services(manifests: Vec<Manifest>, namespace: &str) -> Result<Vec<Service>, ManifestError> {
    let mut services = IndexMap::new();
    for Manifest { mut service, file, line, slips, .. } in manifests {
        for Slip { line, key, message } in slips {
            output::note(printable(&format!("warning: {file}:{line}: {key}: {message}")));
        }
        let metadata = &mut service.metadata;
        metadata.namespace.get_or_insert_with(|| namespace.to_owned());
        for (field, value) in [("name", &metadata.name), ("namespace", &metadata.namespace)] {
            let value = value.as_deref().unwrap_or_default();
            if !is_dns_name(value) {
                let value = clipped(value);
                let message =
                    format!("has \"{value}\" for metadata.{field}; use lower-case letters, digits and hyphens");
                return Err(ManifestError::new(format!("{file}:{line}"), message));
            }
        }
        services.insert(key_of(&service), service);
    }
    Ok(services.into_values().collect())
}

/// The same for every link to one file. A pipe has only its name.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Leaves out hidden entries, such as `.git` and editors' lock files.
fn files_in(root: &Path) -> Result<Vec<PathBuf>, ManifestError> {
    let (mut files, mut visited, mut waiting) = (Vec::new(), BTreeSet::new(), vec![root.to_owned()]);
    while let Some(path) = waiting.pop() {
        let extension = path.extension().unwrap_or_default();
        if !path.is_dir() {
            // A named pipe would never end. A broken link stays in, to be reported.
            let is_file = path.metadata().map_or(true, |metadata| metadata.is_file());
            if is_file && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                files.push(path);
            }
        } else if visited.insert(identity(&path)) {
            let entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let mut entries = entries.map_err(|error| ManifestError::new(path.display(), TextError::from(error)))?;
            entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
            entries.sort_by_key(std::fs::DirEntry::file_name);
            waiting.extend(entries.iter().rev().map(std::fs::DirEntry::path));
        }
    }
    if files.is_empty() {
        return Err(ManifestError::new(root.display(), "holds no .yaml, .yml or .json file"));
    }
    Ok(files)
}

/// The chart that has this file among its templates.
fn chart_of(file: &Path) -> Option<&Path> {
    let folders = file.ancestors().filter(|folder| folder.ends_with("templates"));
    let chart = folders.filter_map(Path::parent).find(|chart| chart.join("Chart.yaml").is_file())?;
    Some(if chart.as_os_str().is_empty() { Path::new(".") } else { chart })
}

impl Reading {
    fn add_source(&mut self, source: &Path, stdin: &mut dyn Read) {
        if source.as_os_str() != "-" {
            match if source.is_dir() { files_in(source) } else { Ok(vec![source.to_owned()]) } {
                Ok(files) => files.iter().for_each(|file| self.add_file(file)),
                Err(error) => self.errors.push(error),
            }
        } else if self.files.insert(source.to_owned()) {
            let before = self.objects;
            let error = decoded(STDIN, text::read(stdin, LARGEST_FILE)).and_then(|text| self.parse(STDIN, &text)).err();
            let empty = || ManifestError::new(STDIN, "holds no Kubernetes object; did the command before it fail?");
            self.errors.extend(error.or_else(|| (self.objects == before).then(empty)));
        }
    }

    fn add_file(&mut self, file: &Path) {
        if !self.files.insert(identity(file)) {
            return;
        }
        let name = file.display().to_string();
        let outcome = decoded(&name, text::read_file(file, LARGEST_FILE)).and_then(|text| {
            let Some(chart) = chart_of(file).filter(|_| text.contains("{{")) else { return self.parse(&name, &text) };
            let message =
                format!("is a Helm template, and was not read; pipe helm template {} to -f -", chart.display());
            Err(ManifestError { is_template: true, ..ManifestError::new(&name, message) })
        });
        self.errors.extend(outcome.err());
    }

    fn parse(&mut self, file: &str, text: &str) -> Result<(), ManifestError> {
        tree::read_documents(text, |document| match document.content() {
            Content::Null => Ok(()),
            Content::Text(_) => Err(document.fault("holds plain text, where a Kubernetes object should be")),
            Content::List | Content::Map => {
                self.objects += usize::from(document.size() > 0);
                service::collect(document, "", file, &mut self.manifests)
            }
        })
        .map_err(|fault| ManifestError::new(format!("{file}:{}", fault.line), fault.message))
    }
}

fn decoded(file: &str, bytes: Result<Vec<u8>, TextError>) -> Result<String, ManifestError> {
    let text = bytes.and_then(|bytes| text::decode(&bytes, LARGEST_FILE));
    // Files that were joined with `cat` keep their byte order marks.
    text.map(|text| text.replace("\n\u{feff}", "\n")).map_err(|error| ManifestError::new(file, error))
}

#[cfg(test)]
mod tests;
