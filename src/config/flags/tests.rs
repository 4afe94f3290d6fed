use clap::{CommandFactory, Parser};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Parser)]
struct Controller {
    #[command(flatten)]
    flags: Flags,
}

#[derive(Parser)]
struct Plan {
    #[command(flatten)]
    flags: CommandFlags,
}

fn parse(line: &str) -> Result<Flags, String> {
    let arguments =
        normalize_arguments(["azlb", "--cloud-config=azure.json"].into_iter().chain(line.split_whitespace()));
    Controller::try_parse_from(arguments).map(|parsed| parsed.flags).map_err(|error| error.to_string())
}

/// The warnings, or the refusal.
fn validate(line: &str) -> Result<String, String> {
    parse(line)?.validate().map(|warnings| warnings.join("\n")).map_err(|error| error.to_string())
}

#[test]
fn defaults() {
    let flags = parse("").unwrap();
    assert_eq!(flags.common.owner(), Owner::new("kubernetes", None));
    assert_eq!(
        (flags.lease_name().as_str(), flags.election.namespace.as_str()),
        ("cloud-controller-manager", "kube-system")
    );
    assert_eq!(parse("--controllers=service").unwrap().lease_name(), "azlb");
    assert_eq!((flags.resync_period.as_secs(), flags.serving.secure_port, flags.kube_api_qps), (60, 10258, None));
    assert!(flags.election.enabled && !flags.dry_run && flags.common.node_filter_requirements.is_empty());
    assert_eq!(parse("--load-balancer-class azlb/standard").unwrap().lease_name(), "azlb-standard");
}

#[test]
fn upstreams_spellings_work() {
    for line in ["-v 2", "-v=2", "-v2", "--v 2", "--v=9 --v=2"] {
        assert_eq!(parse(line).unwrap().common.verbosity, 2, "{line}");
    }
    for (line, on) in
        [("--dry-run", true), ("--dry_run=T", true), ("--dry-run=1", true), ("--dry-run --dry-run=False", false)]
    {
        assert_eq!(parse(line).unwrap().dry_run, on, "{line}");
    }
    assert_eq!(parse("--cluster_name=a_b").unwrap().common.cluster_name, "a_b");
    assert_eq!(parse("--logging-format=JSON").unwrap().log_format, LogFormat::Json);
}

#[test]
fn an_empty_value_is_none() {
    let flags = parse("--cloud-config= --kubeconfig= --load-balancer-class= --cloud-config-secret-name=azure").unwrap();
    assert_eq!((&flags.common.kubeconfig, &flags.common.load_balancer_class), (&None, &None));
    assert_eq!(flags.common.source().unwrap().to_string(), "Secret kube-system/azure, key cloud-config");
}

#[test]
fn flags_of_other_controllers_pass_quietly() {
    let line = "--controllers=service-lb-controller --allocate-node-cidrs=true --configure-cloud-routes=true \
                --cloud-provider=azure --cluster-cidr=10.244.0.0/16 --route-reconciliation-period=10s --profiling=false \
                --min-resync-period=12h0m0s --leader-elect-resource-lock=leases --leader-elect-resource-lock=leases \
                --concurrent-service-syncs=1 --node-status-update-frequency 5m --logtostderr --feature-gates= \
                --authentication-token-webhook-cache-ttl=10000ms";
    assert_eq!(validate(line), Ok(String::new()));
}

#[test]
fn upstreams_chart_starts_all_but_cloud_node() {
    let chart = "--allocate-node-cidrs=true --configure-cloud-routes=true --cluster-cidr=fd00::1/56,10.244.0.0/16";
    let chosen = |more: &str| parse(&format!("{chart} {more}")).unwrap().common.chosen_controllers();
    assert_eq!(validate(chart), Ok(String::new()));
    let all = chosen("--controllers=*");
    assert!(all.services && all.lifecycle.is_some() && all.routes.is_some() && all.initialise.is_none());
    assert_eq!(format!("{:?}", all.ranges.unwrap().pools), "[(fd00::/56, 64), (10.244.0.0/16, 24)]");
    assert!(chosen("--controllers=*,cloud-node").initialise.is_some());
    assert!(!chosen("--controllers=service").write_nodes() && !chosen("--load-balancer-class=azlb/a").write_nodes());
}

