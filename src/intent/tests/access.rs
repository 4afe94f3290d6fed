//! A mistake never leaves a Service more open than it was meant to be.

use super::*;

const RANGES: &str = "azure-allowed-ip-ranges";
const TAGS: &str = "azure-allowed-service-tags";
const DENY: &str = "azure-deny-all-except-load-balancer-source-ranges";
const BAD: (&str, &str) = ("azure-load-balancer-tcp-idle-timeout", "1");

fn only(ranges: &[&str], tags: &[&str], deny_others: bool) -> Option<Access> {
    let ranges = ranges.iter().map(|range| range.parse().unwrap()).collect();
    Some(Access { ranges, service_tags: tags.iter().map(ToString::to_string).collect(), deny_others })
}

#[track_caller]
fn limits(case: Case) -> Limits {
    let Goal::Invalid(invalid) = case.service().goal else { panic!("not refused: {}", case.object) };
    invalid.limits
}

#[test]
fn a_bad_range_admits_nobody_and_the_valid_ones_hold() {
    for bad in ["", "192.0.2.300/24", "192.0.2.1", "010.0.0.0/8", "192.0.2.1/24", "fd00::1/64"] {
        for (list, valid) in [(vec![bad], vec![]), (vec!["10.0.0.0/8", bad], vec!["10.0.0.0/8"])] {
            for (case, reason) in [
                (case(&[(RANGES, &list.join(","))]), "InvalidAllowedIPRanges"),
                (case(&[("load-balancer-source-ranges", &list.join(","))]), "InvalidAllowedIPRanges"),
                (case(&[]).spec("loadBalancerSourceRanges", json!(list)), "InvalidSourceRanges"),
            ] {
                assert_eq!(case.warned(&[&format!("\"{bad}\"")]).access, only(&valid, &[], true));
                assert_eq!(case.service().warnings[0].reason, reason);
            }
        }
    }
}

#[test]
fn a_bad_service_tag_admits_nobody_and_the_valid_ones_hold() {
    for bad in ["", "*", "Azure Cloud"] {
        assert_eq!(case(&[(TAGS, bad)]).warned(&[TAGS]).access, only(&[], &[], true));
        assert_eq!(case(&[(TAGS, &format!("{bad},Sql"))]).warned(&[TAGS]).access, only(&[], &["Sql"], true));
    }
}

#[test]
fn many_bad_entries_make_one_short_warning() {
    case(&[(RANGES, &"x,".repeat(1000))]).warned(&["998 more"]);
}

#[test]
fn conflicting_lists_admit_nobody_beyond_both() {
    let both = case(&[(RANGES, "192.0.2.0/24")]).spec("loadBalancerSourceRanges", json!(["10.0.0.0/8"]));
    assert_eq!(both.refused(&[RANGES]).reason, "ConflictConfiguration");
    assert_eq!(limits(both).access, only(&["10.0.0.0/8", "192.0.2.0/24"], &[], false));
}

#[test]
fn a_near_miss_of_a_restriction_is_an_error() {
    for (key, value, meant) in [
        ("azure-loadbalancer-internal", "true", INTERNAL.0),
        ("azure-load-balancer-intrenal", "yes", INTERNAL.0),
        ("Azure-Load-Balancer-Internal", "true", INTERNAL.0),
        ("azur-load-balancer-internal", "true", INTERNAL.0),
        ("azure-internal-load-balancer", "true", INTERNAL.0),
        ("service.kubernetes.io/azure-load-balancer-internal", "true", INTERNAL.0),
        ("azure-allowed-ips", "10.0.0.0/8", RANGES),
        ("azure-alowed-ip-ranges", "10.0.0.0/8", RANGES),
        ("azure-load-balancer-source-ranges", "10.0.0.0/8", "load-balancer-source-ranges"),
        ("azure-allowed-service-tag", "Sql", TAGS),
    ] {
        assert_eq!(case(&[(key, value)]).refused(&[key, &format!("io/{meant},")]).reason, "UnknownAnnotation");
    }
    case(&[(RANGES, "10.0.0.0/8"), ("azure-deny-all", "true")]).refused(&[DENY]);
}

#[test]
fn a_near_miss_that_leaves_nothing_open_is_a_warning() {
    for annotations in [
        &[("azure-loadbalancer-internal", "false")][..],
        &[("azure-loadbalancer-internal", "true"), INTERNAL],
        &[("azure-allowed-ip-range", "192.0.2.0/24"), (RANGES, "10.0.0.0/8")],
        &[("azure-load-balancer-internal-subnets", "a")],
        &[("azure-load-balancer-something-new", "true")],
    ] {
        case(annotations).warned(&["is ignored"]);
    }
}

#[test]
fn an_invalid_service_still_tells_what_it_does_not_allow() {
    let ports = json!([port(80, "TCP"), port(81, "TCP")]);
    let read = limits(case(&[BAD, INTERNAL, (TAGS, "Sql"), ("port_81_no_lb_rule", "true")]).spec("ports", ports));
    assert_eq!(read.ports.unwrap().iter().map(|port| port.port).collect::<Vec<_>>(), [80]);
    assert_eq!((read.access, read.internal), (only(&[], &["Sql"], false), true));
}

#[test]
fn what_is_unclear_sets_no_limit() {
    assert!(!limits(case(&[(INTERNAL.0, "yes")])).internal);
    assert_eq!(limits(case(&[(RANGES, "10.0.0.0/8"), (DENY, "yes")])).access, only(&["10.0.0.0/8"], &[], false));
    assert_eq!(limits(case(&[INTERNAL, ("azure-load-balancer-enable-high-availability-ports", "yes")])).ports, None);
    assert_eq!(limits(case(&[]).spec("ports", json!([port(80, "TCP"), port(81, "QUIC")]))).ports, None);
    assert_eq!(limits(case(&[INTERNAL, (TAGS, "Sql")]).spec("ports", Value::Null)), Limits::default());
}
