//! Addresses, access to them, and private links on them.

use super::*;
use crate::model::{Family, Tags};

const PREFIX: &str = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/publicIPPrefixes/block";
const RANGES: &str = "azure-allowed-ip-ranges";
const TAGS: &str = "azure-allowed-service-tags";
const DENY: (&str, &str) = ("azure-deny-all-except-load-balancer-source-ranges", "true");
const LINK: (&str, &str) = ("azure-pls-create", "true");

fn public(intent: Intent) -> PublicOptions {
    let Exposure::Public(options) = intent.exposure else { panic!("not public") };
    options
}

fn ranges(intent: Intent) -> Vec<String> {
    intent.access.unwrap().ranges.iter().map(ToString::to_string).collect()
}

#[test]
fn internal_is_true_in_any_case_and_never_guessed() {
    for (value, internal) in [("True", true), (" TRUE ", true), ("false", false), ("", false)] {
        assert_eq!(case(&[(INTERNAL.0, value)]).clean().is_internal(), internal, "{value}");
    }
    for value in ["yes", "1", "\"true\"", "0.0.0.0/0"] {
        case(&[(INTERNAL.0, value)]).refused(&[INTERNAL.0, value]);
    }
}

#[test]
fn pins_are_per_family() {
    let pinned = case(&[("azure-load-balancer-ipv6", "fd00::1")]).spec("loadBalancerIP", json!("192.0.2.1"));
    assert_eq!(pinned.service().selection.addresses.len(), 1);
    let addresses = pinned.spec("ipFamilyPolicy", json!("RequireDualStack")).service().selection.addresses;
    assert_eq!(addresses.values().map(ToString::to_string).collect::<Vec<_>>(), ["192.0.2.1", "fd00::1"]);

    let both = case(&[("azure-load-balancer-ipv4", "192.0.2.2")]).spec("loadBalancerIP", json!("192.0.2.1"));
    both.warned(&["spec.loadBalancerIP", "overrides"]);
    assert_eq!(both.service().selection.addresses[&Family::V4].to_string(), "192.0.2.2");
    case(&[("azure-load-balancer-ipv4", "fd00::1")]).refused(&["IPv4 address"]);
    case(&[]).spec("loadBalancerIP", json!("192.0.2")).refused(&["spec.loadBalancerIP"]);
}

#[test]
fn ipv6_alone_falls_back_to_the_plain_keys() {
    let named = |families| case(&[("azure-pip-name", "mine")]).spec("ipFamilies", families).service().selection;
    assert_eq!(named(json!(["IPv6"])).public_ip_names, [(Family::V6, "mine".to_owned())].into());
    assert_eq!(named(json!(["IPv6", "IPv4"])).public_ip_names, [(Family::V4, "mine".to_owned())].into());
    let prefixed = case(&[("azure-pip-prefix-id", PREFIX)]).spec("ipFamilies", json!(["IPv6"]));
    assert_eq!(public(prefixed.clean()).prefixes[&Family::V6].name(), "block");
}

#[test]
fn names_cannot_point_elsewhere() {
    for key in ["azure-pip-name", "azure-load-balancer-resource-group", "azure-pip-prefix-id", "azure-dns-label-name"] {
        case(&[(key, "../loadBalancers/kubernetes")]).refused(&[key]);
    }
    case(&[("azure-pip-prefix-id", &PREFIX.replace("Prefixes", "Addresses"))]).refused(&["public IP prefix"]);
}

#[test]
fn empty_values_clear_and_absent_ones_keep() {
    assert_eq!(public(case(&[]).clean()), PublicOptions::default());
    let cleared = public(case(&[("azure-dns-label-name", ""), ("azure-pip-ip-tags", "")]).clean());
    assert_eq!((cleared.dns_label, cleared.ip_tags), (Some(String::new()), Some(vec![])));
}

