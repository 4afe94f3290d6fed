use clap::Parser;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::config::{Cloud, Credential, ManagedIdentity, PoolKind, Secret, SharedProbe};
use crate::model::{ResourceGroup, Tags};

const JSON: &str = include_str!("../../../testdata/config/azure.json");
const YAML: &str = include_str!("../../../testdata/config/azure.yaml");
const SEVERAL: &str = "multipleStandardLoadBalancerConfigurations";

fn flags(arguments: &[&str]) -> CommonFlags {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: CommonFlags,
    }
    Line::parse_from(["azlb"].iter().chain(arguments)).flags
}

fn parse(bytes: impl AsRef<[u8]>) -> Result<CloudConfig, String> {
    CloudConfig::parse(bytes.as_ref(), "azure.json", &flags(&[]), Login::Configured, &|_| None)
        .map_err(|e| e.to_string())
}

/// The least that is valid, with these keys on top.
fn with(keys: Value) -> String {
    let mut config = json!({
        "subscriptionId": "s", "resourceGroup": "RG", "location": "East US", "vnetName": "vnet", "subnetName": "nodes",
        "securityGroupName": "nsg", "tenantId": "t", "aadClientId": "c", "aadClientSecret": "hunter2",
    });
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    config.to_string()
}

fn run(keys: Value, arguments: &[&str], login: Login, variables: &[(&str, &str)]) -> Result<CloudConfig, String> {
    let environment =
        |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    CloudConfig::parse(with(keys).as_bytes(), "azure.json", &flags(arguments), login, &environment)
        .map_err(|e| e.to_string())
}

#[test]
fn the_keys_of_nodes_and_routes_count_only_for_their_controllers() {
    let read = |keys, line: &[&str]| run(keys, line, Login::Configured, &[]);
    let keys = json!({
        "routeTableName": "pods", "routeTableResourceGroup": "net", "networkResourceSubscriptionID": "n",
        "routeUpdateWaitingInSeconds": 0, "nodeInstanceNotFoundGracePeriodInSeconds": 0,
    });
    let with_routes = ["--cluster-cidr=10.244.0.0/16"];
    let controllers = read(keys, &with_routes).unwrap().settings.controllers;
    let (routes, lifecycle) = (controllers.routes.unwrap(), controllers.lifecycle.unwrap());
    assert_eq!(routes.table.unwrap().group(), ResourceGroup::new("n", "net"));
    assert_eq!((routes.wait.as_secs(), lifecycle.grace.as_secs()), (30, 0));
    assert!(read(json!({}), &with_routes).unwrap().warnings[0].contains("routeTableName is missing"));
    let bad = json!({"routeTableName": "a/b", "nodeInstanceNotFoundGracePeriodInSeconds": "5m"});
    assert!(read(bad.clone(), &with_routes).unwrap_err().contains("whole number of seconds"));
    assert!(read(bad, &["--controllers=service"]).is_ok());
}

#[test]
fn the_least_config_gives_the_defaults() {
    let config = parse(with(json!({"tagsMap": null, "loadBalancerName": "", SEVERAL: [], "later": {"a": 1}}))).unwrap();
    let defaults = Settings::with_defaults(flags(&[]).owner(), &ResourceGroup::new("s", "rg"));
    assert_eq!(config.settings, Settings { controllers: flags(&[]).chosen_controllers(), ..defaults });
    assert_eq!((config.connection.cloud, config.disabled, config.warnings), (Cloud::Public, false, vec![]));
}

#[test]
fn a_subnet_is_optional() {
    assert_eq!(parse(with(json!({"subnetName": ""}))).unwrap().settings.subnet_id(None), None);
}

#[test]
fn an_unnamed_cloud_is_that_of_the_workload_identity() {
    for (name, authority, cloud) in [
        ("", "https://login.chinacloudapi.cn/", Cloud::China),
        ("", "https://login.microsoftonline.us", Cloud::UsGovernment),
        ("", "https://login.microsoftonline.com/", Cloud::Public),
        ("AzureChinaCloud", "https://login.microsoftonline.com/", Cloud::China),
    ] {
        let config = run(json!({"cloud": name}), &[], Login::Configured, &[("AZURE_AUTHORITY_HOST", authority)]);
        assert_eq!(config.unwrap().connection.cloud, cloud, "{authority}");
    }
}

