//! A controller's settings, from the same text and flags as the binary's.

use std::ffi::OsString;

use clap::Parser;

use super::Error;
use crate::config::{self, CloudConfig, CommonFlags, Controllers, Login, normalize_arguments};
use crate::intent;

/// What the service controller is told by its cloud config and its flags.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub(super) inner: config::Settings,
    warnings: Vec<String>,
}

impl Settings {
    /// Reads the text of an `azure.json`, in JSON or YAML, with every flag at its default.
    ///
    /// It needs no credential, and neither a file nor the environment is read.
    pub fn from_cloud_config(text: &str) -> Result<Self, Error> {
        Self::with_flags(text, [""; 0])
    }

    /// The same, with the flags that `plan` shares with the controller.
    ///
    /// ```
    /// let cloud_config = azlb::testing::Azure::new().cloud_config();
    /// let settings = azlb::Settings::with_flags(&cloud_config, ["--cluster-name=shop", "--forbid-public-services"])?;
    /// assert!(settings.warnings().is_empty());
    /// # Ok::<(), azlb::Error>(())
    /// ```
    pub fn with_flags(text: &str, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, Error> {
        let flags = parse_flags(flags)?;
        let config = CloudConfig::parse(text.as_bytes(), "text", &flags, Login::AzureCli, &|_| None)
            .and_then(|config| intent::check_defaults(&config.settings.policy, Some(&config.settings)).map(|()| config))
            .map_err(|error| Error::Settings(error.to_string()))?;
        let inner = config::Settings { controllers: Controllers::default(), ..config.settings };
        Ok(Self { inner, warnings: config.warnings })
    }

    /// What the controller would log at its start, such as a key that looks misspelt.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub(super) fn parse_flags(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<CommonFlags, Error> {
    #[derive(Parser)]
    #[command(no_binary_name = true, disable_help_flag = true)]
    struct Line {
        #[command(flatten)]
        flags: CommonFlags,
    }

    Line::try_parse_from(normalize_arguments(flags)).map(|line| line.flags).map_err(|error| {
        let text = error.to_string();
        Error::Settings(text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
    })
}