#[test]
fn the_first_mention_of_a_controller_decides() {
    let others =
        "--cluster-cidr=10.0.0.0/8 --controllers -route,-cloud-node --controllers=-cloud-node-lifecycle,*,route";
    assert_eq!(validate(others), Ok(String::new()));
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    for (line, said) in [
        ("", "route controller"),
        ("--leader-elect-resource-name=azlb", "pass --controllers=service"),
        ("--load-balancer-class=azlb/a --controllers=*,route", "names route, which does not run"),
        ("--allocate-node-cidrs --cluster-cidr=10.0.0.0/8 --node-cidr-mask-size=26", "--node-cidr-mask-size=26"),
        ("--kube-api-burst=50", "without --kube-api-qps"),
        ("--profiling", "--profiling=true"),
        ("--tls-min-version=VersionTLS13", "--tls-min-version"),
        ("--controllers=service --leader-elect-resource-name=cloud-controller-manager", "never work at the same time"),
        ("--cloud-config-secret-name=azure", "beside --cloud-config"),
    ] {
        assert!(validate(line).unwrap().contains(said), "{line}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    for (line, said) in [
        ("--controllers=* --configure-cloud-routes=true --allocate-node-cidrs=true", "route controller"),
        ("--controllers=service,route", "needs --cluster-cidr"),
        ("--controllers=*,-route --allocate-node-cidrs", "--allocate-node-cidrs needs"),
        ("--controllers=-service", "nothing to run"),
        ("--cluster-cidr=10.244.0.0", "holds \"10.244.0.0\""),
        ("--cluster-cidr=10.1.0.0/16,10.2.0.0/16", "at most one IPv4"),
        ("--cluster-cidr=10.0.0.0/25 --allocate-node-cidrs", "use 25 to 32"),
        ("--cluster-cidr=10.0.0.0/8 --allocate-node-cidrs --cidr-allocator-type=Cloud", "use RangeAllocator"),
        ("--node-monitor-period=0", "100ms or more"),
        ("--controllers=service,-rout", "\"-rout\""),
        ("--cloud-provider=aws", "--cloud-provider=aws"),
        ("--cloud-config=", "no cloud config"),
        ("--leader-elect-resource-lock=endpoints", "use leases"),
        ("--leader-elect-lease-duration=10s", "--leader-elect-lease-duration is 10s"),
        ("--leader-elect-retry-period=9s", "--leader-elect-renew-deadline is 10s"),
        ("--leader-elect-retry-period=0", "--leader-elect-retry-period is 0"),
        ("--leader-elect-resource-name=aks-managed-resource-locker", "guards writes"),
        ("--leader-elect-resource-name=cloud-controller-manager --load-balancer-class=azlb/a", "runs beside"),
        ("--tls-cert-file=a.crt", "go together"),
        ("--resync-period=0", "1s or more"),
        ("--min-resync-period=12", "such as 500ms"),
        ("--dry-run=maybe", "true or false"),
        ("--cluster-name=a/b", "letters, digits"),
        ("--load-balancer-class=a/b/c", "azlb/standard"),
        ("--default-reclaim-policy=keep", "Delete or Retain"),
        ("--node-filter-requirements=a=b=c", "label value"),
    ] {
        assert!(validate(line).unwrap_err().contains(said), "{line}");
    }
}

#[test]
fn commands_fall_back_to_the_azure_cli() {
    assert_eq!(Plan::parse_from(["plan"]).flags.login(), Login::ConfiguredOrAzureCli);
    assert_eq!(Plan::parse_from(["plan", "--azure-cli"]).flags.login(), Login::AzureCli);
}

#[test]
fn the_manual_lists_every_visible_flag() {
    let manual = include_str!("../../../docs/configuration.md");
    for command in [Controller::command(), Plan::command()] {
        for name in command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(clap::Arg::get_long) {
            assert!(manual.contains(&format!("`--{name}`")), "--{name}");
        }
    }
}

#[test]
fn durations_are_gos() {
    for (text, milliseconds) in [("0", 0), ("1.5s", 1500), (".5m", 30_000), ("+1h2m", 3_720_000), ("2000µs", 2)] {
        assert_eq!(values::duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
    }
    for text in ["", "5", "s", "1d", "-1s", "1.2.3s", "1 s", "1m5", "2562048h"] {
        assert!(values::duration(text).is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_duration_overflows(text in r"([0-9]{0,45}\.?[0-9]{0,45}(h|ns|µs|é)){1,3}") {
        prop_assert!(values::duration(&text).ok().is_none_or(|duration| duration.as_nanos() <= i64::MAX as u128));
    }
}