#[test]
fn every_way_to_save_the_sample_gives_the_same() {
    let clean = parse(JSON).unwrap();
    let tags = [("team", "shop"), ("cost-center", "0042"), ("site", "Zürich"), ("year", "2026")];
    assert_eq!(clean.settings.tags, Tags::from_iter(tags));
    let edge = &clean.settings.balancers[1];
    assert_eq!((edge.allow_placement, edge.node_selector.clone()), (false, "zone in (1,2)".parse().ok()));
    assert_eq!((clean.settings.instance_batch, clean.settings.exclude_control_plane), (Some(20), false));
    for text in [
        JSON,
        YAML,
        &JSON.replace("10.5", "10.5,"),
        &JSON.replace("  ", "\t").replace(": ", ":\t"),
        &JSON.replace(": ", ":"),
        &format!("---\n{YAML}---\n"),
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("subscriptionId", "SubscriptionID"));
        assert_eq!(parse(text).as_ref(), Ok(&clean));
        assert_eq!(parse(&windows).as_ref(), Ok(&clean));
        assert_eq!(parse(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).as_ref(), Ok(&clean));
    }
}

#[test]
fn every_escape_of_json_is_read() {
    let config = parse(with(json!({"tags": "a=TEXT"})).replace("TEXT", r"\/\u00e9\ud83d\ude00")).unwrap();
    assert_eq!(config.settings.tags.get("a"), Some("/é😀"));
}

#[test]
fn each_resource_has_its_scope() {
    let keys =
        json!({"networkResourceSubscriptionID": "n", "loadBalancerResourceGroup": "edge", "vnetResourceGroup": "net"});
    let settings = parse(with(keys)).unwrap().settings;
    assert_eq!([&settings.machine_group, &settings.private_link_group], [&ResourceGroup::new("s", "rg"); 2]);
    assert_eq!(settings.public_ip_group, ResourceGroup::new("n", "rg"));
    assert_eq!(settings.balancer_group, ResourceGroup::new("n", "edge"));
    assert!(settings.virtual_network.as_str().starts_with("/subscriptions/n/resourceGroups/net/"));
    assert!(settings.security_group.as_str().starts_with("/subscriptions/n/resourceGroups/rg/"));
}

#[test]
fn optional_keys_reach_the_settings() {
    let config = parse(with(json!({
        "loadBalancerName": "front", "extendedLocationName": "la1", "extendedLocationType": "edgeZone",
        "clusterServiceLoadBalancerHealthProbeMode": "Shared", "clusterServiceSharedLoadBalancerHealthProbePort": 0.0,
        "preConfiguredBackendPoolLoadBalancerTypes": "external", "systemTags": "a, b,", "disableCloudProvider": "True",
        "enableIPTagMutationForExistingPublicIP": true, "enableMigrateToIPBasedBackendPoolAPI": true,
    })))
    .unwrap();
    let settings = config.settings;
    assert_eq!((settings.balancers[0].name.as_str(), settings.edge_zone.as_deref()), ("front", Some("la1")));
    assert_eq!(settings.shared_probe, Some(SharedProbe { port: 10256, path: "/healthz".into() }));
    assert_eq!(settings.system_tags, ["a", "b"]);
    assert!(settings.preconfigured.public && !settings.preconfigured.internal);
    assert!(config.disabled && settings.edit_ip_tags && settings.use_migration_api);
}

#[test]
fn a_bad_value_is_named_with_what_is_allowed() {
    for (key, value, said) in [
        ("subscriptionId", json!(""), "missing"),
        ("resourceGroup", json!("a/../b"), "\"a/../b\""),
        ("vnetName", json!(["a"]), "a list"),
        ("loadBalancerSku", json!("standrad"), "\"standrad\": use standard"),
        ("loadBalancerSku", json!("Basic"), "retired"),
        ("loadBalancerName", json!("a".repeat(72)), "at most 71"),
        ("loadBalancerBackendPoolConfigurationType", json!("podIP"), "not supported"),
        ("serviceGatewayEnabled", json!(true), "not supported"),
        ("disableOutboundSNAT", json!("\u{1b}[2J"), "\"\\u{1b}[2J\": use true or false"),
        ("cloud", json!("AzureStackCloud"), "Azure Stack"),
        ("cloud", json!("AzureGermanCloud"), "resourceManagerEndpoint"),
        ("resourceManagerEndpoint", json!("http://arm.example"), "https://"),
        ("networkResourceTenantID", json!("other"), "cross-tenant"),
        ("auxiliaryTokenProvider", json!({"vaultName": "v"}), "Key Vault"),
        ("tags", json!("k8s-azure-service=a/b"), "who owns"),
        ("tagsMap", json!({"a/b": "c"}), "\"a/b\""),
        ("tagsMap", Value::from_iter((0..49).map(|n| (n.to_string(), n))), "at most 48"),
    ] {
        let error = parse(with(json!({key: value}))).unwrap_err();
        assert!(error.contains("azure.json") && error.contains(key) && error.contains(said), "{error}");
    }
}

