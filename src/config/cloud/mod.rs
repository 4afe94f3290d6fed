//! The cloud config (`azure.json`), together with the flags and the environment.

mod access;
mod balancers;
mod controllers;
mod field;
mod resources;
mod source;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::Value;

pub use self::access::Environment;
use self::field::{Report, Section};
use super::{CommonFlags, ConfigError, Connection, Login, Settings, text};

#[derive(Clone, Debug)]
pub struct CloudConfig {
    pub settings: Settings,
    pub connection: Connection,
    /// `disableCloudProvider`: the controller is to do nothing.
    pub disabled: bool,
    pub warnings: Vec<String>,
    /// The keys that a command needs, as JSON. It holds no credential.
    pub public: Value,
}

/// `public` keeps the file's spelling, and another spelling is no other config.
impl PartialEq for CloudConfig {
    fn eq(&self, other: &Self) -> bool {
        let Self { settings, connection, disabled, warnings, public: _ } = self;
        (settings, connection, disabled, warnings)
            == (&other.settings, &other.connection, &other.disabled, &other.warnings)
    }
}

/// The [`Environment`] of this process.
pub fn process_environment(variable: &str) -> Option<String> {
    std::env::var(variable).ok()
}

impl CloudConfig {
    /// In bytes.
    pub const LIMIT: usize = 1 << 20;

    /// Reads a file, with this process's environment.
    pub fn load(path: &Path, flags: &CommonFlags, login: Login) -> Result<Self, ConfigError> {
        let origin = path.display().to_string();
        let bytes = text::read_file(path, Self::LIMIT).map_err(|error| unusable(&origin, &error))?;
        Self::parse(&bytes, &origin, flags, login, &process_environment)
    }

    /// `origin` names the file or Secret in messages.
    pub fn parse(
        bytes: &[u8],
        origin: &str,
        flags: &CommonFlags,
        login: Login,
        environment: Environment<'_>,
    ) -> Result<Self, ConfigError> {
        let source = text::decode(bytes, Self::LIMIT).map_err(|error| unusable(origin, &error))?;
        let report = Report::default();
        let config =
            source::with_mapping(&source, |root| Self::read(&Section::root(root, &report), flags, login, environment))
                .map_err(|error| unusable(origin, &error))?;
        let located = |text: &str| format!("cloud config {origin}: {text}");
        let warnings = report.finish().map_err(|error| ConfigError::new(located(&error.to_string())))?;
        Ok(Self { warnings: warnings.iter().map(|warning| located(warning)).collect(), ..config })
    }

    /// The result means nothing if the report holds a refusal.
    fn read(root: &Section<'_>, flags: &CommonFlags, login: Login, environment: Environment<'_>) -> Self {
        let (settings, disabled) = (resources::settings(root, flags), root.field("disableCloudProvider").is_true());
        // The credential is read after this, so none of its keys can be among them.
        let public = root.read_so_far(&["cloud", "resourceManagerEndpoint", "tenantId"]);
        let connection = access::connection(root, login, environment);
        let config = Self { settings, connection, disabled, warnings: Vec::new(), public };
        root.warn_of_misspellings();
        config
    }
}

fn unusable(origin: &str, why: &dyn std::fmt::Display) -> ConfigError {
    ConfigError::new(format!("cloud config {origin} {why}"))
}
