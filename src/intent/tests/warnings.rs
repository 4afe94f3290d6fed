use super::*;

#[test]
fn a_misspelt_key_names_the_nearest() {
    for (key, nearest) in [
        ("azlb/azure-pip-name", "beta.kubernetes.io/azure-pip-name"),
        ("azure-dns-label", "io/azure-dns-label-name"),
        ("port_80_health-probe_path", "io/port_80_health-probe_p"),
        ("port_080_no_lb_rule", "io/port_80_no_lb_rule"),
        ("azlb/reclaim", "azlb/reclaim-policy"),
        ("AZLB/Paused", "azlb/paused"),
        ("reclaim-policy", "azlb/reclaim-policy"),
    ] {
        case(&[(key, "true")]).warned(&[key, "not a known annotation", nearest]);
    }
}

#[test]
fn other_controllers_keys_are_left_alone() {
    for key in [
        "aws-load-balancer-internal",
        "oci-load-balancer-internal",
        "do-loadbalancer-name",
        "service.kubernetes.io/topology-mode",
        "cluster.x-k8s.io/paused",
        "openshift.io/node-selector",
        "networking.gke.io/load-balancer-type",
        "azure.workload.identity/use",
        "example.com/azure-cost-center",
    ] {
        case(&[(key, "true")]).clean();
    }
}

#[test]
fn what_has_no_effect_is_never_silent() {
    for (key, value, why) in [
        ("azure-load-balancer-mode", "__auto__", "Basic"),
        ("azure-shared-securityrule", "true", "remove it"),
        ("azure-load-balancer-internal-subnet", "not/read", "internal Service"),
        ("azure-load-balancer-ipv6", "fd00::1", "IPv6"),
        ("azure-load-balancer-health-probe-request-path", "/healthz", "HTTP"),
        ("port_81_no_lb_rule", "true", "no port 81"),
        ("azure-pls-name", "partner", "azure-pls-create"),
    ] {
        case(&[(key, value)]).warned(&[key, "no effect", why]);
    }
    for (key, value) in [("azure-pip-name", "mine"), ("azure-dns-label-name", "shop")] {
        case(&[INTERNAL, (key, value)]).warned(&[key, "no effect"]);
    }
}

#[test]
fn a_value_that_asks_for_nothing_is_no_mistake() {
    case(&[("azure-pls-proxy-protocol", "False"), ("azure-load-balancer-internal-subnet", "")]).clean();
}

#[test]
fn a_port_lost_to_client_side_apply_is_noticed() {
    let applied = |ports| {
        let manifest = json!({"spec": {"ports": ports}}).to_string();
        case(&[("kubectl.kubernetes.io/last-applied-configuration", &manifest)])
    };
    applied(json!([{"port": 80}, port(80, "UDP")])).warned(&["UDP port 80", "--server-side"]);
    for edited_since in [json!([port(80, "UDP")]), json!([{"port": 80}, port(53, "UDP")]), json!("garbage")] {
        applied(edited_since).clean();
    }
}