#[test]
fn several_balancers_are_checked() {
    for (from, to, said) in [
        ("nodeIP", "nodeIPConfiguration", "to be nodeIP"),
        ("name: kubernetes", "name: main", "the cluster's, \"kubernetes\""),
        ("&edge edge", "&edge Kubernetes-internal", "[1].name is"),
        ("*edge", "SYSTEM", "[1].primaryVMSet is \"SYSTEM\""),
        ("*edge", "", "[1].primaryVMSet is missing"),
        ("operator: In", "operator: Is", "matchExpressions[0]: the operator"),
        ("nodeSelector: {}", "nodeSelector: {tier: edge}", "[0].nodeSelector.tier"),
    ] {
        let error = parse(YAML.replace(from, to)).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn what_is_ignored_gets_a_warning() {
    for (line, said) in [
        ("loadBalancerName: front", "loadBalancerName has no effect"),
        ("extendedLocationName: la1", "only together"),
        ("disableOutbondSNAT: true", "did you mean disableOutboundSNAT?"),
        ("subnetName: other", "subnetName is set more than once"),
        ("TAGS: a=b,c", "\"c\" is not of the form"),
    ] {
        let warnings = parse(format!("{YAML}{line}")).unwrap().warnings.join("\n");
        assert!(warnings.contains(said), "{warnings}");
    }
}

#[test]
fn flags_and_keys_must_agree() {
    let with_flags = |arguments: &[&str]| run(json!({}), arguments, Login::Configured, &[]);
    let classed = with_flags(&["--load-balancer-class=azlb/standard", "--drain-cordoned-nodes"]).unwrap().settings;
    assert!(classed.pool_kind == PoolKind::Addresses && classed.disable_outbound_snat && classed.drain_cordoned_nodes);
    assert!(with_flags(&["--drain-cordoned-nodes"]).unwrap_err().contains("needs IP-based pools"));
    let long = |length| format!("--cluster-name={}", "c".repeat(length));
    assert!(with_flags(&[&long(66)]).is_ok() && with_flags(&[&long(67)]).unwrap_err().contains("at most 66"));
    assert!(with_flags(&[&long(58), "--load-balancer-class=azlb/standard"]).unwrap_err().contains("at most 57"));
}

#[test]
fn the_first_configured_credential_wins() {
    let credential =
        |keys, variables: &[_]| run(keys, &[], Login::Configured, variables).unwrap().connection.credential;
    let (tenant, client) = ("t".to_owned(), "c".to_owned());
    let managed = |id| json!({"useManagedIdentityExtension": true, "userAssignedIdentityID": id});
    assert_eq!(
        credential(managed(""), &[("AZURE_FEDERATED_TOKEN_FILE", "/token"), ("AZURE_CLIENT_ID", "pod")]),
        Credential::Workload { tenant: tenant.clone(), client: "pod".into(), token_file: "/token".into() }
    );
    for (id, identity) in [
        ("", ManagedIdentity::SystemAssigned),
        ("id", ManagedIdentity::ClientId("id".into())),
        ("/SUBSCRIPTIONS/s", ManagedIdentity::ResourceId("/SUBSCRIPTIONS/s".into())),
    ] {
        assert_eq!(credential(managed(id), &[]), Credential::Managed(identity));
    }
    assert_eq!(
        credential(json!({"aadClientCertPath": "/a.pem"}), &[("AZURE_CLIENT_SECRET", "new"), ("AZURE_TENANT_ID", "")]),
        Credential::Secret { tenant: tenant.clone(), client: client.clone(), secret: Secret::new("new") }
    );
    assert_eq!(
        credential(json!({"aadClientSecret": "", "aadClientCertPath": "/a.pfx", "aadClientCertPassword": 1234}), &[]),
        Credential::Certificate { tenant, client, path: "/a.pfx".into(), password: Some(Secret::new("1234")) }
    );
}

#[test]
fn only_commands_use_the_azure_cli() {
    let credential = |keys, login| run(keys, &[], login, &[]).map(|config| config.connection.credential);
    let cli = Ok(Credential::AzureCli { tenant: Some("t".into()) });
    assert!(credential(json!({"aadClientSecret": ""}), Login::Configured).unwrap_err().contains("aadClientCertPath"));
    assert_eq!(credential(json!({"aadClientSecret": ""}), Login::ConfiguredOrAzureCli), cli);
    assert_ne!(credential(json!({}), Login::ConfiguredOrAzureCli), cli);
    assert_eq!(credential(json!({"useManagedIdentityExtension": true}), Login::AzureCli), cli);
    let identity_file = json!({"aadClientSecret": "", "aadMSIDataPlaneIdentityPath": "/id"});
    assert!(credential(identity_file, Login::Configured).unwrap_err().contains("identity credential files"));
}

#[test]
fn clouds_go_by_name_or_endpoint() {
    let cloud =
        |name, url| parse(with(json!({"cloud": name, "resourceManagerEndpoint": url}))).unwrap().connection.cloud;
    assert_eq!(cloud("AZURECHINACLOUD", ""), Cloud::China);
    assert_eq!(cloud("AzureUSGovernment", ""), Cloud::UsGovernment);
    assert_eq!(cloud("AzurePublicCloud", "https://management.azure.com"), Cloud::Public);
    let endpoint = "https://arm.example".parse().unwrap();
    assert_eq!(cloud("Own", "https://arm.example"), Cloud::Custom { endpoint, name: Some("Own".into()) });
}

#[test]
fn placeholders_are_named_at_once() {
    let keys = json!({"subscriptionId": "<subscription-id>", "vnetName": "<vnet>", "aadClientSecret": ""});
    let error = run(keys, &[], Login::Configured, &[("AZURE_CLIENT_ID", "<client-id>")]).unwrap_err();
    assert!(error.ends_with("placeholder in subscriptionId, vnetName, AZURE_CLIENT_ID"), "{error}");
}

#[test]
fn no_message_shows_a_secret() {
    for text in [
        "aadClientSecret: *hunter2",
        "aadClientSecret: !!int hunter2",
        "aadClientSecret: \"hunter2\nlocation: x",
        "{\"aadClientSecret\": \"hunter2\" \"location\": 1}",
        "aadClientSecret: [hunter2]",
        "aadClientSecret: <hunter2>",
        "resourceManagerEndpoint: https://me:hunter2@arm.example",
        "\"hunter2\"",
    ] {
        assert!(!parse(text).unwrap_err().contains("hunter2"), "{text}");
    }
    assert!(!format!("{:?}", parse(with(json!({}))).unwrap()).contains("hunter2"));
}

#[test]
fn unusable_files_are_refused_with_the_cause() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, vec![format!("*a{n}"); 9].join(","));
    for (text, said) in [
        (String::new(), "is empty"),
        ("a: 1\n---\nb: 2".into(), "several YAML documents"),
        ("a: 1\n b: 2".into(), "at line 2"),
        (JSON.replace("  \"vnetResourceGroup", "  // shared\n  \"vnetResourceGroup"), "not valid JSON"),
        (format!("// shop\n{JSON}"), "remove comments"),
        (" ".repeat(CloudConfig::LIMIT + 1), "1 MiB"),
        ("[".repeat(100_000), "limit"),
        ("- ".repeat(100_000), "nests deeper"),
        (format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>()), "aliases that expand"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(said), "{said}: {error}");
    }
    let missing = CloudConfig::load(Path::new("missing.json"), &flags(&[]), Login::Configured).unwrap_err();
    assert!(missing.to_string().contains("missing.json cannot be read"));
}