#[test]
fn tags_lose_only_their_bad_entries() {
    for bad in ["stray", "K8s-Azure-Service=x/y"] {
        let intent = case(&[("azure-pip-tags", &format!("team = web,{bad}"))]).warned(&[&bad[..5]]);
        assert_eq!(public(intent).tags, Tags::from_iter([("team", "web")]));
    }
    assert_eq!(public(case(&[("azure-pip-tags", " a=Null ")]).clean()).tags, Tags::from_iter([("a", "Null ")]));
    case(&[("azure-pip-tags", "a/b=c")]).refused(&["a/b"]);
    let ip_tags = public(case(&[("azure-pip-ip-tags", "b=1, a=2,b=3")]).clean()).ip_tags.unwrap();
    assert_eq!(ip_tags, [("a".into(), "2".into()), ("b".into(), "3".into())]);
}

#[test]
fn ranges_are_united_and_merged() {
    let both = [(RANGES, "10.0.0.0/25, 10.0.0.7/32,fd00::/64"), ("load-balancer-source-ranges", "10.0.0.128/25")];
    assert_eq!(ranges(case(&both).clean()), ["10.0.0.0/24", "fd00::/64"]);
    let everyone = case(&[]).spec("loadBalancerSourceRanges", json!([" 0.0.0.0/0 ", "10.0.0.0/8", "::/0"]));
    assert_eq!(ranges(everyone.clean()), ["0.0.0.0/0", "::/0"]);
}

#[test]
fn service_tags_add_to_ranges() {
    let case = case(&[(TAGS, "AzureCloud, Storage.WestUS,AzureCloud")]);
    let access = case.spec("loadBalancerSourceRanges", json!(["10.0.0.0/8"])).warned(&["kube-proxy"]).access.unwrap();
    assert_eq!((access.service_tags.join(" "), access.ranges.len()), ("AzureCloud Storage.WestUS".into(), 1));
}

#[test]
fn denying_others_needs_ranges() {
    assert!(case(&[DENY, (RANGES, "10.0.0.0/8")]).clean().access.unwrap().deny_others);
    assert!(!case(&[DENY, (TAGS, "AzureCloud")]).warned(&["source ranges"]).access.unwrap().deny_others);
    assert_eq!(case(&[("azure-disable-load-balancer-nsg-rule", "true"), (RANGES, "x")]).warned(&[RANGES]).access, None);
}

#[test]
fn a_private_link_takes_its_options() {
    let options = [
        INTERNAL,
        LINK,
        ("azure-load-balancer-internal-subnet", "front"),
        ("azure-pls-ip-configuration-ip-address-count", "2"),
        ("azure-pls-ip-configuration-ip-address", "10.0.0.9  10.0.0.8"),
        ("azure-pls-fqdns", "a.example b.example"),
        ("azure-pls-visibility", "1234 *"),
    ];
    let expected = PrivateLink {
        name: None,
        subnet: Some("front".into()),
        address_count: 2,
        addresses: vec![[10, 0, 0, 9].into(), [10, 0, 0, 8].into()],
        fqdns: vec!["a.example".into(), "b.example".into()],
        visibility: vec!["*".into()],
        auto_approval: vec![],
        proxy_protocol: false,
    };
    assert_eq!(case(&options).clean().private_link, Some(expected));
    case(&[INTERNAL, LINK, options[4]]).refused(&["2 addresses", "ip-address-count"]);
}

#[test]
fn a_private_link_has_preconditions() {
    case(&[LINK]).refused(&[INTERNAL.0, "floating-ip"]);
    assert!(case(&[LINK, ("azure-disable-load-balancer-floating-ip", "true")]).clean().private_link.is_some());
    case(&[INTERNAL, LINK]).spec("ipFamilies", json!(["IPv6"])).refused(&["IPv4"]);
    assert_eq!(case(&[INTERNAL, LINK]).address_pools().warned(&["IP-based"]).private_link, None);
}
