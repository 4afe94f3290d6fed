use std::{fs, io};

use clap::Parser;

use super::assert_says;
use crate::commands::check::{CheckArgs, run};
use crate::commands::outcome::Outcome::{self, Clean, Failed, Findings};

const PREFIX: &str = "service.beta.kubernetes.io/azure";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: CheckArgs,
}

fn args(words: &[&str]) -> CheckArgs {
    Line::parse_from(["check"].iter().chain(words)).args
}

/// The findings, and then the errors.
fn check(words: &[&str], stdin: &str) -> (Outcome, String) {
    let (mut out, mut errors) = (Vec::new(), Vec::new());
    let outcome = run(&args(words), &mut stdin.as_bytes(), &mut out, &mut errors).unwrap();
    (outcome, String::from_utf8([out, errors].concat()).unwrap())
}

fn piped(stdin: &str) -> (Outcome, String) {
    check(&["-f", "-"], stdin)
}

fn service(annotations: &str, class: &str) -> String {
    let spec = format!("{{type: LoadBalancer, loadBalancerClass: {class}, ports: [{{port: 80}}]}}");
    format!("kind: Service\nmetadata: {{name: web, annotations: {{{annotations}}}}}\nspec: {spec}\n---\n")
}

/// `metadata` starts on line 4.
fn block(metadata: &str, spec: &str) -> String {
    format!(
        "kind: Service\nmetadata:\n  name: web\n{metadata}spec:\n  type: LoadBalancer\n  ports:\n  - port: 80\n{spec}"
    )
}

#[test]
fn findings_name_file_line_service_and_key() {
    let (outcome, said) = check(&["-f", "testdata/manifests"], "");
    assert_eq!((outcome, said.as_str()), (Findings, include_str!("../../../testdata/manifests/findings.txt")));
}

#[test]
fn the_class_chooses_the_services() {
    let all = ["null", "azlb/standard", "azlb/edge", "other/class"].map(|class| service("azlb/paused: x", class));
    assert_says(&piped(&all.concat()).1, &["3 findings in 3 LoadBalancer Services. Not checked: 1 Service"]);
    let (_, said) = check(&["-f", "-", "--load-balancer-class=other/class"], &all.concat());
    assert_says(&said, &["1 finding in 1 LoadBalancer Service. Not checked: 3 Services"]);
}

#[test]
fn a_misspelt_class_is_pointed_out() {
    for class in ["azlb/standrad", "azbl/standard", "azlb/Standard"] {
        let (outcome, said) = piped(&service("", class));
        assert!(outcome == Findings && said.contains("misspelling of azlb/standard"), "{said}");
    }
    let among = |class| check(&["-f", "-", "--load-balancer-class=azlb/edge-1"], &service("", class)).0;
    assert_eq!(["azlb/egde-1", "azlb/edge-2", "azlb/standard"].map(among), [Findings, Clean, Clean]);
}

#[test]
fn what_kubectl_refuses_or_loses_is_found() {
    let internal = format!("{PREFIX}-load-balancer-internal");
    for (metadata, spec, expected) in [
        (
            format!("  annotations:\n    {internal}: 'true'\n  annotations:\n    a: b\n"),
            "",
            "the one on line 4 is lost",
        ),
        ("  annotations:\n    a: b\n    a: c\n".into(), "", ":6: default/web: a: is given again"),
        (format!("  labels:\n    {internal}: 'true'\n"), "", "is under metadata.labels"),
        (format!("  annotations:\n  {internal}: 'true'\n"), "", "indent it under metadata.annotations"),
        (format!("  annotations:\n    {internal}: true\n"), "", "write \"true\""),
        ("  labels: {version: 1.10}\n".into(), "", "metadata.labels.version: 1.10 is not text"),
        ("  anotations: {}\n".into(), "", "the nearest is annotations"),
        (String::new(), "  annotations: {}\n", "it belongs under metadata"),
        (String::new(), "  loadBalancerSourceRange: []\n", "the nearest is loadBalancerSourceRanges"),
        (String::new(), "    externalTrafficPolicy: Local\n", "it belongs under spec"),
        (String::new(), "    nodePort: '30080'\n", "spec.ports.nodePort: is a number in quotes"),
        (String::new(), "  selector: {azlb/paused: x}\n", "is under spec.selector"),
    ] {
        let (outcome, said) = piped(&block(&metadata, spec));
        assert!(outcome == Findings && said.contains(expected) && said.contains("\n1 finding in"), "{said}");
    }
    assert_says(
        &piped("kind: Service\nspec: {tpye: LoadBalancer}").1,
        &["the nearest is type", "metadata.name: is missing"],
    );
    let sound = "  labels: &l {a: 1.2.3, b: !!str 1, c: 2024-01-01}\n  annotations: {<<: *l, a: x}\n  uid: x\n";
    assert_eq!(piped(&block(sound, "status: {loadBalancer: {}}\n")).0, Clean);
}

