//! Upstream's flags that set nothing in azlb. All are accepted, so that a command line carries over; those that would
//! have changed behaviour get a warning or are refused.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use self::Effect::{Nothing, Refuse, Warn};
use self::Kind::{Bool, Duration, Integer, Text};
use super::values::{self, GoFlag};
use crate::config::error::Findings;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Bool,
    Duration,
    Integer,
    Text,
}

#[derive(Clone, Copy, Debug)]
enum Effect {
    /// It tunes something that azlb does not have.
    Nothing,
    /// `Warn(harmless, why)`: a value that is neither empty nor `harmless` gets a warning.
    Warn(&'static str, &'static str),
    Refuse(&'static str, &'static str),
}

const TO_STDERR: &str = "azlb logs to standard error, in one format";
const TOKENS_ONLY: &str = "/metrics accepts bearer tokens only";
const FIXED_TLS: &str = "azlb serves one certificate, over TLS 1.2 and 1.3 with rustls's ciphers";
const NO_PROFILES: &str = "azlb serves no profiles";
const FIXED_CACHE: &str = "how long azlb trusts a review of a /metrics request cannot be set";

const FLAGS: &[(&str, Kind, Effect)] = &[
    ("cloud-provider", Text, Refuse("azure", "azlb serves only Azure; use azure")),
    ("leader-elect-resource-lock", Text, Refuse("leases", "use leases")),
    ("enable-leader-migration", Bool, Refuse("false", "azlb takes part in no leader migration; remove the flag")),
    ("leader-migration-config", Text, Nothing),
    ("concurrent-service-syncs", Integer, Warn("1", "azlb syncs all Services together")),
    ("use-service-account-credentials", Bool, Warn("false", "azlb makes every request under its own identity")),
    ("feature-gates", Text, Warn("", "azlb has no feature gates")),
    ("profiling", Bool, Warn("false", NO_PROFILES)),
    ("contention-profiling", Bool, Warn("false", NO_PROFILES)),
    ("allow-untagged-cloud", Bool, Nothing),
    ("controller-start-interval", Duration, Nothing),
    ("external-cloud-volume-plugin", Text, Nothing),
    ("kube-api-content-type", Text, Nothing),
    ("min-resync-period", Duration, Nothing),
    ("concurrent-node-status-updates", Integer, Nothing),
    ("concurrent-node-syncs", Integer, Nothing),
    ("node-sync-period", Duration, Nothing),
    // HTTPS
    ("disable-http2-serving", Bool, Nothing),
    ("http2-max-streams-per-connection", Integer, Nothing),
    ("permit-address-sharing", Bool, Nothing),
    ("permit-port-sharing", Bool, Warn("false", "azlb does not share its port")),
    ("tls-cipher-suites", Text, Warn("", FIXED_TLS)),
    ("tls-curve-preferences", Text, Warn("", FIXED_TLS)),
    ("tls-min-version", Text, Warn("VersionTLS12", FIXED_TLS)),
    ("tls-sni-cert-key", Text, Warn("", FIXED_TLS)),
    // Who may read /metrics
    ("authentication-skip-lookup", Bool, Nothing),
    ("authentication-token-webhook-cache-ttl", Duration, Warn("10s", FIXED_CACHE)),
    ("authentication-tolerate-lookup-failure", Bool, Nothing),
    ("authorization-always-allow-paths", Text, Warn("/healthz,/readyz,/livez", "only the health checks are open")),
    ("authorization-webhook-cache-authorized-ttl", Duration, Warn("10s", FIXED_CACHE)),
    ("authorization-webhook-cache-unauthorized-ttl", Duration, Warn("10s", FIXED_CACHE)),
    ("client-ca-file", Text, Warn("", TOKENS_ONLY)),
    ("requestheader-allowed-names", Text, Nothing),
    ("requestheader-client-ca-file", Text, Warn("", TOKENS_ONLY)),
    ("requestheader-extra-headers-prefix", Text, Nothing),
    ("requestheader-group-headers", Text, Nothing),
    ("requestheader-uid-headers", Text, Nothing),
    ("requestheader-username-headers", Text, Nothing),
    // klog
    ("add-dir-header", Bool, Nothing),
    ("alsologtostderr", Bool, Nothing),
    ("alsologtostderrthreshold", Text, Nothing),
    ("legacy-stderr-threshold-behavior", Bool, Nothing),
    ("log-backtrace-at", Text, Nothing),
    ("log-dir", Text, Warn("", TO_STDERR)),
    ("log-file", Text, Warn("", TO_STDERR)),
    ("log-file-max-size", Integer, Nothing),
    ("log-flush-frequency", Duration, Nothing),
    ("logtostderr", Bool, Warn("true", TO_STDERR)),
    ("one-output", Bool, Nothing),
    ("skip-headers", Bool, Warn("false", TO_STDERR)),
    ("skip-log-headers", Bool, Nothing),
    ("stderrthreshold", Text, Nothing),
    ("vmodule", Text, Warn("", "use --v, or RUST_LOG for single modules")),
];

/// The flags above that were given, each with its last value.
#[derive(Clone, Debug, Default)]
pub struct Inherited(Vec<(&'static str, String, Effect)>);

impl Inherited {
    pub fn check(&self, findings: &mut Findings) {
        for (name, value, effect) in self.0.iter().filter(|(_, value, _)| !value.is_empty()) {
            match *effect {
                Warn(harmless, why) if value != harmless => {
                    findings.warn(format!("--{name}={value} has no effect: {why}"))
                }
                Refuse(harmless, why) if value != harmless => {
                    findings.refuse(format!("--{name}={value} is not supported: {why}"));
                }
                _ => {}
            }
        }
    }
}

impl Kind {
    /// The value in one spelling, if upstream would have taken it.
    fn canonical(self, text: &str) -> Result<String, String> {
        match self {
            Bool => values::boolean(text).map(|value| value.to_string()),
            Duration => values::duration(text).map(|value| format!("{value:?}")),
            Integer => text.parse::<i64>().map(|value| value.to_string()).map_err(|_| "use a whole number".to_owned()),
            Text => Ok(text.to_owned()),
        }
    }
}

impl Args for Inherited {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(|&(name, kind, _)| {
            let flag = Arg::new(name).long(name).hide(true).action(ArgAction::Set).allow_negative_numbers(true);
            let flag = if let Bool = kind { flag.boolean(false).default_value(None) } else { flag };
            flag.value_parser(move |text: &str| kind.canonical(text))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Inherited {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |&(name, _, effect)| Some((name, matches.get_one::<String>(name)?.clone(), effect));
        Ok(Self(FLAGS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