#[test]
fn the_manual_lists_every_key_and_its_example_is_valid() {
    let manual = include_str!("../../../docs/configuration.md");
    let report = Report::default();
    source::with_mapping(YAML, |root| {
        CloudConfig::read(&Section::root(root, &report), &flags(&[]), Login::Configured, &|_| None)
    })
    .unwrap();
    for key in report.known_keys.take() {
        assert!(manual.contains(&format!("`{key}`")), "{key}");
    }
    let example = manual.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    assert_eq!(parse(example).map(|config| config.warnings), Ok(vec![]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn arbitrary_bytes_get_a_printable_refusal(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
        prop_assert!(!parse(bytes).unwrap_err().contains(char::is_control));
    }

    #[test]
    fn a_damaged_sample_loads_or_names_its_file(
        sample in prop::sample::select(vec![JSON, YAML]),
        at in any::<prop::sample::Index>(),
        damage in r#"[\[\]{}:,"&*!#\n -~é]{1,3}"#,
    ) {
        let (head, tail) = sample.split_at(sample.floor_char_boundary(at.index(sample.len())));
        if let Err(error) = parse(format!("{head}{damage}{tail}")) {
            prop_assert!(error.starts_with("cloud config azure.json") && !error.contains(char::is_control));
        }
    }
}
