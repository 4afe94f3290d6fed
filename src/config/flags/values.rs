//! The values of flags, spelled as Go programs take them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction};

use crate::config::{ReclaimPolicy, names};
use crate::model::{is_dns_name, is_label_key};

/// A value for which `--flag=` means none, as charts pass it. Under another name than `Option`, so that clap leaves
/// the `None` to the value's parser.
pub type OrEmpty<T> = Option<T>;

/// The kinds of flag that clap does not have.
pub trait GoFlag {
    /// `--flag` or `--flag=BOOL`.
    fn boolean(self, default: bool) -> Self;
    /// For an [`OrEmpty`].
    fn may_be_empty(self, value_name: &'static str) -> Self;
}

impl GoFlag for Arg {
    fn boolean(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .required(false)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .value_parser(boolean)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
    }

    fn may_be_empty(self, value_name: &'static str) -> Self {
        self.required(false).value_name(value_name).default_value("").hide_default_value(true)
    }
}

/// Rewrites `--cluster_name` to `--cluster-name`, as upstream does. Apply it to the command line before parsing.
pub fn normalize_arguments(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Vec<OsString> {
    let mut flags_ended = false;
    let normalize = |argument: OsString| {
        flags_ended |= argument == "--";
        match argument.to_str().filter(|text| !flags_ended && text.starts_with("--")) {
            Some(text) => {
                let (name, value) = text.split_at(text.find('=').unwrap_or(text.len()));
                (name.replace('_', "-") + value).into()
            }
            None => argument,
        }
    };
    arguments.into_iter().map(Into::into).map(normalize).collect()
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err("use true or false".to_owned()),
    }
}

/// Numbers with units, such as `1h30m` or `1.5s`, up to Go's limit of 292 years.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|it| !text.is_empty() && !it.is_negative());
    (parsed.map(Duration::from).filter(|duration| i64::try_from(duration.as_nanos()).is_ok()))
        .ok_or_else(|| "use a duration such as 500ms, 30s or 1h30m, with the units ns, us, ms, s, m and h".to_owned())
}

pub fn optional_text(text: &str) -> Result<OrEmpty<String>, String> {
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

pub fn optional_path(text: &str) -> Result<OrEmpty<PathBuf>, String> {
    Ok((!text.is_empty()).then(|| text.into()))
}

pub fn object_name(text: &str) -> Result<String, String> {
    is_dns_name(text)
        .then(|| text.to_owned())
        .ok_or_else(|| "use the name of a Kubernetes object: lower-case letters, digits, '-' and '.'".to_owned())
}

pub fn optional_object_name(text: &str) -> Result<OrEmpty<String>, String> {
    (!text.is_empty()).then(|| object_name(text)).transpose()
}

pub fn class(text: &str) -> Result<OrEmpty<String>, String> {
    if !text.is_empty() && !is_label_key(text) {
        return Err("use a value that spec.loadBalancerClass can hold, such as azlb/standard".to_owned());
    }
    optional_text(text)
}

pub fn cluster_name(text: &str) -> Result<String, String> {
    names::resource_name(text).map(str::to_owned)
}

pub fn reclaim_policy(text: &str) -> Result<ReclaimPolicy, String> {
    match text.to_ascii_lowercase().as_str() {
        "delete" => Ok(ReclaimPolicy::Delete),
        "retain" => Ok(ReclaimPolicy::Retain),
        _ => Err("use Delete or Retain".to_owned()),
    }
}

pub fn annotation(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned()));
    pair.filter(|(key, _)| is_label_key(key)).ok_or_else(|| "use an annotation's key, '=' and its value".to_owned())
}

pub fn rate(text: &str) -> Result<f32, String> {
    text.parse().ok().filter(|rate: &f32| rate.is_finite()).ok_or_else(|| "use a number, such as 20".to_owned())
}
