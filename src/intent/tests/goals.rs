use super::*;
use crate::config::ReclaimPolicy;

const CLASS: &str = "azlb/standard";

#[test]
fn class_type_finalizer_and_deletion_decide_the_goal() {
    for (owner, kind, class, finalizer, deleting, expected) in [
        (None, "LoadBalancer", None, false, false, "serve"),
        (None, "LoadBalancer", None, false, true, "release"),
        (None, "LoadBalancer", Some(CLASS), false, false, "foreign"),
        (None, "LoadBalancer", Some(CLASS), false, true, "foreign"),
        (None, "LoadBalancer", Some(CLASS), true, false, "foreign"),
        (None, "LoadBalancer", Some(CLASS), true, true, "foreign"),
        (Some(CLASS), "LoadBalancer", None, true, false, "release"),
        (None, "NodePort", None, true, false, "release"),
        (None, "ClusterIP", None, false, true, "none"),
        (Some(CLASS), "LoadBalancer", Some(CLASS), true, false, "serve"),
        (Some(CLASS), "LoadBalancer", None, false, false, "foreign"),
        (Some(CLASS), "ClusterIP", None, true, false, "release"),
    ] {
        let settings = settings(owner);
        let case = case(&[])
            .spec("type", json!(kind))
            .spec("loadBalancerClass", json!(class))
            .metadata("finalizers", json!([if finalizer { settings.owner.finalizer() } else { "other/one".into() }]))
            .metadata("deletionTimestamp", json!(deleting.then_some("2026-01-01T00:00:00Z")));
        let goal = match parse(&case.typed(), &settings).map(|service| service.goal) {
            Some(Goal::Serve(_)) => "serve",
            Some(Goal::Invalid(_)) => "invalid",
            Some(Goal::Release) => "release",
            Some(Goal::Foreign) => "foreign",
            None => "none",
        };
        assert_eq!(goal, expected, "{owner:?} {}", case.object);
    }
}

#[test]
fn a_service_that_was_handed_over_shows_nothing_of_its_next_controller() {
    let mut case = case(&[]).spec("loadBalancerClass", json!("example.com/other"));
    case.object["metadata"]["finalizers"] = json!([case.settings.owner.finalizer()]);
    case.object["status"] = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}});
    let theirs = case.service();
    assert_eq!((theirs.goal, theirs.has_finalizer, theirs.published.len()), (Goal::Foreign, false, 1));

    case.object["status"]["conditions"] =
        json!([{"type": "LoadBalancerReady", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
    let left = case.service();
    assert_eq!((left.goal, left.handed_over, left.published, left.retain), (Goal::Release, true, vec![], false));
    let pinned = case.spec("loadBalancerIP", json!("192.0.2.1"));
    assert!(pinned.service().retain);
    let internal = json!({format!("service.beta.kubernetes.io/{}", INTERNAL.0): "true"});
    assert!(!pinned.metadata("annotations", internal).service().retain);
}

#[test]
fn bad_values_do_not_block_deletion_or_hide_what_is_selected() {
    let bad = case(&[("azure-pip-name", "mine"), ("azure-load-balancer-ipv4", "x"), ("azure-allowed-ip-ranges", "x")]);
    let selection = bad.service().selection;
    assert_eq!((selection.public_ip_names.len(), selection.addresses.len()), (1, 0));
    let deleted = bad.metadata("deletionTimestamp", json!("2026-01-01T00:00:00Z")).service();
    assert_eq!((deleted.goal, deleted.selection, deleted.warnings), (Goal::Release, selection, vec![]));
}

#[test]
fn every_bad_value_is_reported() {
    let bad = case(&[("azure-load-balancer-tcp-idle-timeout", "101"), ("azure-load-balancer-internal", "yes")]);
    let problem = bad.refused(&["idle-timeout: \"101\"", "4 to 100", "internal: \"yes\"", "`true` or `false`"]);
    assert_eq!(problem.reason, "SyncLoadBalancerFailed");
    let findings = review(&bad.typed(), &bad.settings.owner, None, &Default::default()).unwrap();
    assert_eq!(findings.iter().map(|finding| finding.severity).collect::<Vec<_>>(), [Severity::Error; 2]);
}

#[test]
fn status_is_read() {
    let mut case = case(&[]).metadata("creationTimestamp", json!("1970-01-01T00:01:00Z"));
    case.object["status"] = json!({
        "loadBalancer": {"ingress": [{"hostname": "a"}, {"ip": "192.0.2.1"}]},
        "conditions": [{"type": "LoadBalancerReady", "status": "True", "reason": "Ready", "message": "",
                        "lastTransitionTime": "2026-01-01T00:00:00Z"}],
    });
    let service = case.service();
    assert_eq!((service.key.as_str(), service.created), ("default/web", 60));
    assert_eq!(service.published[0].to_string(), "192.0.2.1");
    assert!(service.condition.unwrap().ready);
}

#[test]
fn manifests_without_a_uid_get_distinct_names() {
    let base = |name| case(&[]).metadata("uid", Value::Null).metadata("name", json!(name)).service().base;
    assert_ne!(base("web"), base("api"));
}

#[test]
fn unreadable_safety_switches_take_the_safe_side() {
    let retain = case(&[("azlb/reclaim-policy", "Keep")]);
    retain.warned(&["Keep", "Retain"]);
    assert!(retain.service().retain);
    let paused = case(&[("azlb/paused", "yes")]);
    paused.warned(&["yes", "paused"]);
    assert!(paused.service().paused && !case(&[("azlb/paused", "False")]).service().paused);
}

#[test]
fn the_reclaim_policy_overrides_the_default() {
    for (value, retained) in [("", true), ("delete", false), ("Retain", true)] {
        let mut case = case(&[("azlb/reclaim-policy", value)]);
        case.settings.default_reclaim_policy = ReclaimPolicy::Retain;
        assert_eq!(case.service().retain, retained, "{value}");
    }
}

#[test]
fn a_node_selector_needs_address_pools() {
    let selecting = || case(&[("azlb/node-selector", "role in (edge)")]);
    selecting().refused(&["azlb/node-selector", "nodeIP"]);
    let selector = selecting().address_pools().clean().node_selector.unwrap();
    assert!(selector.matches(&[("role".into(), "edge".into())].into()) && !selector.matches(&[].into()));
    case(&[("azlb/node-selector", "role in (")]).address_pools().refused(&["label selector"]);
}

#[test]
fn configurations_need_several_balancers_and_no_pin() {
    let mut case = case(&[("azure-load-balancer-configurations", "Edge, b")]);
    assert!(case.warned(&["multipleStandard"]).balancers.is_empty());
    case.settings.several_balancers = true;
    assert_eq!(case.clean().balancers, ["edge", "b"]);
    case.spec("loadBalancerIP", json!("192.0.2.1")).refused(&["configurations", "pinned"]);
}

#[test]
fn ports_that_the_api_server_would_refuse_are_errors() {
    case(&[]).spec("ports", json!([])).refused(&["spec.ports"]);
    case(&[]).spec("ports", json!([{"port": 70000}])).refused(&["70000"]);
    case(&[]).spec("ports", json!([port(80, "tcp")])).refused(&["\"tcp\"", "TCP"]);
    case(&[]).spec("ports", json!([port(80, "TCP"), {"port": 80}])).refused(&["twice"]);
}
