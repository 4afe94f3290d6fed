//! The flags that the controller and the commands share, as they were typed. A default must not override what a
//! leader has published, so it matters which were given at all.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches, Parser};

use crate::config::CommonFlags;

/// These say what a controller does. The rest say where things are for one process, and whoever can write a Lease must
/// not choose those for somebody else's command.
const PUBLISHED: [&str; 15] = [
    "cluster-name",
    "load-balancer-class",
    "default-reclaim-policy",
    "default-annotation",
    "forbid-public-services",
    "drain-cordoned-nodes",
    "node-filter-requirements",
    "controllers",
    "allocate-node-cidrs",
    "configure-cloud-routes",
    "cluster-cidr",
    "service-cluster-ip-range",
    "cidr-allocator-type",
    "node-cidr-mask-size-ipv4",
    "node-cidr-mask-size-ipv6",
];

/// Each as `--name=value`. It must be flattened in before [`CommonFlags`], which takes the values away.
#[derive(Clone, Debug, Default)]
pub struct Given(Vec<OsString>);

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    flags: CommonFlags,
}

impl Given {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|flag| is_named(&flag.to_string_lossy(), name))
    }

    pub fn to_publish(&self) -> Vec<String> {
        self.0.iter().map(|flag| flag.to_string_lossy().into_owned()).filter(|flag| is_published(flag)).collect()
    }

    /// A leader's flags, overridden by these. Default annotations add up.
    pub fn over(&self, published: &[String]) -> Result<CommonFlags, clap::Error> {
        let is_replaced = |name: &str| self.has(name) && name != "default-annotation";
        let holds = |flag: &&String| PUBLISHED.iter().any(|name| is_named(flag, name) && !is_replaced(name));
        let published = published.iter().filter(holds).map(OsString::from);
        Ok(Line::try_parse_from(["azlb".into()].into_iter().chain(published).chain(self.0.clone()))?.flags)
    }
}

fn is_named(flag: &str, name: &str) -> bool {
    flag.starts_with(&format!("--{name}="))
}

fn is_published(flag: &str) -> bool {
    PUBLISHED.iter().any(|name| is_named(flag, name))
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let common = CommonFlags::augment_args(Command::new("common"));
        let typed = common.get_arguments().filter_map(|arg| {
            let id = arg.get_id().as_str();
            let name = arg.get_long().filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            Some(matches.get_raw(id)?.map(move |value| OsString::from_iter([format!("--{name}=").as_ref(), value])))
        });
        Ok(Self(typed.flatten().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

#[test]
fn every_default_annotation_is_published_and_a_command_adds_its_own() {
    let given = |flags: &[&str]| {
        let matches = CommonFlags::augment_args(Command::new("azlb").no_binary_name(true)).get_matches_from(flags);
        Given::from_arg_matches(&matches).unwrap()
    };
    let leader = given(&["--default-annotation=a=1", "--default-annotation", "b=x=1,y=2", "--forbid-public-services"]);
    let policy = given(&["--default-annotation=a=2"]).over(&leader.to_publish()).unwrap().policy();
    assert_eq!(serde_json::json!(policy.defaults), serde_json::json!({"a": "2", "b": "x=1,y=2"}));
    assert!(policy.forbids_public);
}
