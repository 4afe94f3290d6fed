//! `check`: what the controller would say about manifests, without a cluster or Azure.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use clap::{Arg, Args};

use super::class;
use super::manifests::{self, Manifest, Reading, Slip};
use super::outcome::{Failure, Outcome};
use super::page::{clipped, counted};
use crate::config::{CloudConfig, CommonFlags, Login, Settings};
use crate::intent::{self, Finding};
use crate::model::{Owner, is_dns_name, misspelt_class, printable};

pub const EXAMPLES: &str = "\
Examples:
  cloud-controller-manager check -f service.yaml
  cloud-controller-manager check -f deploy/ --cloud-config=azure.json
  helm template ./chart | cloud-controller-manager check -f -

The exit status is 0 without findings, 1 with findings, and 2 after an error.";

#[derive(Args, Clone, Debug)]
#[command(mut_args(as_check_uses_it))]
pub struct CheckArgs {
    /// A manifest, a directory of them, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: CommonFlags,
}

/// One set of flags works for every command, but the help shows only those that matter here.
fn as_check_uses_it(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "files" | "default_annotation" | "forbid_public_services" => arg,
        "cloud_config" => arg.help("Also report what the cluster with this cloud config cannot serve"),
        "load_balancer_class" => arg.help("Check only this class [default: no class, and every azlb/ class]"),
        _ => arg.hide(true),
    }
}

/// Prints each finding on a line, then a summary. What cannot be read goes to `errors`, and the rest is checked.
pub fn run(
    args: &CheckArgs,
    stdin: &mut dyn Read,
    out: &mut dyn Write,
    errors: &mut dyn Write,
) -> Result<Outcome, Failure> {
    // With this login the file needs no credential of its own. Nobody signs in.
    let config = args.common.cloud_config.as_ref().map(|path| CloudConfig::load(path, &args.common, Login::AzureCli));
    let (settings, mut lines) = config.transpose()?.map_or((None, Vec::new()), |it| (Some(it.settings), it.warnings));
    intent::check_defaults(&args.common.policy(), settings.as_ref())?;
    let Reading { manifests, errors: unread, .. } = manifests::read_all(&args.files, stdin);
    let (templates, broken): (Vec<_>, Vec<_>) = unread.into_iter().partition(|error| error.is_template);
    lines.extend(templates.iter().map(ToString::to_string));
    let (mut checked, mut skipped) = (0, 0);
    for manifest in &manifests {
        let slips = args.review(manifest, settings.as_ref());
        if class::is_load_balancer(&manifest.service) {
            *(if slips.is_some() { &mut checked } else { &mut skipped }) += 1;
        }
        let service = intent::key_of(&manifest.service);
        for Slip { line, key, message } in slips.into_iter().flatten() {
            let (service, key) = (clipped(service.as_str()), clipped(&key));
            lines.push(printable(&format!("{}:{line}: {service}: {key}: {message}", manifest.file)).into_owned());
        }
    }
    let outcome = if broken.is_empty() { Outcome::of(!lines.is_empty()) } else { Outcome::Failed };
    let mut summary = format!("{} in {}.", counted(lines.len(), "finding"), counted(checked, "LoadBalancer Service"));
    if skipped > 0 {
        summary += &format!(" Not checked: {} of another class.", counted(skipped, "Service"));
    }
    lines.extend((broken.is_empty() || !lines.is_empty() || checked > 0).then_some(summary));
    let printed = lines.iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush());
    broken.iter().for_each(|error| _ = writeln!(errors, "error: {error}"));
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the findings: {error}").into())
        }
        _ => Ok(outcome),
    }
}

impl CheckArgs {
    /// In the order of the file. `None` for a Service of a class that is not to be checked.
    fn review(&self, manifest: &Manifest, settings: Option<&Settings>) -> Option<Vec<Slip>> {
        let (own, asked) = (class::of(&manifest.service), self.common.load_balancer_class.as_deref());
        let misspelling = own.and_then(|own| misspelt_class(own, asked.unwrap_or(class::USUAL)));
        let class = if misspelling.is_some() { own } else { asked.or(own.filter(|own| class::is_azlb(own))) };
        let settings = settings.filter(|settings| settings.owner.class() == class);
        let owner = Owner::new(&self.common.cluster_name, class);
        let findings = intent::review(&manifest.service, &owner, settings, &self.common.policy());
        if findings.is_none() && class::is_load_balancer(&manifest.service) {
            return None;
        }
        let findings = findings.into_iter().flatten().map(|Finding { key, message, .. }| (key, message));
        let findings = findings.chain(misspelling.map(|message| ("spec.loadBalancerClass".to_owned(), message)));
        let mut slips = manifest.slips.clone();
        slips.extend(findings.map(|(key, message)| Slip { line: manifest.line_of(&key), key, message }));
        if !manifest.service.metadata.name.as_deref().is_some_and(is_dns_name) {
            let message = "is missing or not valid; use lower-case letters, digits and hyphens".to_owned();
            slips.push(Slip { line: manifest.line, key: "metadata.name".to_owned(), message });
        }
        slips.sort_by_key(|slip| slip.line);
        Some(slips)
    }
}