#[test]
fn empty_input_is_an_error() {
    for nothing in ["", "# Source: a.yaml\n---\n", "{}"] {
        assert_eq!(piped(nothing).0, Failed, "{nothing:?}");
        assert_eq!(check(&["-f", "testdata/manifests/healthy.yaml", "-"], nothing).0, Failed);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(check(&["-f", file.path().to_str().unwrap()], "").0, Failed);
    assert_eq!(piped("kind: ConfigMap").0, Clean);
}

#[test]
fn it_goes_on_past_what_it_cannot_read() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("chart/templates")).unwrap();
    let with = |file: &str, text: &str| {
        fs::write(root.path().join(file), text).unwrap();
        check(&["-f", root.path().to_str().unwrap()], "")
    };
    assert_eq!(with("chart/Chart.yaml", "name: shop").0, Clean);
    assert_eq!(with("chart/templates/a.yaml", "{{- if .Values.a }}\nkind: Service\n{{- end }}").0, Findings);
    assert_says(&with("web.yaml", &service("azlb/paused: x", "null")).1, &["helm template", "azlb/paused"]);
    let (outcome, said) = with("broken.yaml", "a: [");
    assert_eq!(outcome, Failed);
    assert_says(&said, &["broken.yaml:1: is not valid YAML", "azlb/paused"]);
}

#[test]
fn long_values_are_cut() {
    let long = "x".repeat(1 << 20);
    let explicit_key = format!("  ? {long}\n  : a\n");
    for text in [
        block("", "").replace("LoadBalancer", &long),
        block("", &format!("  loadBalancerSourceRanges: {long}\n")),
        block("", &explicit_key),
        block(&explicit_key, "").replace("web", &long),
        format!("kind: é{long}"),
    ] {
        let (outcome, said) = piped(&text);
        assert!(outcome != Clean && said.len() < 1000, "{} bytes", said.len());
    }
}

#[test]
fn what_some_cluster_could_serve_passes() {
    let link = format!("{PREFIX}-load-balancer-internal: 'true', {PREFIX}-pls-create: 'true'");
    for annotations in [&link, "azlb/node-selector: a=b", &format!("{PREFIX}-load-balancer-configurations: b")] {
        assert_eq!(piped(&service(annotations, "null")), (Clean, "0 findings in 1 LoadBalancer Service.\n".into()));
    }
    assert_eq!(piped(&service(&link, "azlb/standard")).0, Findings);
}

#[test]
fn a_cloud_config_adds_its_warnings_and_what_its_cluster_cannot_serve() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let keys = "subscriptionId location resourceGroup vnetName subnetName securityGroupName vnetResourceGrup";
    fs::write(&config, keys.split(' ').flat_map(|key| [key, ": x\n"]).collect::<String>()).unwrap();
    let services = ["null", "azlb/standard"].map(|class| service("azlb/node-selector: a=b", class)).concat();
    let (_, said) = check(&["-f", "-", "--cloud-config", config.path().to_str().unwrap()], &services);
    assert_says(&said, &["vnetResourceGrup", "<stdin>:2: ", "nodeIP", "2 findings"]);
}

#[test]
fn control_characters_are_escaped() {
    let (_, said) = piped(&service(r#"azlb/paused: "a\e[2J\nb""#, "null"));
    assert!(said.contains(r"a\u{1b}[2J\nb"), "{said}");
}

#[test]
fn a_closed_pipe_keeps_the_verdict_and_a_full_disk_is_an_error() {
    let (reader, mut closed) = io::pipe().unwrap();
    drop(reader);
    let args = args(&["-f", "testdata/manifests/list.json"]);
    assert_eq!(run(&args, &mut io::empty(), &mut closed, &mut io::sink()).unwrap(), Findings);
    assert!(run(&args, &mut io::empty(), &mut &mut [0u8; 8][..], &mut io::sink()).is_err());
}
